"""What the agent has made use of, which is the best guess at what it will use next."""

import heapq

from compact.names import count_names, lines_in
from compact.pieces import Piece
from haymow_guest import Message, Role, ToolCall

# What one mention adds to a name's score, and what is left of a score after each edit.
IN_ARGUMENTS, IN_REQUEST, IN_REPLY, IN_RESULT = 3.0, 3.0, 2.0, 1.0
FADING = 0.7
REPEATS = 0.5  # A name that a text has four times counts twice.
MOST_NAMES = 4000
MOST_TOOLS = 256
# How likely a result is to be quoted, before this conversation has shown anything.
OF_FILE, OF_OTHER = 0.5, 0.1


class Usage:
    def __init__(self) -> None:
        self.names: dict[str, float] = {}
        self._tools: dict[tuple[str, bool], list[int]] = {}  # results seen, and results quoted
        self.read_to = -1

    def read(self, pieces: list[Piece], view: dict[int, Message]) -> None:
        """Learn from what has come since the last edit, and find when each piece was last used."""
        self.names = {name: score * FADING for name, score in self.names.items()}
        holders: dict[str, Piece] = {}
        for piece in pieces:
            piece.lines, piece.last_used = lines_in(piece.text), piece.position
            if isinstance(piece.part, ToolCall):
                for holder in [holders[line] for line in piece.lines if line in holders]:
                    holder.last_used, holder.is_quoted = piece.position, True
                    piece.is_repeat |= holder.text == piece.text and not piece.files
            holders |= dict.fromkeys(piece.lines, piece)
        touched = {file: piece.position for piece in pieces for file in piece.files}
        for piece in pieces:
            piece.last_used = max([piece.last_used, *map(touched.__getitem__, piece.files)])
            if piece.position > self.read_to:
                self._learn(piece, view[piece.position].role)
        self.read_to = max(view, default=self.read_to)
        if len(self.names) > MOST_NAMES:
            best = heapq.nlargest(MOST_NAMES, self.names, key=self.names.__getitem__)
            self.names = {name: self.names[name] for name in best}

    def chance_of_quote(self, piece: Piece) -> float:
        seen, quoted = self._tools.get((piece.tool, bool(piece.files)), (0, 0))
        return (quoted + 4 * (OF_FILE if piece.files else OF_OTHER)) / (seen + 4)

    def _learn(self, piece: Piece, role: Role) -> None:
        if isinstance(piece.part, ToolCall):
            weight = IN_ARGUMENTS
        elif piece.part or role is Role.TOOL:
            weight = IN_RESULT
            key = (piece.tool, bool(piece.files))
            if len(piece.lines) > 2 and (key in self._tools or len(self._tools) < MOST_TOOLS):
                counts = self._tools.setdefault(key, [0, 0])
                counts[0] += 1
                counts[1] += piece.is_quoted
        else:
            weight = IN_REPLY if role is Role.ASSISTANT else IN_REQUEST
        for name, count in count_names(piece.text).items():
            self.names[name] = self.names.get(name, 0) + weight * count**REPEATS
