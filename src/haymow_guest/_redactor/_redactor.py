"""The base of a filter whose placeholders the host puts back."""

import os
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from functools import cached_property

from _haymow_wire import marks, placeholders
from _haymow_wire.placeholders import Hidden
from haymow_guest._context import Filter
from haymow_guest._message import Message
from haymow_guest._redactor._hiding import Hiding, Span, plain_texts
from haymow_guest._redactor._known import KnownValues
from haymow_guest._settings import environment


class Redactor(Filter):
    """A filter that shows the model placeholders, and tells the host what each stands for.

    Write `find`. It acts on `push` alone, so the context behind it never holds what it hides.
    """

    _haymow_marks = ("hidden",)

    @abstractmethod
    def find(self, text: str) -> Iterable[tuple[int, int, str]]:
        """Yield the start, the end and the kind of each value to hide, such as "name"."""

    def named_values(self, message: Message) -> Mapping[str, str]:
        """The kinds of values that only a key in JSON gives away, since `find` sees them apart."""
        return {}

    def push(self, message: Message) -> None:
        if message.labels:
            if (given := placeholders.values_in(message.labels)) is not None:
                self._remember(given)
                return
            if any(label.startswith(marks.REPLY) for label in message.labels):
                self.inner.push(message)  # The model must get its own words back unchanged.
                return
        named = self.named_values(message)
        if not named and self._is_clean(message):
            self.inner.push(message)
            return
        known = len(self._known)
        try:
            self._hide_and_push(message, named, known)
        except BaseException:
            self._known.forget_since(known)  # A refused message is never replayed.
            raise

    def _is_clean(self, message: Message) -> bool:
        if (texts := plain_texts(message)) is None:
            return False
        for text in filter(None, texts):
            for _ in self.find(text):
                return False
        return not (self._known and any(map(self._known.find, texts)))

    def _hide_and_push(self, message: Message, named: Mapping[str, str], known: int) -> None:
        found: dict[str, list[Span]] = {}  # No text is scanned twice.

        def find(text: str) -> list[Span]:
            if text not in found:
                found[text] = [it for it in self.find(text) if _holds_text(it, text)]
                if text in named:
                    found[text].append((0, len(text), named[text]))
            return found[text] + self._known.find(text)

        host_key = (environment.get(os.environ) or {}).get(placeholders.VARIABLE)
        hiding = Hiding(host_key or self._own_key, find)
        shown = hiding.message(message)
        self._remember(hiding.hidden.values())
        if len(self._known) > known:  # A new value may also stand elsewhere in this message.
            hiding = Hiding(host_key or self._own_key, find)
            shown = hiding.message(message)
        self.inner.push(shown)
        if host_key and hiding.hidden:
            label = placeholders.label_of(hiding.hidden.values())
            self.inner.push(Message.assistant("", final=False, labels=[label]))

    def _remember(self, values: Iterable[Hidden]) -> None:
        for kind, value, _ in values:
            placeholders.check_kind(kind)
            if (0, len(value), kind) not in map(tuple, self.find(value)):
                self._known.add(kind, value)

    @cached_property
    def _known(self) -> KnownValues:
        return KnownValues()

    @cached_property
    def _own_key(self) -> str:
        """For a host that gives none, and so puts no value back."""
        return os.urandom(16).hex()


def _holds_text(span: Span, text: str) -> bool:
    start, end, _ = span
    if not 0 <= start <= end <= len(text):
        raise ValueError(f"find() gave {start} to {end} for a text of {len(text)} characters.")
    return start < end
