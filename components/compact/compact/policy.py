"""The policy: each view extends the last, until the budget is passed and one edit makes room."""

from compact import dense, kept, notices
from compact.edit import Edit
from compact.note import Note
from compact.settings import Settings
from haymow_guest import (
    Answer,
    Context,
    ErrorCode,
    Message,
    Role,
    Steps,
    Text,
    ToolCall,
    ToolResult,
    Tools,
    estimate_tokens,
    reject,
    shorten,
)

# The most that one message may take, of what instructions and pins leave.
MESSAGE_SHARE = 0.75
# An oversized result takes this much of the room that is left, so that the reply fits too.
ROOM_SHARE = 0.8
# It gets at least this share of its limit. With less room than that, an edit is due anyway.
LEAST_OF_RESULT = 0.2
# Once the cache has expired, a view that fills this much of the budget is edited early.
FULL_ENOUGH = 0.7


class Compact(Context, checkpoints=True, calls=True):
    def __init__(self) -> None:
        self.settings = Settings()
        self.steps = Steps(keep_thinking=self.settings.keep_thinking)
        self.edited_at = -1  # The newest position at the last edit.
        self.note = Note(self.settings)
        self.pushed = 0
        self.fixed_tokens = 0
        self.has_request = False
        self.response = 0  # where the model's latest response begins
        self.awaited = 0  # how many of its calls have no result yet
        self.is_responding = False
        self.calls: dict[str, ToolCall] = {}  # its calls, by id

    @property
    def tokens(self) -> int:
        return self.steps.tokens + self.note.tokens

    def push(self, message: Message) -> None:
        if self.settings.budget.take(message, self.steps):
            self.note.has_recall |= shows_recall(message)
            self.note.check_place(self.steps)
            is_cold = self.settings.budget.idle_seconds > self.settings.cache_seconds
            self.keep_to_budget(is_due=is_cold and self.is_worth_editing())
            return
        if answer := Answer.of(message):
            self.take(answer)
            return
        is_fixed = kept.kind_of_fixed(message) is not None
        if is_fixed:
            self.check_fixed(message)
        is_first = not self.has_request and kept.is_request(message)
        images = self.steps.images
        shown = message if is_fixed else self.admit(message)
        position = self.steps.add(shown, pinned=is_fixed or is_first)
        if shown is not message and message.role is Role.ASSISTANT:
            self.steps.drop_thinking()  # Thinking is invalid once its message has been changed.
        if is_fixed:
            self.count_fixed()
        self.pushed = position + 1
        self.has_request |= is_first
        self.follow(message, position)
        self.note.has_recall |= shows_recall(message)
        self.note.check_place(self.steps)
        self.keep_to_budget(is_due=self.steps.images > max(images, self.steps.max_images))

    def take(self, answer: Answer) -> None:
        """An answer is no message of the conversation, so it takes no position."""
        if self.note.summary.take(answer):
            self.steps.drop_thinking()  # The note changed, which invalidates the thinking after it.
            self.note.show(self.steps)
            self.keep_to_budget()

    def is_worth_editing(self) -> bool:
        most, fixed = self.settings.max_tokens, self.fixed_tokens
        least = max(fixed + (most - fixed) * FULL_ENOUGH, self.settings.compact_to or 0)
        return self.tokens > least and self.response > self.edited_at

    def keep_to_budget(self, *, is_due: bool = False) -> None:
        settings, before = self.settings, self.tokens
        if is_due or before > settings.max_tokens or self.steps.bytes > settings.max_bytes:
            edit = Edit(self.steps, self.note, settings, self.response, self.edited_at)
            edit.run()
            self.edited_at = self.pushed - 1
            self.count_fixed()
            settings.budget.note_edit(before, self.tokens, edit.report())

    def count_fixed(self) -> None:
        self.fixed_tokens = estimate_tokens(filter(kept.kind_of_fixed, self.steps.messages()))

    def messages(self) -> list[Message]:
        view = self.note.among(self.steps)
        if self.tokens > self.settings.max_tokens:
            reject(kept.too_many_tokens(view, self.settings.budget), code=ErrorCode.UNKNOWN)
        if self.steps.bytes > self.settings.max_bytes:
            reason = kept.too_many_bytes(self.steps.bytes, self.settings.max_bytes)
            reject(reason, code=ErrorCode.UNKNOWN)
        return view + self.note.summary.question() + self.settings.budget.report(self.tokens)

    def follow(self, message: Message, position: int) -> None:
        was_responding, self.is_responding = self.is_responding, message.role is Role.ASSISTANT
        if self.is_responding and not was_responding:
            self.response, self.awaited, self.calls = position, 0, {}
        self.calls |= {it.id: it for it in message.calls if it.id}
        self.awaited = max(self.awaited + len(message.calls) - len(message.results), 0)

    def check_fixed(self, message: Message) -> None:
        """Refuse what could never leave the view, while the conversation can still go on."""
        most = self.settings.max_tokens
        if self.steps.tokens + estimate_tokens(message) <= most:
            return
        replaced = self.steps.older_copy(message)
        staying = [it for at, it in self.steps.view.items() if at != replaced]
        fixed = [*filter(kept.kind_of_fixed, staying), message]
        # A repeated instruction counts once.
        pins = [it for it in fixed if kept.kind_of_fixed(it) == "pinned messages"]
        rules = {it.text if it.role is Role.SYSTEM else it: it for it in fixed if it not in pins}
        distinct = [*pins, *rules.values()]
        if estimate_tokens(distinct) > most:
            reject(kept.too_many_tokens(distinct, self.settings.budget))

    def admit(self, message: Message) -> Message:
        """Shorten what is oversized before it is first shown, so that no cache has seen more."""
        if message.results:
            message = self.densely(message)
        settings = self.settings
        limit = int(max(settings.max_tokens - self.fixed_tokens, 0) * MESSAGE_SHARE)
        if is_plainly_within(message, min(limit, settings.max_result_tokens)):
            return message
        tokens = estimate_tokens(message)
        if tokens > settings.max_result_tokens and message.results:
            parts = [
                self.admit_result(part) if isinstance(part, ToolResult) else part
                for part in message.content
            ]
            message = message.replace(content=parts)
            tokens = estimate_tokens(message)
        if (
            message.role is Role.TOOL
            and not message.results
            and tokens > settings.max_result_tokens
        ):
            limit = self.result_limit()
        if tokens <= limit:
            return message
        return notices.shortened_message(message, limit, self.pushed, self.notice(tokens))

    def densely(self, message: Message) -> Message:
        parts = [
            dense.densely(it, self.calls[it.call_id])
            if isinstance(it, ToolResult) and it.call_id in self.calls
            else it
            for it in message.content
        ]
        return message if tuple(parts) == message.content else message.replace(content=parts)

    def admit_result(self, result: ToolResult) -> ToolResult:
        tokens = estimate_tokens(Message.tool(result))
        if tokens <= self.settings.max_result_tokens:
            return result
        limit = max(self.result_limit() - estimate_tokens(Message.tool()), 0)
        return shorten(result, limit, note=self.notice(tokens))

    def notice(self, tokens: int) -> str:
        return notices.shortened(self.pushed, tokens, has_recall=self.note.has_recall)

    def result_limit(self) -> int:
        """Return an oversized result's share of the free room, so nothing is evicted for it."""
        most = self.settings.max_result_tokens
        room = int((self.settings.max_tokens - self.tokens) * ROOM_SHARE)
        room = max(room, int(most * LEAST_OF_RESULT))
        return min(most, room // max(self.awaited, 1))


def is_plainly_within(message: Message, tokens: int) -> bool:
    """Most messages are so short that they need no estimate: no byte is more than two tokens."""
    size = 8
    for part in message.content:
        if isinstance(part, ToolCall):
            size += len(part.name) + len(part.arguments.encode()) + 1
        elif isinstance(part, ToolResult) and part.content and not part.structured:
            size += sum(
                len(it.text.encode()) if isinstance(it, Text) else tokens for it in part.content
            )
        else:
            size += len(part.text.encode()) if isinstance(part, Text) else tokens
    return size * 2 <= tokens


def shows_recall(message: Message) -> bool:
    """Whether it defines the tool, or is its result. A call alone may be the model's guess."""
    tools = [tool for part in message.content if isinstance(part, Tools) for tool in part.tools]
    results = [result for result in message.results if not result.is_error]
    return any(it.name == notices.RECALL for it in (*tools, *results))
