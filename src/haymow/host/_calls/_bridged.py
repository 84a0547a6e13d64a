"""The host's side of the bridge. `host/_bridge/_caller.py` describes the buffers."""

import struct
from binascii import hexlify, unhexlify
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from wasmtime.component import Func, Instance

from _haymow_wire import WitValue
from haymow._wasm.wit import ERROR_CODE, Record
from haymow.host._bridge import BRIDGE_EXPORT, NEW, REFUSED
from haymow.host._budget import MemoryBudget
from haymow.host._buffers import (
    HEADER_ROOM,
    BadBufferError,
    OverBudgetError,
    PackedMessages,
    Source,
    footprint,
    writer,
)
from haymow.host._calls._native import StringCall
from haymow.host._calls._protocol import Convert, RefusedError, error_text, exported, remember_type
from haymow.host._sandbox import NEVER, Sandbox

_HEADER = struct.Struct("<4I")
_SAVED = struct.Struct("<B3xII4x")
_RUN = struct.Struct("<II")


class View:
    """The result of a read, kept with each message's footprint so the next read can reuse it."""

    def __init__(self, items: Iterable[Any] = (), footprints: Iterable[int] = ()) -> None:
        self.items = list(items)
        self.footprints = list(footprints)

    def following(self, source: Source, runs_at: int, message: Record, convert: Convert) -> "View":
        """Build the next view from the runs in `source`, which start at the offset `runs_at`."""
        view, at, allowance = View(), runs_at, source.budget
        while at < len(source.view):
            if at < 0 or at + _RUN.size > len(source.view):
                raise BadBufferError("a run leads out of the buffer")
            start, count = _RUN.unpack_from(source.view, at)
            at += _RUN.size
            if start == NEW:
                raws = source.records(message, at, count)
                at += count * message.size
                footprints = list(map(footprint, raws))
            elif start + count <= len(self.items):
                footprints = self.footprints[start : start + count]
            else:
                raise BadBufferError("a run repeats messages that were never read")
            allowance -= sum(footprints)
            if allowance < 0:
                raise OverBudgetError
            view.footprints += footprints
            view.items += convert(raws) if start == NEW else self.items[start : start + count]
        return view


class BridgedCalls:
    def __init__(
        self,
        sandbox: Sandbox,
        instance: Instance,
        message: Record,
        budget: MemoryBudget,
        convert: Convert,
    ) -> None:
        self._sandbox = sandbox
        self._instance = instance
        self._message = message
        self._budget = budget
        self._convert = convert
        self._functions: dict[str, Func] = {}
        self._push = StringCall(
            sandbox.store, exported(sandbox.store, instance, BRIDGE_EXPORT, "push")
        )
        self._last = View()
        places = (budget.page, budget.last_view, budget.arena_base, budget.arena_end)
        self._call("instantiation", "set-up", *places)

    def _function(self, name: str) -> Func:
        function = self._functions.get(name)
        if function is None:
            store = self._sandbox.store
            function = remember_type(store, exported(store, self._instance, BRIDGE_EXPORT, name))
            self._functions[name] = function
        return function

    def _call(self, doing: str, name: str, *arguments: Any) -> Any:
        return self._sandbox.run(doing, self._function(name), *arguments)

    def new(self) -> Any:
        return self._call("its constructor", "new")

    def push(self, handle: Any, batch: PackedMessages) -> Iterator[int]:
        buffer, at, left = batch.buffer, HEADER_ROOM, len(batch.raws)
        keep = bool(batch.read_as)
        if keep:
            self._last = View()
        while left:
            _HEADER.pack_into(buffer, 0, handle, at, left, keep)
            answer = self._sandbox.run("push", self._push, hexlify(buffer))
            if keep:
                self._last, keep = View(batch.read_as, map(footprint, batch.raws)), False
            accepted = answer & ~REFUSED
            yield accepted
            if answer & REFUSED:
                raise RefusedError
            if accepted == left:
                return
            # The bridge returned so that the deadline is set anew. It still has the other records.
            buffer = bytearray(_HEADER.size)
            at, left = at + accepted * self._message.size, left - accepted

    def read(self, handle: Any) -> list[Any]:
        # Forget the last view first: if this is interrupted, the bridge may hold a newer one.
        last, self._last = self._last, View()
        reply = unhexlify(self._call("messages", "read", handle, len(last.items)))
        if not reply:
            raise RefusedError
        start, runs, end, _ = _HEADER.unpack_from(reply)
        if not start <= runs <= end <= self._budget.arena_end:
            raise BadBufferError("the reply does not lie in the arena")
        data = bytearray(reply[_HEADER.size :])
        if len(data) < end - start:
            self._sandbox.run("messages", self._fetch, data, start, end)
        source = Source(data, start, self._budget.result)
        self._last = last.following(source, runs - start, self._message, self._convert)
        return self._last.items.copy()

    def _fetch(self, store: Any, data: bytearray, start: int, end: int) -> None:
        """Append the rest of a reply to `data` in pages, since wasmtime limits a call's result."""
        page = self._function("page")
        store.set_epoch_deadline(NEVER)  # No guest code runs here, so no deadline applies.
        for at in range(start + len(data), end, self._budget.page):
            data += unhexlify(page(store, at, end - at))

    def save(self, limit: int) -> bytes | str:
        """The guest's state, or its reason for giving none."""
        reply = unhexlify(self._call("save", "save", limit))
        is_error, start, size = _SAVED.unpack_from(reply)
        data = bytearray(reply[_SAVED.size :])
        if is_error:
            return error_text(bytes(data))
        if size > limit:
            return f"its state takes {size:,} bytes, and the limit was {limit:,}"
        if len(data) < size:
            self._sandbox.run("save", self._fetch, data, start, start + size)
        return bytes(data)

    def restore(self, saved: bytes) -> bool:
        store = self._sandbox.store
        call = StringCall(store, exported(store, self._instance, BRIDGE_EXPORT, "restore"))
        return bool(self._sandbox.run("restore", call, hexlify(saved)))

    def drop(self, handle: Any) -> None:
        self._call("its destructor", "drop", handle)

    def code(self) -> str:
        index: int = self._call("error.code", "code")
        return ERROR_CODE.cases[index]

    def data(self) -> str:
        return error_text(unhexlify(self._call("error.data", "data")))

    def drop_error(self) -> None:
        self._call("its error's destructor", "drop-error")


class _Changes(NamedTuple):
    same: int  # How many messages begin both this view and the last.
    indexes: list[int]  # For each later one, its index in the last view, or -1 if it is new.


class CallsForChanges(BridgedCalls):
    """For a guest that can leave out of a view what was in the last: see `_haymow_wire.build`."""

    def __init__(
        self,
        sandbox: Sandbox,
        instance: Instance,
        message: Record,
        budget: MemoryBudget,
        convert: Convert,
        secret: str,
    ) -> None:
        super().__init__(sandbox, instance, message, budget, partial(_converted, convert, secret))
        self._secret: WitValue = ("user", (("text", secret),), False)
        self._whole: View | None = None  # None unless it is sure to be the guest's last view.

    def read(self, handle: Any) -> list[Any]:
        last, self._whole = self._whole, None
        if last is None:
            last = View()
            self._start_over(handle)
        view = View(super().read(handle), self._last.footprints)
        changes = view.items.pop() if view.items and type(view.items[-1]) is _Changes else None
        if _Changes in map(type, view.items):
            raise BadBufferError("its list of a view's changes is not at the end")
        if changes is not None:
            view = _put_together(last, view, changes)
            if sum(view.footprints) > self._budget.result:
                raise OverBudgetError
        self._whole = view
        return view.items.copy()

    def _start_over(self, handle: Any) -> None:
        buffer = bytearray(HEADER_ROOM + self._message.size)
        writer(self._message)(buffer, self._budget.arena_base, HEADER_ROOM, self._secret)
        for _ in self.push(handle, PackedMessages([self._secret], buffer)):
            pass


def _converted(convert: Convert, secret: str, raws: list[WitValue]) -> list[Any]:
    match raws[-1:]:
        case [(_, [("text", str(text))], _)] if text.startswith(secret):
            try:
                same, *indexes = map(int, text.split()[1:])
            except ValueError:
                raise BadBufferError("its list of a view's changes is not numbers") from None
            return [*convert(raws[:-1]), _Changes(same, indexes)]
    return convert(raws)


def _put_together(last: View, new: View, changes: _Changes) -> View:
    same, indexes = changes
    is_within = 0 <= same <= len(last.items) and all(-1 <= it < len(last.items) for it in indexes)
    if not is_within or indexes.count(-1) != len(new.items):
        raise BadBufferError("its list of a view's changes does not fit the last view")
    view, taken = View(last.items[:same], last.footprints[:same]), 0
    for index in indexes:
        source, at = (new, taken) if index < 0 else (last, index)
        view.items.append(source.items[at])
        view.footprints.append(source.footprints[at])
        taken += index < 0
    return view
