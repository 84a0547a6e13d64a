"""Says where a compiled component's types differ from the interface's."""

from typing import Any

from wasmtime import Engine, component as wasm

from haymow._wasm import wit

_PRIMITIVES = {wit.BOOL: ("bool", wasm.Bool), wit.STRING: ("string", wasm.String)}


class _MismatchError(Exception):
    pass


def mismatch(engine: Engine, component: wasm.Component, version: str) -> str | None:
    """The first difference, or None. Parameters' names are not compared."""
    interface = component.type.exports(engine)[f"{wit.INTERFACE}@{version}"].ty
    if not isinstance(interface, wasm.ComponentInstanceType):
        return "it is not exported as an interface"
    try:
        _check_interface(
            {name: item.ty for name, item in interface.exports(engine).items()}, version
        )
    except _MismatchError as error:
        return str(error)
    return None


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise _MismatchError(problem)


def _check_interface(items: dict[str, Any], version: str) -> None:
    for name in ("context", "error"):
        _require(isinstance(items.get(name), wasm.ResourceType), f"resource {name} is missing")
    message = wit.message_type(version)

    def handle(found: Any, kind: type, resource: str, where: str) -> None:
        holds = isinstance(found, kind) and getattr(found, "ty", None) == items[resource]
        _require(holds, f"{where} should be a handle to {resource}")

    def function(name: str, owner: str | None, *parameters: wit.Type) -> Any:
        _require(isinstance(items.get(name), wasm.FuncType), f"the function {name} is missing")
        found = [type_ for _, type_ in items[name].params]
        expected = len(parameters) + bool(owner)
        _require(len(found) == expected, f"{name} should have {expected} parameters")
        if owner:
            handle(found.pop(0), wasm.BorrowType, owner, f"the first parameter of {name}")
        for parameter, type_ in zip(parameters, found, strict=True):
            _compare(parameter, type_, parameter.name)
        return items[name].result

    def fallible(name: str, ok: wit.Type | None, *parameters: wit.Type) -> None:
        result = function(name, "context", *parameters)
        _require(isinstance(result, wasm.ResultType), f"{name} should return a result")
        _compare(ok, result.ok, f"the result of {name}")
        handle(result.err, wasm.OwnType, "error", f"the error of {name}")

    handle(function(wit.CONSTRUCTOR, None), wasm.OwnType, "context", "the constructor's result")
    fallible(wit.PUSH, None, message)
    fallible(wit.MESSAGES, wit.List(message))
    _compare(wit.ERROR_CODE, function(wit.CODE, "error"), "error-code")
    _compare(wit.STRING, function(wit.DATA, "error"), f"the result of {wit.DATA}")


def _compare(expected: wit.Type | None, found: Any, where: str) -> None:
    def same_names(kind: str, ours: Any, theirs: Any) -> None:
        ours, theirs = ", ".join(ours), ", ".join(theirs)
        _require(ours == theirs, f"{where} should have the {kind} {ours}, but has {theirs}")

    match expected:
        case None:
            _require(found is None, f"{where} should carry no value")
        case wit.Bytes():
            holds = isinstance(found, wasm.ListType) and isinstance(found.element, wasm.U8)
            _require(holds, f"{where} should be a list<u8>")
        case wit.List():
            _require(isinstance(found, wasm.ListType), f"{where} should be a list")
            _compare(expected.item, found.element, f"{where}[]")
        case wit.Enum():
            _require(isinstance(found, wasm.EnumType), f"{where} should be an enum")
            same_names("cases", expected.cases, found.names)
        case wit.Record(name=""):
            holds = isinstance(found, wasm.TupleType) and len(found.elements) == 2
            _require(holds, f"{where} should be a pair")
            for member, element in zip(expected.members, found.elements, strict=True):
                _compare(member, element, where)
        case wit.Record():
            _require(isinstance(found, wasm.RecordType), f"{where} should be a record")
            same_names("fields", expected.fields, dict(found.fields))
            for name, field in found.fields:
                _compare(expected.fields[name], field, f"{where}.{name}")
        case wit.Variant():
            _require(isinstance(found, wasm.VariantType), f"{where} should be a variant")
            same_names("cases", expected.cases, dict(found.cases))
            for name, payload in found.cases:
                _compare(expected.cases[name], payload, f"{where}.{name}")
        case _:
            name, kind = _PRIMITIVES[expected]
            _require(isinstance(found, kind), f"{where} should be a {name}")
