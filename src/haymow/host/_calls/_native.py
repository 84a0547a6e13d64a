"""Calls wasmtime's C API directly, for `push`, where the overhead of a call matters.

wasmtime-py builds each argument anew, copies a string three times and then frees it, which takes
longer than the call. tests/test_private_apis.py checks the private parts of wasmtime-py that this
relies on.
"""

from ctypes import POINTER, byref, c_char_p, c_size_t, c_void_p, cast, sizeof
from typing import Any

from wasmtime import Store, WasmtimeError, _ffi as ffi
from wasmtime.component import Func

_Value = ffi.wasmtime_component_val_t
_STRING = _Value.of.offset + sizeof(c_size_t)  # A string is a size, then this pointer.
_ONE = c_size_t(1)
# Indexing the library gives a new function object with no `argtypes`, so ctypes converts nothing.
_call = ffi.dll["wasmtime_component_func_call"]
_call.restype = c_void_p


class StringCall:
    """Calls a `func(string) -> u32`. Not safe to share between threads."""

    def __init__(self, store: Store, function: Func) -> None:
        argument, result = _Value(kind=ffi.WASMTIME_COMPONENT_STRING), _Value()
        self._string = argument.of.string
        # wasmtime only reads its arguments, so the string can point into Python's own bytes.
        self._data = c_char_p.from_buffer(argument, _STRING)
        self._result = result.of
        places = (byref(argument), _ONE, byref(result), _ONE)
        callee = (byref(function._func), store._context())  # noqa: SLF001
        self._arguments: tuple[Any, ...] = (*callee, *places)

    def __call__(self, store: Store, text: bytes) -> int:
        """Call the function. `text` must be UTF-8, and `store` the one that the function is in."""
        store.ptr()  # Raises if it is closed, where the call would use freed memory.
        self._string.size, self._data.value = len(text), text
        error = _call(*self._arguments)
        self._data.value = b""  # A message's text must not be kept alive.
        if error:
            raise WasmtimeError._from_ptr(cast(error, POINTER(ffi.wasmtime_error_t)))  # noqa: SLF001
        answer: int = self._result.u32
        return answer
