"""Keeping an erased text out, although the client still has it and sends it with each request.

No digest of the text is stored, since it could confirm a guess. So the text is known by its place:
a turn of the request fits a stored turn around the gap, and has the same neighbours.
"""

from collections.abc import Iterator, Mapping, Sequence

from haymow.messages import Message
from haymow.threads._requests._finding import Finder, Match
from haymow.threads._requests._stored import Stored
from haymow.threads._requests._turns import Piece, Turn, turns_of


def without_erased(
    finder: Finder, pieces: Sequence[Piece], match: Match | None = None
) -> Sequence[Piece]:
    """A request with stored turns in place of those that had a text erased, or else `pieces`."""
    sent = turns_of(pieces)
    match = match or finder.find(sent)
    places = dict(_in_own_thread(finder, match, sent)) if match else {}
    return _swapped(pieces, sent, places | dict(_elsewhere(finder, match, sent)))


def without_erased_elsewhere(
    finder: Finder, match: Match | None, pieces: Sequence[Piece], sent: Sequence[Turn]
) -> Sequence[Piece]:
    """The same, only for the turns that the request's own thread lacks."""
    return _swapped(pieces, sent, dict(_elsewhere(finder, match, sent)))


_Places = Iterator[tuple[int, list[Message]]]


def _in_own_thread(finder: Finder, match: Match, sent: Sequence[Turn]) -> _Places:
    """Where a client has trimmed, a turn may have moved, and its neighbours may be gone."""
    turns, shift = match.stored.turns, match.kept - match.known
    erased = [at for at, turn in enumerate(turns) if turn.text]
    if not erased:
        return
    known = dict(enumerate(sent[: match.known], shift))
    places = {at: at for at in erased if at in known and turns[at].covers(known[at])}
    moved = [at for at in erased if at not in places]
    # Any words fit where a text was erased, so a turn that is stored whole is taken as that.
    whole = {turn.digest for turn in turns if not turn.text}
    history = finder.threads.open(match.id, scope=finder.scope).history()
    for place, turn in known.items():
        at = places.get(place, next((it for it in moved if turns[it].covers(turn)), None))
        if at is not None and turn.digest not in whole:
            yield place - shift, _messages_of(at, match.stored, history)


def _elsewhere(finder: Finder, match: Match | None, sent: Sequence[Turn]) -> _Places:
    """An edit, or a reply that was cut short, can part a request from the thread that it had."""
    unknown = range(match.known if match else 0, len(sent))
    if not any(sent[place].is_reply for place in unknown):
        return
    for id, stored in finder.erased_threads():
        found = [
            (place, at)
            for at, turn in enumerate(stored.turns)
            if turn.text
            for place in unknown
            if _is_same_exchange(stored.turns, at, sent, place)
        ]
        history = finder.threads.open(id, scope=finder.scope).history() if found else []
        yield from ((place, _messages_of(at, stored, history)) for place, at in found)


def _is_same_exchange(turns: Sequence[Turn], at: int, sent: Sequence[Turn], place: int) -> bool:
    """Whether a turn fits, and so does the one after it or, for a reply, the one before it."""

    def fits(step: int) -> bool:
        is_there = 0 <= at + step < len(turns) and 0 <= place + step < len(sent)
        return is_there and turns[at + step].covers(sent[place + step])

    return fits(0) and (fits(1) or (turns[at].is_reply and fits(-1)))


def _messages_of(turn: int, stored: Stored, history: list[Message]) -> list[Message]:
    return history[stored.messages_in(turn) : stored.messages_in(turn + 1)]


def _swapped(
    pieces: Sequence[Piece], sent: Sequence[Turn], places: Mapping[int, list[Message]]
) -> Sequence[Piece]:
    if not places:
        return pieces
    swapped, start = list[Piece](), 0
    for place, turn in enumerate(sent):
        swapped += map(Piece.of, places[place]) if place in places else pieces[start : turn.end]
        start = turn.end
    return swapped
