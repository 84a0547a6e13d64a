"""For each check, components with a fault that it has to catch. They speak 0.0.65."""

from dataclasses import dataclass

from support.checkpoints import once_restored, saver
from support.guests import REFUSE, TRAP, keeper, leak, when


@dataclass(frozen=True)
class Fault:
    check: str
    name: str
    hooks: dict
    says: str  # Something that the report on it has to contain.
    profile: str = "lossless"

    def binary(self):
        return (saver if self.check == "checkpoints.view" else keeper)(**self.hooks)


def if_(condition, *instructions):
    return f"(if {condition} (then {' '.join(instructions)}))"


def equal(value, number):
    return f"(i32.eq {value} (i32.const {number}))"


def above(value, number):
    return f"(i32.gt_u {value} (i32.const {number}))"


SELF, ROLE, PARTS, COUNT = (f"(local.get ${name})" for name in ("self", "role", "parts", "count"))
TABLE, KEPT = f"(i32.load {SELF})", f"(i32.load offset=4 {SELF})"
FORGET = f"(i32.store offset=4 {SELF} (i32.const 0))"
ACCEPT = "(return (call $ok (i32.const 0) (i32.const 0)))"
# The pointer and length of the first part of the message being pushed.
DATA, LENGTH = f"(i32.load offset=4 {PARTS})", f"(i32.load offset=8 {PARTS})"
TEXT, BLOB, TOOL_OUTPUT = 1, 2, 5


def newest(back=1):
    """The address of a kept message."""
    return f"(i32.add {TABLE} (i32.shl (i32.sub {KEPT} (i32.const {back})) (i32.const 4)))"


def first_part_is(case, *instructions):
    return if_(COUNT, if_(equal(f"(i32.load8_u {PARTS})", case), *instructions))


def each_byte(*instructions):
    """`$at` is its address, and `$used` its index."""
    return f"""(local.set $used (i32.const 0)) (block $end (loop $next
      (br_if $end (i32.ge_u (local.get $used) {LENGTH}))
      (local.set $at (i32.add {DATA} (local.get $used)))
      {" ".join(instructions)}
      (local.set $used (i32.add (local.get $used) (i32.const 1)))
      (br $next)))"""


def spin(times):
    return f"""(local.set $at {times}) (loop $spin
      (i32.store (i32.const 600) (local.get $at))
      (local.set $at (i32.sub (local.get $at) (i32.const 1)))
      (br_if $spin (i32.gt_s (local.get $at) (i32.const 0))))"""


def last(count):
    return if_(above(KEPT, count), f"(return (call $ok {newest(count)} (i32.const {count})))")


def printing(data):
    """A prelude that writes to stderr when the component starts."""
    return f"""
(import "wasi:io/error@0.2.0" (instance $errors (export "error" (type (sub resource)))))
(alias export $errors "error" (type $io-error))
(import "wasi:io/streams@0.2.0" (instance $streams
  (export "output-stream" (type $stream (sub resource)))
  (type $failure-def (variant (case "last-operation-failed" (own $io-error)) (case "closed")))
  (export "stream-error" (type $failure (eq $failure-def)))
  (export "[method]output-stream.blocking-write-and-flush" (func
    (param "self" (borrow $stream)) (param "contents" (list u8))
    (result (result (error $failure)))))))
(alias export $streams "output-stream" (type $stream))
(import "wasi:cli/stderr@0.2.0" (instance $stderr
  (export "get-stderr" (func (result (own $stream))))))
(core module $words (memory (export "memory") 1)
  (data (i32.const 16) "{"".join(f"{chr(92)}{byte:02x}" for byte in data)}"))
(core instance $words (instantiate $words))
(core func $open (canon lower (func $stderr "get-stderr")))
(core func $write (canon lower (func $streams "[method]output-stream.blocking-write-and-flush")
  (memory (core memory $words "memory"))))
(core module $speaker
  (import "" "open" (func $open (result i32)))
  (import "" "write" (func $write (param i32 i32 i32 i32)))
  (func $speak (call $write (call $open) (i32.const 16) (i32.const {len(data)}) (i32.const 0)))
  (start $speak))
(core instance (instantiate $speaker
  (with "" (instance (export "open" (func $open)) (export "write" (func $write))))))"""


PICKY = when("!", REFUSE)
BYTE = "(i32.load8_u (local.get $at))"
CUT_AT_NUL = first_part_is(
    TEXT, each_byte(if_(equal(BYTE, 0), f"(i32.store offset=8 {PARTS} (local.get $used))"))
)
# Loses a message of several parts, but only straight after one of none.
SUBTLE = if_(
    f"(i32.and {above(COUNT, 1)} {above(KEPT, 0)})",
    if_(equal(f"(i32.load offset=8 {newest()})", 0), ACCEPT),
)


def fault(check, name, says, profile="lossless", **hooks):
    return Fault(check, name, hooks, says, profile)


FAULTS = [
    fault("interface.exports", "another interface", "acme:x/y", exported_as="acme:x/y@1.0.0"),
    fault("interface.exports", "unknown version", "9.0.0", exported_as="hayride:ai/context@9.0.0"),
    fault(
        "interface.types",
        "lacks final",
        "role, content, final",
        version="0.0.61",
        exported_as="hayride:ai/context@0.0.65",
    ),
    fault(
        "interface.imports",
        "wants a database",
        "acme:db/query",
        prelude='(import "acme:db/query" (instance (export "run" (func))))',
    ),
    fault("history.new", "errs when empty", "gave an error", messages=if_(equal(KEPT, 0), REFUSE)),
    fault("history.new", "constructor traps", "its constructor", constructor=TRAP),
    fault("history.new", "start traps", "instantiation", start=TRAP),
    fault(
        "history.conversation",
        "refuses results",
        "refused an ordinary",
        "rewrite",
        push=if_(equal(ROLE, 3), REFUSE),
    ),
    fault("history.conversation", "shows nothing", "nothing in it", "rewrite", messages=ACCEPT),
    fault(
        "history.conversation",
        "keeps only the oldest",
        "lacks the newest",
        "subsequence",
        push=if_(above(KEPT, 1), ACCEPT),
    ),
    fault(
        "history.order",
        "moves a system message up",
        "out of order",
        "subsequence",
        messages=if_(
            f"(i32.and {above(KEPT, 1)} {equal(f'(i32.load8_u {newest()})', 2)})",
            f"(memory.copy (i32.const 512) {newest(1)} (i32.const 16))",
            f"(memory.copy (i32.const 528) {newest(2)} (i32.const 16))",
            "(return (call $ok (i32.const 512) (i32.const 2)))",
        ),
    ),
    fault(
        "history.order",
        "skips a repeat",
        "not exactly what was accepted",
        module="(global $seen (mut i32) (i32.const -1))",
        push=if_("(i32.eq (global.get $seen) (local.get $initial))", ACCEPT)
        + "(global.set $seen (local.get $initial))",
    ),
    fault(
        "agent.messages",
        "reuses the first text's memory",
        "[0].content[0].text, from offset 0",
        push=if_(
            equal(KEPT, 2500),
            f"(i32.store8 (i32.load offset=4 (i32.load offset=4 {TABLE})) (i32.const 88))",
        ),
    ),
    fault(
        "content.roles",
        "takes unknown for user",
        "role: expected unknown, got user",
        push=if_(equal(ROLE, 4), "(local.set $role (i32.const 0))"),
    ),
    fault(
        "content.parts",
        "forgets is-error",
        "tool-output.is-error: expected true, got false",
        push=first_part_is(TOOL_OUTPUT, f"(i32.store8 offset=20 {PARTS} (i32.const 0))"),
    ),
    fault(
        "content.roles",
        "derives final from the role",
        "final: expected false, got true",
        push=f"(local.set $final {equal(ROLE, 1)})",
    ),
    fault(
        "content.empty", "needs a part", "content: []", "rewrite", push=if_(equal(COUNT, 0), TRAP)
    ),
    fault("content.unicode", "ends at NUL", r'expected "a\u{0}b", got "a"', push=CUT_AT_NUL),
    fault(
        "content.bom",
        "decodes as a browser does",
        r'expected "\u{feff}a", got "a"',
        push=when(
            "\xef",
            f"(i32.store offset=4 {PARTS} (i32.add {DATA} (i32.const 3)))"
            f"(i32.store offset=8 {PARTS} (i32.sub {LENGTH} (i32.const 3)))",
        ),
    ),
    fault(
        "content.bytes",
        "keeps seven bits",
        "expected <ff>, got <7f>",
        push=first_part_is(
            BLOB, each_byte(f"(i32.store8 (local.get $at) (i32.and {BYTE} (i32.const 127)))")
        ),
    ),
    fault(
        "content.large",
        "has a length of 16 bits",
        "from offset 4,464",
        push=first_part_is(TEXT, f"(i32.store16 offset=10 {PARTS} (i32.const 0))"),
    ),
    fault(
        "view.replay",
        "drains when read",
        "Reading the view changes",
        "rewrite",
        messages=f"(local.set $n {KEPT}) {FORGET} (return (call $ok {TABLE} (local.get $n)))",
    ),
    fault(
        "view.replay",
        "marks what has been read",
        "Reading the view changes",
        "rewrite",
        messages=if_(KEPT, f"(i32.store8 {newest()} (i32.const 4))"),
    ),
    fault("errors.methods", "code traps", "error.code", push=PICKY, code=TRAP),
    fault("errors.methods", "data traps", "error.data", push=PICKY, data=TRAP),
    fault("errors.methods", "dropping traps", "destructor", push=PICKY, error_destructor=TRAP),
    fault(
        "errors.methods",
        "code traps when full",
        "error.code",
        push=if_(equal(KEPT, 1000), REFUSE),
        code=TRAP,
    ),
    fault("errors.state", "forgets all", "changed the view", push=when("!", FORGET + REFUSE)),
    fault(
        "errors.state",
        "evicts and then refuses",
        "changed the view",
        "subsequence",
        push=if_(equal(KEPT, 1000), f"(i32.store offset=4 {SELF} (i32.const 999))", REFUSE),
    ),
    fault(
        "contexts.interleaved",
        "has one history",
        "another context's: owner-",
        "rewrite",
        constructor="(return (call $own-context (i32.const 512)))",
    ),
    fault("contexts.dropped", "destructor traps", "drop(a)", destructor=TRAP),
    fault(
        "contexts.dropped",
        "reuses a slot without clearing it",
        "another context's: owner-",
        "rewrite",
        module="(global $slot (mut i32) (i32.const 512))",
        constructor="(global.set $slot (i32.xor (global.get $slot) (i32.const 16)))"
        "(return (call $own-context (i32.xor (global.get $slot) (i32.const 16))))",
    ),
    fault(
        "request.valid", "keeps the last six", "follows no call", "subsequence", messages=last(6)
    ),
    fault(
        "checkpoints.view",
        "restores nothing",
        "checkpoints are restored",
        restore="(return (i32.const 1))",
    ),
    fault(
        "checkpoints.view",
        "goes wrong only at the next push",
        "checkpoints are restored",
        push=once_restored(ACCEPT),
    ),
    fault(
        "checkpoints.view",
        "is changed by saving",
        "checkpoints are taken",
        save="(i32.store (i32.const 600) (i32.const 1))",
        push=if_("(i32.load (i32.const 600))", ACCEPT),
    ),
    fault("checkpoints.view", "traps on restoring", "restore", restore=TRAP),
    fault("memory.reads", "leaks a copy", "KiB with each read", messages=leak(20_000)),
    fault("memory.dropped", "frees nothing", "with each dropped context"),
    fault(
        "cost.push", "scans on push", "microseconds", push=spin(f"(i32.mul {KEPT} (i32.const 120))")
    ),
    fault(
        "cost.read",
        "compares all with all",
        "microseconds",
        messages=spin(f"(i32.mul (i32.mul {KEPT} {KEPT}) (i32.const 16))"),
    ),
    fault("random.calls", "needs two odd messages", "1 message, not 2", push=SUBTLE),
]
