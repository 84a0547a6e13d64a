"""What OpenAI's APIs, or the servers that copy them, send in a reply and refuse in a request."""

from haymow._conversion import EncodeReport, Extras, map_parts, without_field
from haymow.messages import Message, Part, Role, ToolResult


def _drop_empty_replies(
    messages: list[Message], extras: Extras, report: EncodeReport
) -> list[Message]:
    def is_refused(message: Message) -> bool:
        kept = extras.of(message.extra)
        empty = message.role is Role.ASSISTANT and not message.content and kept.has_hint("empty")
        return empty and not kept.fields().get("audio")

    left = [message for message in messages[:-1] if not is_refused(message)] + messages[-1:]
    if len(left) < len(messages):
        report.left_out("an empty message")
    return left


def _drop_reply_fields(
    messages: list[Message], extras: Extras, _report: EncodeReport
) -> list[Message]:
    """None of these says anything, so nothing is reported."""

    def as_request(message: Message) -> Message:
        if not message.extra:
            return message
        fields = extras.of(message.extra).fields()
        refused = ["tool_calls"] if fields.get("tool_calls") == [] else []
        if "content_parts" in fields or extras.of(message.extra).has_hint("content_parts"):
            refused += ["id", "content_parts", "$content_parts"]  # A stored completion's.
        for key in refused:
            message = without_field(message, extras, key)
        return message

    return list(map(as_request, messages))


def _drop_created_by(
    messages: list[Message], extras: Extras, _report: EncodeReport
) -> list[Message]:
    """It says who filed an item, which is nothing that the model would see."""

    def as_request(part: Part) -> Part:
        part = without_field(part, extras, "created_by")
        if not isinstance(part, ToolResult) or not part.structured:
            return part
        chunks = part.structured.get("output")
        is_shell = extras.of(part.extra).choice("type", ["shell_call_output"])
        if not (is_shell and isinstance(chunks, list)):
            return part
        bare = [
            {k: v for k, v in chunk.items() if k != "created_by"}
            if isinstance(chunk, dict)
            else chunk
            for chunk in chunks
        ]
        return part if bare == chunks else part.model_copy(update={"structured": {"output": bare}})

    # An item that is encoded on its own comes back exactly.
    return map_parts(messages, as_request) if len(messages) > 1 else messages


def _drop_spent_triggers(
    messages: list[Message], extras: Extras, report: EncodeReport
) -> list[Message]:
    """A `compaction_trigger` is taken only as the last item."""

    def is_trigger(message: Message) -> bool:
        if len(message.content) != 1 or message.content[0].type != "opaque":
            return False
        return bool(extras.of(message.content[0].extra).choice("type", ["compaction_trigger"]))

    left = [message for message in messages[:-1] if not is_trigger(message)] + messages[-1:]
    if len(left) < len(messages):
        report.left_out("a compaction_trigger that is no longer the last item")
    return left


CHAT_REPAIRS = (_drop_empty_replies, _drop_reply_fields)
RESPONSES_REPAIRS = (_drop_created_by, _drop_spent_triggers)
