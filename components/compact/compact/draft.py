"""The changes that an edit can make to the view. Whatever they take out is noted."""

from collections.abc import Iterable

from _haymow_wire.refs import ref_at
from compact import kept, notices
from compact.entries import Entry
from compact.names import names_in
from compact.note import Note
from compact.pieces import Piece, pieces_of, rest_of
from haymow_guest import (
    Message,
    Part,
    Role,
    Step,
    Steps,
    Text,
    ToolCall,
    ToolResult,
    estimate_tokens,
    shorten,
)

# Each pair is the tokens above which a piece is bulky, and the tokens that clearing it leaves.
RESULT, ARGUMENTS, TEXT = (60, 0), (160, 80), (800, 160)
NOTICE_TOKENS = 16
MANY_CALLS = 8


class Draft:
    def __init__(self, steps: Steps, note: Note) -> None:
        self.steps, self._note = steps, note
        self._before = dict(steps.view)
        self.fixed = {at for at, message in steps.view.items() if kept.kind_of_fixed(message)}
        self.pieces = pieces_of(list(steps))
        self._pieces_in: dict[Step, list[Piece]] = {}
        for piece in self.pieces:
            self._pieces_in.setdefault(piece.step, []).append(piece)
        self.cleared: dict[Piece, Entry] = {}
        self.evicted: list[Piece] = []
        self._tokens: dict[Piece, int] = {}

    def summary(self) -> str:
        """What has changed, for the host's log."""
        view = self.steps.view
        gone = [at for at in self._before if at not in view]
        cut = [at for at, it in self._before.items() if view.get(at, it) is not it]
        return "; ".join(
            f"messages {fate}: {len(places):,}, from {ref_at(places[0])} to {ref_at(places[-1])}"
            for fate, places in (("evicted", gone), ("shortened", cut))
            if places
        )

    def tokens_at(self, positions: Iterable[int]) -> int:
        view = self.steps.view
        return estimate_tokens([view[at] for at in positions if at in view])

    def is_whole(self, piece: Piece) -> bool:
        return piece.position in self.steps.view and piece not in self.cleared

    def names_shown(self) -> set[str]:
        return {name for it in filter(self.is_whole, self.pieces) for name in names_in(it.text)}

    def saving(self, piece: Piece) -> int:
        """The tokens that clearing a piece would free, or 0 if it is not bulky."""
        if not self.is_whole(piece) or piece.position in self.fixed:
            return 0
        if piece not in self._tokens:
            parts = [piece.part] if piece.part else rest_of(self.steps.view[piece.position])
            self._tokens[piece] = estimate_tokens(Message.user(*parts))
        tokens, (bulky, left) = self._tokens[piece], self._limits(piece)
        return tokens - max(left, NOTICE_TOKENS) if tokens > bulky else 0

    def clear(self, piece: Piece) -> None:
        if not self.is_whole(piece):
            return
        self.cleared[piece] = self._add_to_note(piece)
        at, (_, left) = piece.position, self._limits(piece)
        notice = notices.shortened(at) if left else notices.cleared(at)
        if piece.part:
            self._swap(piece, shorten(piece.part, left, note=notice))
            return
        message = self.steps.view[at]
        rest = rest_of(message)
        first, others = message.content.index(rest[0]), [*message.content]
        for part in rest:
            others.remove(part)
        short = shorten(Message.user(*rest), left, note=notice).content
        self.steps.replace(at, message.replace(content=[*others[:first], *short, *others[first:]]))

    def add_excerpt(self, piece: Piece, excerpt: str) -> None:
        notice = notices.cleared(piece.position)
        if isinstance(piece.part, ToolResult) and notice in piece.part.text:
            text = f"{notice} It had: {excerpt}"
            self._swap(piece, piece.part.replace(content=Text(text=text)))

    def evict(self, keep: set[Step], *, is_noted: bool = True) -> bool:
        gone = self.steps.evict(keep)
        for step in gone if is_noted else ():
            for piece in self._pieces_in.get(step, ()):
                if piece.position not in self.fixed:
                    self._add_to_note(piece)
                    self.evicted.append(piece)
        return bool(gone)

    def squeeze(self, positions: set[int], room: int) -> None:
        """Shorten messages that must stay, the largest most."""
        view = self.steps.view
        sizes = {at: estimate_tokens(view[at]) for at in sorted(positions & view.keys())}
        # Messages with many calls go first: tools' names cannot be cut, so these may exceed their
        # share.
        order = sorted(sizes, key=lambda at: (len(view[at].calls) < MANY_CALLS, sizes[at]))
        for done, at in enumerate(order):
            share = max(room, 0) // (len(sizes) - done)
            self.steps.replace(at, shorten(view[at], share, note=notices.shortened(at)))
            room -= estimate_tokens(view[at])

    def _add_to_note(self, piece: Piece) -> Entry:
        is_new = piece not in self.cleared and not piece.was_cleared
        return self._note.add(piece, self._before, with_facts=is_new)

    def _limits(self, piece: Piece) -> tuple[int, int]:
        if isinstance(piece.part, ToolCall):
            return ARGUMENTS
        return RESULT if piece.part or self._before[piece.position].role is Role.TOOL else TEXT

    def _swap(self, piece: Piece, new: ToolCall | ToolResult) -> None:
        message = self.steps.view[piece.position]
        parts: list[Part] = [new if part is piece.part else part for part in message.content]
        self.steps.replace(piece.position, message.replace(content=parts))
        piece.part = new
