"""A WAT guest that offers checkpoints, and a way to see which a thread has."""

from wasmtime import wat2wasm

from haymow._wasm.wit import CHECKPOINT_INTERFACE
from support.guests import keeper_text
from support.stores import run_sql


def saver(*, save="", restore="", limit_type="u32", **hooks):
    """A `keeper` whose state is its heap. `save` and `restore` go at the start of those."""
    functions = f"""
    (global $restored (mut i32) (i32.const 0))
    (func (export "save") (param $limit i32) (result i32)
      {save}
      (call $ok (i32.const 1024) (i32.sub (global.get $top) (i32.const 1024))))
    (func (export "restore") (param $at i32) (param $size i32) (result i32)
      {restore}
      (global.set $restored (i32.const 1))
      (memory.copy (i32.const 1024) (local.get $at) (local.get $size))
      (global.set $top (i32.add (i32.const 1024) (local.get $size)))
      (i32.const 1))"""
    lifts = f"""
  (func (export "save") (param "limit" {limit_type}) (result (result (list u8) (error string)))
    (canon lift (core func $main "save") (memory $memory)))
  (func (export "restore") (param "saved" (list u8)) (result bool)
    (canon lift (core func $main "restore") (memory $memory) (realloc $realloc)))"""
    export = f"""(instance $state
      (export "save" (func $kept "save")) (export "restore" (func $kept "restore")))
    (export "{CHECKPOINT_INTERFACE}" (instance $state))"""
    inner, instance, outer = keeper_text(module=functions, **hooks).partition("(instance $kept ")
    text = f"{inner.rstrip()[:-1]}{lifts}){instance}{outer[:-1]}{export})"
    return bytes(wat2wasm(text))


def once_restored(instructions):
    return f"(if (global.get $restored) (then {instructions}))"


def lengths(location):
    """How many messages each stored checkpoint covers."""
    found = run_sql(str(location), "SELECT position FROM haymow_checkpoints", fetch=True)
    return sorted(position + 1 for (position,) in found)
