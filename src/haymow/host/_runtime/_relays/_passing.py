"""The relays that pass messages on as they are, and take or hold the marked ones."""

import json
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from _haymow_wire import WitValue, calls, lift, marks, marks_on, placeholders
from _haymow_wire.placeholders import Hidden
from haymow.errors import ContextError, MessageError
from haymow.host._buffers import to_messages, to_wit
from haymow.host._runtime._protocol import Convert, Instance, NoCheckpointError, refusal
from haymow.messages import Message

_SIZE = struct.Struct("<I")
_BYTES_PER_VALUE = 300  # The host's objects for one hidden value, beside its text.


def with_state(state: object, behind: bytes) -> bytes:
    """A checkpoint of some JSON of the host's, in front of that of an instance."""
    own = json.dumps(state).encode()
    return b"".join((_SIZE.pack(len(own)), own, behind))


def restore_state(saved: bytes, take: Callable[[Any], None]) -> bytes:
    """Give `take` the host's JSON, and return the instance's checkpoint."""
    try:
        end = _SIZE.size + _SIZE.unpack_from(saved)[0]
        take(json.loads(saved[_SIZE.size : end]))
    except (struct.error, ValueError, TypeError, LookupError):
        raise NoCheckpointError("it was not made by this stack") from None
    return saved[end:]


@dataclass(eq=False)
class Handle:
    """One context of the instance behind a relay."""

    own: Any
    pushes: int = 0
    logged: int = 0  # Edits up to this many pushes are logged already, or were only replayed.
    # A call's instructions by their number, and its tools under -1, raw and converted.
    held: dict[int, tuple[WitValue, Any]] = field(default_factory=dict)


class Relay:
    """An `Instance` that passes all on, and lets the host push to it around the filters."""

    def __init__(self, instance: Instance) -> None:
        self.instance, self.name, self.version = instance, instance.name, instance.version
        self.accepted = 0
        self._handles: list[Handle] = []
        self._waiting: list[WitValue] = []  # A filter may construct its inner context late.

    @property
    def closed(self) -> bool:
        return self.instance.closed

    @property
    def output(self) -> str:
        return self.instance.output

    def tell(self, message: Message) -> None:
        raw = to_wit(message, self.version)
        if not self._handles:
            self._waiting.append(raw)
        for handle in self._handles:
            self.push(handle, [raw])

    def new(self) -> Handle:
        self._handles.append(handle := Handle(self.instance.new()))
        waiting, self._waiting = self._waiting, []
        for raw in waiting:
            self.push(handle, [raw])
        return handle

    def push(self, handle: Handle, raws: Sequence[WitValue], read_as: Sequence[Any] = ()) -> None:
        try:
            self.instance.push(handle.own, raws, read_as)
        finally:
            self.accepted = self.instance.accepted
            handle.pushes += self.accepted

    def push_each(self, raws: Sequence[WitValue], push: Callable[[WitValue], None]) -> None:
        """For a relay that makes several pushes of one: only the caller's own are counted."""
        self.accepted = 0
        for raw in raws:
            try:
                push(raw)
            except ContextError as error:
                if self.closed:  # The error says what became of the context.
                    error.accepted = self.accepted
                    raise
                raise refusal(
                    error.component, error.code, error.data, len(raws), self.accepted
                ) from None
            self.accepted += 1

    def read(self, handle: Handle) -> list[Any]:
        return self.instance.read(handle.own)

    def save(self, limit: int = 1 << 32) -> bytes:
        return self.instance.save(limit)

    def restore(self, saved: bytes) -> None:
        self.instance.restore(saved)

    def drop(self, handle: Handle) -> None:
        self._handles.remove(handle)
        self.instance.drop(handle.own)

    def finish(self) -> None:
        self.instance.finish()

    def close(self) -> None:
        self._handles.clear()
        self.instance.close()


class Report(NamedTuple):
    mark: calls.Size | calls.Edit
    text: str


class PolicyRelay(Relay):
    """Stands in front of a stack's last stage, and holds a call's instructions and tools.

    It puts them at the head of each view, so that they pass the filters both ways, whether or not
    the policy knows of calls. Only a policy that `takes_calls` is pushed any mark of one.
    """

    def __init__(
        self, start: Callable[[Convert], Instance], convert: Convert, *, takes_calls: bool
    ) -> None:
        super().__init__(start(self._convert_with_reports if takes_calls else convert))
        self._convert, self._takes_calls = convert, takes_calls
        self.size: Report | None = None  # From the latest read.
        self.new_edits: list[Report] = []

    def push(self, handle: Handle, raws: Sequence[WitValue], read_as: Sequence[Any] = ()) -> None:
        # The host pushes a marked message by itself, and so does a filter.
        labels = marks_on(raws[0], self.version) if len(raws) == 1 else []
        if (mark := calls.mark_in(labels)) is None:
            if any(label.startswith(marks.REPLY) for label in labels):
                raws, read_as = [self._without_reply_mark(raws[0])], ()
            super().push(handle, raws, read_as)
            return
        if self._takes_calls:
            super().push(handle, raws)
        self.accepted = 1
        self._hold(handle, mark, raws[0])

    def _hold(self, handle: Handle, mark: calls.CallMark | None, raw: WitValue) -> None:
        if isinstance(mark, calls.Instructions):
            handle.held = {at: it for at, it in handle.held.items() if at < mark.number}
            handle.held[mark.number] = raw, self._convert([raw])[0]
        elif isinstance(mark, calls.Definitions):
            handle.held[-1] = raw, self._convert([raw])[0]

    def _without_reply_mark(self, raw: WitValue) -> WitValue:
        [message] = to_messages([raw], self.version)
        labels = [label for label in message.labels if not label.startswith(marks.REPLY)]
        return to_wit(message.model_copy(update={"labels": labels}), self.version)

    def _convert_with_reports(self, raws: list[WitValue]) -> list[Any]:
        reports = list(map(self._report_in, raws))
        others = iter(self._convert([raw for raw, it in zip(raws, reports, strict=True) if not it]))
        return [report or next(others) for report in reports]

    def _report_in(self, raw: WitValue) -> Report | None:
        mark = calls.mark_in(marks_on(raw, self.version))
        if not isinstance(mark, calls.Size | calls.Edit):
            return None
        parts = lift(raw, self.version, envelopes=False)["content"]
        return Report(mark, "".join(part["text"] for part in parts if part["type"] == "text"))

    def read(self, handle: Handle) -> list[Any]:
        view = self.instance.read(handle.own)
        if self._takes_calls:
            self._take_reports(handle, [it for it in view if type(it) is Report])
            view = [it for it in view if type(it) is not Report]
        return [*(it for _, it in handle.held.values()), *view] if handle.held else view

    def _take_reports(self, handle: Handle, reports: list[Report]) -> None:
        self.size = next((it for it in reports if isinstance(it.mark, calls.Size)), None)
        self.new_edits = [
            it
            for it in reports
            if isinstance(it.mark, calls.Edit) and it.mark.pushes > handle.logged
        ]
        handle.logged = handle.pushes

    def skip_edits(self) -> None:
        """The edits so far were logged when they were first made."""
        for handle in self._handles:
            handle.logged = handle.pushes

    def save(self, limit: int = 1 << 32) -> bytes:
        behind = self.instance.save(limit)
        [handle] = self._handles
        held = to_messages([raw for raw, _ in handle.held.values()], self.version)
        return with_state([handle.pushes, [it.model_dump_json() for it in held]], behind)

    def restore(self, saved: bytes) -> None:
        def take(state: Any) -> None:
            [handle] = self._handles
            handle.pushes = handle.logged = int(state[0])
            for message in map(Message.model_validate_json, state[1]):
                self._hold(handle, calls.mark_in(message.labels), to_wit(message, self.version))

        self.instance.restore(restore_state(saved, take))


class HiddenValuesRelay(Relay):
    """Stands behind a redactor, and takes the lists of what that has hidden. None gets further."""

    def __init__(self, instance: Instance, key: str, room: int) -> None:
        super().__init__(instance)
        self.values: dict[str, Hidden] = {}  # By their placeholders.
        self._key, self._room = key, room

    def push(self, handle: Handle, raws: Sequence[WitValue], read_as: Sequence[Any] = ()) -> None:
        try:
            values = placeholders.values_in(marks_on(raws[0], self.version))
        except ValueError as error:
            raise MessageError(f"The list of hidden values cannot be read. {error}") from None
        if values is None:
            super().push(handle, raws, read_as)
        else:
            self.add(values)
            self.accepted = 1

    def add(self, values: Sequence[Hidden]) -> None:
        for hidden in values:
            if (name := hidden.placeholder(self._key)) not in self.values:
                if (size := _BYTES_PER_VALUE + len(hidden.value)) > self._room:
                    raise MessageError("The hidden values take too much memory. Raise its limit.")
                self._room -= size
                self.values[name] = hidden

    def save(self, limit: int = 1 << 32) -> bytes:
        return with_state(list(self.values.values()), self.instance.save(limit))

    def restore(self, saved: bytes) -> None:
        self.instance.restore(restore_state(saved, lambda it: self.add([Hidden(*v) for v in it])))
