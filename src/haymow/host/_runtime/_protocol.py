"""What an instance in the sandbox and one in this process have in common."""

import re
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from _haymow_wire import WitValue
from haymow._terminal import printable
from haymow.errors import (
    ContextError,
    MessageError,
    MessageNotFoundError,
    PushError,
    UnexpectedMessageTypeError,
)
from haymow.host._buffers import to_messages, to_wit

# Turns the WIT values of a view into what the reader wants, one for one.
Convert = Callable[[list[WitValue]], list[Any]]

_ERRORS: dict[str, type[ContextError]] = {
    error.code: error
    for error in (ContextError, UnexpectedMessageTypeError, PushError, MessageNotFoundError)
}
_DATA_SHOWN = 1000
_INDEX = re.compile(r"(?:.*? refused )?messages\[(\d+)\]")


class NoCheckpointError(Exception):
    """An instance gave no checkpoint, or did not take one. The text says why."""


class Instance(Protocol):
    """Any number of contexts of one component, spoken to in WIT values.

    It is not safe to share between threads. A crash closes it, with every context in it.
    """

    name: str
    version: str
    accepted: int
    """How many messages of the latest push went in. After a crash, at least this many did."""

    @property
    def closed(self) -> bool: ...

    @property
    def output(self) -> str:
        """The end of what the guest has printed."""

    def new(self) -> Any:
        """Construct a context, and return its handle."""

    def push(self, handle: Any, raws: Sequence[WitValue], read_as: Sequence[Any] = ()) -> None:
        """Push in order, up to the first refusal.

        `read_as` is what converting them would give, and saves the next read from doing so.
        """

    def read(self, handle: Any) -> list[Any]: ...

    def save(self, limit: int = ...) -> bytes:
        """The state of its only context and those behind it, in about `limit` bytes at most."""

    def restore(self, saved: bytes) -> None:
        """Give its only context, which is new, a saved state. After a failure, close it."""

    def drop(self, handle: Any) -> None:
        """Run a context's destructor."""

    def finish(self) -> None:
        """Run the destructors of the inner contexts that a filter has not dropped."""

    def close(self) -> None:
        """Free everything, without running the guest."""


Start = Callable[[Convert], Instance]


def refusal(
    name: str, code: str, data: str, pushed: int | None, accepted: int = 0, defect: str = ""
) -> ContextError:
    """The error for a refused push of `pushed` messages, or with None for a refused read."""
    what = "could not give its messages"
    if pushed is not None:
        what = f"refused messages[{accepted}]" if pushed > 1 else "refused the message"
    reason = f": {printable(data[:_DATA_SHOWN]).rstrip('.')}" if data else ""
    text = f"{name} {what} ({code}){reason}.{defect}"
    return _ERRORS[code](text, data=data, accepted=accepted, component=name)


def renumber(error: ContextError | MessageError, indexes: Sequence[int]) -> None:
    """Make an error about part of a batch count as the whole does, where that has `indexes`."""
    if isinstance(error, ContextError):
        error.accepted = indexes[error.accepted]
    if (found := _INDEX.match(text := str(error))) and int(found[1]) < len(indexes):
        error.args = (f"{text[: found.start(1)]}{indexes[int(found[1])]}{text[found.end(1) :]}",)


def blamed(name: str, code: str, data: str, behind: ContextError | None) -> str:
    """Who is named for a filter's error: the stage behind it, if it only passed that one's on."""
    return behind.component if behind and (behind.code, behind.data) == (code, data) else name


def start_inner(start: Start, version: str) -> Instance:
    """The instance behind a filter, whose reads give values of the version that that imports."""
    instance: Instance = start(lambda raws: translate(raws, their_version, version))
    their_version = instance.version
    return instance


def translate(raws: list[WitValue], source: str, target: str) -> list[WitValue]:
    if source == target:
        return raws
    return [to_wit(message, target) for message in to_messages(raws, source)]


class LastView:
    """Converts only the values of a view that were not in the one before."""

    def __init__(self, convert: Convert) -> None:
        self._convert = convert
        self.keep((), ())

    def keep(self, raws: Sequence[WitValue], items: Sequence[Any]) -> None:
        self._last = list(raws), list(items)

    def following(self, raws: list[WitValue]) -> list[Any]:
        last_raws, items = self._last
        if raws[: len(last_raws)] == last_raws:  # Quick, since a list compares identity first.
            items = items + self._convert(raws[len(last_raws) :])
        else:
            known = dict(zip(map(id, last_raws), items, strict=True))
            new = [raw for raw in raws if id(raw) not in known]
            known.update(zip(map(id, new), self._convert(new), strict=True))
            items = [known[id(raw)] for raw in raws]
        self.keep(raws, items)
        return items
