"""WAT for the proxy: the bridge in reverse, which serves a filter's import from the host.

A resource's representation is the host's number for it. `push` sends the arena from PROXY_BASE up,
which ends with the message's record. `messages` gets a buffer for PROXY_BASE that starts with an
error's number, or with 0 and the list's pointer and length.
"""

from haymow._wasm.wit import CODE, CONSTRUCTOR, DATA, MESSAGES, PUSH, Record
from haymow.host._bridge._arena import ALLOCATE, ARENA_IMPORTS, SCRATCH, arena
from haymow.host._bridge._types import SIGNATURES, flattened, import_types

PROXY_BASE = SCRATCH
PROXY_IMPORT = "haymow:host/inner"
PROXY_IMPORT_TYPE = """(instance
  (export "new" (func (result u32)))
  (export "push" (func (param "context" u32) (param "hex" string) (result u32)))
  (export "messages" (func (param "context" u32) (result string)))
  (export "drop" (func (param "context" u32)))
  (export "code" (func (param "error" u32) (result u32)))
  (export "data" (func (param "error" u32) (result string)))
  (export "drop-error" (func (param "error" u32))))"""

_CORE_NAMES = {CODE: "code", DATA: "data", CONSTRUCTOR: "new", PUSH: "push", MESSAGES: "messages"}


def proxy(message: Record) -> str:
    slots = flattened(message)
    stores = "\n".join(
        f"(i32.store{'8' if is_byte else ''} offset={offset} (local.get $at) (local.get {number}))"
        for number, (offset, is_byte) in enumerate(slots, 1)
    )
    exports = "\n".join(
        f'(func (export "{name}") {SIGNATURES[name]}'
        f' (canon lift (core func $proxy "{core}") (memory $memory) (realloc $realloc)))'
        for name, core in _CORE_NAMES.items()
    )
    return f"""(component
{import_types(message)}
(import "host" {PROXY_IMPORT_TYPE.replace("instance", "instance $host", 1)})
{arena(PROXY_BASE)}
(core func $new (canon lower (func $host "new")))
(core func $push (canon lower (func $host "push") (memory $memory)))
(core func $messages (canon lower (func $host "messages") (memory $memory) (realloc $realloc)))
(core func $code (canon lower (func $host "code")))
(core func $data (canon lower (func $host "data") (memory $memory) (realloc $realloc)))
(core func $drop (canon lower (func $host "drop")))
(core func $drop-error (canon lower (func $host "drop-error")))
(core module $destructors
  (import "" "drop" (func $drop (param i32)))
  (import "" "drop-error" (func $drop-error (param i32)))
  (func (export "context") (param i32) (call $drop (local.get 0)))
  (func (export "error") (param i32) (call $drop-error (local.get 0))))
(core instance $destructors (instantiate $destructors
  (with "" (instance (export "drop" (func $drop)) (export "drop-error" (func $drop-error))))))
(type $context-def (resource (rep i32) (dtor (core func $destructors "context"))))
(type $error-def (resource (rep i32) (dtor (core func $destructors "error"))))
(core func $own-context (canon resource.new $context-def))
(core func $own-error (canon resource.new $error-def))

(core module $proxy
  {ARENA_IMPORTS}
  (import "calls" "new" (func $new (result i32)))
  (import "calls" "push" (func $push (param i32 i32 i32) (result i32)))
  (import "calls" "messages" (func $messages (param i32 i32)))
  (import "calls" "code" (func $code (param i32) (result i32)))
  (import "calls" "data" (func $data (param i32 i32)))
  (import "calls" "own-context" (func $own-context (param i32) (result i32)))
  (import "calls" "own-error" (func $own-error (param i32) (result i32)))
  {ALLOCATE}
  ;; Ends a call. Turns the error's number at `$at`, or 0, into a `result` there.
  (func $result (param $at i32) (result i32)
    (if (i32.load (local.get $at)) (then
      (i32.store offset=4 (local.get $at) (call $own-error (i32.load (local.get $at))))
      (i32.store (local.get $at) (i32.const 1))))
    (global.set $top (i32.const {PROXY_BASE}))
    (local.get $at))
  (func (export "new") (result i32) (call $own-context (call $new)))
  (func (export "code") (param i32) (result i32) (call $code (local.get 0)))
  (func (export "data") (param i32) (result i32)
    (call $data (local.get 0) (i32.const 0))
    (global.set $top (i32.const {PROXY_BASE}))
    (i32.const 0))
  (func (export "push") (param i32 {"i32 " * len(slots)}) (result i32)
    (local $at i32) (local $size i32)
    (local.set $at (call $allocate (i32.const {message.size})))
    {stores}
    (local.set $size (i32.sub (global.get $top) (i32.const {PROXY_BASE})))
    (local.set $at (call $allocate (i32.shl (local.get $size) (i32.const 1))))
    (call $to-hex (local.get $at) (i32.const {PROXY_BASE}) (local.get $size))
    (i32.store (i32.const 0)
      (call $push (local.get 0) (local.get $at) (i32.shl (local.get $size) (i32.const 1))))
    (call $result (i32.const 0)))
  (func (export "messages") (param i32) (result i32)
    (call $messages (local.get 0) (i32.const 0))
    (call $from-hex (i32.const {PROXY_BASE}) (i32.load (i32.const 4)))
    (call $result (i32.const {PROXY_BASE}))))

(core instance $proxy (instantiate $proxy
  (with "arena" (instance $arena))
  (with "calls" (instance
    (export "new" (func $new)) (export "push" (func $push)) (export "messages" (func $messages))
    (export "code" (func $code)) (export "data" (func $data))
    (export "own-context" (func $own-context)) (export "own-error" (func $own-error))))))
(export "message" (type $message))
(export "error-code" (type $error-code))
(export $error "error" (type $error-def))
(export $context "context" (type $context-def))
{exports})"""
