"""A provider's own tools, whose calls and results are `Opaque`. It refuses half of a pair.

Only the provider can write such a result, so the half that is left goes too.
"""

from haymow._conversion._editing import entry_of, map_parts, with_content, without_field
from haymow._conversion._extra import Extras, Json
from haymow._conversion._report import EncodeReport
from haymow.messages import Message, Part, Role

_RESPONSES = (
    *("clock_call", "local_shell_call", "multi_agent_call", "program"),
    *("video_metadata_call", "video_read_call"),
)
# By an item's type, the field that holds the id of the call.
_CALLS = {
    **dict.fromkeys(("server_tool_use", "mcp_tool_use"), "id"),  # Anthropic
    **dict.fromkeys((*_RESPONSES, "tool_search_call"), "call_id"),
    "mcp_approval_request": "id",
    "server_tool_call": "id",  # LangChain
    "builtin-tool-call": "tool_call_id",  # pydantic-ai
}
_RESULTS = {
    **{f"{call}_output": "call_id" for call in _RESPONSES},
    "tool_search_output": "call_id",
    "mcp_approval_response": "approval_request_id",
    "server_tool_result": "tool_call_id",
    "builtin-tool-return": "tool_call_id",
}


def drop_unpaired_hosted(
    messages: list[Message], extras: Extras, report: EncodeReport
) -> list[Message]:
    if _is_fragment(messages):
        return messages
    asked: dict[str, tuple[int, int]] = {}
    waiting: set[str] = set()
    abandoned: set[str] = set()
    unanswered: set[tuple[int, int]] = set()
    unasked: set[tuple[int, int]] = set()
    referenced = has_caller = False
    for at, message in enumerate(messages):
        for index, part in enumerate(message.content):
            entry = entry_of(part, extras) if part.extra else {}
            has_caller = has_caller or "caller" in entry
            if part.type == "tool_result":
                waiting.discard(part.call_id)
                abandoned.discard(part.call_id)
            elif part.type != "opaque" or not entry:
                continue
            elif call_id := _id_in(entry, _CALLS.get(_kind(entry))):
                if call_id in abandoned:  # Some servers use the same ids in every turn.
                    abandoned.remove(call_id)
                    unanswered.add(asked[call_id])
                asked[call_id] = (at, index)
                waiting.add(call_id)
            elif call_id := _answered_id(entry):
                waiting.discard(call_id)
                abandoned.discard(call_id)
                if call_id not in asked and not referenced:
                    unasked.add((at, index))
            elif _kind(entry) in ("item_reference", ""):
                referenced = True  # It may stand for any call.
        # Until the user speaks again, the result may come with the next response.
        if message.role in (Role.USER, Role.UNKNOWN):
            abandoned |= waiting
            waiting = set()
    unanswered |= {asked.pop(call_id) for call_id in abandoned}
    if unanswered:
        report.left_out("a hosted tool's call that has no result")
    if unasked:
        report.left_out("a hosted tool's result whose call is gone")
    if unanswered or unasked:
        messages = _without(messages, unanswered | unasked)

    def called_directly(part: Part) -> Part:
        caller = entry_of(part, extras).get("caller")
        program = isinstance(caller, dict) and (caller.get("tool_id") or caller.get("caller_id"))
        if not isinstance(program, str) or program in asked:
            return part
        report.left_out("the caller of a tool, since the program that called it is gone")
        return without_field(part, extras, "caller")

    return map_parts(messages, called_directly) if has_caller and not referenced else messages


def _is_fragment(messages: list[Message]) -> bool:
    """Whether this is one response, or results alone, whose other halves are elsewhere."""
    return all(message.role is Role.TOOL for message in messages) or all(
        message.role in (Role.ASSISTANT, Role.TOOL) and not message.results for message in messages
    )


def _kind(entry: Json) -> str:
    return str(entry.get("type") or entry.get("part_kind") or "")


def _id_in(entry: Json, key: str | None) -> str | None:
    value = entry.get(key) if key else None
    if not isinstance(value, str):
        return None
    # LangChain's standard blocks are a translation, whose ids pair up only where they are Claude's.
    is_standard = _kind(entry) in ("server_tool_call", "server_tool_result")
    return None if is_standard and not value.startswith(("srvtoolu_", "mcptoolu_")) else value


def _answered_id(entry: Json) -> str | None:
    kind = _kind(entry)
    if kind == "local_shell_call_output" and "call_id" not in entry:
        return _id_in(entry, "id")
    # Anthropic has a type of result for each of its tools.
    return _id_in(entry, _RESULTS.get(kind, "tool_use_id" if kind.endswith("_result") else None))


def _without(messages: list[Message], places: set[tuple[int, int]]) -> list[Message]:
    left = []
    for at, message in enumerate(messages):
        parts = [part for index, part in enumerate(message.content) if (at, index) not in places]
        if parts or not message.content:
            left.append(with_content(message, parts))
    return left
