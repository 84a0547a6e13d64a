"""A running component: any number of contexts in one sandbox, spoken to in WIT values."""

from collections.abc import Sequence
from typing import Any

from _haymow_wire import WitValue
from haymow._terminal import printable
from haymow._wasm.wit import message_type
from haymow.errors import (
    ContextError,
    LimitError,
    MessageNotFoundError,
    PushError,
    TrapError,
    UnexpectedMessageTypeError,
)
from haymow.host._budget import MemoryBudget
from haymow.host._buffers import BadBufferError, OverBudgetError, pack, pack_whole
from haymow.host._calls import BridgedCalls, Calls, Convert, DirectCalls, RefusedError
from haymow.host._grants import Grants
from haymow.host._runtime._program import Program
from haymow.host._sandbox import Inner, Sandbox

_ERRORS: dict[str, type[ContextError]] = {
    error.code: error
    for error in (ContextError, UnexpectedMessageTypeError, PushError, MessageNotFoundError)
}
_DATA_SHOWN = 1000


class ComponentInstance:
    """Not safe to share between threads. A trap closes it, with every context in it."""

    def __init__(
        self,
        program: Program,
        name: str,
        grants: Grants,
        inner: Inner | None,
        convert: Convert,
        spent: float,
    ) -> None:
        self.name = name
        self.version = program.version
        self.accepted = 0
        """How many messages of the latest push went in. After a trap, at least this many did."""
        self._message = message_type(program.version)
        self._limits = grants.limits
        self._budget = budget = MemoryBudget.of(grants.limits, program.memories, program.tables)
        self._sandbox = sandbox = Sandbox(program.engine, name, grants, inner)
        self._inner = inner
        instance = sandbox.run("instantiation", program.instantiate, budget, spent=spent)
        self._calls: Calls = (
            BridgedCalls(sandbox, instance, self._message, budget, convert)
            if program.is_bridged
            else DirectCalls(sandbox, instance, program.version, budget, convert)
        )

    @property
    def closed(self) -> bool:
        return self._sandbox.closed

    @property
    def output(self) -> str:
        """The end of what the guest has printed."""
        return self._sandbox.output.tail()

    def new(self) -> Any:
        """Construct a context, and return its handle."""
        return self._open_calls().new()

    def push(self, handle: Any, raws: Sequence[WitValue], read_as: Sequence[Any] = ()) -> None:
        """Push in order, up to the first refusal.

        `read_as` is what converting them would give, and saves the next read from doing so.
        """
        calls, self.accepted = self._open_calls(), 0
        whole = pack_whole(raws, read_as, self._message, self._budget) if read_as else None
        batches = [whole] if whole else pack(raws, self._message, self._budget, self._limits)
        try:
            for batch in batches:
                for more in calls.push(handle, batch):
                    self.accepted += more
        except RefusedError:
            which = f"messages[{self.accepted}]" if len(raws) > 1 else "the message"
            raise self._refusal(f"refused {which}", self.accepted) from None

    def read(self, handle: Any) -> list[Any]:
        try:
            return self._open_calls().read(handle)
        except RefusedError:
            raise self._refusal("could not give its messages", 0) from None
        except (OverBudgetError, BadBufferError) as error:
            self._sandbox.fail("messages", error)

    def drop(self, handle: Any) -> None:
        """Run a context's destructor."""
        self._open_calls().drop(handle)

    def finish(self) -> None:
        """Run the destructors of the inner contexts that a filter has not dropped."""
        if self._inner and not self._inner.closed:
            self._inner.finish()

    def close(self) -> None:
        """Free everything, without running the guest."""
        self._sandbox.close()
        self.__dict__.pop("_calls", None)  # They hold the last view.

    def _open_calls(self) -> Calls:
        self._sandbox.check_open()
        return self._calls

    def _refusal(self, what: str, accepted: int) -> ContextError:
        code, data, defect = "unknown", "", ""
        try:
            code = self._calls.code()
            data = self._calls.data()
            self._calls.drop_error()
        except LimitError:
            raise
        except TrapError as trap:
            defect = (
                " Its `error` resource is broken: it needs working `code` and `data` methods."
                f" {trap}"
            )
        if self._inner and self._inner.closed:
            self._sandbox.close()
        reason = f": {printable(data[:_DATA_SHOWN]).rstrip('.')}" if data else ""
        text = f"{self._sandbox.name} {what} ({code}){reason}.{defect}"
        return _ERRORS[code](text, data=data, accepted=accepted)
