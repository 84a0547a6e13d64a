"""The exported functions, which pickle the policy's object."""

import _pickle  # Importing `pickle` would add a megabyte to the component.
import gc
import io
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from haymow_guest._checkpoints._module_state import ModuleState
from haymow_guest._message import Message
from haymow_guest._runtime import ExportedContext, ImportedContext, values_of, wrap

_PROTOCOL = 5
_BININT, _BINPERSID, _MEMOIZE, _POP, _NONE, _STOP = b"J", b"Q", b"\x94", b"0", b"N", b"."


class ExportedState:
    module_state: ClassVar[ModuleState]
    _context: ClassVar[ExportedContext]
    _memo: ClassVar[dict[int, tuple[int, object]]]
    _preamble: ClassVar[bytes]

    @classmethod
    def prepare(cls, module_state: ModuleState) -> None:
        """Arrange for module-level objects to be pickled by reference.

        Every instance already has these objects, and a restored policy must point to them, not to
        copies. So they are put in the memos of the pickler and the unpickler beforehand. The
        pickler's memo can be assigned. The unpickler's cannot, so a preamble of opcodes fills it.
        """
        cls.module_state = module_state
        _Unpickler.persistent_load = module_state.objects.__getitem__
        ExportedContext.on_new = cls._note_context
        shared = list(enumerate(module_state.objects))
        cls._memo = {id(item): (index, item) for index, item in shared}
        remember = _BINPERSID + _MEMOIZE + _POP
        opcodes = [_BININT + index.to_bytes(4, "little") + remember for index, _ in shared]
        cls._preamble = b"".join([*opcodes, _NONE, _STOP])

    @classmethod
    def _note_context(cls, context: ExportedContext) -> None:
        cls._context = weakref.proxy(context)
        cls.module_state.note_random()

    def save(self, limit: int) -> bytes:
        file = _LimitedFile(limit)
        try:
            self.module_state.check()
            pickler = _Pickler(file, _PROTOCOL)
            pickler.memo = self._memo
            with _no_collection():
                pickler.dump(self._context.policy_object)
            return file.getvalue()
        except Exception as error:
            reason = f"{type(error).__name__}: {error}".encode(errors="replace").decode()
        raise ExportedContext.failure(reason)

    def restore(self, saved: bytes) -> bool:
        unpickler = _Unpickler(io.BytesIO(self._preamble + saved))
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
            # Save a message as its WIT value, which restores exactly and is decoded only if it is
            # used.
            return _message, (ExportedContext.bindings.to_tuples(*values_of([item])),)
        if kind is ImportedContext:
            return _inner, ()
        if isinstance(item, Message):
            raise TypeError(f"cannot save {kind.__name__}, which is a subclass of Message")
        return NotImplemented


class _Unpickler(_pickle.Unpickler):
    persistent_load: Any  # Gives a module-level object by its index.


def _message(tuples: Any) -> Message:
    return wrap(ExportedContext.bindings.from_tuples(tuples))


def _inner() -> ImportedContext:
    """Return a filter's inner context: the one that its constructor opened, or else a new one."""
    return (ImportedContext.latest and ImportedContext.latest()) or ImportedContext()


@contextmanager
def _no_collection() -> Iterator[None]:
    """Pause the garbage collector: pickling allocates many objects but leaves no garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
