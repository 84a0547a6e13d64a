"""The view in pieces, each of which an edit can clear by itself."""

import re
from dataclasses import dataclass, field

from compact import notices
from compact.names import text_of, values_of
from haymow_guest import Message, Part, Reasoning, Step, ToolCall, ToolResult

_FILE = re.compile(r"[^\s'\"]*[\w-]\.[A-Za-z]\w{0,7}", re.ASCII)
_VIEWER = re.compile(r"(?:^|&& |; )(?:cat|sed|nl|head|tail) ([^&;]*)")


@dataclass(slots=True, eq=False)
class Piece:
    """A call, a result, or all the rest of one message."""

    step: Step
    position: int
    part: ToolCall | ToolResult | None
    text: str
    call: "Piece | None" = None  # of a result
    files: frozenset[str] = frozenset()  # what its call was about
    lines: set[str] = field(default_factory=set)
    last_used: int = 0
    is_quoted: bool = False
    is_repeat: bool = False  # a command that the agent has run before

    @property
    def was_cleared(self) -> bool:
        return self.text.startswith(notices.cleared(self.position))

    @property
    def tool(self) -> str:
        part = self.call.part if self.call else self.part
        return part.name if part else ""


def rest_of(message: Message) -> list[Part]:
    return [p for p in message.content if not isinstance(p, ToolCall | ToolResult | Reasoning)]


def pieces_of(steps: list[Step]) -> list[Piece]:
    pieces = []
    for step in steps:
        waiting: list[Piece] = []
        for position, message in step.messages.items():
            if rest := rest_of(message):
                pieces.append(Piece(step, position, None, "\n".join(map(text_of, rest)).strip()))
            for call in message.calls:
                files = frozenset(_files(call))
                waiting.append(Piece(step, position, call, text_of(call), files=files))
                pieces.append(waiting[-1])
            for result in message.results:
                asked = _take_call(waiting, result)
                files = asked.files if asked else frozenset()
                pieces.append(Piece(step, position, result, text_of(result), asked, files))
    return sorted(pieces, key=lambda piece: piece.position)


def _take_call(waiting: list[Piece], result: ToolResult) -> Piece | None:
    for piece in waiting:
        if isinstance(piece.part, ToolCall) and piece.part.id == result.call_id:
            waiting.remove(piece)
            return piece
    return waiting.pop(0) if waiting else None


def _files(call: ToolCall) -> list[str]:
    """The arguments that are a file's path, or the path that `cat` or its like is given."""
    words = []
    for _, value in values_of(call):
        if len(value) < 400:
            words += [value, *" ".join(_VIEWER.findall(value)).split()]
    return [word.rpartition("/")[2] for word in words if _FILE.fullmatch(word)]
