"""The newest messages that fit a budget, as a request that a provider will accept.

It always keeps system messages, tool definitions, the latest user message and the newest message.
The rest go oldest first, in groups, so that a call is never parted from its results.
"""

import math
from bisect import bisect_left, insort
from dataclasses import dataclass, field
from operator import attrgetter

from haymow_guest import (
    Context,
    Message,
    Opaque,
    Part,
    Reasoning,
    Role,
    ToolCall,
    ToolResult,
    Tools,
    estimate_tokens,
    setting,
)

# A call can be evicted before its result arrives. This many are set aside to come back with it.
MAX_SET_ASIDE = 128
# The most messages that are held together only because one piece of reasoning led to them.
MAX_STEP = 64


@dataclass(slots=True, eq=False)
class TrackedCall:
    id: str
    name: str
    group: "Group"
    answered: bool = False


@dataclass(slots=True, eq=False)
class Group:
    """Messages that stay or go together, by their position in the conversation."""

    start: int
    messages: dict[int, Message]
    tokens: int
    pinned: bool
    calls: list[TrackedCall] = field(default_factory=list)


by_start = attrgetter("start")


class Window(Context):
    def __init__(self) -> None:
        self.max_tokens = setting("MAX_TOKENS", int, default=8000, minimum=1)
        self.max_messages = setting("MAX_MESSAGES", int, default=math.inf, minimum=1)
        self.pushed = self.tokens = self.count = 0
        self.pinned: list[Group] = []  # Both are sorted by start.
        self.evictable: list[Group] = []
        self.set_aside: dict[Group, None] = {}  # an ordered set
        self.latest_user = -1
        self.calls_by_id: dict[str, TrackedCall] = {}
        self.round: dict[TrackedCall, None] = {}  # the unanswered calls of the model's latest step
        self.previous: tuple[Message, Group] | None = None

    def push(self, message: Message) -> None:
        position, self.pushed = self.pushed, self.pushed + 1
        kinds = set(map(type, message.content))
        pinned = message.role is Role.SYSTEM or Tools in kinds
        group = Group(position, {position: message}, estimate_tokens(message), pinned)
        # Some providers carry results in a user message, which is no request of the user's.
        if message.role is Role.USER and kinds != {ToolResult}:
            self.latest_user = position
        if self.previous and continues_reasoning(*self.previous, message):
            group = self.merge(group, self.previous[1])
        parts = message.content
        if Opaque in kinds:
            parts = tuple(self.recognise(part, message.role) for part in parts)
            kinds = set(map(type, parts))
        if ToolCall in kinds or ToolResult in kinds:
            group = self.pair(parts, group)
        elif message.role is Role.TOOL:
            group = self.pair_unmarked_result(group)
        self.show(group)
        self.previous = message, group
        self.evict(newest=group)

    def messages(self) -> list[Message]:
        view: dict[int, Message] = {}
        for group in self.pinned + self.evictable:
            view |= group.messages
        return [view[position] for position in sorted(view)]

    def recognise(self, part: Part, role: Role) -> Part:
        """A provider's own request, such as one for approval, is paired as a call is."""
        for item in part.extra.values() if isinstance(part, Opaque) else ():
            if not isinstance(item, dict):
                continue
            if role is Role.ASSISTANT:
                asks = str(item.get("type")).endswith("_request")
                if isinstance(id := item.get("id" if asks else "call_id"), str) and id:
                    return ToolCall(id=id, name="")
                continue
            for id in map(item.get, ("call_id", "approval_request_id", "id")):
                if isinstance(id, str) and id in self.calls_by_id:
                    return ToolResult(call_id=id)
        return part

    def pair(self, parts: tuple[Part, ...], group: Group) -> Group:
        """Note a message's calls, and join it to those that it answers."""
        in_round = bool(self.previous and self.previous[0].calls)
        for part in parts:
            if isinstance(part, ToolResult) and (answered := self.answer(part)):
                group = self.merge(group, answered.group)
            elif isinstance(part, ToolCall):
                if not in_round:
                    self.round.clear()
                    in_round = True
                call = TrackedCall(part.id, part.name, group)
                group.calls.append(call)
                self.round[call] = None
                if call.id:
                    self.calls_by_id[call.id] = call
        return group

    def pair_unmarked_result(self, group: Group) -> Group:
        """A bare text, or a provider's own item, answers whatever the model asked last."""
        if call := self.answer(ToolResult()):
            return self.merge(group, call.group)
        if self.previous and self.previous[0].role is Role.ASSISTANT:
            return self.merge(group, self.previous[1])
        return group

    def answer(self, result: ToolResult) -> TrackedCall | None:
        """Find a result's call by id. Hayride's own agents send none: theirs come in order."""
        call = self.calls_by_id.get(result.call_id)
        if call is None:
            possible = [call for call in self.round if not (call.id and result.call_id)]
            named = (call for call in possible if call.name == result.name)
            call = next(named, possible[0] if possible else None)
        if call:
            call.answered = True
            self.round.pop(call, None)
        return call

    def merge(self, group: Group, other: Group) -> Group:
        """Take `other` out of the window, and return it joined to the group being pushed."""
        if other is group:
            return group
        if other in self.set_aside:
            del self.set_aside[other]
        else:
            self.hide(other)
        if len(other.messages) > len(group.messages):
            group, other = other, group
        for call in other.calls:
            call.group = group
        group.start = min(group.start, other.start)
        group.messages |= other.messages
        group.calls += other.calls
        group.tokens += other.tokens
        group.pinned |= other.pinned
        return group

    def show(self, group: Group) -> None:
        groups = self.pinned if group.pinned else self.evictable
        if groups and groups[-1].start > group.start:
            insort(groups, group, key=by_start)
        else:
            groups.append(group)
        self.tokens += group.tokens
        self.count += len(group.messages)

    def hide(self, group: Group, index: int | None = None) -> None:
        groups = self.pinned if group.pinned else self.evictable
        del groups[bisect_left(groups, group.start, key=by_start) if index is None else index]
        self.tokens -= group.tokens
        self.count -= len(group.messages)

    def evict(self, newest: Group) -> None:
        index = 0
        while index < len(self.evictable) and (
            self.tokens > self.max_tokens or self.count > self.max_messages
        ):
            group = self.evictable[index]
            if group is newest or self.latest_user in group.messages:
                index += 1
                continue
            self.hide(group, index)
            if not group.calls:
                continue
            if all(call.answered for call in group.calls):
                self.forget(group)
                continue
            self.set_aside[group] = None
            if len(self.set_aside) > MAX_SET_ASIDE:
                oldest = next(iter(self.set_aside))
                del self.set_aside[oldest]
                self.forget(oldest)

    def forget(self, group: Group) -> None:
        for call in group.calls:
            if self.calls_by_id.get(call.id) is call:
                del self.calls_by_id[call.id]
            self.round.pop(call, None)
        group.calls.clear()  # They point back at it, and a cycle would wait for the collector.


def is_reasoning(message: Message) -> bool:
    return (
        message.role is Role.ASSISTANT
        and any(isinstance(part, Reasoning) for part in message.content)
        and all(isinstance(part, Reasoning | Opaque) for part in message.content)
    )


def continues_reasoning(previous: Message, group: Group, message: Message) -> bool:
    """OpenAI refuses an item of the model's without the reasoning item that led to it."""
    if not (previous.role is message.role is Role.ASSISTANT) or is_reasoning(message):
        return False
    # "Let me look" counts as final, until a call shows that it was not.
    if (previous.final and message.final) or len(group.messages) >= MAX_STEP:
        return False
    return is_reasoning(group.messages[group.start])
