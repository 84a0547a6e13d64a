"""Patches to the runtime that componentize-py 0.25.1 links into every component.

The patches are safe only for that version: a runtime that freed the same memory itself would free
it twice. tests/authoring/test_patches.py fails when a patch is no longer needed.
"""

from collections.abc import Callable

from haymow._wasm import HEADER_SIZE, encode_number, encode_section, immortalise, sections
from haymow.authoring._module import Module

COMPONENTIZE_PY = "0.25.1"

_CORE_MODULE, _INSTANCES, _EXPORTS = 1, 5, 11  # ids of a component's sections
# componentize-py leaves its initialiser exported as "exports", although the build has already run
# it. `patch` removes that export, and adds an empty instance in its place so that later indices
# stay the same.
_INITIALISER, _EMPTY_INSTANCE = b"\x01\x00\x07exports\x05", b"\x01\x01\x00"
_LOAD, _ONE, _IF, _END = b"\x28\x02\x00", b"\x41\x01", b"\x04\x40", b"\x0b"


def _get(*locals_: int) -> bytes:
    return b"".join(b"\x20" + bytes([local]) for local in locals_)


def _set(local: int) -> bytes:
    return b"\x21" + bytes([local])


def _call(module: Module, name: str) -> bytes:
    return b"\x10" + encode_number(module.function(name))


def _free_returned_bytes(runtime: Module, name: str) -> None:
    """Fix a leak: the runtime copies each `bytes` that a guest returns, and never frees it."""
    call, list_type, out, size = range(4)
    copy = _get(out) + _LOAD  # The pointer is null unless the list is of bytes.
    alignment = when_the_call_ends = _ONE
    code = [
        _get(call, list_type, out) + _call(runtime, name) + _set(size),
        copy + _IF,
        _get(call) + copy + _get(size) + alignment + when_the_call_ends,
        _call(runtime, "wit_dylib_dealloc_bytes") + _END,
        _get(size),
    ]
    runtime.replace(name, b"".join(code), params=3, results=1, locals_=1)


def _free_dropped_resources(runtime: Module, name: str) -> None:
    """Fix a leak: the runtime's destructor never releases a handle's Python object.

    `haymow_guest._runtime` does the other half: it stops the dying object dropping its handle.
    """
    python_object, state = 1, 2
    code = [
        _call(runtime, "PyGILState_Ensure") + _set(state),
        _get(python_object) + _call(runtime, "_Py_DecRef"),
        _get(state) + _call(runtime, "PyGILState_Release"),
    ]
    runtime.replace(name, b"".join(code), params=2, results=0, locals_=1)


def _keep_the_interpreter_lock(python: Module, name: str) -> None:
    """Make releasing the GIL a no-op.

    The runtime takes and releases it around every value, which is slow, and a guest has only one
    thread.
    """
    python.replace(name, b"", params=1, results=0, locals_=0)


_PATCHES: dict[str, Callable[[Module, str], None]] = {
    "wit_dylib_pop_list": _free_returned_bytes,
    "wit_dylib_resource_dtor": _free_dropped_resources,
    "PyGILState_Release": _keep_the_interpreter_lock,
}


def patch(component: bytes) -> bytes:
    """Return the component with every patch applied. Apply it once, to a fresh build."""
    pieces, made = [component[:HEADER_SIZE]], []
    for section_id, body in sections(component):
        if section_id == _CORE_MODULE:
            module = Module(body)
            for name in filter(module.defines, _PATCHES):
                _PATCHES[name](module, name)
                made.append(name)
            module.edit_data(immortalise)
            pieces.append(encode_section(section_id, module.encode()))
        elif section_id == _EXPORTS and body[: len(_INITIALISER)] == _INITIALISER:
            pieces.append(encode_section(_INSTANCES, _EMPTY_INSTANCE))
        else:
            pieces.append(encode_section(section_id, body))
    if sorted(made) != sorted(_PATCHES):
        raise ValueError(f"expected to replace {sorted(_PATCHES)}, and found {sorted(made)}")
    return b"".join(pieces)
