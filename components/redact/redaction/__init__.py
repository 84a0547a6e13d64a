"""A filter that puts placeholders where addresses, card numbers and keys were.

It acts on `push` alone, so the context behind it never holds what it hides.
"""

import json
import re
from functools import partial

from haymow_guest import Filter, Message, reject, setting
from redaction.credentials import named_secrets
from redaction.placeholders import Placeholders
from redaction.scanner import FINDERS, Scanner


class Redact(Filter, checkpoints=True):
    def __init__(self) -> None:
        self.scanner = ConfiguredScanner()
        self.placeholders = Placeholders()

    def push(self, message: Message) -> None:
        hide = partial(self.hide, secrets=self.secrets_in_json(message))
        # A refused message is never replayed, so it must not use up a number.
        with self.placeholders.undone_on_error():
            self.inner.push(message.rewrite(hide))

    def hide(self, text: str, secrets: set[str]) -> str:
        if text in secrets:
            return self.placeholders.of("secret", text)
        return self.scanner.replace(text, self.placeholders.of)

    def secrets_in_json(self, message: Message) -> set[str]:
        """Find secrets that only their JSON key reveals. `rewrite` passes each key separately."""
        if "secret" not in self.scanner.kinds:
            return set()
        texts = [call.arguments for call in message.calls]
        values: list[object] = [message.extra, *(part.extra for part in message.content)]
        values += [result.structured for result in message.results]
        texts += map(json.dumps, filter(None, values))
        return {secret for text in texts for secret in named_secrets(text)}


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
