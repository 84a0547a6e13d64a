"""The exported functions, which pickle the policy's object."""

import _pickle  # Importing `pickle` would add a megabyte to the component.
import gc
import io
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from haymow_guest._bindings import Bindings
from haymow_guest._checkpoints._module_state import ModuleState
from haymow_guest._message import Message
from haymow_guest._runtime import ExportedContext, ImportedContext, values_of, wrap

_PROTOCOL = 5
_BININT, _BINPERSID, _MEMOIZE, _POP, _NONE, _STOP = b"J", b"Q", b"\x94", b"0", b"N", b"."


class ExportedState:
    module_state: ClassVar[ModuleState]
    bindings: ClassVar[Bindings]
    _context: ClassVar[ExportedContext]
    _memo: ClassVar[dict[int, tuple[int, object]]]
    _preamble: ClassVar[bytes]

    @classmethod
    def prepare(cls, module_state: ModuleState, bindings: Bindings) -> None:
        """Every instance has the modules' objects already, and they must keep their identity.

        So they start out in the memos of both pickler and unpickler. Only the first can be
        assigned, and the second is filled by a preamble.
        """
        cls.module_state, cls.bindings = module_state, bindings
        ExportedContext.on_new = cls._note_context
        shared = list(enumerate(module_state.objects))
        cls._memo = {id(item): (index, item) for index, item in shared}
        remember = _BINPERSID + _MEMOIZE + _POP
        steps = [_BININT + index.to_bytes(4, "little") + remember for index, _ in shared]
        cls._preamble = b"".join([*steps, _NONE, _STOP])

    @classmethod
    def _note_context(cls, context: ExportedContext) -> None:
        cls._context = weakref.proxy(context)
        cls.module_state.note_random()

    def save(self, limit: int) -> bytes:
        file = _LimitedFile(limit)
        try:
            self.module_state.check()
            file.write(self._preamble)
            pickler = _Pickler(file, _PROTOCOL)
            pickler.memo = self._memo
            with _no_collection():
                pickler.dump(self._context.policy_object)
            return file.getvalue()
        except Exception as error:
            reason = f"{type(error).__name__}: {error}".encode(errors="replace").decode()
        raise ExportedContext.failure(reason)

    def restore(self, saved: bytes) -> bool:
        unpickler = _Unpickler(io.BytesIO(saved))
        try:
            unpickler.load()
            with _no_collection():
                self._context.policy_object = unpickler.load()
        except Exception:
            return False
        return True


class _LimitedFile(io.BytesIO):
    def __init__(self, limit: int) -> None:
        self._limit = limit

    def write(self, data: Any, /) -> int:
        if self.tell() + memoryview(data).nbytes > self._limit:
            raise ValueError(f"the state takes more than {self._limit:,} bytes")
        return super().write(data)


class _Pickler(_pickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
        kind = type(item)
        if kind is Message:
            # As it crosses the interface, so it comes back exactly, and is decoded only if used.
            return _message, (ExportedState.bindings.to_tuples(*values_of([item])),)
        if kind is ImportedContext:
            return _inner, ()
        if isinstance(item, Message):
            raise TypeError(f"cannot save {kind.__name__}, which is a subclass of Message")
        return NotImplemented


class _Unpickler(_pickle.Unpickler):
    def persistent_load(self, index: int) -> object:
        return ExportedState.module_state.objects[index]


def _message(tuples: Any) -> Message:
    return wrap(ExportedState.bindings.from_tuples(tuples))


def _inner() -> ImportedContext:
    """The policy's constructor may have opened it already."""
    return (ImportedContext.latest and ImportedContext.latest()) or ImportedContext()


@contextmanager
def _no_collection() -> Iterator[None]:
    """Pickling makes many objects and no garbage, so a collection would only take time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
