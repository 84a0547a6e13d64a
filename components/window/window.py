"""The newest messages that fit a budget, as a request that a provider will accept."""

import math

from haymow_guest import (
    Budget,
    Context,
    ErrorCode,
    Message,
    Part,
    Role,
    Steps,
    Text,
    ToolCall,
    Tools,
    estimate_tokens,
    reject,
    setting,
    shorten,
)

SHORTENED = "[Shortened to fit the request.]"
LEFT_OUT = "[The call's long arguments were sent whole, and are not shown.]"
SHARE = 0.75  # What is shortened takes this much of the room, so that the next steps fit too.
BEGIN = "haymow:call:1:begin"  # The host pushes this mark before it refuses a call as too large.
LEAST_ROOM = 32  # In tokens. With less there would be nothing left but the notice.


class Window(Context, checkpoints=True, calls=True):
    def __init__(self) -> None:
        self.max_tokens = setting(
            "MAX_TOKENS", int, default=8000, minimum=1, help="The most tokens in a request."
        )
        self.evict_to = setting(
            "EVICT_TO",
            int,
            default=None,
            minimum=1,
            help="The tokens that are left once MAX_TOKENS is passed. By default, about half.",
        )
        self.max_messages = setting(
            "MAX_MESSAGES", int, default=None, minimum=1, help="The most messages in the view."
        )
        self.max_bytes = setting(
            "MAX_BYTES",
            int,
            default=22 << 20,  # As base64, this is just within the 32 MB that Anthropic takes.
            minimum=1,
            help="The most bytes in the view, with its images and files.",
        )
        if self.evict_to and self.evict_to > self.max_tokens:
            reject(
                f"The setting EVICT_TO={self.evict_to} must be at most MAX_TOKENS, which is"
                f" {self.max_tokens}.",
                code=ErrorCode.UNKNOWN,
            )
        self.has_limit = setting("MAX_TOKENS", default=None) is not None
        self.budget = Budget(self.max_tokens, whole_request=self.has_limit)
        self.steps = Steps()

    def push(self, message: Message) -> None:
        """Evict much at once, so that the views in between extend each other and stay cached."""
        steps, budget = self.steps, self.budget
        if not budget.take(message, steps):
            steps.add(message)
        tokens, size, before, count = budget.room, self.max_bytes, steps.tokens, len(steps.view)
        if steps.tokens > tokens and self.evict_to:
            tokens = budget.room_within(self.evict_to)
        elif steps.tokens > tokens:
            tokens = min(tokens, (tokens + steps.pinned_tokens) // 2)
        if steps.bytes > size:
            size //= 2
        images = steps.max_images // 2 if steps.images > steps.max_images else steps.images
        while (
            steps.tokens > tokens
            or steps.bytes > size
            or steps.images > images
            or len(steps.view) > (self.max_messages or math.inf)
        ) and steps.evict():
            pass
        gone, cut = count - len(steps.view), 0
        if self.is_too_large() and any(label.startswith(BEGIN) for label in message.labels):
            cut = self.shorten_largest()
        if gone or cut:
            what = f"messages evicted: {gone:,}" + f"; messages shortened: {cut:,}" * bool(cut)
            budget.note_edit(before, steps.tokens, what)

    def messages(self) -> list[Message]:
        """Only a call is refused for its size, so the reason goes in the report of that."""
        reports = self.budget.report(self.steps.tokens)
        if reports and not reports[-1].text and self.is_too_large():
            reason = (
                f"The newest messages take {self.steps.tokens:,} tokens with the instructions, and"
                f" cannot be shortened to the {self.budget.room:,} that MAX_TOKENS leaves them."
                " Raise MAX_TOKENS."
            )
            reports[-1] = reports[-1].replace(content=reason)
        return self.steps.messages() + reports

    def is_too_large(self) -> bool:
        """Instructions that leave no room at all are the budget's to report."""
        return self.has_limit and self.steps.pinned_tokens < self.budget.room < self.steps.tokens

    def shorten_largest(self) -> int:
        """Give each message that must stay an equal share. Returns how many were above theirs."""
        steps = self.steps
        room = int((self.budget.room - steps.pinned_tokens) * SHARE)
        sizes = {at: estimate_tokens(it) for at, it in steps.view.items() if not is_instruction(it)}
        changes = {}
        for done, at in enumerate(sorted(sizes, key=sizes.__getitem__)):
            share = max(room // (len(sizes) - done), LEAST_ROOM)
            if (short := shortened(steps.view[at], share)) is not steps.view[at]:
                changes[at] = short
            room -= estimate_tokens(short)
        saved = sum(sizes[at] - estimate_tokens(it) for at, it in changes.items())
        if steps.tokens - saved > self.budget.room:
            return 0  # The call is refused, so the view loses nothing.
        for at, short in changes.items():
            steps.replace(at, short)
        return len(changes)


def is_instruction(message: Message) -> bool:
    return message.role is Role.SYSTEM or any(isinstance(it, Tools) for it in message.content)


def shortened(message: Message, tokens: int) -> Message:
    """A model copies a notice that it finds in its own arguments, so long ones go whole instead."""
    if not message.calls or estimate_tokens(message) <= tokens:
        return shorten(message, tokens, note=SHORTENED)
    share = tokens // (len(message.content) + 1)
    parts: list[Part] = []
    for part in message.content:
        if not isinstance(part, ToolCall):
            parts += shorten(Message.assistant(part), share, note=SHORTENED).content
        elif estimate_tokens(part.arguments) > max(share, LEAST_ROOM):
            parts += [Text(text=LEFT_OUT), part.replace(arguments={})]
        else:
            parts.append(part)
    return message if tuple(parts) == message.content else message.replace(content=parts)
