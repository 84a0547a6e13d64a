"""WAT for the arena: a memory that every call fills from the same address upwards.

Because the start is fixed, the host can write absolute pointers, and nothing has to be freed. Bytes
cross to and from the host as hex: wasmtime-py moves a `list<u8>` one byte at a time but copies an
ASCII string whole, and both sides decode hex faster than any denser encoding.
"""

# Below this address lie the results of calls.
SCRATCH = 64
# A full arena traps in a function of this name, so that the host can tell from the backtrace.
ARENA_FULL = "arena-is-full"


def arena(base: int) -> str:
    """Instantiate `$arena`, and name its `$memory` and `$realloc`."""
    return f"""
(core module $arena-module
  (memory (export "memory") 1)
  (global $top (export "top") (mut i32) (i32.const {base}))
  (global $limit (export "limit") (mut i32) (i32.const 0x7fff0000))
  (func ${ARENA_FULL} unreachable)

  (func (export "realloc") (param $old i32) (param $had i32) (param $align i32) (param $size i32)
    (result i32) (local $at i32) (local $end i64) (local $pages i32)
    ;; Transcoding a string resizes the newest allocation, which can be done where it lies.
    (local.set $at
      (if (result i32) (i32.and (i32.ne (local.get $had) (i32.const 0))
            (i32.eq (i32.add (local.get $old) (local.get $had)) (global.get $top)))
        (then (local.get $old))
        (else (i32.and (i32.add (global.get $top) (i32.sub (local.get $align) (i32.const 1)))
                       (i32.sub (i32.const 0) (local.get $align))))))
    (local.set $end (i64.add (i64.extend_i32_u (local.get $at))
                             (i64.extend_i32_u (local.get $size))))
    (if (i64.gt_u (local.get $end) (i64.extend_i32_u (global.get $limit)))
      (then (call ${ARENA_FULL})))
    (global.set $top (i32.wrap_i64 (local.get $end)))
    ;; The hex routines may overrun by 16 bytes.
    (local.set $pages (i32.sub
      (i32.shr_u (i32.add (global.get $top) (i32.const 0x1000f)) (i32.const 16)) (memory.size)))
    (if (i32.gt_s (local.get $pages) (i32.const 0))
      (then (if (i32.lt_s (memory.grow (local.get $pages)) (i32.const 0))
        (then (call ${ARENA_FULL})))))
    (if (i32.and (i32.ne (local.get $had) (i32.const 0)) (i32.ne (local.get $at) (local.get $old)))
      (then (memory.copy (local.get $at) (local.get $old) (select (local.get $had) (local.get $size)
        (i32.lt_u (local.get $had) (local.get $size))))))
    (local.get $at))

  (func (export "to-hex") (param $to i32) (param $from i32) (param $size i32)
    (local $end i32) (local $v v128)
    (local.set $end (i32.add (local.get $from) (local.get $size)))
    (loop $next
      (local.set $v (v128.load8x8_u (local.get $from)))
      (v128.store (local.get $to) (i8x16.swizzle
        (v128.const i8x16 48 49 50 51 52 53 54 55 56 57 97 98 99 100 101 102)
        (v128.and (i8x16.splat (i32.const 15))
          (v128.or (i16x8.shr_u (local.get $v) (i32.const 4))
                   (i16x8.shl (local.get $v) (i32.const 8))))))
      (local.set $to (i32.add (local.get $to) (i32.const 16)))
      (local.set $from (i32.add (local.get $from) (i32.const 8)))
      (br_if $next (i32.lt_u (local.get $from) (local.get $end)))))

  ;; In place: the bytes end up where the digits began.
  (func (export "from-hex") (param $from i32) (param $digits i32)
    (local $to i32) (local $end i32) (local $v v128)
    (local.set $to (local.get $from))
    (local.set $end (i32.add (local.get $from) (local.get $digits)))
    (loop $next
      (local.set $v (v128.load (local.get $from)))
      (local.set $v (i8x16.add (v128.and (local.get $v) (i8x16.splat (i32.const 15)))
        (v128.and (i8x16.gt_s (local.get $v) (i8x16.splat (i32.const 57)))
                  (i8x16.splat (i32.const 9)))))
      (local.set $v (v128.and (i16x8.splat (i32.const 255))
        (v128.or (i16x8.shl (local.get $v) (i32.const 4))
                 (i16x8.shr_u (local.get $v) (i32.const 8)))))
      (v128.store64_lane 0 (local.get $to) (i8x16.narrow_i16x8_u (local.get $v) (local.get $v)))
      (local.set $to (i32.add (local.get $to) (i32.const 8)))
      (local.set $from (i32.add (local.get $from) (i32.const 16)))
      (br_if $next (i32.lt_u (local.get $from) (local.get $end))))))
(core instance $arena (instantiate $arena-module))
(alias core export $arena "memory" (core memory $memory))
(alias core export $arena "realloc" (core func $realloc))"""


# A core module declares these imports to use the arena.
ARENA_IMPORTS = """
  (import "arena" "memory" (memory 1))
  (import "arena" "top" (global $top (mut i32)))
  (import "arena" "limit" (global $limit (mut i32)))
  (import "arena" "realloc" (func $realloc (param i32 i32 i32 i32) (result i32)))
  (import "arena" "to-hex" (func $to-hex (param i32 i32 i32)))
  (import "arena" "from-hex" (func $from-hex (param i32 i32)))"""

ALLOCATE = """
  (func $allocate (param $size i32) (result i32)
    (call $realloc (i32.const 0) (i32.const 0) (i32.const 4) (local.get $size)))"""
