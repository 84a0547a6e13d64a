"""`shorten`: within the limit, of the same kind, and honest about it."""

import json

import pytest

from haymow_guest import (
    Blob,
    Link,
    Message,
    Opaque,
    Resource,
    ToolCall,
    ToolResult,
    estimate_tokens,
    shorten,
)

LINES = "".join(f"row {n} is at https://example.com/fields/{n}\n" for n in range(3000))
LINK = Link(uri="https://example.com/" + "long/" * 20)
RESULTS = {
    "lines": {"content": LINES},
    "one word": {"content": "QUJD" * 50_000},
    "CJK": {"content": "干草在太阳下晒着" * 9000},
    "many texts": {"content": LINES.splitlines()},
    "many links": {"content": [LINK] * 500},
    "structured": {"structured": {"rows": list(range(50_000))}},
    "structured and its copy": {"content": LINES, "structured": {"text": LINES}},
    "structured and a summary": {"content": "3 rows", "structured": {"text": LINES}},
    "resource": {"content": Resource(uri="file:///a.txt", text=LINES)},
    "photos": {"content": ["Two.", *[Blob(data=b"\x89", mime_type="image/png")] * 9]},
}


@pytest.mark.parametrize("limit", [20, 300, 3000])
@pytest.mark.parametrize("body", RESULTS.values(), ids=RESULTS)
def test_a_result_fits_says_so_and_still_answers_its_call(body, limit):
    message = Message.tool(ToolResult(call_id="c", is_error=True, **body), labels=["web"])
    short = shorten(message, limit, note="[cut]")
    assert estimate_tokens(short) <= limit
    assert "[cut]" in short.results[0].text
    assert (short.labels, short.results[0].call_id, short.results[0].is_error) == (
        ("web",),
        "c",
        True,
    )
    assert shorten(short, limit) is short


def test_a_text_keeps_whole_lines_from_both_ends_and_uses_its_room():
    short = shorten(LINES, 500)
    assert set(short.splitlines()) - set(LINES.splitlines()) == {"[shortened]"}
    assert short.startswith("row 0 ")
    assert short.endswith("/2999\n")
    assert 440 < estimate_tokens(short) <= 500


def test_a_link_is_never_cut():
    result = ToolResult(content=[LINES, LINK])
    assert shorten(result, 300).content[1] == LINK
    assert "example.com/long" not in str(shorten(result, 10))


@pytest.mark.parametrize("bulk", [LINES, list(range(9000)), {str(n): n for n in range(9000)}])
def test_arguments_stay_json_with_their_short_values(bulk):
    call = ToolCall(id="c", name="write", arguments={"path": "a/b.txt", "content": bulk})
    short = shorten(call, 100)
    assert short.args["path"] == "a/b.txt"
    assert "[shortened]" in json.dumps(short.args["content"])
    assert estimate_tokens(Message.assistant(short)) <= 104


def test_a_shells_output_keeps_the_structure_that_the_responses_api_demands():
    output = {"stdout": LINES, "stderr": "", "outcome": {"type": "exit", "exit_code": 1}}
    extra = {"openai_responses": {"type": "shell_call_output"}}
    [short] = shorten(ToolResult(structured={"output": [output]}, extra=extra), 100).structured[
        "output"
    ]
    assert short | {"stdout": LINES} == output
    assert len(short["stdout"]) < 400


def test_a_hosted_tools_result_keeps_its_place_and_ids():
    item = {"type": "web_fetch_tool_result", "tool_use_id": "s1", "content": {"text": LINES}}
    [part] = shorten(Message.assistant(Opaque(extra={"anthropic": item})), 200).content
    assert part.extra["anthropic"]["tool_use_id"] == "s1"
    assert "[shortened]" in part.extra["anthropic"]["content"]["text"]


def test_a_negative_limit_is_refused():
    with pytest.raises(ValueError, match="at least 0"):
        shorten("hay", -1)
