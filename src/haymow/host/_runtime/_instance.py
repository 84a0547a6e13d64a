"""A running component: any number of contexts in one sandbox, spoken to in WIT values."""

from collections.abc import Sequence
from typing import Any

from _haymow_wire import WitValue
from haymow._wasm.wit import message_type
from haymow.errors import (
    ContextError,
    LimitError,
    TrapError,
)
from haymow.host._budget import MemoryBudget
from haymow.host._buffers import BadBufferError, OverBudgetError, pack, pack_whole
from haymow.host._calls import BridgedCalls, Calls, Convert, DirectCalls, RefusedError
from haymow.host._grants import Grants
from haymow.host._runtime._program import Program
from haymow.host._runtime._protocol import LastView, refusal
from haymow.host._runtime._stacking import InnerContexts
from haymow.host._sandbox import Sandbox


class ComponentInstance:
    """An `Instance` of a compiled program."""

    def __init__(
        self,
        program: Program,
        name: str,
        grants: Grants,
        inner: InnerContexts | None,
        convert: Convert,
        spent: float,
    ) -> None:
        self.name = name
        self.version = program.version
        self.accepted = 0
        self._message = message_type(program.version)
        self._limits = grants.limits
        self._budget = budget = MemoryBudget.of(grants.limits, program.memories, program.tables)
        self._sandbox = sandbox = Sandbox(program.engine, name, grants, inner)
        self._inner = inner
        self._forwarded = LastView(convert)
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
        return self._sandbox.output.tail()

    def new(self) -> Any:
        return self._open_calls().new()

    def push(self, handle: Any, raws: Sequence[WitValue], read_as: Sequence[Any] = ()) -> None:
        calls, self.accepted = self._open_calls(), 0
        whole = pack_whole(raws, read_as, self._message, self._budget) if read_as else None
        batches = [whole] if whole else pack(raws, self._message, self._budget, self._limits)
        try:
            for batch in batches:
                for more in calls.push(handle, batch):
                    self.accepted += more
        except RefusedError:
            raise self._refusal(len(raws), self.accepted) from None

    def read(self, handle: Any) -> list[Any]:
        try:
            view = self._open_calls().read(handle)
        except RefusedError:
            raise self._refusal(None, 0) from None
        except (OverBudgetError, BadBufferError) as error:
            self._sandbox.fail("messages", error)
        forwarded = self._inner.take_forwarded() if self._inner else None
        return view if forwarded is None else self._forwarded.following(forwarded)

    def drop(self, handle: Any) -> None:
        self._open_calls().drop(handle)

    def finish(self) -> None:
        if self._inner and not self._inner.closed:
            self._inner.finish()

    def close(self) -> None:
        self._sandbox.close()
        self.__dict__.pop("_calls", None)  # They hold the last view.
        self._forwarded.keep((), ())

    def _open_calls(self) -> Calls:
        self._sandbox.check_open()
        return self._calls

    def _refusal(self, pushed: int | None, accepted: int) -> ContextError:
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
        return refusal(self.name, code, data, pushed, accepted, defect)
