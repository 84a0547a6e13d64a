"""The relays around a filter that asks for `find`.

The host runs the SDK's `Redactor` in front of it, which knows every place where a message holds a
text. The filter says what to hide in each text, and is then pushed the message without that.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from _haymow_wire import WitValue, lift, lower, marks, marks_on, placeholders
from _haymow_wire.assistance import FIND_LABEL, Span, spans_in
from haymow.errors import LimitError, TrapError
from haymow.host._grants import Grants
from haymow.host._runtime._protocol import Instance, Start
from haymow.host._runtime._relays._passing import Handle, Relay, restore_state, with_state
from haymow.host._runtime._relays._snapshots import revive, snapshot
from haymow_guest import InProcess, Message, Redactor

# One mark takes texts up to so many characters, of which each text's own part costs some.
_BATCH, _PER_TEXT = 1 << 16, 64


class _AskingRedactor(Redactor):
    """`ask` returns what the filter finds in each of some texts."""

    def __init__(self, ask: Callable[[list[str]], list[list[Span]]]) -> None:
        self._ask = ask
        self._found: dict[str, list[Span]] = {}  # For the message that is being pushed.

    def push(self, message: Message) -> None:
        try:
            # A round trip for each text would be slow. `Redactor` also searches each value alone.
            if (given := placeholders.values_in(message.labels)) is not None:
                self._look_up(it.value for it in given)
            elif not any(label.startswith(marks.REPLY) for label in message.labels):
                self._look_up(message.texts())
                found = self._found.items()
                self._look_up([text[start:end] for text, spans in found for start, end, _ in spans])
            super().push(message)
        finally:
            self._found.clear()

    def find(self, text: str) -> list[Span]:
        self._look_up([text])
        return self._found.get(text, [])

    def _look_up(self, texts: Iterable[str]) -> None:
        new = dict.fromkeys(text for text in texts if text and text not in self._found)
        for batch in _batches(new):
            self._found.update(zip(batch, self._ask(batch), strict=True))


def _batches(texts: Iterable[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for text in texts:
        if batch and size + len(text) > _BATCH:
            yield batch
            batch, size = [], 0
        batch.append(text)
        size += len(text) + _PER_TEXT
    if batch:
        yield batch


class _AnswersRelay(Relay):
    """Stands behind the filter, and takes its answers. None gets further."""

    def __init__(self, instance: Instance, take: Callable[[WitValue, str], None]) -> None:
        super().__init__(instance)
        self._take = take

    def push(self, handle: Handle, raws: Sequence[WitValue], read_as: Sequence[Any] = ()) -> None:
        if FIND_LABEL in marks_on(raws[0], self.version):
            self._take(raws[0], self.version)
            self.accepted = 1
        else:
            super().push(handle, raws, read_as)


class _Filter:
    """One of the filter's contexts, as the `inner` of the host's redactor."""

    def __init__(self, instance: Instance, handle: Handle) -> None:
        self._instance, self._handle = instance, handle.own

    def push(self, raw: WitValue) -> None:
        self._instance.push(self._handle, [raw])

    def read(self) -> list[WitValue]:
        return self._instance.read(self._handle)


class FindingRelay(Relay):
    def __init__(self, start: Callable[[Start], Instance], inner: Start, grants: Grants) -> None:
        self._answer: list[str] | None = None
        super().__init__(start(lambda convert: _AnswersRelay(inner(convert), self._take_answer)))
        self._grants = grants
        self._redactors: dict[Handle, tuple[InProcess, _AskingRedactor]] = {}
        self._spent = 0.0  # The seconds that the filter has searched the current message for.

    def new(self) -> Handle:
        handle = super().new()
        sdk = InProcess(self.version, self._grants.env, lambda: _Filter(self.instance, handle))
        self._redactors[handle] = sdk, _AskingRedactor(lambda texts: self._ask(handle, texts))
        return handle

    def push(self, handle: Handle, raws: Sequence[WitValue], read_as: Sequence[Any] = ()) -> None:
        def push_one(raw: WitValue) -> None:
            self._spent = 0.0
            sdk, redactor = self._redactors[handle]
            sdk.push(redactor, raw)

        self.push_each(raws, push_one)

    def _ask(self, handle: Handle, texts: list[str]) -> list[list[Span]]:
        from haymow.host._sandbox import own_time  # Here, since it imports wasmtime.

        if self._spent > (timeout := self._grants.limits.timeout):
            self.close()
            raise LimitError(
                f"{self.name} searched one message for more than {timeout:g} s, so its context is"
                " closed. Raise its timeout."
            )
        content = [{"type": "text", "text": text} for text in texts]
        mark = lower({"role": "unknown", "content": content, "labels": [FIND_LABEL]}, self.version)
        self._answer, began = None, own_time()
        self.instance.push(handle.own, [mark])
        self._spent += own_time() - began
        try:
            if self._answer is None or len(self._answer) != len(texts):
                raise ValueError("It must push its inner context one answer for each text.")
            return list(map(spans_in, self._answer, texts))
        except ValueError as error:
            self.close()
            raise TrapError(
                f"{self.name} asks for find, and its answer cannot be used, so its context is"
                f" closed. {error}"
            ) from None

    def _take_answer(self, raw: WitValue, version: str) -> None:
        parts = lift(raw, version, envelopes=False)["content"]
        self._answer = [part["text"] for part in parts if part["type"] == "text"]

    def save(self, limit: int = 1 << 32) -> bytes:
        behind = self.instance.save(limit)
        [(_, redactor)] = self._redactors.values()
        return with_state(snapshot(redactor, without=("inner", "_ask")), behind)

    def restore(self, saved: bytes) -> None:
        def take(state: Any) -> None:
            [(_, redactor)] = self._redactors.values()
            revive(redactor, state)

        self.instance.restore(restore_state(saved, take))

    def drop(self, handle: Handle) -> None:
        del self._redactors[handle]
        super().drop(handle)

    def close(self) -> None:
        self._redactors.clear()
        super().close()
