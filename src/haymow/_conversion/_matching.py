"""Finding the call that each result answers: by its id, else by its name, else by its position."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from haymow._conversion._rules import Entry, Rules
from haymow.messages import Role, ToolCall, ToolResult


@dataclass(eq=False)
class Call:
    part: ToolCall
    entry: Entry
    index: int
    round: "Round"
    answer: Entry | None = None
    late: bool = False
    updates: list[Entry] = field(default_factory=list)
    """The results that followed an interim `answer`."""


@dataclass(eq=False)
class _Result:
    part: ToolResult
    entry: Entry
    late: bool
    matched: bool = False


@dataclass(eq=False)
class Round:
    """The calls of consecutive assistant entries, up to the last tool entry directly after them."""

    calls: list[Call] = field(default_factory=list)
    end: int = -2
    results: list[_Result] = field(default_factory=list)
    guessed: bool = False
    """Results were matched by position alone, and another order would have meant something else."""


def made_up_id(*seed: str) -> str:
    # The id depends on the call alone, so a sliding window neither changes it nor misses the cache.
    return "call_" + hashlib.sha256("\0".join(seed).encode()).hexdigest()[:20]


def replacement_id(call: ToolCall) -> str:
    return made_up_id(call.id) if call.id else made_up_id(call.name, call.arguments)


def match(entries: Sequence[Entry], rules: Rules) -> list[Round]:
    """Return the rounds, with each call's answer. It takes linear time."""
    rounds = _find_rounds(entries)
    for round in rounds:
        _match_round(round, rules)
    return rounds


def _find_rounds(entries: Sequence[Entry]) -> list[Round]:
    rounds = []
    latest: dict[str, Round] = {}  # Some servers use the same ids in every round.
    current = Round()
    for at, entry in enumerate(entries):
        follows = current.end == at - 1
        if entry.role is Role.ASSISTANT:
            if not follows or entries[at - 1].role is not Role.ASSISTANT:
                current = Round()
            for index, part in enumerate(entry.parts):
                if isinstance(part, ToolCall):
                    if not current.calls:
                        rounds.append(current)
                    current.calls.append(Call(part, entry, index, current))
                    if part.id:
                        latest[part.id] = current
            if current.calls:
                current.end = at
        elif entry.role is Role.TOOL:
            if follows:
                current.end = at
            if result := entry.result:
                round = latest.get(result.call_id, current)
                round.results.append(_Result(result, entry, late=round.end != at))
    return rounds


def _match_round(round: Round, rules: Rules) -> None:
    calls, results = defaultdict[str, list[Call]](list), defaultdict[str, list[_Result]](list)
    for call in round.calls:
        calls[call.part.id].append(call)
    for result in round.results:
        results[result.part.call_id].append(result)
    foreign = [r for r in round.results if r.part.call_id and r.part.call_id not in calls]
    if foreign:
        _match_replaced_ids(round.calls, foreign)
    for call_id, sharing in calls.items():
        if call_id and call_id in results:
            _match_by_name(sharing, results[call_id])
            _add_updates(sharing[-1], results[call_id], rules)
    if not foreign and "" not in results:
        return
    if any(call.part.id and call.answer is None for call in round.calls):
        _match_by_name(calls[""], foreign)
        _match_by_name(round.calls, results[""])
    else:
        unknown = {*foreign, *results[""]}
        _match_by_name(round.calls, [result for result in round.results if result in unknown])


def _match_replaced_ids(calls: list[Call], results: list[_Result]) -> None:
    """Match results that carry the id which an earlier `encode` made up for their call."""
    sent, answers = defaultdict[str, list[Call]](list), defaultdict[str, list[_Result]](list)
    for call in calls:
        sent[replacement_id(call.part)].append(call)
    # A repeated id ends in `_2`, `_3` and so on. Sorting by length first puts `_9` before `_10`.
    for result in sorted(results, key=lambda r: (len(r.part.call_id), r.part.call_id)):
        if found := re.fullmatch(r"(call_[0-9a-f]{20})(_\d+)?", result.part.call_id):
            answers[found[1]].append(result)
    for call_id, answered in answers.items():
        # Of calls that share an id, the first keeps it.
        for call, result in zip(sent[call_id][-len(answered) :], answered, strict=False):
            _answer(call, result)


def _match_by_name(calls: list[Call], results: list[_Result]) -> None:
    if len(calls) > 1:
        asked, named = defaultdict[str, list[Call]](list), defaultdict[str, list[_Result]](list)
        for call in calls:
            asked[call.part.name].append(call)
        for result in results:
            named[result.part.name].append(result)
        for name in named.keys() - {""}:
            _match_by_position(asked[name], named[name])
    _match_by_position(calls, results)


def _match_by_position(calls: list[Call], results: list[_Result]) -> None:
    calls = [call for call in calls if call.answer is None]
    results = [result for result in results if not result.matched]
    if len(calls) > 1 and results and _order_matters(calls, results):
        calls[0].round.guessed = True
    for call, result in zip(calls, results, strict=False):
        _answer(call, result)


def _order_matters(calls: list[Call], results: list[_Result]) -> bool:
    if len({(call.part.name, call.part.arguments) for call in calls}) == 1:
        return False
    said = [(r.part.content, r.part.structured, r.part.is_error) for r in results]
    return len(results) < len(calls) or any(other != said[0] for other in said)


def _answer(call: Call, result: _Result) -> None:
    call.answer, call.late, result.matched = result.entry, result.late, True


def _add_updates(call: Call, results: list[_Result], rules: Rules) -> None:
    last = call.answer.result if call.answer else None
    for result in results:
        if not result.matched and last and rules.is_interim(last):
            call.updates.append(result.entry)
            last, result.matched = result.part, True
