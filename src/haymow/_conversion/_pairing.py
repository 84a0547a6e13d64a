"""Pairing tool calls with their results, in the order and with the ids that a provider demands.

A policy may cut a conversation anywhere, and Hayride's calls have no ids, so `encode` repairs what
a provider would refuse. Two things are never repaired, so that `encode(decode(x)) == x` holds:

- The open ends of a conversation in progress: calls at its very end, and results on their own.
- What was already odd when it was decoded from the same format, which is marked `$as_is`.
"""

import hashlib
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from _haymow_wire.values import EMPTY
from haymow._conversion._content import result_parts
from haymow._conversion._extra import Extras
from haymow._conversion._report import EncodeReport
from haymow.messages import Blob, Link, Message, Part, Resource, Role, Text, ToolCall, ToolResult

_NO_RESULT = "Error: this call has no result."
_LONGEST_NAME = 128  # The Responses API's limit. Anthropic's is 200.


@dataclass(frozen=True)
class Rules:
    """What one target demands of calls and results."""

    extras: Extras
    id_pattern: str = r"(?s).+"
    unique_in: Literal["round", "request"] | None = None
    """Where no two calls may share an id."""
    plain_names: bool = True
    any_provider: bool = False
    """The target is a framework, so a call that it did not make has to suit every provider."""
    adjacent: bool = True
    """Results come directly after their calls."""
    ordered: bool = False
    """Results come in the order of their calls."""


_EVERY_PROVIDER = Rules(Extras(""), id_pattern=r"[a-zA-Z0-9_-]{1,40}", unique_in="request")


@dataclass(eq=False)
class Entry:
    """A message, or a piece of one. Calls are the assistant's, and each result is on its own."""

    role: Role
    parts: list[Part]
    extra: Mapping[str, Any] = field(default_factory=dict)
    final: bool = False

    @property
    def result(self) -> ToolResult | None:
        return self.parts[0] if self.parts and isinstance(self.parts[0], ToolResult) else None


@dataclass(eq=False)
class _Call:
    part: ToolCall
    entry: Entry
    index: int
    round: "_Round"
    answer: Entry | None = None
    late: bool = False


@dataclass(eq=False)
class _Round:
    """The calls of consecutive assistant entries, up to the last tool entry directly after them."""

    calls: list[_Call] = field(default_factory=list)
    end: int = 0


def arrange(messages: Sequence[Message], rules: Rules, report: EncodeReport) -> list[Entry]:
    """Return the conversation with every call answered in its place, and every result asked for."""
    return _Pairing(messages, rules, report).arrange()


def mark_unpaired(messages: list[Message], rules: Rules) -> list[Message]:
    """Mark the calls and results of freshly decoded messages that `arrange` would change."""
    pairing = _Pairing(messages, rules, EncodeReport(rules.extras.format))
    pairing.arrange()
    odd = set(map(id, pairing.changed))

    def marked(message: Message) -> Message:
        if odd.isdisjoint(map(id, message.content)):
            return message
        parts = [rules.extras.mark(p, as_is=True) if id(p) in odd else p for p in message.content]
        return message.model_copy(update={"content": parts})

    return list(map(marked, messages)) if odd else messages


def _split(message: Message) -> Iterator[Entry]:
    def place(part: Part) -> Role | None:
        if isinstance(part, ToolCall):
            return Role.ASSISTANT
        if isinstance(part, ToolResult):
            return Role.TOOL
        if message.role is Role.TOOL and isinstance(part, Text | Blob | Link | Resource):
            return None  # A tool's bare output: a result that lacks only its wrapping.
        return message.role

    if not message.content:
        yield Entry(message.role, [], message.extra, message.final)
    extra = message.extra
    for role, group in itertools.groupby(message.content, place):
        parts: list[Any] = list(group)
        if role is None:
            role, parts = Role.TOOL, [ToolResult(content=parts)]
        for piece in [[part] for part in parts] if role is Role.TOOL else [parts]:
            yield Entry(role, piece, extra, message.final)
            extra = EMPTY


def _made_up_id(*seed: str) -> str:
    # From the call alone, so that ids stay put, and prompt caches warm, as a window slides.
    return "call_" + hashlib.sha256("\0".join(seed).encode()).hexdigest()[:20]


def _may_answer(result: ToolResult, call: ToolCall) -> bool:
    # An open call that went out under a made-up id is answered under that one.
    return not (result.call_id and call.id) or result.call_id == _made_up_id(call.id)


class _Pairing:
    def __init__(self, messages: Sequence[Message], rules: Rules, report: EncodeReport) -> None:
        self.changed: list[Part] = []
        self._rules = rules
        self._report = report
        self._entries = [entry for message in messages for entry in _split(message)]
        self._rounds: list[_Round] = []
        self._asked_by: dict[Entry, _Call] = {}

    def arrange(self) -> list[Entry]:
        self._match()
        self._name()
        return self._order()

    def _may_change(self, part: Part) -> bool:
        """Say whether a part may be repaired, and note that it needed to be."""
        self.changed.append(part)
        return not self._rules.extras.of(part.extra).marked("as_is")

    def _match(self) -> None:
        waiting: dict[str, tuple[_Round, list[_Call]]] = {}
        current = _Round(end=-2)
        for at, entry in enumerate(self._entries):
            follows = current.end == at - 1
            if entry.role is Role.ASSISTANT:
                if not follows or self._entries[at - 1].role is not Role.ASSISTANT:
                    current = _Round(end=-2)
                for index, part in enumerate(entry.parts):
                    if isinstance(part, ToolCall):
                        if not current.calls:
                            self._rounds.append(current)
                        current.calls.append(call := _Call(part, entry, index, current))
                        # Some servers use the same ids in every round.
                        if part.id not in waiting or waiting[part.id][0] is not current:
                            waiting[part.id] = (current, [])
                        waiting[part.id][1].append(call)
                if current.calls:
                    current.end = at
            elif entry.role is Role.TOOL:
                if follows:
                    current.end = at
                if result := entry.result:
                    if result.call_id in waiting and result.call_id:
                        round, calls = waiting[result.call_id]
                    else:
                        round = current
                        calls = [c for c in current.calls if _may_answer(result, c.part)]
                        calls.sort(key=lambda call: call.part.name != result.name)
                    if found := next((call for call in calls if call.answer is None), None):
                        found.answer, found.late = entry, round.end != at
                        self._asked_by[entry] = found

    def _name(self) -> None:
        calls = [call for round in self._rounds for call in round.calls]
        given = {call.part.id for call in calls}
        used: dict[str, _Round] = {}
        repeats = Counter[str]()
        for call in calls:
            part, rules = call.part, self._rules
            if rules.any_provider and not rules.extras.of(call.entry.extra).present:
                rules = _EVERY_PROVIDER
            update: dict[str, str] = {}
            repeated = part.id in used and (
                rules.unique_in == "request"
                or (rules.unique_in == "round" and used[part.id] is call.round)
            )
            if repeated or not re.fullmatch(rules.id_pattern, part.id):
                base = _made_up_id(part.id) if part.id else _made_up_id(part.name, part.arguments)
                while "id" not in update or update["id"] in given:
                    repeats[base] += 1
                    update["id"] = base if repeats[base] == 1 else f"{base}_{repeats[base]}"
            name = re.sub(r"[^\w-]", "_", part.name[:_LONGEST_NAME], flags=re.ASCII) or "tool"
            if rules.plain_names and name != part.name:
                update["name"] = name
            if update and self._may_change(part):
                if part.id and "id" in update:
                    self._report.changed("replaced a call's id, which a provider would refuse")
                if "name" in update:
                    self._report.changed(f"renamed the tool {part.name!r} to {name!r}")
                    if call.answer and (result := call.answer.result) and result.name:
                        call.answer.parts[0] = result.model_copy(update={"name": name})
                call.entry.parts[call.index] = part.model_copy(update=update)
            call_id = self._id_of(call)
            used[call_id] = call.round
            if call.answer:
                self._address(call.answer, call_id, follow=call_id != part.id)

    def _id_of(self, call: _Call) -> str:
        part = call.entry.parts[call.index]
        assert isinstance(part, ToolCall)
        return part.id

    def _address(self, entry: Entry, call_id: str, *, follow: bool = False) -> None:
        result = entry.result
        if result and result.call_id != call_id and (self._may_change(result) or follow):
            entry.parts[0] = result.model_copy(update={"call_id": call_id})

    def _order(self) -> list[Entry]:
        only_results = all(entry.role is Role.TOOL for entry in self._entries)
        ends = {round.end: round for round in self._rounds}
        moved = {
            entry
            for entry, call in self._asked_by.items()
            if call.late and self._rules.adjacent and self._may_change(entry.parts[0])
        }
        arranged: list[Entry] = []
        strays: list[Entry] = []
        for at, entry in enumerate(self._entries):
            if entry.role is not Role.TOOL:
                arranged += strays
                strays.clear()
            result = entry.result
            if result is None or entry in self._asked_by:
                if entry not in moved:
                    arranged.append(entry)
            elif only_results and result.call_id:
                if not re.fullmatch(self._rules.id_pattern, result.call_id):
                    self._address(entry, _made_up_id(result.call_id))
                arranged.append(entry)
            elif self._may_change(result):
                strays.append(self._as_user(result))
            else:
                arranged.append(entry)
            if at in ends:
                self._close(ends[at], arranged, moved)
        return arranged + strays

    def _close(self, round: _Round, arranged: list[Entry], moved: set[Entry]) -> None:
        calls = list(round.calls)
        if round.end == len(self._entries) - 1:
            # Its results may be yet to come. Only a gap among ordered ones has to be filled.
            while calls and not (self._rules.ordered and calls[-1].answer):
                calls.pop()
        for call in calls:
            if call.answer in moved:
                self._report.changed("moved a result up to its call")
                arranged.append(call.answer)
            elif call.answer is None and self._may_change(call.part):
                self._report.changed("gave an error result to a call that had none")
                error = ToolResult(content=_NO_RESULT, call_id=self._id_of(call))
                call.answer = Entry(Role.TOOL, [error])
                arranged.append(call.answer)
        if self._rules.ordered:
            order = {call.answer: index for index, call in enumerate(round.calls)}
            start = len(arranged)
            while arranged[start - 1].role is Role.TOOL:
                start -= 1
            arranged[start:] = sorted(arranged[start:], key=lambda e: order.get(e, len(order)))

    def _as_user(self, result: ToolResult) -> Entry:
        self._report.changed("wrote a result that has no call as a user's message")
        source = f"the tool {result.name}" if result.name else "a tool"
        heading = Text(text=f"{'Error' if result.is_error else 'Result'} from {source}:")
        # Their `extra` describes blocks of a result, which a user's message may not take.
        parts = [
            part if part.type == "opaque" else part.model_copy(update={"extra": {}})
            for part in result_parts(result, self._report)
        ]
        return Entry(Role.USER, [heading, *parts])
