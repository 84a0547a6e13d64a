"""Between componentize-py's generated classes and the nested tuples that `wire` speaks.

Everything is derived from the generated code, so no version's types are written down again.
"""

import dataclasses
import enum
import re
import typing
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any, NamedTuple

import _haymow_wire as wire
from _haymow_wire import Fields


class Case:
    """A member of a WIT enum. The runtime reads only `value`, which is slow on a real Enum."""

    __slots__ = ("name", "value")

    def __init__(self, name: str, value: int) -> None:
        self.name, self.value = name, value


class _Converter(NamedTuple):
    to_wit: Callable[[Any], Any]
    from_wit: Callable[[Any], Any]


def _same(value: Any) -> Any:
    return value


class Bindings:
    """The `Codec` of one build.

    The runtime looks its classes up after the policy has been imported, so this also swaps each
    for a lighter one. That takes about two fifths off every push and every read.
    """

    def __init__(self, version: str, modules: list[ModuleType]) -> None:
        """The first module is the one that defines `Message`."""
        self._version = version
        self._lighter: dict[type, Any] = {}
        self._message = self._converter(modules[0].Message)
        has_final = wire.has_final(version)
        self._bare_text: Any = self._lighter[modules[0].MessageContent_Text] if has_final else None
        self._new_message = self._lighter[modules[0].Message]
        self._role = self._converter(modules[0].Role).from_wit
        for module in modules:
            for name, value in list(vars(module).items()):
                if isinstance(value, type) and value in self._lighter:
                    setattr(module, name, self._lighter[value])

    def bare_text(self, value: Any) -> tuple[str, str, bool] | None:
        """The role, text and `final` of the commonest message, which needs none of `wire`."""
        if len(value.content) == 1 and type(part := value.content[0]) is self._bare_text:
            return value.role.name, part.value, value.final
        return None

    def lift(self, value: Any, *, envelopes: bool = True) -> Fields:
        return wire.lift(self._message.to_wit(value), self._version, envelopes=envelopes)

    def lower(self, message: Fields) -> Any:
        return self._message.from_wit(wire.lower(message, self._version))

    def to_tuples(self, value: Any) -> Any:
        """A message's value in a form that can be pickled."""
        return self.bare_text(value) or [self._message.to_wit(value)]

    def from_tuples(self, saved: Any) -> Any:
        if type(saved) is list:
            return self._message.from_wit(saved[0])
        role, text, final = saved
        return self._new_message(self._role(role), [self._bare_text(text)], final)

    def _converter(self, hint: Any) -> _Converter:
        origin, arguments = typing.get_origin(hint), typing.get_args(hint)
        if origin is list:
            to_wit, from_wit = self._converter(arguments[0])
            return _Converter(
                lambda items: tuple(map(to_wit, items)), lambda items: list(map(from_wit, items))
            )
        if origin is typing.Union:
            return self._variant(arguments)
        if dataclasses.is_dataclass(hint):
            return self._record(hint)
        if isinstance(hint, enum.EnumType):
            return self._enum(hint)
        return _Converter(_same, _same)  # a string, a bool, bytes or a pair of strings

    def _slotted(self, kind: Any) -> Any:
        if kind not in self._lighter:
            names = [field.name for field in dataclasses.fields(kind)]
            self._lighter[kind] = dataclasses.make_dataclass(
                kind.__name__, names, slots=True, eq=False, repr=False
            )
        return self._lighter[kind]

    def _record(self, kind: Any) -> _Converter:
        make = self._slotted(kind)
        fields = [(name, self._converter(h)) for name, h in typing.get_type_hints(kind).items()]
        return _Converter(
            lambda record: tuple([f.to_wit(getattr(record, name)) for name, f in fields]),
            lambda raw: make(*[f.from_wit(it) for (_, f), it in zip(fields, raw, strict=True)]),
        )

    def _variant(self, kinds: Iterable[type]) -> _Converter:
        by_class, by_name = {}, {}
        for kind in kinds:
            # MessageContent_ToolInput is the case `tool-input`.
            name = "-".join(re.findall("[A-Z][a-z]*", kind.__name__.split("_")[1])).lower()
            hint = typing.get_type_hints(kind).get("value")
            make, payload = self._slotted(kind), None if hint is None else self._converter(hint)
            by_class[make], by_name[name] = (name, payload), (make, payload)

        def to_wit(value: Any) -> Any:
            name, payload = by_class[type(value)]
            return name, payload and payload.to_wit(value.value)

        def from_wit(raw: Any) -> Any:
            make, payload = by_name[raw[0]]
            return make(payload.from_wit(raw[1])) if payload else make()

        return _Converter(to_wit, from_wit)

    def _enum(self, kind: Any) -> _Converter:
        cases = [Case(member.name.lower().replace("_", "-"), member.value) for member in kind]
        self._lighter.setdefault(kind, cases.__getitem__)
        return _Converter(lambda case: case.name, {case.name: case for case in cases}.__getitem__)
