"""A stored thread as the turns that requests are compared with."""

import re
import threading
import weakref
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from _haymow_wire import calls, marks
from haymow.host import ERASED, bare_mark, is_hidden, unmarked
from haymow.messages import Message, Part
from haymow.threads._journal import Journal, Page
from haymow.threads._requests._turns import Piece, Turn, aside_kind, digest_of, turns_of
from haymow.threads._rows import LENGTH_KEY, REQUEST_KEY

_WITHOUT = f"{marks.KEY}{marks.VERSION}:without:"
_ERASURE = re.compile(rf"{calls.label_of(calls.Erased())}|{REQUEST_KEY}\w+:")
_MOST_TURNS = 200_000


def without_rows(stored: Turn, sent: Turn) -> list[Message]:
    """The rows which say, by number, which of the last reply's asides the client left out."""
    numbers = (at for at, kind in enumerate(stored.asides) if kind not in sent.asides)
    return [bare_mark(f"{_WITHOUT}{number}") for number in numbers]


def part_digest(part: Part) -> bytes:
    return digest_of(part.model_dump_json())


@dataclass(frozen=True)
class Stored:
    """`left_out` has the digests of the replies' parts that the client did not give back."""

    epoch: str = ""
    revision: int = 0
    turns: Sequence[Turn] = ()
    is_erased: bool = False
    left_out: frozenset[bytes] = frozenset()
    # The row and the turn at which the last reply begins. Later rows may still change that turn.
    open_row: int = 0
    open_turn: int = 0

    def messages_in(self, turns: int) -> int:
        return self.turns[turns - 1].end if turns else 0

    def shared_with(self, sent: Sequence[Turn], start: int = 0, sent_start: int = 0) -> int:
        """For how many turns from these two places the thread and the request are the same."""
        count = 0
        for ours, theirs in zip(self.turns[start:], sent[sent_start:], strict=False):
            if not ours.covers(theirs):
                break
            count += 1
        return count

    def updated(self, journal: Journal, page: Page) -> "Stored":
        """`page` has the rows from `open_row` on."""
        pieces: list[Piece] = []
        before = self.messages_in(self.open_turn)
        is_erased, left_out, open_row = self.is_erased, set[bytes](), self.open_row
        reply = slice(0, 0)
        # These two are by the end of their turn.
        without: dict[int, set[int]] = {}
        lengths: dict[int, bytes] = {}
        for row, message in enumerate(journal.decode(page), page.start):
            if not is_hidden(message):
                pieces.append(Piece.of(unmarked(message)))
                if message.role == "assistant":
                    if not reply.stop or reply.stop < len(pieces) - 1:
                        reply, open_row = slice(len(pieces) - 1, 0), row
                    reply = slice(reply.start, len(pieces))
            elif _ERASURE.fullmatch(message.labels[0]):
                is_erased = True
            elif message.labels[0].startswith(LENGTH_KEY):
                lengths[before + len(pieces)] = message.labels[0][len(LENGTH_KEY) :].encode()
            elif found := re.fullmatch(rf"{_WITHOUT}(\d{{1,6}})", message.labels[0]):
                number = int(found[1])
                without.setdefault(before + reply.stop, set()).add(number)
                parts = [it for piece in pieces[reply] for it in piece.message.content]
                left_out.update(map(part_digest, [*filter(aside_kind, parts)][number : number + 1]))
        turns = [*self.turns[: self.open_turn]]
        open_turn = self.open_turn
        for turn in turns_of(pieces, before):
            open_turn = len(turns) if turn.is_reply else open_turn
            own = pieces[(turns[-1].end if turns else 0) - before : turn.end - before]
            has_gaps = is_erased and any(ERASED in it.message.model_dump_json() for it in own)
            text = turn.text if has_gaps else ""
            asides = tuple(
                kind for at, kind in enumerate(turn.asides) if at not in without.get(turn.end, ())
            )
            layout = lengths.get(turn.end, b"") if has_gaps else turn.layout
            turns.append(turn._replace(text=text, asides=asides, layout=layout))
        return Stored(
            epoch=page.header.epoch,
            revision=page.history_revision,
            turns=turns,
            is_erased=is_erased,
            left_out=self.left_out | left_out,
            open_row=open_row,
            open_turn=open_turn,
        )


class _Recent:
    """The turns of the threads that were last used, so that a call decodes only the newest rows."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._threads: OrderedDict[Hashable, Stored] = OrderedDict()
        self._turns = 0

    def read(self, journal: Journal) -> Stored:
        key = weakref.ref(journal.store), journal.key
        stored = self._threads.get(key) or Stored()
        page = journal.read_to_end(stored.open_row)
        if page.header.epoch != stored.epoch or page.start != stored.open_row:
            stored, page = Stored(), journal.read_to_end(0) if page.start else page
        stored = stored.updated(journal, page)
        with self._lock:
            self._turns += len(stored.turns) + 1
            if (old := self._threads.pop(key, None)) is not None:
                self._turns -= len(old.turns) + 1
            self._threads[key] = stored
            while self._turns > _MOST_TURNS:
                self._turns -= len(self._threads.popitem(last=False)[1].turns) + 1
        return stored


# One for the process, since a service may wrap a client anew for each request.
read_stored = _Recent().read
