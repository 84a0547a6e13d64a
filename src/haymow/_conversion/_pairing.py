"""Pairing tool calls with their results, in the order and with the ids that a provider demands.

A policy may cut a conversation anywhere, and Hayride's calls have no ids, so `encode` repairs what
a provider would refuse. It leaves the open ends of a conversation in progress: calls at its very
end, and results that are encoded on their own.
"""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from _haymow_wire.quirks import QUIRKS, Quirks
from _haymow_wire.values import EMPTY
from haymow._conversion._content import result_parts
from haymow._conversion._editing import entry_of, with_entry
from haymow._conversion._matching import Call, Round, made_up_id, match, replacement_id
from haymow._conversion._repairs import repair
from haymow._conversion._report import EncodeReport
from haymow._conversion._rules import Entry, Rules
from haymow.messages import Blob, Link, Message, Part, Resource, Role, Text, ToolCall, ToolResult

_NO_RESULT = "Error: this call has no result."
_LONGEST_NAME = 128  # The Responses API's limit. Anthropic's is 200.
_EVERY_PROVIDER = Quirks(id_pattern=r"[a-zA-Z0-9_-]{1,40}", unique_in="request")


def arrange(messages: Sequence[Message], rules: Rules, report: EncodeReport) -> list[Entry]:
    """Return the conversation as the target takes it: repaired, and then paired."""
    return pair(repair(messages, rules, report), rules, report)


def pair(messages: Sequence[Message], rules: Rules, report: EncodeReport) -> list[Entry]:
    """Return the conversation with every call answered in its place, and every result asked for."""
    if report.exact:
        return [entry for message in messages for entry in _split(message)]
    return _Pairing(messages, rules, report).arrange()


def plain_name(name: str) -> str:
    """Return a tool's name with only the characters that every provider takes."""
    return re.sub(r"[^\w-]", "_", name[:_LONGEST_NAME], flags=re.ASCII) or "tool"


def is_native(messages: Iterable[Message], rules: Rules) -> bool:
    """Whether the target's own `decode` could have made these messages.

    Only then can they be written exactly. Any others have to be converted, which takes repairs.
    """
    for message in messages:
        entries = list(_split(message))
        parts = [part for entry in entries for part in entry.parts]
        inner = [part for result in message.results for part in result.content]
        sources = QUIRKS.keys() & {key for it in (message, *parts, *inner) for key in it.extra}
        if sources - {rules.extras.format}:
            return False
        for part in parts:
            if isinstance(part, ToolCall | ToolResult) and not _has_native_id(part, rules):
                return False
    return True


def _has_native_id(part: ToolCall | ToolResult, rules: Rules) -> bool:
    given = part.id if isinstance(part, ToolCall) else part.call_id
    if not rules.quirks.has_ids:
        return not given
    # `decode` leaves an entry in `extra` on a call or a result that came without an id.
    return bool(given) or rules.extras.of(part.extra).present


def _split(message: Message) -> Iterator[Entry]:
    def place(part: Part) -> Role | None:
        if isinstance(part, ToolCall):
            return Role.ASSISTANT
        if isinstance(part, ToolResult):
            return Role.TOOL
        if message.role is Role.TOOL and isinstance(part, Text | Blob | Link | Resource):
            return None  # A tool's bare output, which is wrapped in a result below.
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
        self._rules = rules
        self._quirks = rules.quirks
        self._report = report
        self._entries = [entry for message in messages for entry in _split(message)]
        self._rounds = match(self._entries, rules)
        self._calls = [call for round in self._rounds for call in round.calls]
        self._asked_by = {call.answer: call for call in self._calls if call.answer}
        self._updates = {entry for call in self._calls for entry in call.updates}

    def arrange(self) -> list[Entry]:
        self._name()
        arranged = self._order()
        if self._quirks.echoed_fields:
            for call in self._calls:
                self._echo(call)
        return arranged

    def _echo(self, call: Call) -> None:
        """Give a call's results the fields that they must repeat, whoever made the results."""
        extras = self._rules.extras
        asked = entry_of(call.part, extras)
        echoed = {key: asked[key] for key in self._quirks.echoed_fields if asked.get(key)}
        for entry in (call.answer, *call.updates) if echoed and call.answer else ():
            result = entry.parts[0]
            entry.parts[0] = with_entry(result, extras, {**entry_of(result, extras), **echoed})

    def _name(self) -> None:
        given = {call.part.id for call in self._calls}
        used: dict[str, Round] = {}
        repeats = Counter[str]()
        for call in self._calls:
            part, quirks = call.part, self._quirks
            if quirks.is_framework and not self._rules.extras.of(call.entry.extra).present:
                quirks = _EVERY_PROVIDER
            update: dict[str, str] = {}
            repeated = part.id in used and (
                quirks.unique_in == "request"
                or (quirks.unique_in == "round" and used[part.id] is call.round)
            )
            fits = re.fullmatch(quirks.id_pattern, part.id)
            if repeated or not (fits or self._rules.is_signed(part, call.entry.extra)):
                base = replacement_id(part)
                while "id" not in update or update["id"] in given:
                    repeats[base] += 1
                    update["id"] = base if repeats[base] == 1 else f"{base}_{repeats[base]}"
            name = plain_name(part.name)
            if quirks.plain_names and name != part.name:
                update["name"] = name
            if update:
                if part.id and "id" in update:
                    self._report.changed("replaced a call's id, which a provider would refuse")
                if "name" in update:
                    self._report.changed(f"renamed the tool {part.name!r} to {name!r}")
                    if call.answer and (result := call.answer.result) and result.name:
                        call.answer.parts[0] = result.model_copy(update={"name": name})
                call.entry.parts[call.index] = part.model_copy(update=update)
            call_id = self._id_of(call)
            if call_id:
                used[call_id] = call.round
            # A guessed match is reported only if it shows in the request, in an id or an order.
            # Where the provider itself left out the ids, the order is its rule and no guess.
            by_rule = self._rules.extras.of(part.extra).has_hint("no_id")
            committed = call_id != part.id or (self._quirks.ordered and not by_rule)
            for entry in (call.answer, *call.updates) if call.answer else ():
                committed |= self._address(entry, call_id)
            if committed and call.round.guessed:
                self._report.changed(
                    "guessed from their order which result answers which call, since no id says"
                )

    def _id_of(self, call: Call) -> str:
        part = call.entry.parts[call.index]
        assert isinstance(part, ToolCall)
        return part.id

    def _address(self, entry: Entry, call_id: str) -> bool:
        """Give a result this call id, and say whether that changed it."""
        result = entry.result
        if result and result.call_id != call_id:
            entry.parts[0] = result.model_copy(update={"call_id": call_id})
        return entry.result is not result

    def _order(self) -> list[Entry]:
        only_results = all(entry.role is Role.TOOL for entry in self._entries)
        ends = {round.end: round for round in self._rounds}
        moved = {
            entry for entry, call in self._asked_by.items() if call.late and self._quirks.adjacent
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
            elif only_results and self._names_its_call(result):
                if not re.fullmatch(self._quirks.id_pattern, result.call_id):
                    self._address(entry, made_up_id(result.call_id))
                arranged.append(entry)
            else:
                strays.append(self._as_user(result))
            if at in ends:
                self._close(ends[at], arranged, moved)
        return arranged + strays

    def _names_its_call(self, result: ToolResult) -> bool:
        """Whether the target can tell a result's call: by its id, or by its name and order."""
        by_name = self._quirks.has_ids and self._quirks.ordered
        return bool(result.call_id or (by_name and result.name))

    def _place_update(self, entry: Entry, arranged: list[Entry]) -> None:
        """Put a further result for a running call at the start of its turn, as is required."""
        at = len(arranged)
        while arranged[at - 1].role not in (Role.ASSISTANT, Role.TOOL):
            at -= 1
        if at < len(arranged):
            self._report.changed("moved a result to the start of its turn")
            arranged.insert(at, entry)
        else:
            arranged.append(entry)

    def _close(self, round: Round, arranged: list[Entry], moved: set[Entry]) -> None:
        calls = list(round.calls)
        if round.end == len(self._entries) - 1:
            # The last round's results may be yet to come, so its calls stay open. Where results
            # pair by order, a call that comes before an answered one still needs a result.
            while calls and not (self._quirks.ordered and calls[-1].answer):
                calls.pop()
        for call in calls:
            if call.answer in moved:
                self._report.changed("moved a result up to its call")
                arranged.append(call.answer)
            elif call.answer is None and not self._rules.is_async(call.part):
                self._report.changed("gave an error result to a call that had none")
                error = ToolResult(content=_NO_RESULT, call_id=self._id_of(call))
                call.answer = Entry(Role.TOOL, [error])
                arranged.append(call.answer)
        if self._quirks.ordered:
            order = {call.answer: index for index, call in enumerate(round.calls)}
            start = len(arranged)
            while arranged[start - 1].role is Role.TOOL:
                start -= 1
            arranged[start:] = sorted(arranged[start:], key=lambda e: order.get(e, len(order)))

    def _as_user(self, result: ToolResult) -> Entry:
        self._report.changed("wrote a result that has no call as a user's message")
        source = f"the tool {result.name}" if result.name else "a tool"
        heading = Text(text=f"{'Error' if result.is_error else 'Result'} from {source}:")
        # The parts' `extra` is dropped: it has fields that only the blocks of a result may have.
        parts = [
            part if part.type == "opaque" else part.model_copy(update={"extra": {}})
            for part in result_parts(result, self._report)
        ]
        return Entry(Role.USER, [heading, *parts])
