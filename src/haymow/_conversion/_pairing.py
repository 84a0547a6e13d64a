"""Pairing tool calls with their results, in the order and with the ids that a provider demands.

A policy may cut a conversation anywhere, and Hayride's calls have no ids, so `encode` repairs what
a provider would refuse. Two things are never repaired, so that `encode(decode(x)) == x` holds:

- The open ends of a conversation in progress: calls at its very end, and results on their own.
- What was already odd when it was decoded from the same format, which is marked `$as_is`.
"""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from _haymow_wire.values import EMPTY
from haymow._conversion._content import result_parts
from haymow._conversion._extra import Extras
from haymow._conversion._matching import Call, Round, made_up_id, match, replacement_id
from haymow._conversion._repairs import mark_faulty, repair
from haymow._conversion._report import EncodeReport
from haymow._conversion._rules import Entry, Rules
from haymow.messages import Blob, Link, Message, Part, Resource, Role, Text, ToolCall, ToolResult

_NO_RESULT = "Error: this call has no result."
_LONGEST_NAME = 128  # The Responses API's limit. Anthropic's is 200.
_EVERY_PROVIDER = Rules(Extras(""), id_pattern=r"[a-zA-Z0-9_-]{1,40}", unique_in="request")


def arrange(messages: Sequence[Message], rules: Rules, report: EncodeReport) -> list[Entry]:
    """Return the conversation as the target takes it: repaired, and then paired."""
    return pair(repair(messages, rules, report), rules, report)


def pair(messages: Sequence[Message], rules: Rules, report: EncodeReport) -> list[Entry]:
    """Return the conversation with every call answered in its place, and every result asked for."""
    return _Pairing(messages, rules, report).arrange()


def mark_unpaired(messages: list[Message], rules: Rules) -> list[Message]:
    """Mark whatever `arrange` would change in freshly decoded messages."""
    pairing = _Pairing(messages, rules, EncodeReport(rules.extras.format))
    pairing.arrange()
    odd = set(map(id, pairing.changed))

    def marked(message: Message) -> Message:
        if odd.isdisjoint(map(id, message.content)):
            return message
        parts = [
            rules.extras.with_hints(p, as_is=True) if id(p) in odd else p for p in message.content
        ]
        return message.model_copy(update={"content": parts})

    return mark_faulty(list(map(marked, messages)) if odd else messages, rules)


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


class _Pairing:
    def __init__(self, messages: Sequence[Message], rules: Rules, report: EncodeReport) -> None:
        self.changed: list[Part] = []
        self._rules = rules
        self._report = report
        self._entries = [entry for message in messages for entry in _split(message)]
        self._rounds = match(self._entries, rules)
        self._calls = [call for round in self._rounds for call in round.calls]
        self._asked_by = {call.answer: call for call in self._calls if call.answer}
        self._updates = {entry for call in self._calls for entry in call.updates}

    def arrange(self) -> list[Entry]:
        self._name()
        return self._order()

    def _may_change(self, part: Part) -> bool:
        """Say whether a part may be repaired, and note that it needed to be."""
        self.changed.append(part)
        return not self._rules.extras.of(part.extra).has_hint("as_is")

    def _name(self) -> None:
        given = {call.part.id for call in self._calls}
        used: dict[str, Round] = {}
        repeats = Counter[str]()
        for call in self._calls:
            part, rules = call.part, self._rules
            if rules.any_provider and not rules.extras.of(call.entry.extra).present:
                rules = _EVERY_PROVIDER
            update: dict[str, str] = {}
            repeated = part.id in used and (
                rules.unique_in == "request"
                or (rules.unique_in == "round" and used[part.id] is call.round)
            )
            if repeated or not re.fullmatch(rules.id_pattern, part.id):
                base = replacement_id(part)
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
            # Where the ids go out as they came, the guess has changed nothing.
            committed = call_id != part.id or self._rules.ordered
            for entry in (call.answer, *call.updates) if call.answer else ():
                committed |= self._address(entry, call_id, follow=call_id != part.id)
            if committed and call.round.guessed:
                self._report.changed(
                    "guessed from their order which result answers which call, since no id says"
                )

    def _id_of(self, call: Call) -> str:
        part = call.entry.parts[call.index]
        assert isinstance(part, ToolCall)
        return part.id

    def _address(self, entry: Entry, call_id: str, *, follow: bool = False) -> bool:
        result = entry.result
        if result and result.call_id != call_id and (self._may_change(result) or follow):
            entry.parts[0] = result.model_copy(update={"call_id": call_id})
        return entry.result is not result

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
            if entry in self._updates:
                self._place_update(entry, arranged)
            elif result is None or entry in self._asked_by:
                if entry not in moved:
                    arranged.append(entry)
            elif only_results and result.call_id:
                if not re.fullmatch(self._rules.id_pattern, result.call_id):
                    self._address(entry, made_up_id(result.call_id))
                arranged.append(entry)
            elif self._may_change(result):
                strays.append(self._as_user(result))
            else:
                arranged.append(entry)
            if at in ends:
                self._close(ends[at], arranged, moved)
        return arranged + strays

    def _place_update(self, entry: Entry, arranged: list[Entry]) -> None:
        """A later result for an open call may come in any user's turn, but has to open it."""
        at = len(arranged)
        while arranged[at - 1].role not in (Role.ASSISTANT, Role.TOOL):
            at -= 1
        if at < len(arranged) and self._may_change(entry.parts[0]):
            self._report.changed("moved a result to the start of its turn")
            arranged.insert(at, entry)
        else:
            arranged.append(entry)

    def _close(self, round: Round, arranged: list[Entry], moved: set[Entry]) -> None:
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
