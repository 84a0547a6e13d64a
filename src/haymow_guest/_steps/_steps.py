"""Which messages go together, and which may go next."""

from bisect import bisect_left, insort
from collections.abc import Container, Iterator
from itertools import islice
from operator import attrgetter

import haymow_guest._providers as providers
from haymow_guest._message import Message, Role
from haymow_guest._parts import Opaque, Reasoning, Text, ToolResult, Tools
from haymow_guest._steps._calls import Call, Calls
from haymow_guest._steps._repeats import Repeats, most_alike
from haymow_guest._steps._size import MOST_IF_LARGE, MOST_IMAGES, Weight, weight_of

# A call can be evicted before its result arrives. This many are set aside to come back with it.
_MAX_SET_ASIDE = 128
# The most messages that are held together only because one piece of reasoning led to them.
_MAX_LED_TO = 64

_by_start = attrgetter("_start")


class Step:
    """Messages that stay or go together, such as some calls and their results.

    `messages` has them by position, which counts from 0 in the order that they were added.
    """

    __slots__ = (
        *("_calls", "_inline", "_opener", "_pinned", "_reasoning", "_start", "_weights"),
        "messages",
    )

    def __init__(self, start: int) -> None:
        self.messages: dict[int, Message] = {}
        self._start = start
        self._weights: dict[int, Weight] = {}
        self._calls: list[Call] = []
        self._pinned = self._inline = False
        # The positions of what it cannot be shown without: its turn's user message, and the
        # reasoning that it carries on from.
        self._opener = self._reasoning = -1

    @property
    def tokens(self) -> int:
        return sum([it.tokens for it in self._weights.values()])

    @property
    def bytes(self) -> int:
        return sum([it.bytes for it in self._weights.values()])

    @property
    def images(self) -> int:
        return sum([it.images for it in self._weights.values()])

    def __repr__(self) -> str:
        return f"Step({self.messages!r})"


class Steps:
    """A conversation that stays a valid request as its steps are changed and evicted.

    `view` has the messages by position, in order. `tokens`, `bytes` and `images` are their size.
    Claude's thinking is dropped whenever something before it may have changed, unless
    `keep_thinking` is true. Instructions that are repeated each turn are shown once, and a leading
    system message that comes again with small changes replaces its older copy, unless
    `keep_repeats` is true.
    """

    def __init__(self, *, keep_thinking: bool = False, keep_repeats: bool = False) -> None:
        self.view: dict[int, Message] = {}
        self.tokens = self.bytes = self.images = self._large_images = 0
        self.compaction: Step | None = None
        self._keep_thinking = keep_thinking
        self._added = 0
        # Both are sorted by start. Instructions are kept apart, since no rule of order sees them.
        self._turns: list[Step] = []
        self._instructions: list[Step] = []
        self._step_at: dict[int, Step] = {}  # those in the view, and those set aside
        self._set_aside: dict[Step, list[Step]] = {}  # each with the steps that it needs
        self._calls = Calls()
        self._repeats = None if keep_repeats else Repeats()
        self._previous: Message | None = None
        self._newest = self._latest_user = self._opener = self._reasoning = -1
        self._thinking: list[int] = []
        self._response_is_stale = False
        # For each system message from before the first turn, when its latest copy was added.
        self._leading: dict[int, int] = {}
        self._spoken_at = -1  # The position of the latest message that is no instruction.
        self._pin_tokens = 0

    def __iter__(self) -> Iterator[Step]:
        """The steps, oldest first."""
        return iter(sorted(self._instructions + self._turns, key=_by_start))

    @property
    def pinned_tokens(self) -> int:
        """The part of `tokens` that system messages, tools' definitions and pins take."""
        return sum([step.tokens for step in self._instructions]) + self._pin_tokens

    @property
    def max_images(self) -> int:
        """The most images that every provider takes in a request, given the size of these."""
        return MOST_IF_LARGE if self._large_images else MOST_IMAGES

    def older_copy(self, message: Message) -> int | None:
        """The position of the leading system message that `add` would put this one in place of."""
        if not self._repeats or message.role is not Role.SYSTEM:
            return None
        if providers.is_inline_system(message):
            return None
        leading = {
            at: self.view[at]
            for at, pushed_at in self._leading.items()
            if at in self.view and pushed_at < self._spoken_at
        }
        return most_alike(message, leading)

    def messages(self) -> list[Message]:
        return list(self.view.values())

    def add(self, message: Message, *, pinned: bool = False) -> int:
        """Take the next message, and return its position."""
        position, self._added = self._added, self._added + 1
        role, kinds = message.role, set(map(type, message.content))
        is_instruction = kinds == {Tools} or (
            role is Role.SYSTEM and kinds <= {Text, Tools, Opaque}
        )
        if is_instruction and self._repeats and self._repeats.is_repeat(message, position):
            return position
        if not is_instruction:
            self._spoken_at = position
        elif self._spoken_at < 0:
            self._leading[position] = position
        elif self._repeats and (older := self.older_copy(message)) is not None:
            self._repeats.move(self.view[older], message, older)
            self._leading[older] = position
            self.replace(older, message)
            return position
        is_text = kinds == {Text} and role is not Role.TOOL
        made, answered = ([], []) if is_text else self._calls.match(message, position)
        step = self._join(message, answered) or self._open(message, position, kinds)
        step._pinned |= pinned or role is Role.SYSTEM or Tools in kinds
        step._calls += made
        self._step_at[position] = step
        self._put(step, position, message)
        self._previous, self._newest = message, position
        if pinned and not is_instruction:
            self._pin_tokens += step._weights[position].tokens

        if role is not Role.ASSISTANT:
            self._response_is_stale = False
            # Some providers carry results in a user message, which is no request of the user's.
            if role is Role.USER and not (kinds and kinds <= {ToolResult, Tools}):
                self._begin_turn(step, position)
        elif Reasoning in kinds or Opaque in kinds or message.extra:
            self._note_reasoning(step, position, message)
        if Opaque in kinds and (item := providers.compaction(message)):
            self.compaction = step
            if providers.must_come_first(item):
                self._start_over(step)
        return position

    def replace(self, position: int, message: Message) -> None:
        """Show another message at a position. It must have the same calls and results, by id."""
        if message is not self.view[position]:
            self._take(position)
            self._put(self._step_at[position], position, message)
            if position in self._thinking and not providers.has_thinking(message):
                self._thinking.remove(position)
            self.drop_thinking()

    def evict(self, keep: Container[Step] = ()) -> list[Step]:
        """Remove the oldest step that may go, with any that must go with it. Returns them.

        Instructions, pinned steps, the latest user message and the newest step always stay.
        """
        return next(self._evictions(keep), [])

    def evict_all(self, keep: Container[Step] = ()) -> list[Step]:
        """Remove every step that `evict` would, in one pass. Returns them."""
        return [step for gone in self._evictions(keep) for step in gone]

    def _evictions(self, keep: Container[Step]) -> Iterator[list[Step]]:
        if self._repeats and (gone := self._remove_outdated(self._repeats.outdated)):
            yield gone
        needed = (self._newest, self._latest_user, self._opener, self._reasoning)
        staying = [self.compaction, *map(self._step_at.get, needed)]
        turns, first, last = self._turns, 0, 0
        while last < len(turns):
            step, last = turns[last], last + 1
            if step._pinned or step in staying or step in keep:
                first = last
                continue
            for start in range(first, last):
                if self._may_cut(start, last):
                    yield self._cut(start, last)
                    last = start
                    break

    def drop_thinking(self) -> None:
        """Take Claude's thinking out of the view, unless it is to be kept."""
        if self._keep_thinking:
            return
        # A response can come as several messages, all of them made from the view as it was.
        self._response_is_stale = bool(self._previous and self._previous.role is Role.ASSISTANT)
        positions, self._thinking = self._thinking, []
        for position in filter(self.view.__contains__, positions):
            step, rest = self._step_at[position], providers.without_thinking(self.view[position])
            self._take(position)
            self._put(step, position, rest)
            if not rest.content:
                self._take(position)
                del self.view[position], step.messages[position], step._weights[position]
                if position != step._start:
                    del self._step_at[position]
        if positions:
            self._reasoning = -1
            for step in self._turns:
                step._reasoning = -1

    def _open(self, message: Message, position: int, kinds: set[type]) -> Step:
        step = Step(position)
        step._inline = bool(self._turns) and providers.is_inline_system(message)
        is_system = message.role is Role.SYSTEM and not step._inline
        if kinds == {Tools} or is_system:
            self._instructions.append(step)
            self.drop_thinking()  # Providers take these ahead of all messages.
            return step
        if not step._inline:
            step._opener, step._reasoning = self._opener, self._reasoning
        self._turns.append(step)
        return step

    def _join(self, message: Message, answered: list[Call]) -> Step | None:
        """Make one step of all that a message belongs with. None if it begins a new one."""
        partners = [call.position for call in answered]
        if self._follows_on(message, has_call=bool(answered)):
            partners.append(self._newest)
        steps = list(dict.fromkeys(filter(None, map(self._step_at.get, partners))))
        if not steps:
            return None
        for step in steps:
            if step in self._set_aside:
                self._bring_back(step)
        oldest, *others = sorted(steps, key=_by_start)
        for other in others:
            self._list_of(other).remove(other)
            oldest.messages |= other.messages
            oldest._weights |= other._weights
            oldest._calls += other._calls
            oldest._pinned |= other._pinned
            self._step_at |= dict.fromkeys([other._start, *other.messages], oldest)
            if other._start not in other.messages:
                del self._step_at[other._start]
            if other is self.compaction:
                self.compaction = oldest
        if others:
            oldest.messages = dict(sorted(oldest.messages.items()))
        return oldest

    def _follows_on(self, message: Message, *, has_call: bool) -> bool:
        previous = self._previous
        if previous is None or previous.role is not Role.ASSISTANT:
            return False
        if message.role is Role.TOOL:  # a provider's own output, which names no call
            return not has_call and not message.results
        step = self._step_at.get(self._newest)
        if message.role is not Role.ASSISTANT or not step or len(step.messages) >= _MAX_LED_TO:
            return False
        if providers.is_reasoning(message):
            return providers.is_reasoning(previous)
        # "Let me look" counts as final, until a call shows that it was not.
        if previous.final and message.final:
            return False
        return any(map(providers.is_reasoning, (previous, *islice(step.messages.values(), 1))))

    def _begin_turn(self, step: Step, position: int) -> None:
        self._latest_user = position
        if self._repeats:
            self._repeats.begin_turn()
        if step._start == position:  # One that also holds results cannot open a request.
            self._opener = position
            step._opener = step._reasoning = self._reasoning = -1

    def _note_reasoning(self, step: Step, position: int, message: Message) -> None:
        is_thinking = providers.has_thinking(message)
        if is_thinking or providers.is_stored_reasoning(message):
            self._reasoning = position
            if step._start == position:
                step._reasoning = -1
        if is_thinking and not self._keep_thinking:
            self._thinking.append(position)
            if self._response_is_stale:
                self.drop_thinking()

    def _start_over(self, step: Step) -> None:
        self._cut(0, self._turns.index(step))
        for waiting in list(self._set_aside):
            del self._set_aside[waiting]
            self._forget(waiting)
        step._opener = step._reasoning = self._opener = -1

    def _may_cut(self, start: int, end: int) -> bool:
        """Whether the request is still valid without `_turns[start:end]`."""
        turns = self._turns
        if end == len(turns):
            return True
        before, after = turns[start - 1] if start else None, turns[end]
        if after._inline:
            if not before or _role(before, -1) is Role.ASSISTANT:
                return False
            reply = next((step for step in islice(turns, end, None) if not step._inline), after)
            needs: tuple[int, ...] = (reply._reasoning,)
        elif before and before._inline and _role(after, 0) is not Role.ASSISTANT:
            return False
        else:
            needs = (after._opener, after._reasoning)
        if not before and _role(turns[0], 0) is Role.USER and _role(after, 0) is not Role.USER:
            return False
        return not any(self._step_at.get(at) in turns[start:end] for at in needs)

    def _cut(self, start: int, end: int) -> list[Step]:
        self.drop_thinking()
        gone = self._turns[start:end]
        del self._turns[start:end]
        for step in reversed(gone):  # newest first, so that what each needs can still be found
            self._hide(step)
            if all(call.answered for call in step._calls):
                self._forget(step)
            else:
                needed = map(self._step_at.get, (step._opener, step._reasoning))
                self._set_aside[step] = list(filter(None, needed))
        while len(self._set_aside) > _MAX_SET_ASIDE:
            oldest = next(iter(self._set_aside))
            del self._set_aside[oldest]
            self._forget(oldest)
        return gone

    def _remove_outdated(self, positions: list[int]) -> list[Step]:
        gone = list(filter(None, map(self._step_at.get, positions)))
        positions.clear()
        for step in gone:
            self.drop_thinking()
            self._list_of(step).remove(step)
            self._hide(step)
            self._forget(step)
        return gone

    def _hide(self, step: Step) -> None:
        for position in step.messages:
            self._take(position)
            del self.view[position]

    def _forget(self, step: Step) -> None:
        self._calls.forget(step._calls)
        for position in (step._start, *step.messages):
            self._step_at.pop(position, None)

    def _bring_back(self, late: Step) -> None:
        for step in (*self._set_aside[late], late):
            if step.messages.keys().isdisjoint(self.view) and step not in self._turns:
                self._set_aside.pop(step, None)
                insort(self._turns, step, key=_by_start)
                self._step_at |= dict.fromkeys([step._start, *step.messages], step)
                for position, message in step.messages.items():
                    self._put(step, position, message)
        self.view = dict(sorted(self.view.items()))
        self.drop_thinking()

    def _list_of(self, step: Step) -> list[Step]:
        index = bisect_left(self._turns, step._start, key=_by_start)
        return self._turns if self._turns[index : index + 1] == [step] else self._instructions

    def _put(self, step: Step, position: int, message: Message) -> None:
        weight = step._weights[position] = weight_of(message)
        step.messages[position] = self.view[position] = message
        self._count(weight, 1)

    def _take(self, position: int) -> None:
        """Stop counting a message. Its place in the view is the caller's to fill or remove."""
        self._count(self._step_at[position]._weights[position], -1)

    def _count(self, weight: Weight, sign: int) -> None:
        self.tokens += sign * weight.tokens
        self.bytes += sign * weight.bytes
        self.images += sign * weight.images
        self._large_images += sign * weight.large_images


def _role(step: Step, index: int) -> Role:
    """Of its first or last message. A step that was only thinking may have none left."""
    return list(step.messages.values())[index].role if step.messages else Role.ASSISTANT
