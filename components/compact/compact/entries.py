"""One line of the note: what a user asked, what the model said, or a call and what it gave."""

import re
from dataclasses import dataclass, field

from _haymow_wire.refs import ref_at
from compact.names import Fact, facts_among, facts_in, names_in, one_line, text_of, values_of
from compact.pieces import Piece, rest_of
from haymow_guest import (
    Blob,
    Message,
    Opaque,
    Resource,
    Role,
    ToolCall,
    ToolResult,
    estimate_tokens,
    shorten,
)

# The tokens that are quoted of a request, a reply, all of a call's arguments, and an outcome.
REQUEST, REPLY, ARGUMENTS, OUTCOME = 120, 50, 50, 24
GAP = "…"
_is_bare_key = re.compile(r"[\w./-]*").fullmatch  # Any other could pass for a part of the note.


@dataclass(slots=True, eq=False)
class Entry:
    position: int
    kind: str  # "request", "reply", "remark" or "call"
    head: str
    labels: set[str]
    said: dict[Fact, int] = field(
        default_factory=dict
    )  # from the message itself, with their tokens
    returned: dict[Fact, int] = field(default_factory=dict)  # from its result
    outcome: str = ""
    result_at: int | None = None
    weight: float = 1.0  # fades with age
    is_gone: bool = False  # whether the message itself has left the view

    @property
    def names(self) -> frozenset[str]:
        return frozenset(names_in(f"{self.head} {self.outcome}"))

    def line(self, chosen: set[Fact]) -> str:
        line = f"{ref_at(self.position)} {self.head}"
        if said := _listed([fact for fact in self.said if fact in chosen]):
            line += f" with: {said}"
        if self.result_at is not None and (excerpt := self.excerpt(chosen)):
            line += f" -> {ref_at(self.result_at)} {excerpt}"
        return line

    def excerpt(self, chosen: set[Fact]) -> str:
        returned = _listed([fact for fact in self.returned if fact in chosen])
        return f"{self.outcome} {returned}".strip()


def entry_for(piece: Piece, message: Message) -> Entry:
    """An entry with no facts yet, for a call, or for anything that belongs to no call."""
    kind = "call"
    if isinstance(piece.part, ToolCall):
        head = f"called {one_line(piece.part.name)}({_arguments(piece.part)})"
    elif piece.part or message.role is Role.TOOL:
        head = "a tool answered"
    else:
        kind = "request" if message.role is Role.USER else "reply" if message.final else "remark"
        text = one_line(_own_and_brought(message)[0])
        quote = shorten(text, REQUEST if kind == "request" else REPLY, note=GAP)
        files = [f"[{one_line(p.mime_type)}]" for p in message.content if isinstance(p, Blob)]
        head = " ".join([f"{message.role}:", *files[:3], _quoted(quote) if quote else ""]).strip()
    return Entry(piece.position, kind, head, set(message.labels))


def add_facts(entry: Entry, piece: Piece, message: Message) -> None:
    entry.labels |= set(message.labels)
    if isinstance(piece.part, ToolCall):
        entry.said |= _priced(facts_among(values_of(piece.part)), entry)
    elif not piece.part and message.role is not Role.TOOL:
        own, brought = _own_and_brought(message)
        entry.said |= _priced(facts_in(own), entry)
        if brought:
            entry.result_at = piece.position
            entry.returned |= _priced(facts_in(brought), entry)
    else:
        entry.result_at = piece.position
        failed = isinstance(piece.part, ToolResult) and piece.part.is_error
        text = one_line(piece.text[:2000])
        if text and (failed or estimate_tokens(text) <= OUTCOME):
            entry.outcome = _quoted(shorten(text, OUTCOME, note=GAP))
        if failed and not entry.outcome.startswith("failed"):
            entry.outcome = f"failed {entry.outcome}".strip()
        if entry.outcome != _quoted(text):
            entry.returned |= _priced(facts_in(piece.text), entry)


def _own_and_brought(message: Message) -> tuple[str, str]:
    """A hosted tool's result and an attached document are not the words of whoever sent them."""
    own: list[str] = []
    brought: list[str] = []
    for part in rest_of(message):
        (brought if isinstance(part, Opaque | Resource) else own).append(text_of(part))
    return "\n".join(own).strip(), "\n".join(brought).strip()


def _priced(facts: list[Fact], entry: Entry) -> dict[Fact, int]:
    names = entry.names
    return {
        fact: estimate_tokens(_listed([fact])) + 1
        for fact in facts
        if fact.text not in entry.head or not fact.names <= names
    }


def _arguments(call: ToolCall) -> str:
    """The short ones say what the call was about, so they have room first."""
    values = [(key, one_line(value[:2000])) for key, value in values_of(call)[:24]]
    room, shown = ARGUMENTS, {}
    for index in sorted(range(len(values)), key=lambda index: len(values[index][1])):
        key, value = values[index]
        if room <= 8:
            break
        if " " in value or len(value) > 200:
            value = shorten(value, room if len(value) < 200 else room // 2, note=GAP)
        shown[index] = f"{_key(one_line(key))}={_quoted(value)}" if key else _quoted(value)
        room -= estimate_tokens(shown[index])
    more = [GAP] if len(shown) < len(values) else []
    return ", ".join([*(shown[index] for index in sorted(shown)), *more])


def _quoted(text: str) -> str:
    return '"' + text.replace('"', "'") + '"'


def _key(key: str) -> str:
    return key if _is_bare_key(key) else _quoted(key)


def _listed(facts: list[Fact]) -> str:
    """In their order, with a key once for the values that follow it."""
    words, key = [], None
    for fact in facts:
        value = (
            fact.text if fact.key and fact.text.replace("_", "").isalnum() else _quoted(fact.text)
        )
        if fact.key and fact.key == key:
            words.append(f", {value}")
        else:
            words.append(f"; {_key(fact.key)}: {value}" if fact.key else f"; {value}")
        key = fact.key
    return "".join(words)[2:]
