"""What a provider would refuse is repaired, except in an export."""

import base64
import json
import warnings
import zlib
from itertools import chain

import pytest
from hypothesis import given, settings, strategies as st
from langchain_core.messages import AIMessage, HumanMessage

from haymow import Blob, Link, Message, Opaque, Resource, Text, ToolCall, ToolResult
from haymow._frameworks import langchain, pydantic_ai
from haymow.formats import FormatWarning, anthropic, hayride, openai_chat, openai_responses
from support.corpus import (
    CASES,
    FORMATS,
    KEYS,
    PDF,
    PNG,
    PROVIDERS,
    answer,
    assistant,
    chat_call,
    chat_result,
    function_call,
    output,
    text,
    tool_result,
    tool_use,
    user,
)
from support.providers import check_request
from support.request_rules import check_further_rules

NEXT = Message.user("Go on.")
BREAKPOINT = {"type": "ephemeral"}
SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
FALLBACK = {"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}}
SYSTEM = {"role": "system", "content": "In French."}


def encoded(format, messages, **options):
    """The request, and what was reported."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FormatWarning)
        request = format.encode(messages, **options)
    return request, " ".join(str(warning.message) for warning in caught)


def repaired_items(format, items):
    """The request is the same however the items were decoded, and an export is exact."""
    key = KEYS.get(format.__name__.rpartition(".")[2])
    whole = {key: items} if key else items
    assert encoded(format, format.decode(whole), exact=True) == (whole, "")
    request, told = encoded(format, [m for item in items for m in format.decode([item])])
    assert encoded(format, format.decode(whole)) == (request, told)
    return request["messages"] if format is anthropic else request, told


def image(media_type, data=PNG, **fields):
    source = {"type": "base64", "media_type": media_type, "data": data}
    return {"type": "image", "source": source, **fields}


@pytest.mark.parametrize(
    ("target", "bad"),
    [
        ("anthropic", {"messages": [assistant([SEARCH]), user("Hi")]}),
        ("anthropic", {"messages": [assistant([FOUND])]}),
        ("anthropic", {"messages": [SYSTEM, user("Hi")]}),
        ("anthropic", {"messages": [user([text("Hi", cache_control=BREAKPOINT)] * 5)]}),
        ("anthropic", {"messages": [user([image("image/jpeg")])]}),
        ("openai_responses", [{"type": "program", "call_id": "a"}]),
        ("openai_chat", [assistant(None)]),
    ],
)
def test_the_check_of_further_rules_can_fail(target, bad):
    with pytest.raises(AssertionError):
        check_further_rules[target](bad)


@pytest.mark.parametrize("call", [SEARCH, SEARCH | {"type": "mcp_tool_use", "server_name": "m"}])
def test_an_interrupted_server_tool_is_left_out(call):
    turns, told = repaired_items(anthropic, [user("Q"), assistant([text("A"), call]), user("Stop")])
    assert turns == [user("Q"), assistant("A"), user("Stop")]
    assert "hosted tool's call that has no result" in told


def test_a_later_server_tool_with_the_same_id_does_not_answer_an_interrupted_one():
    later = [user("Again"), assistant([SEARCH, FOUND]), user("Thanks")]
    turns, _ = repaired_items(anthropic, [user("Q"), assistant([text("A"), SEARCH]), *later])
    assert turns == [user("Q"), assistant("A"), *later]


def test_a_server_tool_may_wait_for_the_next_response():
    turns = [user("Q"), assistant([SEARCH, tool_use("a")]), user([tool_result("a")])]
    turns += [assistant([FOUND, text("A")]), user("Thanks")]
    for end in range(1, len(turns) + 1):
        assert repaired_items(anthropic, turns[:end]) == (turns[:end], "")


def test_a_call_from_a_program_that_is_gone_is_an_ordinary_call():
    called = tool_use("a") | {"caller": {"type": "code_execution_20260120", "tool_id": "s"}}
    turns = [user("Q"), assistant([SEARCH, called]), user([tool_result("a")])]
    assert repaired_items(anthropic, turns) == (turns, "")
    repaired, told = repaired_items(anthropic, [*turns, user("Stop")])
    assert repaired[1] == assistant([tool_use("a")])
    assert "caller" in told


@pytest.mark.parametrize(
    ("call", "result"),
    [
        ({"type": "program", "call_id": "a"}, {"type": "program_output", "call_id": "a"}),
        (
            {"type": "tool_search_call", "call_id": "a"},
            {"type": "tool_search_output", "call_id": "a"},
        ),
        (
            {"type": "mcp_approval_request", "id": "a"},
            {"type": "mcp_approval_response", "approval_request_id": "a"},
        ),
    ],
)
def test_responses_gets_both_halves_of_a_hosted_tool_or_neither(call, result):
    whole = [user("Q"), call, result, user("More")]
    assert repaired_items(openai_responses, whole) == (whole, "")
    for half in call, result:
        items, told = repaired_items(openai_responses, [user("Q"), half, user("More")])
        assert items == [user("Q"), user("More")]
        assert "hosted tool" in told


@pytest.mark.parametrize(
    ("framework", "fields"),
    [
        (langchain, SEARCH),
        (
            langchain,
            {"type": "server_tool_call", "id": "srvtoolu_1", "name": "web_search", "args": {}},
        ),
        (pydantic_ai, {"part_kind": "builtin-tool-call", "tool_call_id": "s", "tool_name": "web"}),
    ],
)
def test_a_framework_gets_no_interrupted_server_tool(framework, fields):
    name = framework.__name__.rpartition(".")[2]
    reply = Message.assistant("A", Opaque(extra={name: fields | {"$block": True}}))
    request, told = encoded(framework, [NEXT, reply, NEXT])
    assert "web" not in repr(request)
    assert "hosted tool's call that has no result" in told


def test_langchains_translation_of_another_providers_hosted_tool_is_left_whole():
    call = {"type": "server_tool_call", "id": "tsc_1", "name": "tool_search", "args": {}}
    result = {"type": "server_tool_result", "tool_call_id": "tso_1", "status": "success"}
    messages = [HumanMessage("Q"), AIMessage([call, result]), HumanMessage("More")]
    assert encoded(langchain, langchain.decode(messages)) == (messages, "")


def cached(words, **fields):
    return text(words, cache_control=BREAKPOINT | fields)


def test_the_instructions_cache_breakpoint_and_the_newest_three_are_kept():
    messages = anthropic.decode({"system": [cached("S0"), cached("S1")], "messages": []})
    for n in range(6):
        messages += anthropic.decode([user([cached(f"Q{n}")]), assistant("A")])
    request, told = encoded(anthropic, messages)
    assert request["system"] == [text("S0"), cached("S1")]
    asked = [turn["content"] for turn in request["messages"][::2]]
    assert asked == ["Q0", "Q1", "Q2", *([cached(f"Q{n}")] for n in (3, 4, 5))]
    assert "cache_control" in told


def test_a_cache_breakpoint_counts_wherever_a_block_can_hold_one():
    argued = tool_use("a", cache_control=BREAKPOINT)
    found = {"type": "search_result", "source": "s", "title": "T", "content": [cached("1")]}
    turns = [
        user([found | {"cache_control": BREAKPOINT}]),
        assistant(
            [SEARCH | {"cache_control": BREAKPOINT}, FOUND, argued | {"cache_control": BREAKPOINT}]
        ),
        user([tool_result("a", content=[cached("2")], cache_control=BREAKPOINT)]),
    ]
    repaired, _ = repaired_items(anthropic, turns)
    assert repaired == [user([found | {"content": [text("1")]}]), *turns[1:]]


def test_no_cache_breakpoint_outlives_an_earlier_one():
    turns = [user([cached("1")]), assistant([cached("2", ttl="1h")]), user([cached("3")])]
    repaired, told = repaired_items(anthropic, turns)
    assert repaired == [user([cached("1", ttl="1h")]), *turns[1:]]
    assert "ttl" in told


@pytest.mark.parametrize("target", [openai_chat, langchain])
def test_cache_breakpoints_on_their_way_through_a_gateway_or_a_framework_are_limited(target):
    extra = {target.__name__.rpartition(".")[2]: {"cache_control": BREAKPOINT}}
    request, _ = encoded(target, [Message.user(Text(text="Q", extra=extra))] * 6)
    assert repr(request).count("cache_control") == 4


def test_an_imported_transcript_is_repaired_once_it_goes_on():
    imported = anthropic.decode([user([cached("Q")] * 5), assistant([text("A"), SEARCH])])
    check_further_rules["anthropic"](encoded(anthropic, [*imported, NEXT])[0])


@pytest.mark.parametrize("target", [*(FORMATS[name] for name in PROVIDERS), langchain, pydantic_ai])
@pytest.mark.parametrize(
    "part",
    [
        Blob(data=PNG, mime_type="image/jpeg"),
        Blob(data=PNG, mime_type="application/pdf"),
        Resource(data=PNG, mime_type="image/jpg"),
        Link(uri=f"data:image/gif;base64,{PNG}"),
    ],
    ids=lambda part: part.type,
)
def test_media_is_sent_as_what_its_bytes_are(target, part):
    for wrap in Message.user, lambda p: Message.tool(ToolResult(call_id="a", content=p)):
        asked = Message.assistant(ToolCall(id="a", name="look"))
        request, told = encoded(target, [NEXT, asked, wrap(part)])
        assert "image/png" in repr(request)
        assert not any(kind in repr(request) for kind in ("jpeg", "gif", "pdf"))
        assert "as image/png, which is what its bytes are" in told


@pytest.mark.parametrize("stated", ["image/jpeg", "image/jpg"])
def test_a_corrected_image_keeps_its_other_fields(stated):
    turns, _ = repaired_items(
        anthropic, [user([image(stated, cache_control=BREAKPOINT)]), assistant("A")]
    )
    assert turns[0] == user([image("image/png", cache_control=BREAKPOINT)])


def test_a_pdf_that_is_called_an_image_is_a_document_and_a_bitmap_is_left_out():
    bitmap = base64.b64encode(b"BM\x1e\0\0\0\0\0\0\0").decode()
    shown = user([image("image/png", PDF), image("image/png", bitmap)])
    turns, told = repaired_items(anthropic, [shown, assistant("A")])
    assert turns[0] == user([image("application/pdf", PDF) | {"type": "document"}])
    assert "left out image/bmp" in told


def test_a_faulty_responses_item_is_repaired_even_when_it_is_encoded_alone():
    shown = user([{"type": "input_image", "image_url": f"data:image/gif;base64,{PNG}"}])
    for message in openai_responses.decode([shown, shown]):
        assert encoded(openai_responses, [message], exact=True) == ([shown], "")
        assert "image/png" in repr(encoded(openai_responses, [message])[0])


def test_text_that_only_starts_like_media_stays_text():
    note = Blob(data=b"ID3 tags are old.", mime_type="text/plain")
    assert encoded(openai_chat, [Message.user(note)]) == ([user("ID3 tags are old.")], "")


@pytest.mark.parametrize("blank", [{}, {"arguments": None}, {"arguments": ""}, {"arguments": " "}])
def test_a_call_without_arguments_is_sent_with_an_empty_object(blank):
    called = assistant(None, tool_calls=[chat_call("a") | {"function": {"name": "find", **blank}}])
    item = {"type": "function_call", "call_id": "a", "name": "find", **blank}
    chat, items = [user("Q"), called, chat_result("a")], [user("Q"), item, output("a")]
    assert repaired_items(openai_chat, chat)[0][1]["tool_calls"] == [chat_call("a")]
    assert repaired_items(openai_responses, items)[0][1] == function_call("a")
    assert encoded(openai_responses, openai_chat.decode(called)) == ([function_call("a")], "")
    assert openai_responses.encode(openai_responses.decode(items)[1:2], exact=True) == [item]


def test_an_anthropic_call_without_input_is_sent_with_an_empty_object():
    called = assistant([{"type": "tool_use", "id": "a", "name": "find"}])
    assert repaired_items(anthropic, [user("Q"), called])[0][1] == assistant([tool_use("a")])


def test_a_call_that_was_not_last_in_its_turn_still_gets_a_result():
    reply = assistant([tool_use("a"), text("And so on.")])
    turns, told = repaired_items(anthropic, [user("Q"), reply, user("Stop")])
    assert (turns[1], turns[2]["content"][0]["tool_use_id"]) == (reply, "a")
    assert "gave an error result" in told


def progress(status, words):
    return user([tool_result("a", status=status, content=words)])


def test_a_running_call_takes_results_until_one_ends_it():
    turns = [user("Q"), assistant([tool_use("a")]), progress("running", "1%"), assistant("Wait.")]
    turns += [progress("running", "50%"), assistant("Wait."), progress("failed", "Out of hay")]
    assert repaired_items(anthropic, turns) == (turns, "")
    _, told = repaired_items(anthropic, [*turns, assistant("Oh."), progress("completed", "Late")])
    assert "a result that has no call" in told
    for target in "openai_chat", "openai_responses":
        request, _ = encoded(FORMATS[target], anthropic.decode(turns))
        check_request[target](request)
        assert "Out of hay" in json.dumps(request)


def test_a_running_calls_later_result_opens_its_turn():
    turns = [user("Q"), assistant([tool_use("a")]), progress("running", "1%"), assistant("Wait.")]
    repaired, _ = repaired_items(anthropic, [*turns, user("Well?"), progress("completed", "Done")])
    assert [block["type"] for block in repaired[-1]["content"]] == ["tool_result", "text"]


@pytest.mark.parametrize(
    ("status", "is_error", "fields"),
    [("failed", False, {}), ("completed", True, {"is_error": True})],
)
def test_a_status_follows_what_a_policy_made_of_is_error(status, is_error, fields):
    (result,) = anthropic.decode([progress(status, "Hm")])[0].results
    request = anthropic.encode([Message.tool(result.model_copy(update={"is_error": is_error}))])
    assert request["messages"] == [user([tool_result("a", content="Hm", **fields)])]


def test_a_failed_status_that_a_thread_stored_as_a_field_is_still_sent():
    stored = ToolResult(call_id="a", content="Hm", extra={"anthropic": {"status": "failed"}})
    assert anthropic.encode([Message.tool(stored)])["messages"] == [progress("failed", "Hm")]


def test_a_declined_models_calls_are_neither_run_nor_sent_back():
    reply = assistant([THINKING, text("Sure,"), tool_use("old"), FALLBACK, THINKING, tool_use("a")])
    assert [call.id for call in anthropic.decode(reply)[0].calls] == ["a"]
    turns, told = repaired_items(anthropic, [user("Q"), reply, user([tool_result("a")])])
    assert turns[1] == assistant([text("Sure,"), FALLBACK, THINKING, tool_use("a")])
    assert "declined" in told


@pytest.mark.parametrize(
    "turns", [[SYSTEM, user("Q"), assistant("A")], [user("Q"), assistant("A"), SYSTEM]]
)
def test_a_stranded_system_entry_moves_to_the_end_of_a_users_turn(turns):
    repaired, told = repaired_items(anthropic, turns)
    assert repaired == [user("Q"), SYSTEM, assistant("A")]
    assert "moved a system message" in told


_TURNS = [
    *(user("Q"), user([cached("Q")]), user([cached("Q", ttl="1h"), image("image/gif")]), SYSTEM),
    *(user([tool_result("a")]), progress("running", "1%"), progress("failed", "No")),
    *(assistant("A"), assistant([THINKING, SEARCH]), assistant([SEARCH, FOUND])),
    *(assistant([tool_use("a")]), assistant([THINKING, tool_use("b"), FALLBACK, cached("A")])),
]


@settings(max_examples=200)
@given(turns=st.lists(st.sampled_from(_TURNS), max_size=8))
def test_anthropics_turns_in_any_order_are_repaired(turns):
    turns = [user("Hi"), *turns, user("Go on.")]
    # The API gives each of its own calls another id.
    turns = [json.loads(json.dumps(t).replace('"s"', f'"s{at}"')) for at, t in enumerate(turns)]
    check_further_rules["anthropic"]({"messages": repaired_items(anthropic, turns)[0]})


def test_chat_gets_no_reply_that_it_would_refuse_to_take_back():
    chat = [user("Q"), {"role": "assistant"}, user("Q"), assistant("A", tool_calls=[]), user("Q")]
    assert repaired_items(openai_chat, chat)[0] == [user("Q"), user("Q"), assistant("A"), user("Q")]


def test_a_stored_completions_parts_are_its_content():
    stored = user(None, id="m-0", content_parts=[text("One"), text("Two")])
    assert openai_chat.decode(stored)[0].text == "OneTwo"
    assert repaired_items(openai_chat, [stored, assistant("A")])[0][0] == user(
        stored["content_parts"]
    )


@pytest.mark.parametrize("key", ["id", "call_id"])
def test_a_local_shell_is_a_tool_like_any_other(key):
    call = {"type": "local_shell_call", "id": "ls_1", "call_id": "a", "action": {"command": ["ls"]}}
    items = [user("Q"), call, {"type": "local_shell_call_output", key: "a", "output": "hay"}]
    assert repaired_items(openai_responses, items) == (items, "")
    chat, _ = encoded(openai_chat, openai_responses.decode(items))
    assert chat[2] == chat_result("a", "hay")


def test_a_shell_result_that_a_policy_has_cleared_is_still_a_valid_request():
    call = {"type": "shell_call", "call_id": "a", "action": {"commands": ["ls"]}}
    chunk = {"stdout": "hay", "stderr": "", "outcome": {"type": "timeout"}}
    items = [user("Q"), call, output("a", [chunk | {"created_by": "u"}], "shell_call")]
    assert repaired_items(openai_responses, items)[0][2]["output"] == [chunk]
    *before, answered = openai_responses.decode(items)
    cleared = answered.results[0].model_copy(update={"structured": None, "content": "Cleared."})
    request, told = encoded(openai_responses, [*before, Message.tool(cleared)])
    check_request["openai_responses"](request)
    assert request[2] == output("a", "Cleared.")
    assert "as a function's" in told


def test_a_compaction_trigger_is_sent_only_while_it_is_last():
    items = [user("Q"), {"type": "compaction_trigger"}]
    assert repaired_items(openai_responses, items) == (items, "")
    assert repaired_items(openai_responses, [*items, answer("A")])[0] == [user("Q"), answer("A")]


def test_hayride_gets_a_link_for_a_resource_that_has_no_body():
    written, told = encoded(hayride, [Message.tool(ToolResult(content=Resource(uri="file:///a")))])
    assert hayride.decode(written)[0].results[0].content == (Link(uri="file:///a"),)
    assert "as a link" in told


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=150)
@given(data=st.data())
def test_the_request_does_not_depend_on_how_the_items_were_decoded(name, data):
    lists = (d[KEYS[f]] if f in KEYS else d for f, d in CASES.values() if f == name)
    repaired_items(
        FORMATS[name], data.draw(st.lists(st.sampled_from([*chain(*lists)]), max_size=6))
    )


FAULTY = {
    "a call with no result": ("anthropic", [assistant([tool_use("a")])]),
    "a result with no call": ("anthropic", [user([tool_result("a")]), assistant("A")]),
    "an id that is refused": (
        "anthropic",
        [assistant([tool_use("a.b")]), user([tool_result("a.b")])],
    ),
    "a blank text": ("anthropic", [assistant([text(" "), text("A")]), user("")]),
    "an empty turn": ("anthropic", [assistant([]), user([]), assistant("A")]),
    "thinking alone": ("anthropic", [assistant([THINKING])]),
    "an image in an error": (
        "anthropic",
        [
            assistant([tool_use("a")]),
            user([tool_result("a", content=[image("image/png")], is_error=True)]),
        ],
    ),
    "a reply between a call and its result": (
        "openai_chat",
        [assistant(None, tool_calls=[chat_call("a")]), assistant("A"), chat_result("a")],
    ),
    "a long id": (
        "openai_chat",
        [assistant(None, tool_calls=[chat_call("a" * 41)]), chat_result("a" * 41)],
    ),
    "reasoning alone": ("openai_responses", [{"type": "reasoning", "id": "rs", "summary": []}]),
    "an output of another kind": (
        "openai_responses",
        [function_call("a"), output("a", "ok", "custom_tool_call")],
    ),
}


def with_old_hints(holder, name):
    """As earlier releases stored what a provider would refuse."""
    update = {"extra": {name: {**holder.extra.get(name, {}), "$as_is": True, "$alone": True}}}
    if isinstance(holder, Message | ToolResult):
        update["content"] = [with_old_hints(part, name) for part in holder.content]
    return holder.model_copy(update=update)


@pytest.mark.parametrize(("name", "faulty"), FAULTY.values(), ids=FAULTY)
def test_a_fault_is_repaired_in_its_own_format_whatever_hints_were_stored(name, faulty):
    format, items = FORMATS[name], [user("Q"), *faulty, user("Go on.")]
    repaired, _ = repaired_items(format, items)
    request, whole = ({"messages": it} if name == "anthropic" else it for it in (repaired, items))
    check_request[name](request)
    stored = [with_old_hints(message, name) for message in format.decode(whole)]
    assert encoded(format, stored)[0] == request
    assert encoded(format, stored, exact=True) == (whole, "")


def test_a_whole_transcript_that_an_earlier_release_left_alone_is_repaired():
    first, *rest = anthropic.decode([user("Q"), assistant([text("A"), SEARCH]), user("Stop")])
    hint = zlib.crc32(b"user 1 Q\0assistant 2 A\0user 1 Stop")
    stored = [first.model_copy(update={"extra": {"anthropic": {"$transcript": hint}}}), *rest]
    assert encoded(anthropic, stored)[0] == {"messages": [user("Q"), assistant("A"), user("Stop")]}


def test_the_conversation_may_go_on_without_the_result_of_an_async_call():
    items = [user("Q"), function_call("a") | {"async": True}, user("More")]
    assert repaired_items(openai_responses, items) == (items, "")


@pytest.mark.parametrize(
    ("id", "fields"),
    [
        ("a" * 50, {"reasoning_details": [{"type": "reasoning.encrypted", "id": "a" * 50}]}),
        ("call_1__thought__" + "c2ln" * 20, {}),
    ],
    ids=["OpenRouter", "LiteLLM"],
)
def test_a_long_id_stays_if_a_gateway_has_tied_a_signature_to_it(id, fields):
    chat = [user("Q"), assistant(None, tool_calls=[chat_call(id)], **fields), chat_result(id)]
    assert repaired_items(openai_chat, chat) == (chat, "")


@pytest.mark.parametrize("target", PROVIDERS)
def test_an_export_still_converts_what_came_from_elsewhere(target):
    no_ids = [NEXT, Message.assistant(ToolCall(name="find")), Message.tool("ok")]
    foreign = [
        Message.user("Q", extra={"autogen": {}}),
        Message.assistant(ToolCall(id="a", name="f")),
    ]
    for messages in no_ids, foreign:
        check_request[target](encoded(FORMATS[target], [*messages, NEXT], exact=True)[0])


@pytest.mark.parametrize("results", [[], [Message.tool(ToolResult(call_id="a", content="ok"))]])
def test_a_result_repeats_what_its_provider_demands_of_its_call(results):
    member = anthropic.decode([assistant([{**tool_use("a"), "toolset_name": "computer"}])])
    caller = {"type": "program", "caller_id": "p"}
    program = {"type": "program", "call_id": "p", "id": "1", "code": "", "fingerprint": "f"}
    nested = openai_responses.decode([program, function_call("a", caller=caller)])
    done = openai_responses.decode([{"type": "program_output", "call_id": "p"}])
    with warnings.catch_warnings(action="ignore"):
        turns = anthropic.encode([NEXT, *member, *results, NEXT])["messages"]
        items = openai_responses.encode([NEXT, *nested, *results, *done, NEXT])
    assert turns[2]["content"][0]["toolset_name"] == "computer"
    assert [it["caller"] for it in items if it.get("type") == "function_call_output"] == [caller]
