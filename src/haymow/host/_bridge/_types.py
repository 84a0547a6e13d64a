"""Generates WAT from the description of a version's types."""

from haymow._wasm.wit import (
    CODE,
    CONSTRUCTOR,
    DATA,
    ERROR_CODE,
    MESSAGES,
    PUSH,
    Bool,
    Bytes,
    Enum,
    List,
    Record,
    Span,
    String,
    Type,
    Variant,
    reachable,
)

# Each function of the interface, over types named $context, $error, $message and $error-code.
SIGNATURES = {
    CODE: '(param "self" (borrow $error)) (result $error-code)',
    DATA: '(param "self" (borrow $error)) (result string)',
    CONSTRUCTOR: "(result (own $context))",
    PUSH: '(param "self" (borrow $context)) (param "msg" $message)'
    " (result (result (error (own $error))))",
    MESSAGES: '(param "self" (borrow $context))'
    " (result (result (list $message) (error (own $error))))",
}


def _use(type_: Type) -> str:
    return f"${type_.name}" if type_.name else _define(type_)


def _define(type_: Type) -> str:
    match type_:
        case Bool():
            return "bool"
        case String():
            return "string"
        case Bytes():
            return "(list u8)"
        case List():
            return f"(list {_use(type_.item)})"
        case Enum():
            kind, items = "enum", [f'"{case}"' for case in type_.cases]
        case Record(name=""):
            kind, items = "tuple", [_use(member) for member in type_.members]
        case Record():
            kind, items = "record", [f'(field "{n}" {_use(t)})' for n, t in type_.fields.items()]
        case Variant():
            kind = "variant"
            items = [f'(case "{n}" {_use(t) if t else ""})' for n, t in type_.cases.items()]
        case _:
            raise TypeError(type_)
    return f"({kind} {' '.join(items)})"


def _named(message: Record) -> list[Type]:
    return [type_ for type_ in reachable(message, ERROR_CODE) if type_.name]


def export_types(message: Record) -> str:
    """Define and export every named type.

    An import may refer only to records that have been exported under a name, and a guest exports
    few of them. So the bridge and the proxy import their types from a component made of this WAT.
    """
    return "\n".join(
        f'(type ${t.name}-def {_define(t)}) (export ${t.name} "{t.name}" (type ${t.name}-def))'
        for t in _named(message)
    )


def import_types(message: Record) -> str:
    """Import what `export_types` exports, and name $message and $error-code."""
    declared = "\n".join(
        f'(type ${t.name}-def {_define(t)}) (export "{t.name}" (type ${t.name} (eq ${t.name}-def)))'
        for t in _named(message)
    )
    return f"""(import "types" (instance $types {declared}))
      (alias export $types "message" (type $message))
      (alias export $types "error-code" (type $error-code))"""


def flattened(message: Record) -> list[tuple[int, bool]]:
    """List the i32 parameters that carry a message, each as (offset, whether it is one byte)."""
    slots = []
    for member, offset in zip(message.members, message.offsets, strict=True):
        is_span = isinstance(member, Span)
        slots += [(offset, False), (offset + 4, False)] if is_span else [(offset, True)]
    return slots


def comparisons(message: Record) -> str:
    """Core functions that compare two values in memory. `$same-message` is the one to call.

    The value at `$b` has been moved down by the global `$moved`, and its pointers have not.
    """
    types = reachable(message)
    names = {type_: f"$same-{type_.name or index}" for index, type_ in enumerate(types)}
    return "\n".join(
        f"""(func {names[type_]} (param $a i32) (param $b i32) (result i32) (local $n i32)
          (block $differ {_comparison(type_, names)} (return (i32.const 1)))
          (i32.const 0))"""
        for type_ in types
    )


def _comparison(type_: Type, names: dict[Type, str]) -> str:
    def member(of: Type, offset: int) -> str:
        a, b = (f"(i32.add (local.get {side}) (i32.const {offset}))" for side in ("$a", "$b"))
        return f"(br_if $differ (i32.eqz (call {names[of]} {a} {b})))"

    first_byte = """(local.set $n (i32.load8_u (local.get $a)))
      (br_if $differ (i32.ne (local.get $n) (i32.load8_u (local.get $b))))"""
    follow = """(local.set $n (i32.load offset=4 (local.get $a)))
      (br_if $differ (i32.ne (local.get $n) (i32.load offset=4 (local.get $b))))
      (local.set $a (i32.load (local.get $a)))
      (local.set $b (i32.sub (i32.load (local.get $b)) (global.get $moved)))"""

    def each(step: int, per_step: int, check: str) -> str:
        return f"""(block $end (loop $next
          (br_if $end (i32.lt_u (local.get $n) (i32.const {per_step})))
          {check}
          (local.set $a (i32.add (local.get $a) (i32.const {step})))
          (local.set $b (i32.add (local.get $b) (i32.const {step})))
          (local.set $n (i32.sub (local.get $n) (i32.const {per_step})))
          (br $next)))"""

    match type_:
        case Record():
            return "\n".join(map(member, type_.members, type_.offsets))
        case Variant():
            return first_byte + "\n".join(
                f"(if (i32.eq (local.get $n) (i32.const {number}))"
                f" (then {member(payload, type_.offset)}))"
                for number, payload in enumerate(type_.cases.values())
                if payload
            )
        case List():
            return follow + each(type_.item.size, 1, member(type_.item, 0))
        case Span():
            wide = (
                "(v128.any_true (v128.xor (v128.load (local.get $a)) (v128.load (local.get $b))))"
            )
            narrow = "(i32.ne (i32.load8_u (local.get $a)) (i32.load8_u (local.get $b)))"
            return (
                follow
                + each(16, 16, f"(br_if $differ {wide})")
                + each(1, 1, f"(br_if $differ {narrow})")
            )
    return first_byte
