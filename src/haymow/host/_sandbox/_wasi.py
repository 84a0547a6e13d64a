"""The WASI that a guest gets: wasmtime's, with clocks that respect the deadline and can move."""

import os
import time
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, Literal

from wasmtime import Engine, WasiConfig, WasmtimeError
from wasmtime.component import Component, Linker, Record

from haymow.errors import LoadError
from haymow.host import _cache
from haymow.host._engine import keep_at_exit
from haymow.host._grants import Grants
from haymow.host._sandbox._callbacks import ActiveCall, OutOfTimeError, host_function, running
from haymow.host._sandbox._clock import guest_date_ns, guest_monotonic_ns
from haymow.host._sandbox._signals import signals

Functions = dict[str, Callable[..., Any]]

_NAP = 0.02

# Python cannot make WASI's resources, so it has this component make them in the guest's store.
_SUPPLIER = """(component
  (import "wasi:io/poll@0.2.0" (instance $poll (export "pollable" (type (sub resource)))))
  (import "wasi:io/streams@0.2.0" (instance $io (export "output-stream" (type (sub resource)))))
  (alias export $poll "pollable" (type $pollable))
  (alias export $io "output-stream" (type $stream))
  (import "wasi:clocks/monotonic-clock@0.2.0" (instance $clock
    (export "subscribe-duration" (func (param "when" u64) (result (own $pollable))))))
  (import "wasi:cli/stderr@0.2.0" (instance $stderr
    (export "get-stderr" (func (result (own $stream))))))
  (core func $subscribe (canon lower (func $clock "subscribe-duration")))
  (core func $stderr (canon lower (func $stderr "get-stderr")))
  (core module $supplier
    (import "" "subscribe" (func $subscribe (param i64) (result i32)))
    (import "" "stderr" (func $stderr (result i32)))
    (func (export "ready") (result i32) (call $subscribe (i64.const 0)))
    (func (export "stderr") (result i32) (call $stderr)))
  (core instance $supplier (instantiate $supplier
    (with "" (instance (export "subscribe" (func $subscribe)) (export "stderr" (func $stderr))))))
  (func (export "ready") (result (own $pollable)) (canon lift (core func $supplier "ready")))
  (func (export "stderr") (result (own $stream)) (canon lift (core func $supplier "stderr"))))"""


def configure_wasi(grants: Grants) -> WasiConfig:
    """Configure WASI with the granted variables and folders, and no arguments, stdin or network."""
    wasi = WasiConfig()
    wasi.env = list(grants.env.items())
    for guest_path, mount in grants.mounts.items():
        try:
            wasi.preopen_dir(os.fspath(mount.host_path), guest_path, fs_mutable=mount.writable)
        except WasmtimeError:
            raise LoadError(
                f"Cannot open {mount.host_path!r} to mount it at {guest_path}."
                " Check that the folder is still there and can be read."
            ) from None
    return wasi


def wasi_linker(engine: Engine, imports: Iterable[str], more: dict[str, Functions]) -> Linker:
    """Return a linker that provides WASI and the instances in `more`."""
    instances = dict(more)
    for name in imports:
        interface, _, version = name.partition("@")
        if interface in _REPLACED and version.startswith("0.2."):
            instances[name] = _REPLACED[interface]
            _supplier(engine)  # Compile it now: a forked child cannot compile with this engine.
    linker = _plain_linker(engine)
    linker.allow_shadowing = True
    with linker.root() as root:
        for name, functions in instances.items():
            with root.add_instance(name) as instance:
                for function_name, function in functions.items():
                    instance.add_func(function_name, host_function(function))
    return linker


def _plain_linker(engine: Engine) -> Linker:
    linker = Linker(engine)
    linker.add_wasip2()
    return linker


@cache
def _supplier(engine: Engine) -> tuple[Linker, Component]:
    key = _cache.entry_key("supplier", _SUPPLIER.encode())
    component = _cache.fetch(Component, engine, key)
    if component is None:
        component = Component(engine, _SUPPLIER)
        _cache.store(key, component)
    return _plain_linker(engine), component


keep_at_exit(_supplier)


def _supply(call: ActiveCall, store: Any, name: str) -> Any:
    if call.supplier is None:
        linker, component = _supplier(call.engine)
        call.supplier = linker.instantiate(store, component)
    function = call.supplier.get_func(store, name)
    assert function is not None
    return function(store)


def _sleep_until(call: ActiveCall, store: Any, instant: int) -> Any:
    """Sleep as soon as a timer is set, since wasmtime cannot interrupt a guest that polls one."""
    while (left := (instant - guest_monotonic_ns()) / 1e9) > 0:
        signals.deliver()
        if call.time_left() <= 0:
            raise OutOfTimeError
        time.sleep(nap := min(left, _NAP))
        running.slept += nap
    return _supply(call, store, "ready")


def _sleep_for(call: ActiveCall, store: Any, duration: int) -> Any:
    return _sleep_until(call, store, guest_monotonic_ns() + duration)


def _datetime(nanoseconds: int) -> Record:
    record = Record()
    vars(record).update(seconds=nanoseconds // 10**9, nanoseconds=nanoseconds % 10**9)
    return record


def _resolution(clock: Literal["monotonic", "time"]) -> int:
    return max(int(time.get_clock_info(clock).resolution * 1e9), 1)


_WALL_CLOCK: Functions = {
    "now": lambda *_: _datetime(guest_date_ns()),
    "resolution": lambda *_: _datetime(_resolution("time")),
}
_CLOCK: Functions = {
    "now": lambda *_: guest_monotonic_ns(),
    "resolution": lambda *_: _resolution("monotonic"),
    "subscribe-instant": _sleep_until,
    "subscribe-duration": _sleep_for,
}
# stdout is the same stream as stderr, which keeps their order and saves a file descriptor.
_STDOUT: Functions = {"get-stdout": lambda call, store: _supply(call, store, "stderr")}
_REPLACED = {
    "wasi:clocks/monotonic-clock": _CLOCK,
    "wasi:clocks/wall-clock": _WALL_CLOCK,
    "wasi:cli/stdout": _STDOUT,
}
