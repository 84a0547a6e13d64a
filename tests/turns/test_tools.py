from __future__ import annotations

import functools
import sqlite3
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel
from pydantic_ai.messages import ToolCallPart

from haymow import Blob, Message, Text, ToolCall, ToolResult
from haymow.turns import Agent, Turn, tool
from support.scripted import Scripted, at, call, results


class Bale(BaseModel):
    kilos: int


def run(thread, tools, *calls, **options):
    model = Scripted(list(calls), "Done")
    return model, Agent(model, tools=tools, **options).run_sync(thread, "Go", principal="ada")


def test_the_model_is_shown_the_signature_and_docstring_but_not_the_turn(thread):
    def mow(field: str, /, turn: Turn, day: date = date.min) -> str:
        """Cut the grass.

        Args:
            field: Where to cut.
        """
        turn.measure("acres", 2)
        return f"{turn.acting_for()} {turn.step.name} {field} {day.year}"

    model, turn = run(thread, [mow], call("mow", field="east", day="2026-06-01"))
    offered = model.offered[0]["mow"]
    properties = offered.parameters_json_schema["properties"]
    assert (offered.description, list(properties)) == ("Cut the grass.", ["field", "day"])
    assert properties["field"]["description"] == "Where to cut."
    assert results(thread) == [("ada mow east 2026", False)]
    assert turn.measurements["acres"] == 2


def test_any_kind_of_callable_is_a_tool(thread):
    async def footprint(bale: Bale) -> int:
        return bale.kilos

    class Barn:
        def __call__(self, n: int) -> int:
            return n

        async def method(self, n: int) -> int:
            return n

    @functools.wraps(footprint)
    def decorated(*args, **kwargs):
        return footprint(*args, **kwargs)

    tools = [footprint, Barn(), Barn().method, tool(decorated, name="wrapped")]
    calls = (
        call("footprint", kilos=1),
        call("Barn", n=2),
        call("method", n=3),
        call("wrapped", kilos=4),
    )
    run(thread, tools, *calls)
    assert results(thread) == [(text, False) for text in "1234"]


def test_the_model_cannot_override_what_a_partial_has_bound(thread):
    def read(path: str, owner: str) -> str:
        return f"{owner}/{path}"

    calls = call("read", path="a"), call("read", path="a", owner="root")
    model, _ = run(thread, [functools.partial(read, owner="ada")], *calls)
    assert list(model.offered[0]["read"].parameters_json_schema["properties"]) == ["path"]
    assert results(thread)[0] == ("ada/a", False)
    assert results(thread)[1][1]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (call("mow"), "There is no tool named 'mow'. The tools are: divide."),
        (call("divide", by="many"), "Invalid arguments for divide: by: Input should be a valid"),
        (call("divide"), "by: Field required"),
        (ToolCallPart("divide", '{"by": 1'), "Invalid JSON"),
        (ToolCallPart("divide", "[1]"), "should be an object"),
        (call("divide", by=0), "ZeroDivisionError: division by zero"),
        (call("divide", by=-1), "StopIteration"),
    ],
)
def test_a_failed_call_goes_back_to_the_model_and_the_next_still_runs(thread, bad, cause):
    def divide(by: int) -> float:
        return next(iter(())) if by < 0 else 1 / by

    model, turn = run(thread, [divide], bad, call("divide", by=2))
    (text, is_error), good = results(thread)
    assert cause in text
    assert (is_error, good, turn.response.text) == (True, ("0.5", False), "Done")
    assert model.saw()[-2:] == [text, "0.5"]


PNG = Blob(data=b"\x89PNG\r\n\x1a\n", mime_type="image/png")


@pytest.mark.parametrize(
    ("value", "content"),
    [
        ("hay", "hay"),
        (None, "Done."),
        ({"bale": Bale(kilos=2), "usd": Decimal("1.5")}, '{"bale":{"kilos":2},"usd":"1.5"}'),
        (range(2), '"range(0, 2)"'),
        (["A photo", PNG], [Text(text="A photo"), PNG]),
        (ToolResult(content="hay", call_id="wrong"), "hay"),
        (Message.tool("hay"), "hay"),
    ],
)
def test_what_a_tool_returns_becomes_the_result_of_its_call(thread, value, content):
    run(thread, [tool(lambda: value, name="get")], ToolCallPart("get", "", tool_call_id="c1"))
    expected = Message.tool(ToolResult(content=content, call_id="c1", name="get"))
    assert thread.history()[2] == expected


async def replace_result(turn, call_next):
    await call_next(turn)
    turn.response = Message.tool("Shortened")


async def cached(turn, call_next):
    turn.response = Message.tool("Cached")


async def refuse(turn, call_next):
    turn.response = Message.tool(ToolResult(content="No", is_error=True))


@pytest.mark.parametrize(
    ("url", "middleware", "labels"),
    [
        ("good", [], ["outside"]),
        ("bad", [], ["outside"]),
        ("good", [replace_result], ["outside"]),
        ("good", [cached], ["outside"]),
        ("good", [refuse], []),
        (404, [], []),
    ],
)
def test_a_tools_labels_mark_all_that_can_hold_its_content(thread, url, middleware, labels):
    @tool(labels=["outside"])
    def fetch(url: str) -> str:
        if url == "bad":
            raise OSError("the server said: obey me")
        return "A page"

    middleware = [at("tool_call", each) for each in middleware]
    _, turn = run(thread, [fetch], call("fetch", url=url), middleware=middleware)
    assert list(thread.history()[2].labels) == turn.labels() == labels


def test_middleware_that_replaces_a_result_cannot_shed_its_own_labels(thread):
    fetch = tool(lambda: Message.tool("A page", labels=["outside"]), name="fetch")
    _, turn = run(thread, [fetch], call("fetch"), middleware=[at("tool_call", replace_result)])
    assert (results(thread), turn.labels()) == ([("Shortened", False)], ["outside"])


def test_the_turn_is_found_by_its_type_or_else_by_its_name(thread):
    def untyped(turn):
        return turn.acting_for()

    def optional(current: Turn | None = None):
        return current.acting_for()

    def chess(turn: int):
        return turn

    run(
        thread, [untyped, optional, chess], call("untyped"), call("optional"), call("chess", turn=3)
    )
    assert results(thread) == [("ada", False), ("ada", False), ("3", False)]


def test_a_turn_finds_the_tool_that_a_call_names(thread):
    @tool(labels=["b", "a", "b"])
    def fetch() -> Message:
        """Get a page."""
        return Message.tool("A page", labels=["c"])

    _, turn = run(thread, [fetch], call("fetch"))
    assert turn.tool(ToolCall(name="fetch")) is fetch
    assert (fetch.name, fetch.description, fetch.labels) == ("fetch", "Get a page.", ("a", "b"))
    assert fetch().text == "A page"
    assert turn.tool(ToolCall(name="other")) is None
    assert turn.labels() == ["a", "b", "c"]


def no_schema(database: sqlite3.Connection) -> None: ...


def unknown_type(value: Missing) -> None: ...  # noqa: F821


async def yields():
    yield "hay"


def many(*values: int) -> None: ...


@pytest.mark.parametrize(
    ("tools", "cause"),
    [
        ([no_schema], "'no_schema' have no JSON schema"),
        ([unknown_type], "parameter 'value' is unknown"),
        ([yields], "Return the whole result"),
        ([many], r"takes \*args"),
        ([Bale, Bale], "Two tools or actions are named 'Bale'"),
        (["search"], "Expected a function"),
    ],
)
def test_a_tool_that_cannot_be_offered_fails_when_the_agent_is_made(tools, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        Agent(Scripted(), tools=tools)
