"""WAT for the bridge: a component that calls the guest, and trades flat buffers with the host.

Its memory, from address 0:

    scratch | one page of hex for the host | the last view that was read | base: this call's arena

A push is a header (handle, offset of the first record, count, whether to keep it as the last view)
and message records with what they point to. A read is compared with the last view here, and
answered with a list of runs: either `(start, count)`, which repeats messages of that view, or
`(NEW, count)` and that many records.
"""

from haymow._wasm.wit import CODE, CONSTRUCTOR, DATA, MESSAGES, PUSH, Record
from haymow.host._bridge._arena import ALLOCATE, ARENA_IMPORTS, SCRATCH, arena
from haymow.host._bridge._checkpoints import Pieces, checkpoint_calls
from haymow.host._bridge._types import SIGNATURES, comparisons, flattened, import_types

NEW = 0xFFFF_FFFF
REFUSED = 1 << 31
# A batch returns to the host after this long, so that each push in it gets the whole timeout.
SLICE_SECONDS = 0.01

CLOCK = """(instance
  (type $datetime-def (record (field "seconds" u64) (field "nanoseconds" u32)))
  (export "datetime" (type $datetime (eq $datetime-def)))
  (export "now" (func (result $datetime))))"""

_STRING, _RESULT, _TIME, _HEADER = 0, 16, 32, 48  # In scratch.


def bridge(message: Record, *, has_checkpoints: bool = False) -> str:
    state = checkpoint_calls(_RESULT, SCRATCH) if has_checkpoints else Pieces()
    functions = "\n".join(f'(export "{name}" (func {type_}))' for name, type_ in SIGNATURES.items())
    slots = flattened(message)
    return f"""(component
{import_types(message)}
(import "clock" {CLOCK.replace("instance", "instance $clock", 1)})
(import "guest" (instance $guest
  (export "error" (type $error (sub resource)))
  (export "context" (type $context (sub resource)))
  {functions}))
(alias export $guest "error" (type $error))
(alias export $guest "context" (type $context))
{arena(SCRATCH)}
(core func $now (canon lower (func $clock "now") (memory $memory)))
(core func $new (canon lower (func $guest "{CONSTRUCTOR}")))
(core func $push (canon lower (func $guest "{PUSH}") (memory $memory)))
(core func $messages (canon lower (func $guest "{MESSAGES}") (memory $memory) (realloc $realloc)))
(core func $code (canon lower (func $guest "{CODE}")))
(core func $data (canon lower (func $guest "{DATA}") (memory $memory) (realloc $realloc)))
(core func $drop-error (canon resource.drop $error))
(core func $drop (canon resource.drop $context)){state.lowered}

(core module $bridge
  {ARENA_IMPORTS}
  (import "calls" "now" (func $now (param i32)))
  (import "calls" "new" (func $new (result i32)))
  (import "calls" "push" (func $push (param i32 {"i32 " * len(slots)} i32)))
  (import "calls" "messages" (func $messages (param i32 i32)))
  (import "calls" "code" (func $code (param i32) (result i32)))
  (import "calls" "data" (func $data (param i32 i32)))
  (import "calls" "drop-error" (func $drop-error (param i32)))
  (import "calls" "drop" (func $drop (param i32))){state.core_imports}
  (global $page (mut i32) (i32.const 0))   ;; the most bytes that one reply holds
  (global $last (mut i32) (i32.const 0))   ;; where the last view is kept
  (global $base (mut i32) (i32.const 0))
  (global $moved (mut i32) (i32.const 0))  ;; base - last
  (global $kept (mut i32) (i32.const 0))   ;; how many messages of the last view are kept
  (global $table (mut i32) (i32.const 0))  ;; where their records are
  (global $error (mut i32) (i32.const 0))
  {ALLOCATE}
  (func (export "set-up") (param $page i32) (param $last i32) (param $base i32) (param $limit i32)
    (global.set $page (local.get $page))
    (global.set $last (local.get $last))
    (global.set $base (local.get $base))
    (global.set $moved (i32.sub (local.get $base) (local.get $last)))
    (global.set $limit (local.get $limit))
    (global.set $top (local.get $base))
    (drop (call $allocate (i32.const 0))))
  (func (export "new") (result i32) (call $new))
  (func (export "drop") (param i32) (call $drop (local.get 0)))
  (func (export "code") (result i32) (call $code (global.get $error)))
  (func (export "drop-error") (call $drop-error (global.get $error)))
  (func (export "data") (result i32)
    (call $data (global.get $error) (i32.const {_RESULT}))
    (call $reply (i32.const 0)
      (i32.load (i32.const {_RESULT})) (i32.load (i32.const {_RESULT + 4}))))
  (func (export "page") (param $at i32) (param $size i32) (result i32)
    (call $reply (i32.const 0) (local.get $at) (local.get $size)))

  ;; Ends a call: at most a page of bytes go out as hex, after `$written` digits already there.
  (func $reply (param $written i32) (param $at i32) (param $size i32) (result i32)
    (if (i32.gt_u (local.get $size) (global.get $page)) (then (local.set $size (global.get $page))))
    (call $to-hex (i32.add (i32.const {SCRATCH}) (local.get $written))
      (local.get $at) (local.get $size))
    (i32.store (i32.const {_STRING}) (i32.const {SCRATCH}))
    (i32.store (i32.const {_STRING + 4})
      (i32.add (local.get $written) (i32.shl (local.get $size) (i32.const 1))))
    (global.set $top (global.get $base))
    (i32.const {_STRING}))
  {_pushing(message, slots)}
  {comparisons(message)}{state.core_functions}
  {_reading(message)})

(core instance $bridge (instantiate $bridge
  (with "arena" (instance $arena))
  (with "calls" (instance
    (export "now" (func $now)) (export "new" (func $new)) (export "push" (func $push))
    (export "messages" (func $messages)) (export "code" (func $code)) (export "data" (func $data))
    (export "drop-error" (func $drop-error)) (export "drop" (func $drop)){state.core_arguments}))))
(func (export "set-up") (param "page" u32) (param "last" u32) (param "base" u32) (param "limit" u32)
  (canon lift (core func $bridge "set-up")))
(func (export "new") (result u32) (canon lift (core func $bridge "new")))
(func (export "drop") (param "handle" u32) (canon lift (core func $bridge "drop")))
(func (export "code") (result u32) (canon lift (core func $bridge "code")))
(func (export "data") (result string) (canon lift (core func $bridge "data") (memory $memory)))
(func (export "drop-error") (canon lift (core func $bridge "drop-error")))
(func (export "push") (param "hex" string) (result u32)
  (canon lift (core func $bridge "push") (memory $memory) (realloc $realloc)))
(func (export "read") (param "handle" u32) (param "known" u32) (result string)
  (canon lift (core func $bridge "read") (memory $memory)))
(func (export "page") (param "at" u32) (param "size" u32) (result string)
  (canon lift (core func $bridge "page") (memory $memory))){state.exports})"""


def _pushing(message: Record, slots: list[tuple[int, bool]]) -> str:
    loads = " ".join(
        f"(i32.load{'8_u' if is_byte else ''} offset={offset} (local.get $at))"
        for offset, is_byte in slots
    )
    return f"""
  (func $nanoseconds (result i64)
    (call $now (i32.const {_TIME}))
    (i64.add (i64.mul (i64.load (i32.const {_TIME})) (i64.const 1_000_000_000))
             (i64.load32_u (i32.const {_TIME + 8}))))

  ;; Returns how many were accepted, with the bit REFUSED if the next one was not.
  (func (export "push") (param $payload i32) (param $digits i32) (result i32)
    (local $at i32) (local $count i32) (local $done i32) (local $began i64)
    (call $from-hex (local.get $payload) (local.get $digits))
    (global.set $top (global.get $base))
    (local.set $at (i32.add (local.get $payload) (i32.load offset=4 (local.get $payload))))
    (local.set $count (i32.load offset=8 (local.get $payload)))
    (if (i32.load offset=12 (local.get $payload)) (then
      (memory.copy (global.get $last) (local.get $payload)
        (i32.shr_u (local.get $digits) (i32.const 1)))
      (global.set $table (i32.sub (local.get $at) (global.get $moved)))
      (global.set $kept (local.get $count))))
    (if (i32.gt_u (local.get $count) (i32.const 1)) (then (local.set $began (call $nanoseconds))))
    (block $stop (loop $next
      (call $push (i32.load (local.get $payload)) {loads} (i32.const {_RESULT}))
      (if (i32.load8_u (i32.const {_RESULT})) (then
        (global.set $error (i32.load (i32.const {_RESULT + 4})))
        (return (i32.or (local.get $done) (i32.const {REFUSED})))))
      (local.set $at (i32.add (local.get $at) (i32.const {message.size})))
      (local.set $done (i32.add (local.get $done) (i32.const 1)))
      (br_if $stop (i32.eq (local.get $done) (local.get $count)))
      (br_if $next (i64.lt_u (i64.sub (call $nanoseconds) (local.get $began))
                             (i64.const {int(SLICE_SECONDS * 1e9)})))))
    (local.get $done))"""


def _reading(message: Record) -> str:
    size, content = message.size, message.offsets[1]
    return f"""
  (func $record (param $table i32) (param $index i32) (result i32)
    (i32.add (local.get $table) (i32.mul (local.get $index) (i32.const {size}))))

  (global $run (mut i32) (i32.const 0))
  (global $follows (mut i32) (i32.const 0))  ;; the start that would lengthen that run
  (func $add-to-run (param $start i32)
    (if (i32.or (i32.eqz (global.get $run)) (i32.ne (local.get $start) (global.get $follows)))
      (then (global.set $run (call $allocate (i32.const 8)))
            (i64.store (global.get $run) (i64.extend_i32_u (local.get $start)))))
    (i32.store offset=4 (global.get $run)
      (i32.add (i32.load offset=4 (global.get $run)) (i32.const 1)))
    (global.set $follows
      (i32.add (local.get $start) (i32.ne (local.get $start) (i32.const {NEW})))))

  ;; Answers with nothing for an error. Else with three addresses and a spare word: where the data
  ;; of new messages starts, where the runs start, and where they end. The first page follows.
  ;; The ABI lowers a list before its items and those in order, so the table is at the base, and
  ;; all that a message points to lies above its content's address.
  (func (export "read") (param $handle i32) (param $known i32) (result i32)
    (local $count i32) (local $index i32) (local $at i32) (local $expected i32) (local $tried i32)
    (local $tries i32) (local $start i32) (local $runs i32) (local $end i32)
    (call $messages (local.get $handle) (i32.const {_RESULT}))
    (if (i32.load8_u (i32.const {_RESULT})) (then
      (global.set $error (i32.load (i32.const {_RESULT + 4})))
      (return (call $reply (i32.const 0) (i32.const 0) (i32.const 0)))))
    (local.set $count (i32.load (i32.const {_RESULT + 8})))
    (if (i32.gt_u (local.get $known) (global.get $kept))
      (then (local.set $known (global.get $kept))))
    (local.set $runs (call $allocate (i32.const 0)))
    (local.set $start (local.get $runs))
    (local.set $tries (i32.shl (local.get $known) (i32.const 3)))
    (global.set $run (i32.const 0))

    (block $compared (loop $each
      (br_if $compared (i32.eq (local.get $index) (local.get $count)))
      (local.set $at (call $record (global.get $base) (local.get $index)))
      (local.set $index (i32.add (local.get $index) (i32.const 1)))
      ;; Look ahead in the last view, past what was evicted, while that stays linear.
      (local.set $tried (local.get $expected))
      (block $unknown (loop $search
        (br_if $unknown (i32.ge_u (local.get $tried) (local.get $known)))
        (if (call $same-message (local.get $at)
              (call $record (global.get $table) (local.get $tried)))
          (then (call $add-to-run (local.get $tried))
                (local.set $expected (i32.add (local.get $tried) (i32.const 1)))
                (br $each)))
        (local.set $tried (i32.add (local.get $tried) (i32.const 1)))
        (br_if $unknown (i32.eqz (local.get $tries)))
        (local.set $tries (i32.sub (local.get $tries) (i32.const 1)))
        (br $search)))
      (call $add-to-run (i32.const {NEW}))
      (memory.copy (call $allocate (i32.const {size})) (local.get $at) (i32.const {size}))
      (if (i32.lt_u (i32.load offset={content} (local.get $at)) (local.get $start))
        (then (local.set $start (i32.load offset={content} (local.get $at)))))
      (br $each)))

    ;; Keep as many messages as there is room for.
    (local.set $end (local.get $runs))
    (block $fits (loop $shorten
      (br_if $fits (i32.le_u (i32.sub (local.get $end) (global.get $base)) (global.get $moved)))
      (if (i32.eqz (local.get $count)) (then (local.set $end (global.get $base)) (br $fits)))
      (local.set $count (i32.sub (local.get $count) (i32.const 1)))
      (local.set $end
        (i32.load offset={content} (call $record (global.get $base) (local.get $count))))
      (br $shorten)))
    (memory.copy (global.get $last) (global.get $base)
      (i32.sub (local.get $end) (global.get $base)))
    (global.set $table (global.get $last))
    (global.set $kept (local.get $count))

    (i32.store (i32.const {_HEADER}) (local.get $start))
    (i32.store (i32.const {_HEADER + 4}) (local.get $runs))
    (i32.store (i32.const {_HEADER + 8}) (global.get $top))
    (call $to-hex (i32.const {SCRATCH}) (i32.const {_HEADER}) (i32.const 16))
    (call $reply (i32.const 32) (local.get $start)
      (i32.sub (global.get $top) (local.get $start))))"""
