"""Whatever the messages came from, the result is a valid request, and a loss is reported."""

import json
import warnings

import pytest
from hypothesis import given, settings, strategies as st

from haymow import (
    Blob,
    Link,
    Message,
    Opaque,
    Reasoning,
    Resource,
    Role,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    Tools,
)
from haymow.formats import FormatWarning, anthropic, hayride, openai_chat, openai_responses
from support.corpus import CASES, FORMATS, PNG, PNG_URL, PROVIDERS, chat_call, user
from support.providers import check_request

pytestmark = pytest.mark.filterwarnings("ignore::haymow.formats.FormatWarning")
every_provider = pytest.mark.parametrize("target", PROVIDERS)

NEXT = Message.user("Go on.")
IMAGE = Blob(data=PNG, mime_type="image/png")


def case(name):
    format, data = CASES[name]
    return FORMATS[format].decode(data)


def call(id="", name="find", arguments="{}"):
    return Message.assistant(ToolCall(id=id, name=name, arguments=arguments))


def result(id="", content="ok", **fields):
    return Message.tool(ToolResult(call_id=id, content=content, **fields))


def reported(target, messages):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        FORMATS[target].encode(messages)
    assert all(w.category is FormatWarning and w.filename == __file__ for w in caught)
    return " ".join(str(warning.message) for warning in caught)


def exchanges(target, messages):
    """Each call's name with the text of its result, as the target would pair them."""
    parts = [p for m in FORMATS[target].decode(FORMATS[target].encode(messages)) for p in m.content]
    results = {p.call_id: p.text for p in parts if isinstance(p, ToolResult)}
    in_order = (p.text for p in parts if isinstance(p, ToolResult) and not p.call_id)
    calls = (p for p in parts if isinstance(p, ToolCall))
    return [(p.name, results.get(p.id) if p.id else next(in_order)) for p in calls]


@pytest.mark.parametrize(
    ("target", "bad"),
    [
        ("openai_chat", [user("Hi", mood=1)]),
        ("openai_chat", [{"role": "assistant", "tool_calls": [chat_call("a")]}, user("Hi")]),
        ("openai_responses", [user([{"type": "text", "text": "Hi"}])]),
        ("openai_responses", [{"type": "function_call_output", "call_id": "a", "output": ""}]),
        ("anthropic", {"messages": [user([{"type": "text"}])]}),
        ("anthropic", {"messages": [user([{"type": "tool_result", "tool_use_id": "a"}])]}),
    ],
)
def test_the_check_of_a_request_can_fail(target, bad):
    with pytest.raises(AssertionError):
        check_request[target](bad)


@pytest.mark.parametrize(
    ("name", "target"), [(n, t) for n in CASES for t in PROVIDERS if CASES[n][0] != t]
)
def test_a_transcript_and_each_cut_of_it_is_a_valid_request_elsewhere(name, target):
    messages = case(name)
    for cut in range(len(messages)):
        for view in (messages[cut:], messages[:cut], messages[:cut] + messages[cut + 1 :]):
            check_request[target](FORMATS[target].encode([*view, NEXT]))


@pytest.mark.parametrize(
    "name",
    [
        "openai_chat: parallel results out of order",
        "openai_responses: reasoning item and hosted tool",
        "openai_responses: tools that the client runs",
        "anthropic: signed thinking and cache breakpoints",
    ],
)
def test_a_cut_view_is_a_valid_request_in_its_own_format(name):
    target, messages = CASES[name][0], case(name)
    for start in range(len(messages)):
        for end in range(start, len(messages) + 1):
            view = messages[:start] + messages[end:]
            check_request[target](FORMATS[target].encode([*view, NEXT]))


_ids = st.sampled_from(["", "a", "b", "a.b", "x" * 70])
_shown = st.sampled_from(
    [
        *(Text(text=words) for words in ("Hay", "", " ")),
        IMAGE,
        Blob(data=PNG),
        Blob(data=b"%PDF-1.4"),
        Blob(data=b"RIFF", mime_type="audio/wav"),
        Blob(data=b"a,b", mime_type="text/csv"),
        Blob(data=b"\xff", mime_type="video/mp4"),
        *(Link(uri=uri) for uri in ("https://a.example/b.png", "https://a.example/b.pdf", "", "x")),
        Resource(text="Notes"),
        Resource(),
        Opaque(),
    ]
)
_parts = st.one_of(
    _shown,
    st.sampled_from([Reasoning(text="Hm"), Tools(tools=[Tool(name="find")])]),
    st.builds(
        ToolCall,
        id=_ids,
        name=st.sampled_from(["find", "a b", "", "x" * 201]),
        arguments=st.sampled_from(["{}", "", '{"a', "[1]", '{"n": NaN}']),
    ),
    st.builds(
        ToolResult,
        call_id=_ids,
        content=st.lists(_shown, max_size=2),
        is_error=st.booleans(),
        structured=st.sampled_from([None, {"n": 1}]),
    ),
)
_messages = st.builds(Message, role=st.sampled_from(Role), content=st.lists(_parts, max_size=3))


@settings(max_examples=300)
@given(messages=st.lists(_messages, max_size=6))
def test_any_messages_at_all_make_a_valid_request(messages):
    for target in PROVIDERS:
        request = FORMATS[target].encode([*messages, NEXT])
        json.dumps(request, allow_nan=False)
        check_request[target](request)
    written = hayride.encode(messages)
    assert hayride.encode(hayride.decode(written), exact=True) == written


@every_provider
def test_calls_without_ids_get_their_own_results(target):
    assert exchanges(target, case("hayride: an agent's run")) == [
        ("weather", "3 C"),
        ("weather", "4 C"),
        ("clock", "broke"),
    ]


def test_a_made_up_id_is_the_same_in_every_process_and_as_a_window_slides():
    old, new = [call(name="clock"), result()], [call(arguments='{"q":"hay"}'), result()]
    assert openai_chat.encode(old + new)[2:] == openai_chat.encode(new)
    assert openai_chat.encode(new)[1]["tool_call_id"] == "call_3da7cb1ef4c6b325ffef"


@every_provider
def test_a_result_with_a_name_finds_its_call(target):
    messages = [call(name="a"), call(name="b"), result("", "B", name="b"), result("", "A")]
    assert exchanges(target, messages) == [("a", "A"), ("b", "B")]


@every_provider
def test_a_call_that_lost_its_result_gets_an_error(target):
    messages = [NEXT, call("a"), NEXT]
    assert exchanges(target, messages) == [("find", "Error: this call has no result.")]
    assert "gave an error result" in reported(target, messages)


@every_provider
def test_a_call_at_the_end_is_left_to_be_answered(target):
    assert exchanges(target, [NEXT, call("a")]) == [("find", None)]
    assert not reported(target, [NEXT, call("a")])


@every_provider
def test_a_result_that_lost_its_call_is_still_told(target):
    messages = [result("a", "3 C", name="weather"), NEXT]
    told = FORMATS[target].decode(FORMATS[target].encode(messages))[0]
    assert told.role == "user"
    assert [part.text for part in told.content[:2]] == ["Result from the tool weather:", "3 C"]
    assert "a result that has no call" in reported(target, messages)


def test_anthropic_gets_one_turn_for_parallel_results_and_what_follows_them():
    messages = [*case("openai_chat: parallel results out of order"), NEXT]
    assert anthropic.encode(messages)["messages"][2:] == [
        user(
            [
                {"type": "tool_result", "tool_use_id": "b", "content": "09:00"},
                {"type": "tool_result", "tool_use_id": "a", "content": "3 C"},
                {"type": "text", "text": "Go on."},
            ]
        )
    ]


def test_anthropic_gets_arguments_that_were_cut_short_as_an_object():
    (block,) = anthropic.encode([call("a", arguments='{"half')])["messages"][0]["content"]
    assert block["input"] == {"INVALID_JSON": '{"half'}


def test_anthropic_gets_only_text_in_an_error_except_in_an_export():
    messages = [call("a"), result("a", IMAGE, is_error=True)]
    request = anthropic.encode(messages)
    (block,) = request["messages"][1]["content"]
    assert (block["content"][0]["type"], block.get("is_error")) == ("image", None)
    assert "is_error" in reported("anthropic", messages)
    block["is_error"] = True
    assert anthropic.encode(anthropic.decode(request), exact=True) == request


def test_anthropic_gets_no_turn_that_ends_with_thinking():
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
    turn = {"role": "assistant", "content": [thinking, {"type": "text", "text": "Yes."}]}
    thought, said = anthropic.decode(turn)[0].content
    parted = [Message.assistant(thought), Message.assistant(said)]
    assert anthropic.encode(parted) == {"messages": [turn]}
    for left in [thought], [thought, ""]:
        assert anthropic.encode([Message.assistant(*left), NEXT])["messages"] == [user("Go on.")]


@pytest.mark.parametrize("content", [[], [{"type": "redacted_thinking", "data": "eA=="}] * 2])
def test_an_anthropic_reply_that_says_nothing_does_not_spoil_later_requests(content):
    reply = {"role": "assistant", "content": content}
    for turns in [reply], [reply, user("Go on.")]:
        assert anthropic.encode(anthropic.decode(turns), exact=True) == {"messages": turns}
    assert anthropic.encode([*anthropic.decode(reply), NEXT]) == {"messages": [user("Go on.")]}


@every_provider
def test_calls_of_one_round_that_share_an_id_each_get_their_own_result(target):
    messages = [call("0", "a"), call("0", "b"), result("0", "A"), result("0", "B")]
    assert exchanges(target, messages) == [("a", "A"), ("b", "B")]


@every_provider
def test_an_open_call_can_be_answered_under_the_id_that_replaced_its_own(target):
    asked = call("." * 70)
    (sent,) = FORMATS[target].decode(FORMATS[target].encode([asked]))[0].content
    assert exchanges(target, [asked, result(sent.id), NEXT]) == [("find", "ok")]


def test_a_frameworks_field_is_reported_if_a_provider_would_have_been_sent_it():
    cached = Text(text="Hi", extra={"langchain": {"cache_control": {"type": "ephemeral"}}})
    message = Message.user(cached, extra={"langchain": {"usage_metadata": {"total_tokens": 1}}})
    expected = "Encoding for anthropic left out langchain's field cache_control."
    assert reported("anthropic", [message]) == expected


def test_chat_shows_a_results_image_after_all_the_results():
    messages = [call("a"), call("b"), result("a", IMAGE), result("b")]
    written = openai_chat.encode(messages)
    assert [message["role"] for message in written] == ["assistant", "tool", "tool", "user"]
    assert written[3]["content"][1] == {"type": "image_url", "image_url": {"url": PNG_URL}}


def test_a_blob_with_no_type_is_known_by_its_first_bytes():
    (message,) = openai_responses.encode([Message.user(Blob(data=PNG))])
    assert message["content"] == [{"type": "input_image", "image_url": PNG_URL, "detail": "auto"}]


def test_hayride_gets_results_in_the_order_of_their_calls_and_no_envelope():
    written = hayride.encode(case("openai_chat: parallel results out of order"))
    assert [key for m in written for part in m["content"] for key in part] == [
        *("text", "tool-input", "tool-input", "tool-output", "tool-output")
    ]
    assert exchanges("openai_chat", hayride.decode(written)) == [
        ("weather", "3 C"),
        ("clock", "09:00"),
    ]


def test_hayride_does_not_take_reasoning_for_the_answer():
    assert hayride.encode([Message.assistant(Reasoning(text="Hm"), "Yes.")]) == [
        {"role": "assistant", "content": [{"text": "Hm"}], "final": False},
        {"role": "assistant", "content": [{"text": "Yes."}], "final": True},
    ]


@pytest.mark.parametrize(
    ("name", "target", "loss"),
    [
        ("anthropic: signed thinking and cache breakpoints", "openai_chat", "reasoning"),
        ("anthropic: signed thinking and cache breakpoints", "openai_responses", "cache_control"),
        ("anthropic: tools", "openai_chat", "is_error"),
        ("anthropic: tools", "openai_responses", "anthropic's server_tool_use"),
        ("openai_chat: developer role, names and an inline image", "anthropic", "field name"),
        ("openai_chat: developer role, names and an inline image", "anthropic", "field detail"),
        ("openai_chat: developer role, names and an inline image", "hayride", "mime_type"),
        ("openai_chat: media", "anthropic", "audio/wav"),
        ("openai_chat: typed and nested arguments", "hayride", "pairs of strings"),
        ("openai_chat: call ids survive", "hayride", "call ids"),
        ("openai_responses: reasoning item and hosted tool", "hayride", "web_search_call"),
        ("openai_responses: hosted tools", "openai_chat", "mcp_approval_response"),
        ("hayride: an agent's run", "anthropic", "tool definitions"),
    ],
)
def test_what_the_target_cannot_carry_is_reported(name, target, loss):
    assert loss in reported(target, case(name))


@every_provider
def test_nothing_is_reported_when_nothing_is_lost(target):
    assert not reported(target, case("openai_chat: call ids survive"))
