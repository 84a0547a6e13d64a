"""WAT for the bridge's calls to `haymow:checkpoint/state`, if the guest exports that."""

from typing import NamedTuple


class Pieces(NamedTuple):
    """WAT fragments for each place in the bridge. All are empty for a guest without the export."""

    lowered: str = ""
    core_imports: str = ""
    core_functions: str = ""
    core_arguments: str = ""
    exports: str = ""


def checkpoint_calls(result_at: int, scratch: int) -> Pieces:
    """Return the WAT for `save` and `restore`.

    `save` replies with 16 bytes, for its result's case, address and size, and then the first page
    of data.
    """
    return Pieces(
        lowered="""
(import "state" (instance $state
  (export "save" (func (param "limit" u32) (result (result (list u8) (error string)))))
  (export "restore" (func (param "saved" (list u8)) (result bool)))))
(core func $save (canon lower (func $state "save") (memory $memory) (realloc $realloc)))
(core func $restore (canon lower (func $state "restore") (memory $memory)))""",
        core_imports="""
  (import "calls" "save" (func $save (param i32 i32)))
  (import "calls" "restore" (func $restore (param i32 i32) (result i32)))""",
        core_functions=f"""
  (func (export "save") (param $limit i32) (result i32)
    (call $save (local.get $limit) (i32.const {result_at}))
    (call $to-hex (i32.const {scratch}) (i32.const {result_at}) (i32.const 16))
    (call $reply (i32.const 32)
      (i32.load (i32.const {result_at + 4})) (i32.load (i32.const {result_at + 8}))))
  (func (export "restore") (param $payload i32) (param $digits i32) (result i32)
    (call $from-hex (local.get $payload) (local.get $digits))
    (global.set $top (global.get $base))
    (call $restore (local.get $payload) (i32.shr_u (local.get $digits) (i32.const 1))))""",
        core_arguments='(export "save" (func $save)) (export "restore" (func $restore))',
        exports="""
(func (export "save") (param "limit" u32) (result string)
  (canon lift (core func $bridge "save") (memory $memory)))
(func (export "restore") (param "hex" string) (result u32)
  (canon lift (core func $bridge "restore") (memory $memory) (realloc $realloc)))""",
    )
