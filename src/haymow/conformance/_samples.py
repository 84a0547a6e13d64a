"""The WIT values that the checks push. None has an envelope."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

from _haymow_wire import WitValue, has_final
from haymow._wasm.wit import (
    ROLE,
    Bool,
    Bytes,
    Enum,
    List,
    Record,
    String,
    Type,
    Variant,
    message_type,
)

_LINE = "Rain is due on Friday, so cut the top field today and bale the lower field first.\n"
AWKWARD_TEXTS = (
    "a\0b",
    " a\t\r\n\n",
    "\U0001f33e",  # Astral: two units in UTF-16.
    "e\u0301 \xe9 \u212b \ufb01",  # Every normal form changes one of these.
    "\U0001f469\u200d\U0001f33e \u202e\u05d0 \u5e72\u8349 \u0130\xdf",
    "\x7f\x80\xff\u07ff\u0800\ud7ff\ufeff\ufffd\uffff\U00010000\U0010ffff",  # UTF-8's edges.
    '{"a": "\\u0000\\n"} \' %s </a>',
)


class Samples:
    """Messages of one interface version."""

    def __init__(self, version: str) -> None:
        self.version, self.type = version, message_type(version)
        self.has_final = has_final(version)
        self._is_60 = version == "0.0.60"
        self.has_bytes = not self._is_60
        self._part = self.type.fields["content"].members[0]

    def message(self, role: str, *parts: WitValue, final: bool = False) -> WitValue:
        return (role, parts, final) if self.has_final else (role, parts)

    def text(self, text: str) -> WitValue:
        return "text", (text, "text") if self._is_60 else text

    def user(self, text: str) -> WitValue:
        return self.message("user", self.text(text))

    def answer(self, text: str) -> WitValue:
        return self.message("assistant", self.text(text), final=True)

    def call(self, tag: str) -> WitValue:
        call = ("weather", (("field", tag),))
        payload = ("application/json", tag, *call) if self._is_60 else call
        return self.message("assistant", ("tool-input", payload))

    def result(self, tag: str, text: str) -> WitValue:
        text = f"{tag}: {text}"
        payload: WitValue = ((("text", ("text", text)),), (), False, ())
        if self._is_60:
            payload = ("text", tag, "weather", text)
        return self.message("tool", ("tool-output", payload))

    def conversation(self) -> list[WitValue]:
        """What Hayride's own agent pushes for a question that takes one tool call."""
        about, field = "The forecast for a field.", '{"type": "string"}'
        if self._is_60:
            schema = f'{{"type": "object", "properties": {{"field": {field}}}}}'
            tools: WitValue = ("tool-schema", ("weather", "weather", about, schema))
        else:
            schemas = ("object", (("field", field),), ("field",)), ("object", (), ())
            hints = ("", True, False, True, True)
            tools = ("tools", (("weather", "Weather", about, *schemas, hints),))
        return [
            self.message("system", self.text("You help to run a farm."), tools),
            self.user("Can we bale the north field today?"),
            self.call("north"),
            self.result("north", "dry until Friday"),
            self.answer("Yes, it stays dry until Friday."),
        ]

    def chat(self, start: int, end: int, tag: str = "turn") -> list[WitValue]:
        """Short questions and answers, all distinct."""
        return [
            (self.answer if n % 2 else self.user)(f"{tag} {n:05}: bale the lower field first.")
            for n in range(start, end)
        ]

    def bulky(self, size: int) -> WitValue:
        """A text and, where the version has them, a blob, each of this size."""
        blobs = [("blob", prose(size).encode())] * self.has_bytes
        return self.message("user", self.text(prose(size)), *blobs)

    def roles(self) -> list[WitValue]:
        cases = product((False, True) if self.has_final else (False,), ROLE.cases)
        return [self.message(role, self.text("a"), final=final) for final, role in cases]

    def parts(self) -> list[WitValue]:
        """Return every case and field. Each string holds its field's name, so mix-ups show."""
        parts = list(_variations(self._part, "", lambda name: name))
        return [*map(self._carrying, parts), self.message("user", *parts)]

    def empties(self) -> list[WitValue]:
        parts = _variations(self._part, "", lambda _: "", b"")
        padded = self.message("user", self.text(""), self.text("a"), ("none", None))
        return [self.message("user"), *map(self._carrying, dict.fromkeys(parts)), padded]

    def texts(self) -> list[WitValue]:
        """Return awkward texts: alone, for the smallest example, and then in every field."""
        alone = [self.user(text) for text in (*AWKWARD_TEXTS, *map(chr, range(128)))]
        everything = "".join(AWKWARD_TEXTS)
        parts = _variations(self._part, "", lambda _: everything)
        return [*alone, *map(self._carrying, dict.fromkeys(parts))]

    def blobs(self) -> list[WitValue]:
        if not self.has_bytes:
            return []
        every = bytes(range(256))
        plain = set(_variations(self._part, "", lambda name: name))
        parts = _variations(self._part, "", lambda name: name, every)
        short = [("blob", data) for data in (b"\0", b"\xff", b"\xed\xa0\x80", b"a\r\n\0")]
        return [self._carrying(part) for part in (*short, *parts) if part not in plain]

    def large(self) -> list[WitValue]:
        found = [self.user(prose(size)) for size in (70_000, 4 << 20)]
        if self.has_bytes:
            # Blobs stop at 1 MiB: without the bridge, a component can return only about 2 MB of
            # them.
            found += [self.message("user", ("blob", prose(n).encode())) for n in (70_000, 1 << 20)]
        return [*found, self.message("user", *(self.text(str(n)) for n in range(1000)))]

    def _carrying(self, part: WitValue) -> WitValue:
        """Wrap a part in a message of its usual role, which a component may require."""
        roles = {"tool-input": "assistant", "tool-output": "tool"}
        roles |= {"tools": "system", "tool-schema": "system"}
        return self.message(roles.get(part[0], "user"), part)


def prose(size: int, start: int = 0) -> str:
    """Numbered lines, so that no long stretch of it repeats another."""
    lines = (f"{n:07} {_LINE}" for n in range(start, start + size // len(_LINE) + 1))
    return "".join(lines)[:size]


def _variations(
    type_: Type, path: str, text: Callable[[str], str], data: bytes = b"\1\2\3"
) -> Iterator[Any]:
    """Values that between them have every case, and each bool both ways, one change at a time."""
    match type_:
        case Bool():
            yield from (False, True)
        case Enum():
            yield from type_.cases
        case String():
            yield text(path)
        case Bytes():
            yield data
        case List():
            yield from [()] * (not data)  # Where strings and bytes are empty, lists start so too.
            items = list(_variations(type_.item, path, text, data))
            yield from ((item,) for item in items)
            # This list is unsorted and has a repeat, so a component that keeps pairs in a map
            # fails.
            other = next(_variations(type_.item, f"{path}-2", text, data))
            yield other, items[0], other
        case Record():
            prefix = f"{path}." if path else ""
            fields = [list(_variations(t, prefix + n, text, data)) for n, t in type_.fields.items()]
            usual = [values[0] for values in fields]
            yield tuple(usual)
            for index, values in enumerate(fields):
                yield from ((*usual[:index], value, *usual[index + 1 :]) for value in values[1:])
        case Variant():
            for case, payload in type_.cases.items():
                payloads = _variations(payload, case, text, data) if payload else [None]
                yield from ((case, value) for value in payloads)
