"""A filter that puts placeholders where addresses, card numbers and keys were."""

import json
import re

from haymow_guest import Message, Redactor, ToolCall, ToolResult, reject, setting
from redaction.assignments import find_named
from redaction.scanner import FINDERS, Scanner


class Redact(Redactor, checkpoints=True):
    def __init__(self) -> None:
        self.scanner = ConfiguredScanner()

    def find(self, text: str) -> list[tuple[int, int, str]]:
        return self.scanner.find(text)

    def named_values(self, message: Message) -> dict[str, str]:
        if "secret" not in self.scanner.kinds:
            return {}
        texts, values = [], [message.extra]
        for part in message.content:
            values.append(part.extra)
            if isinstance(part, ToolCall):
                texts.append(part.arguments)
            elif isinstance(part, ToolResult):
                values.append(part.structured)
        texts += map(json.dumps, filter(None, values))
        if not texts:
            return {}
        return {
            _string_of(it[start:end]): "secret" for it in texts for start, end in find_named(it)
        }


def _string_of(spelling: str) -> str:
    """Return the string that JSON spells so."""
    try:
        return json.loads(f'"{spelling}"')
    except ValueError:
        return spelling


class ConfiguredScanner(Scanner):
    def __init__(self) -> None:
        kinds = setting(
            "KINDS",
            default="email,card,secret",
            help="What to hide, with commas: email, card, secret, phone, iban, ip. Or none.",
        )
        pattern = setting(
            "PATTERN", re.compile, default=None, help="One more regular expression to hide."
        )
        super().__init__(parse_kinds(kinds), pattern)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        # PATTERN may contain a secret, so a checkpoint reads the settings again instead of saving
        # them.
        return ConfiguredScanner, ()


def parse_kinds(text: str) -> list[str]:
    kinds = text.lower().replace(",", " ").split()
    if kinds == ["none"]:
        return []
    if not kinds or not FINDERS.keys() >= set(kinds):
        reject(
            f"The setting KINDS={text!r} must name kinds, with commas. "
            f"Choose from: {', '.join(FINDERS)}. For PATTERN alone, write none.",
            code="unknown",
        )
    return kinds
