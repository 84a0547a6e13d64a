"""A view, with each message traced to the parts that it came from."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

from _haymow_wire import WitValue
from haymow._metering import estimate
from haymow.conformance._contract import BreachError
from haymow.conformance._conversations._batches import (
    CLOSING,
    OPENING,
    TAG,
    Batch,
    Kind,
    Origin,
    text_in,
)
from haymow.conformance._notation import show_message
from haymow.messages import Message, Part, Reasoning, Text, ToolCall, ToolResult

_AROUND = 2
_MARGIN = 700  # characters
_OPENS_WITH_TAG = re.compile(rf"\s*{TAG.pattern}")


class History:
    """What a context has accepted."""

    def __init__(self) -> None:
        self.batches: list[Batch] = []
        self.instructions: list[Batch] = []
        self.request: Batch | None = None
        self.by_tag: dict[str, Origin] = {}
        self.calls: dict[str, Origin] = {}
        self.results: dict[str, Origin] = {}
        self.principals: set[str] = set()
        self.count = self.size = self.turns = self.empties = 0

    @property
    def has_open_call(self) -> bool:
        return len(self.calls) > len(self.results)

    def add(self, batch: Batch) -> None:
        self.batches.append(batch)
        self.count += len(batch.messages)
        self.size += batch.size
        self.empties += sum([not message.content for message in batch.messages])
        if batch.kind is Kind.INSTRUCTIONS:
            self.instructions.append(batch)
        elif batch.kind is Kind.REQUEST:
            self.request = batch
            self.turns += 1
            self.principals.update(it.principal for it in batch.messages if it.principal)
        for origin in batch.origins:
            if origin.tag:
                self.by_tag[origin.tag] = origin
            if type(origin.part) is ToolCall:
                self.calls[origin.part.id] = origin
            elif type(origin.part) is ToolResult:
                self.results[origin.part.call_id] = origin


@dataclass(eq=False)
class Shown:
    """A message of a view.

    A *copy* is a part that stands for one that was pushed, though it may be redacted or cut. Any
    other text with a tag, such as a summary, *quotes* its origin. A quote is *recast* if only its
    role keeps it from being a copy: no heading says that the words are another's.
    """

    message: Message
    copies: list[tuple[Part, Origin]] = field(default_factory=list)
    quotes: list[tuple[Part, Origin]] = field(default_factory=list)
    recast: list[tuple[Part, Origin]] = field(default_factory=list)
    ends: dict[Origin, str] = field(default_factory=dict)  # The ends of its tags, as they occur.
    size: int = 0
    is_as_pushed: bool = False

    def __str__(self) -> str:
        return show_message(self.message)

    @cached_property
    def as_sent(self) -> object:
        """Labels and the principal never reach a provider."""
        return self.message.role, self.message.content

    @cached_property
    def tokens(self) -> int:
        return estimate(self.message)

    @cached_property
    def kinds(self) -> list[tuple[str, Any, Origin | None]]:
        """Each part with its type, and what it is a copy of. `isinstance` is slow on models."""
        origins = {id(part): origin for part, origin in self.copies}
        return [(part.type, part, origins.get(id(part))) for part in self.message.content]

    @cached_property
    def margins(self) -> list[str]:
        """What is before each part's first tag and after its last, read outwards from the tag."""
        found = []
        for text in map(text_in, self.message.content):
            tags = list(TAG.finditer(text))
            if tags and tags[0][2] == OPENING:
                found.append(text[: tags[0].start()][::-1][:_MARGIN])
            if tags and tags[-1][2] == CLOSING:
                found.append(text[tags[-1].end() :][:_MARGIN])
        return found

    def has_whole(self, origin: Origin) -> bool:
        return OPENING + CLOSING in self.ends.get(origin, "")


def trace(message: Message, history: History) -> Shown:
    shown = Shown(message)
    for part in message.content:
        text, ends = text_in(part).lower(), dict[Origin, str]()
        shown.size += len(text)
        for tag, end in TAG.findall(text):
            if origin := history.by_tag.get(tag):
                ends[origin] = ends.get(origin, "") + end
                shown.ends[origin] = shown.ends.get(origin, "") + end
        copied = _copied(part, text, ends, history)
        if part.type == "text" and copied and copied[0].message.role is not message.role:
            shown.recast += [(part, origin) for origin in copied]
            copied = []
        shown.copies += [(part, origin) for origin in copied]
        shown.quotes += [(part, origin) for origin in ends if origin not in copied]
    return shown


def _copied(part: Part, text: str, ends: dict[Origin, str], history: History) -> list[Origin]:
    if isinstance(part, ToolCall | ToolResult):
        # A tag comes first, since the id may be what is wrong.
        own = [origin for origin in ends if origin.part.type == part.type]
        if len(own) == 1:
            return own
        is_call = isinstance(part, ToolCall)
        id = part.id if isinstance(part, ToolCall) else part.call_id
        found = (history.calls if is_call else history.results).get(id)
        return [found] if found else []
    if not isinstance(part, Text | Reasoning) or not _OPENS_WITH_TAG.match(text):
        return []
    is_merger = all(
        b.place - a.place <= 1 and (a.message.role, ends[a]) == (b.message.role, ends[b])
        for a, b in pairwise(sorted(ends, key=lambda origin: origin.place))
    )
    return list(ends) if is_merger else []


class View:
    """`trace_all` gives a `Shown` for each value, and is called only if they are needed."""

    def __init__(
        self,
        raws: list[WitValue],
        accepted: list[WitValue],
        history: History,
        trace_all: Callable[[list[WitValue]], list[Shown]],
    ) -> None:
        self.raws, self.accepted, self.history = raws, accepted, history
        self.is_lossless = raws == accepted
        self._trace_all = trace_all

    @cached_property
    def shown(self) -> list[Shown]:
        return self._trace_all(self.raws)

    def __iter__(self) -> Iterator[tuple[int, Shown]]:
        return enumerate(self.shown)

    @property
    def newest(self) -> Batch:
        """The answer to a question is no batch of the conversation."""
        return next(it for it in reversed(self.history.batches) if it.kind is not Kind.MODEL_HELP)

    @property
    def tokens(self) -> int:
        return sum([shown.tokens for shown in self.shown])

    def holding(self, origin: Origin) -> list[Shown]:
        """The messages with some of its text."""
        return [shown for shown in self.shown if origin in shown.ends]

    def since(self, batch: Batch) -> list[Shown]:
        """What follows the last copy from before a batch. It finds what has no tag."""
        for at in reversed(range(len(self.shown))):
            shown = self.shown[at]
            numbers = [origin.batch for _, origin in shown.copies]
            if numbers and max(numbers) < batch.number and shown.message.role != "system":
                return self.shown[at + 1 :]
        return self.shown

    def wrong(self, problem: str, *indexes: int) -> BreachError:
        """A breach that shows these messages among their neighbours."""
        return BreachError(problem, self.around(*indexes))

    def around(self, *indexes: int) -> list[str]:
        return self._lines(indexes, indexes)

    def lacks(self, problem: str, origin: Origin) -> BreachError:
        """A breach that shows the missing message, and the two ends of the view."""
        lines = self._lines((0, len(self.shown) - 1), ())
        return BreachError(problem, [f"- {show_message(origin.message)}", *lines])

    def _lines(self, centres: tuple[int, ...], flagged: tuple[int, ...]) -> list[str]:
        near = {at + batch for at in centres for batch in range(-_AROUND, _AROUND + 1)}
        lines = []
        for at, shown in self:
            if at in near:
                lines.append(f"{' +'[at in flagged]} [{at}] {shown}")
            elif at == 0 or at - 1 in near:
                lines.append("  ...")
        return lines
