"""The newest messages that fit a budget, as a request that a provider will accept."""

import math

from haymow_guest import Budget, Context, ErrorCode, Message, Steps, reject, setting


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
        is_set = setting("MAX_TOKENS", default=None) is not None
        self.budget = Budget(self.max_tokens, whole_request=is_set)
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
        if gone := count - len(steps.view):
            budget.note_edit(before, steps.tokens, f"messages evicted: {gone:,}")

    def messages(self) -> list[Message]:
        return self.steps.messages() + self.budget.report(self.steps.tokens)
