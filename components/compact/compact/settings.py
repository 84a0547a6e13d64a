"""What a user can set."""

from haymow_guest import ErrorCode, reject, setting


class Settings:
    def __init__(self) -> None:
        self.max_tokens = setting(
            "MAX_TOKENS", int, default=32000, minimum=1, help="No view has more tokens."
        )
        self.compact_to = setting(
            "COMPACT_TO",
            int,
            default=None,
            minimum=1,
            help="The tokens that one edit brings the view down to. By default, about half.",
        )
        self.max_result_tokens = setting(
            "MAX_RESULT_TOKENS",
            int,
            default=None,
            minimum=1,
            help="The most that one tool result may take. By default, half of MAX_TOKENS.",
        ) or (self.max_tokens // 2)
        tools = setting(
            "KEEP_TOOLS", default="", help="Tools whose results are cleared last, with commas."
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
            default=67108864,
            minimum=1,
            help="No view has more bytes, with its images and files.",
        )
        if self.compact_to and self.compact_to >= self.max_tokens:
            reject(
                f"The setting COMPACT_TO={self.compact_to} must be below MAX_TOKENS, which is"
                f" {self.max_tokens}.",
                code=ErrorCode.UNKNOWN,
            )
