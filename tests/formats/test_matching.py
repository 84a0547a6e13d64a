"""A result finds its call by whatever it has, and `encode` says so when it has only its place."""

import sys
import warnings

import pytest

from haymow import Message, ToolCall, ToolResult
from haymow.formats import FormatWarning, hayride, openai_chat
from support.corpus import FORMATS, PROVIDERS


def call(name, id="", **arguments):
    return ToolCall(name=name, id=id, arguments=arguments)


def result(words, id="", name=""):
    return ToolResult(content=words, call_id=id, name=name)


def answers(format, calls, results):
    """The results in the order of their calls, and whether a guess was reported."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FormatWarning)
        request = format.encode([Message.assistant(*calls), *map(Message.tool, results)])
    back = format.decode(request)
    told = [result for message in back for result in message.results]
    if format is not hayride:
        order = [call.id for message in back for call in message.calls]
        told.sort(key=lambda result: order.index(result.call_id))
    return "".join(r.text for r in told), any("guessed" in str(w.message) for w in caught)


A, B = call("a"), call("b")
GUESSES = {
    "no ids": ([A, B], [result("A"), result("B")]),
    "only the calls have ids": ([call("a", "1"), call("b", "2")], [result("A"), result("B")]),
    "only the results have ids": ([A, B], [result("A", "1"), result("B", "2")]),
    "one id for both": ([call("a", "0"), call("b", "0")], [result("A", "0"), result("B", "0")]),
    "one tool, asked two things": (
        [call("a", n=1), call("a", n=2)],
        [result("A", name="a"), result("B", name="a")],
    ),
}
CERTAIN = {
    "ids": ([call("a", "1"), call("b", "2")], [result("B", "2"), result("A", "1")], "AB"),
    "one call": ([A], [result("A")], "A"),
    "names": ([A, B], [result("B", name="b"), result("A", name="a")], "AB"),
    "a later name": ([A, B], [result("B"), result("A", name="a")], "AB"),
    "a later id": ([call("a", "1"), call("b", "2")], [result("B"), result("A", "1")], "AB"),
    "names under one id": (
        [call("a", "0"), call("b", "0")],
        [result("B", "0", "b"), result("A", "0", "a")],
        "AB",
    ),
    "equal calls": ([A, A], [result("A"), result("B")], "AB"),
    "equal results": ([A, B], [result("A"), result("A")], "AA"),
}


@pytest.mark.parametrize("target", PROVIDERS)
@pytest.mark.parametrize(("calls", "results"), GUESSES.values(), ids=GUESSES)
def test_a_guess_is_reported(target, calls, results):
    assert answers(FORMATS[target], calls, results) == ("AB", True)


@pytest.mark.parametrize("target", FORMATS)
@pytest.mark.parametrize(("calls", "results", "expected"), CERTAIN.values(), ids=CERTAIN)
def test_what_can_be_worked_out_is_no_guess(target, calls, results, expected):
    assert answers(FORMATS[target], calls, results) == (expected, False)


@pytest.mark.filterwarnings("ignore::haymow.formats.FormatWarning")
@pytest.mark.parametrize("calls", [[A, B], [A, A], [call("a", "0"), call("b", "0")]])
def test_open_calls_may_be_answered_in_any_order_under_the_ids_that_they_were_given(calls):
    first, second = openai_chat.encode([Message.assistant(*calls)])[0]["tool_calls"]
    results = [result("B", second["id"]), result("A", first["id"])]
    assert answers(openai_chat, calls, results) == ("AB", False)


@pytest.mark.filterwarnings("ignore::haymow.formats.FormatWarning")
@pytest.mark.parametrize("target", FORMATS)
@pytest.mark.parametrize("id", ["", "0"])
def test_the_work_grows_in_step_with_the_number_of_calls(target, id):
    def steps(count):
        calls = [call(f"t{n % 3}", id, n=n) for n in range(count)]
        results = [result(str(n), id, f"t{(n + 1) % 3}") for n in range(count)]
        messages, taken = [Message.assistant(*calls), *map(Message.tool, results)], 0

        def trace(*_):
            nonlocal taken
            taken += 1
            return trace

        before = sys.gettrace()
        sys.settrace(trace)
        try:
            FORMATS[target].encode(messages)
        finally:
            sys.settrace(before)
        return taken

    steps(3)  # The first use builds pydantic's schemas.
    assert steps(600) < 11 * steps(60)
