"""Works out each message's tokens and where a view may be cut, for a policy that asks for `steps`.

The host cannot see what a policy evicts, because a replay has no reads. So it keeps `Steps` of its
own, and evicts from them all that it can after every message. Those evictions are the cuts that it
offers. A policy that has made the first few has the view of `Steps` that stopped evicting there,
which is a valid request.
"""

from _haymow_wire.assistance import Order, steps_label
from haymow_guest import (
    Budget,
    Message,
    Role,
    Steps,
    estimate_tokens,
    has_thinking,
    without_thinking,
)

# No cut is offered of the calls and results that the model has yet to read, up to so many messages.
_MOST_UNREAD = 128


class _WatchedSteps(Steps):
    """Notes when thinking has become invalid. The policy drops it, since it knows its own cuts."""

    is_edited = False

    def drop_thinking(self) -> None:
        self.is_edited = True


class Guide:
    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self._steps = _WatchedSteps(keep_thinking=True)
        self._room = budget.room
        self._is_responding = False
        self._unread_from = 0  # The position at which the latest response or user's turn began.

    def follow(self, message: Message) -> list[Message]:
        """What to push a policy for a call's mark, or after a message that it has accepted."""
        self._steps.is_edited = False
        orders: list[Order | Message] = []
        if not self.budget.take(message, self._steps):
            orders = self._place(message)
        elif self._steps.is_edited:
            orders = [("edit",)]
        if self.budget.room != self._room:
            self._room = self.budget.room
            orders.append(("room", self._room))
        return _as_marks(orders)

    def _place(self, message: Message) -> list[Order | Message]:
        steps = self._steps
        before, compaction = dict(steps.view), steps.compaction
        # Any cut drops the thinking, so nothing need stay for its sake.
        plain = without_thinking(message) if has_thinking(message) else message
        added = plain if plain.content else message
        position = steps.add(added)
        orders: list[Order | Message] = []

        begins_response = message.role is Role.ASSISTANT and not self._is_responding
        self._is_responding = message.role is Role.ASSISTANT
        if begins_response or (message.role is Role.USER and not message.results):
            self._unread_from = position
        if begins_response:
            orders.append(("fresh",))

        # A repeat gets no place, and a new copy of the instructions gets the older one's.
        changed = {at: it for at, it in steps.view.items() if before.get(at) is not it}
        place = next((at for at, it in changed.items() if it is added), None)
        orders.append(("skip",) if place is None else ("put", place, estimate_tokens(message)))
        if place is not None and plain is not message:
            orders += [plain] if plain.content else []
            orders.append(("plain", place, estimate_tokens(plain)))
        for at, it in changed.items():
            if at != place and not has_thinking(it):  # A late result has brought back its call.
                orders += [it, ("put", at, estimate_tokens(it))]
        if steps.is_edited:
            orders.append(("edit",))

        if gone := [at for at in before if at not in steps.view]:
            orders.append(("cut", *gone))
            if steps.compaction is not compaction:  # The provider refuses anything before it.
                orders.append(("clear",))
        return [*orders, *self._cuts(max(self._unread_from, position - _MOST_UNREAD))]

    def _cuts(self, unread_from: int) -> list[Order]:
        unread = [
            step
            for step in self._steps
            if any(
                at >= unread_from and (it.calls or it.results) for at, it in step.messages.items()
            )
        ]
        cuts: list[Order] = []
        while gone := self._steps.evict(unread):
            cuts.append(("cut", *(at for step in gone for at in step.messages)))
        return cuts


def _as_marks(orders: list[Order | Message]) -> list[Message]:
    """Each run of orders becomes one mark."""
    messages: list[Message] = []
    run: list[Order] = []
    for order in (*orders, None):
        if isinstance(order, tuple):
            run.append(order)
            continue
        if run:
            messages.append(step_mark(run))
            run = []
        if order is not None:
            messages.append(order)
    return messages


def step_mark(orders: list[Order]) -> Message:
    return Message(role=Role.UNKNOWN, content=(), labels=[steps_label(orders)])
