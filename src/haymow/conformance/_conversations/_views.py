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
    id_of,
    text_in,
)
from haymow.conformance._conversations._writing import SHORT
from haymow.conformance._notation import show_message
from haymow.host import questions_in
from haymow.messages import Message, Opaque, Part, Reasoning, Text, ToolCall, ToolResult

_AROUND = 2
_MARGIN = 700  # characters
_OPENS_WITH_TAG = re.compile(rf"\s*{TAG.pattern}")


class History:
    """What a context has accepted. `max_tokens` is the budget that its policy claims."""

    def __init__(self, max_tokens: int | None = None) -> None:
        self.max_tokens = max_tokens
        self.batches: list[Batch] = []
        self.instructions: list[Batch] = []
        self.request: Batch | None = None
        self.asked: dict[int, Origin] = {}  # The text of each short request, by its batch.
        self.by_tag: dict[str, Origin] = {}
        self.by_key: dict[tuple[str, str | None], Origin] = {}  # with the type of the part
        self.unanswered: set[Origin] = set()  # Calls that were abandoned.
        self.principals: set[str] = set()
        self.count = self.size = self.turns = self.empties = 0
        self.has_ids = self.has_unique_ids = True

    def add(self, batch: Batch) -> None:
        self.batches.append(batch)
        self.count += len(batch.messages)
        self.size += batch.size
        self.empties += sum(map(is_empty, batch.messages))
        if batch.kind is Kind.INSTRUCTIONS:
            self.instructions.append(batch)
        elif batch.kind is Kind.REQUEST:
            self.request = batch
            self.turns += 1
            self.principals.update(it.principal for it in batch.messages if it.principal)
        for origin in batch.origins:
            if origin.tag:
                self.by_tag[origin.tag] = origin
                if origin.message.role == "user" and origin.size <= SHORT:
                    self.asked[batch.number] = origin
            if origin.key:
                self.by_key[origin.part.type, origin.key] = origin
            if type(origin.part) is ToolCall:
                self.has_ids &= bool(origin.part.id)
                self.has_unique_ids &= bool(origin.key)
                if batch.kind is not Kind.ROUND:
                    self.unanswered.add(origin)


def is_empty(message: Message) -> bool:
    return all(
        not part.text.strip() if type(part) is Text else type(part) is Opaque and not part.extra
        for part in message.content
    )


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
    has_kept: set[object] = field(default_factory=set)  # Rules that need not judge it again.

    def __str__(self) -> str:
        return show_message(self.message)

    @cached_property
    def asks(self) -> str | None:
        """The id of the question to the host's model that this message is a part of."""
        return next((it.id for it in questions_in([self.message])), None)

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
        """What is around each part that has one whole text, read outwards from its tags."""
        pieces = (TAG.split(text_in(part)) for part in self.message.content)
        wholes = [it for it in pieces if it[2::3] == [OPENING, CLOSING]]
        return [margin[:_MARGIN] for it in wholes for margin in (it[0][::-1], it[-1])]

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
        if type(part) is Text and (same := history.by_key.get((part.type, part.text))):
            copied, shown.ends[same] = [same], OPENING + CLOSING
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
        found = history.by_key.get((part.type, id_of(part)))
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

    @classmethod
    def of(cls, shown: list[Shown], history: History) -> "View":
        """For messages that did not come as the interface's values."""
        return cls([(it.message,) for it in shown], [], history, lambda _: shown)

    @cached_property
    def shown(self) -> list[Shown]:
        return self._trace_all(self.raws)

    def __iter__(self) -> Iterator[tuple[int, Shown]]:
        return enumerate(self.shown)

    def changed(self, rule: object = None) -> Iterator[tuple[int, Shown]]:
        """The messages that are not as they were pushed, without those that `rule` has passed."""
        for at, shown in self:
            if not (shown.is_as_pushed or (rule and rule in shown.has_kept)):
                yield at, shown
                shown.has_kept.add(rule)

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

    def differs(self, problem: str, at: int, origin: Origin) -> BreachError:
        """A breach that shows a message as it was pushed, and as it is now."""
        return BreachError(problem, [f"- {show_message(origin.message)}", *self.around(at)])

    def lacks(self, problem: str, origin: Origin) -> BreachError:
        """A breach that shows the missing message, and the two ends of the view."""
        lines = self.around(0, len(self.shown) - 1, sign=" ")
        return BreachError(problem, [f"- {show_message(origin.message)}", *lines])

    def around(self, *centres: int, sign: str = "+") -> list[str]:
        near = {at + batch for at in centres for batch in range(-_AROUND, _AROUND + 1)}
        lines = []
        for at, shown in self:
            if at in near:
                lines.append(f"{sign if at in centres else ' '} [{at}] {shown}")
            elif at == 0 or at - 1 in near:
                lines.append("  ...")
        return lines
