"""Tiny components written in WAT. They assemble and compile in milliseconds.

`keeper()` keeps every message. Its keyword arguments put core instructions at the start of each of
its functions, which is how a test makes it misbehave. `moody()` is a ready-made one.
"""

from wasmtime import wat2wasm

from haymow._wasm.wit import CODE, CONSTRUCTOR, DATA, MESSAGES, PUSH, message_type
from haymow.host._bridge._types import SIGNATURES, export_types, flattened, import_types

TRAP = "unreachable"
LOOP = "(loop $forever (br $forever))"
REFUSE = "(return (call $error))"
# Takes memory until there is no more, then gives up inside the allocator, as real runtimes do.
HOARD = "(loop $more (drop (call $allocate (i32.const 0x100000))) (br $more))"


def leak(size):
    return f"(drop (call $allocate (i32.const {size})))"


def when(initial, instructions):
    """For `push`: act only on a message whose first part is a text that starts with `initial`."""
    return f"(if (i32.eq (local.get $initial) (i32.const {ord(initial)})) (then {instructions}))"


def moody(version="0.0.65", **hooks):
    """Refuses a text that starts with "!", traps on "#", hangs on "~", hoards memory on "%"."""
    moods = when("!", REFUSE) + when("#", TRAP) + when("~", LOOP) + when("%", HOARD)
    return keeper(version, push=moods, **hooks)


def keeper(version="0.0.65", **options):
    return bytes(wat2wasm(keeper_text(version, **options)))


def keeper_text(
    version="0.0.65",
    *,
    start="",
    constructor="",
    push="",
    messages="",
    destructor="",
    code="(i32.const 1)",
    data="",
    error_destructor="",
    encoding="utf8",
    module="",
    prelude="",
    exported_as=None,
):
    """`module` goes into the core module, and `prelude` into the component before it.

    A context is `$self`: the address of its table of records, then their count and capacity. In
    `push`, the message is `$role`, `$parts`, `$count` and perhaps `$final`. In `messages`,
    `(return (call $ok TABLE COUNT))` gives another list. `code` is the whole body.
    """
    message = message_type(version)
    slots = flattened(message)
    names = ["$role", "$parts", "$count", "$final"][: len(slots)]
    stores = " ".join(
        f"(i32.store{'8' if is_byte else ''} offset={offset} (local.get $at) (local.get {name}))"
        for name, (offset, is_byte) in zip(names, slots, strict=True)
    )
    reason = "not today".encode("utf-16-le" if encoding == "utf16" else "utf-8")
    core = {CONSTRUCTOR: "new", PUSH: "push", MESSAGES: "messages", CODE: "code", DATA: "data"}
    lifts = "\n".join(
        f'(func (export "{name}") {SIGNATURES[name]} (canon lift (core func $main "{function}")'
        f" (memory $memory) (realloc $realloc) string-encoding={encoding}))"
        for name, function in core.items()
    )
    size = message.size
    return f"""(component
{prelude}
(component $keeper
  {export_types(message)}
  (core module $destructors
    (func (export "context") (param $self i32) {destructor})
    (func (export "error") (param i32) {error_destructor}))
  (core instance $destructors (instantiate $destructors))
  (type $context-def (resource (rep i32) (dtor (core func $destructors "context"))))
  (type $error-def (resource (rep i32) (dtor (core func $destructors "error"))))
  (core func $own-context (canon resource.new $context-def))
  (core func $own-error (canon resource.new $error-def))
  (core module $main
    (import "" "own-context" (func $own-context (param i32) (result i32)))
    (import "" "own-error" (func $own-error (param i32) (result i32)))
    (memory (export "memory") 1)
    (data (i32.const 32) "{"".join(f"{chr(92)}{byte:02x}" for byte in reason)}")
    (global $top (mut i32) (i32.const 1024))
    {module}
    (func $cabi_realloc (export "realloc") (param $old i32) (param $had i32) (param i32)
      (param $size i32) (result i32) (local $at i32) (local $pages i32)
      (local.set $at (i32.and (i32.add (global.get $top) (i32.const 7)) (i32.const -8)))
      (global.set $top (i32.add (local.get $at) (local.get $size)))
      (local.set $pages (i32.sub
        (i32.add (i32.shr_u (global.get $top) (i32.const 16)) (i32.const 1)) (memory.size)))
      (if (i32.gt_s (local.get $pages) (i32.const 0))
        (then (if (i32.lt_s (memory.grow (local.get $pages)) (i32.const 0)) (then unreachable))))
      (memory.copy (local.get $at) (local.get $old)
        (select (local.get $had) (local.get $size) (i32.lt_u (local.get $had) (local.get $size))))
      (local.get $at))
    (func $allocate (param $size i32) (result i32)
      (call $cabi_realloc (i32.const 0) (i32.const 0) (i32.const 8) (local.get $size)))
    (func $ok (param $table i32) (param $count i32) (result i32)
      (i32.store (i32.const 0) (i32.const 0))
      (i32.store (i32.const 4) (local.get $table))
      (i32.store (i32.const 8) (local.get $count))
      (i32.const 0))
    (func $error (result i32)
      (i32.store (i32.const 0) (i32.const 1))
      (i32.store (i32.const 4) (call $own-error (i32.const 0)))
      (i32.const 0))
    (func $start {start})
    (start $start)
    (func (export "new") (result i32)
      {constructor}
      (call $own-context (call $allocate (i32.const 12))))
    (func (export "push") (param $self i32) {" ".join(f"(param {name} i32)" for name in names)}
      (result i32) (local $initial i32) (local $at i32) (local $used i32)
      (if (local.get $count) (then
        (if (i32.and (i32.eq (i32.load8_u (local.get $parts)) (i32.const 1))
                     (i32.ne (i32.load offset=8 (local.get $parts)) (i32.const 0)))
          (then (local.set $initial (i32.load8_u (i32.load offset=4 (local.get $parts))))))))
      {push}
      (local.set $used (i32.mul (i32.load offset=4 (local.get $self)) (i32.const {size})))
      (if (i32.eq (local.get $used) (i32.load offset=8 (local.get $self))) (then
        (i32.store offset=8 (local.get $self)
          (i32.add (i32.shl (local.get $used) (i32.const 1)) (i32.const {size})))
        (i32.store (local.get $self) (call $cabi_realloc (i32.load (local.get $self))
          (local.get $used) (i32.const 4) (i32.load offset=8 (local.get $self))))))
      (local.set $at (i32.add (i32.load (local.get $self)) (local.get $used)))
      {stores}
      (i32.store offset=4 (local.get $self)
        (i32.add (i32.load offset=4 (local.get $self)) (i32.const 1)))
      (call $ok (i32.const 0) (i32.const 0)))
    (func (export "messages") (param $self i32) (result i32) (local $at i32) (local $n i32)
      {messages}
      (call $ok (i32.load (local.get $self)) (i32.load offset=4 (local.get $self))))
    (func (export "code") (param i32) (result i32) {code})
    (func (export "data") (param i32) (result i32)
      {data}
      (i32.store (i32.const 0) (i32.const 32))
      (i32.store (i32.const 4) (i32.const 9))
      (i32.const 0)))
  (core instance $main (instantiate $main (with "" (instance
    (export "own-context" (func $own-context)) (export "own-error" (func $own-error))))))
  (alias core export $main "memory" (core memory $memory))
  (alias core export $main "realloc" (core func $realloc))
  (export $context "context" (type $context-def))
  (export $error "error" (type $error-def))
  {lifts})
(instance $kept (instantiate $keeper))
(export "{exported_as or f"hayride:ai/context@{version}"}" (instance $kept)))"""


def passing_on(version="0.0.65"):
    """A filter that exports the very interface that it imports."""
    types = import_types(message_type(version)).replace('"types"', f'"hayride:ai/types@{version}"')
    functions = " ".join(f'(export "{name}" (func {type_}))' for name, type_ in SIGNATURES.items())
    text = f"""(component {types}
      (import "hayride:ai/context@{version}" (instance $inner
        (export "error" (type $error (sub resource)))
        (export "context" (type $context (sub resource)))
        {functions}))
      (export "hayride:ai/context@{version}" (instance $inner)))"""
    return bytes(wat2wasm(text))
