"""Large structured content is parsed only when it is looked at, and costs no more than is said."""

import json
import pickle
import tracemalloc

import pytest
from hypothesis import given, strategies as st

import haymow
import haymow_guest as guest
from _haymow_wire import jsontext, lift
from _haymow_wire.content import mcp_results
from haymow.host._buffers import footprint, to_messages, to_wit
from haymow_guest._parts import from_fields

VERSION = "0.0.65"


def rows(count):
    return [{"id": index, "name": f"item {index}", "ok": True} for index in range(count)]


def result(structured):
    return haymow.Message.tool(haymow.ToolResult(call_id="c", structured=structured))


def test_the_guest_estimates_a_large_result_without_parsing_it(monkeypatch):
    structured = {"rows": rows(20_000), "note": 'a "text"'}
    plain = guest.ToolResult(call_id="c", structured=structured)
    with monkeypatch.context() as patch:
        patch.delattr(mcp_results, "loads")
        lazy = from_fields(lift(to_wit(result(structured), VERSION), VERSION)["content"][0])
        tokens = guest.estimate_tokens(guest.Message.tool(lazy))
        assert lazy.replace(structured=None) == guest.ToolResult(call_id="c")
    assert tokens == guest.estimate_tokens(guest.Message.tool(plain))
    assert tokens == pytest.approx(guest.estimate_tokens(json.dumps(structured)), rel=0.03)
    assert lazy == plain == pickle.loads(pickle.dumps(lazy))
    with pytest.raises(TypeError, match="frozen"):
        lazy.structured["rows"][0]["id"] = 1


@pytest.mark.parametrize("text", ["[1e999]", "[NaN]", f"[{'9' * 4290}]", '["\\ud800"]'], ids=len)
def test_what_no_message_can_hold_is_refused(text):
    with pytest.raises(ValueError, match=r"JSON|surrogates"):
        jsontext.loads(text, depth=0)


@given(st.lists(st.text('a"\\[,', max_size=5), max_size=5), st.integers(65_520, 65_540))
def test_json_is_divided_at_its_strings_wherever_a_stretch_ends(strings, padding):
    text = json.dumps(["x" * padding, *strings], separators=(",", ":"))
    outside = "".join("".join(pieces[::2]) for pieces in jsontext.split_strings(text))
    assert outside == f"[{',' * len(strings)}]"


@pytest.mark.parametrize(
    "value",
    [
        rows(5000),
        [{}] * 9000,
        [[[[1000]]]] * 5000,
        [{"a": {"a": {"a": 1000}}}] * 5000,
        [dict.fromkeys("abcdefghijk", 1000.5)] * 2000,
        ["é€"] * 9000,
        [1000] * 9000,
        {f"k{index}": 1000 for index in range(22_000)},
    ],
    ids=lambda value: str(value)[:24],
)
def test_the_footprint_is_no_less_than_the_memory_that_is_taken(value):
    raw = to_wit(result({"value": value}), VERSION)
    tracemalloc.start()
    try:
        to_messages([raw], VERSION)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak <= footprint(raw)


@pytest.mark.slow
def test_20_megabytes_of_rows_go_through_the_window_and_back():
    message = result({"rows": rows(470_000)})
    with haymow.load("window").context() as context:
        context.extend([haymow.Message.user("List them."), call_of(message), message])
        assert context.messages()[-1] == message


def call_of(message):
    return haymow.Message.assistant(haymow.ToolCall(id=message.content[0].call_id, name="list"))
