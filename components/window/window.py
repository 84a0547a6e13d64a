"""The newest messages that fit a budget, as a request that a provider will accept."""

import math

from haymow_guest import Context, ErrorCode, Message, Steps, reject, setting


class Window(Context, checkpoints=True):
    def __init__(self) -> None:
        self.max_tokens = setting(
            "MAX_TOKENS", int, default=8000, minimum=1, help="The most tokens in the view."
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
            default=67108864,
            minimum=1,
            help="The most bytes in the view, with its images and files.",
        )
        if self.evict_to and self.evict_to > self.max_tokens:
            reject(
                f"The setting EVICT_TO={self.evict_to} must be at most MAX_TOKENS, which is"
                f" {self.max_tokens}.",
                code=ErrorCode.UNKNOWN,
            )
        self.steps = Steps(keep_repeats=True)

    def push(self, message: Message) -> None:
        """Evict much at once, so that the views in between extend each other and stay cached."""
        steps, tokens, size = self.steps, self.max_tokens, self.max_bytes
        steps.add(message)
        if steps.tokens > tokens:
            tokens = self.evict_to or (tokens + steps.instruction_tokens) // 2
        if steps.bytes > size:
            size //= 2
        while (
            steps.tokens > min(tokens, self.max_tokens)
            or steps.bytes > size
            or len(steps.view) > (self.max_messages or math.inf)
        ) and steps.evict():
            pass

    def messages(self) -> list[Message]:
        return self.steps.messages()
