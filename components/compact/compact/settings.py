"""What a user can set."""

from haymow_guest import Budget, ErrorCode, reject, setting


class Settings:
    def __init__(self) -> None:
        max_tokens = setting(
            "MAX_TOKENS", int, default=32000, minimum=1, help="No request has more tokens."
        )
        self._compact_to = setting(
            "COMPACT_TO",
            int,
            default=None,
            minimum=1,
            help="The tokens that one edit brings the view down to. By default, about half.",
        )
        self._max_result_tokens = setting(
            "MAX_RESULT_TOKENS",
            int,
            default=None,
            minimum=1,
            help="The most that one tool result may take. By default, half of MAX_TOKENS.",
        )
        tools = setting(
            "KEEP_TOOLS", default="", help="Tools whose calls and results go last, with commas."
        )
        self.keep_tools = frozenset(filter(None, map(str.strip, tools.split(","))))
        self.keep_thinking = setting(
            "KEEP_THINKING",
            bool,
            default=False,
            help="Keep Claude's thinking through an edit, for models that do not bind it.",
        )
        self.max_bytes = setting(
            "MAX_BYTES",
            int,
            default=22 << 20,  # As base64, this is just within the 32 MB that Anthropic takes.
            minimum=1,
            help="No view has more bytes, with its images and files.",
        )
        self.cache_seconds = setting(
            "CACHE_SECONDS",
            int,
            default=300,
            minimum=1,
            help="How long the provider keeps a prompt cached. After that an edit is free.",
        )
        self.summary_prompt = setting(
            "SUMMARY_PROMPT", default="", help="What a model is told when it writes a summary."
        )
        self.has_recall = setting(
            "RECALL",
            bool,
            default=False,
            help="The model has the recall tool, so the notes should point to it.",
        )
        if self._compact_to and self._compact_to >= max_tokens:
            reject(
                f"The setting COMPACT_TO={self._compact_to} must be below MAX_TOKENS, which is"
                f" {max_tokens}.",
                code=ErrorCode.UNKNOWN,
            )
        is_set = setting("MAX_TOKENS", default=None) is not None
        self.budget = Budget(max_tokens, whole_request=is_set)

    @property
    def max_tokens(self) -> int:
        """What the budget leaves for the view, in estimated tokens."""
        return self.budget.room

    @property
    def compact_to(self) -> int | None:
        return self._compact_to and self.budget.room_within(self._compact_to)

    @property
    def max_result_tokens(self) -> int:
        return self._max_result_tokens or self.max_tokens // 2

    @property
    def summary_tokens(self) -> int:
        """About two thirds of the least that an edit usually gives the note."""
        most = self.max_tokens
        tokens = min(max(most // 25, min(most // 6, 800)), 4000)
        return min(tokens, self.compact_to // 4) if self.compact_to else tokens
