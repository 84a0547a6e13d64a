"""LangChain's and pydantic-ai's policies that call no model, run by their own code.

Each is a function from a budget in tokens to a policy that `run_comparison` takes.
"""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from langchain.agents.middleware import ClearToolUsesEdit
from langchain_core.messages import trim_messages
from langchain_core.messages.utils import count_tokens_approximately

from haymow import Message
from haymow._comparison import Policy, Recording, View
from haymow._frameworks import langchain, pydantic_ai


class Bridge:
    """Converts a recording to a framework's messages, and whatever it makes of them back."""

    def __init__(self, framework: Any, recording: Recording) -> None:
        self._framework = framework
        self._recording = recording
        # Holding theirs keeps its id from being used again.
        self._ours: dict[int, tuple[object, list[Message]]] = {}

    def arrivals(self) -> Iterator[tuple[list[Any], list[Message], int]]:
        """For each call, yield the new messages, the tools and instructions, and their tokens."""
        for call in self._recording.calls:
            arrived = (self._recording.transcript.messages[at] for at in call.new)
            new = [theirs for message in arrived for theirs in self._framework.encode([message])]
            yield new, [it.message for it in call.head], sum(it.tokens for it in call.head)

    def back(self, view: Sequence[Any]) -> list[Message]:
        known, self._ours = self._ours, {}
        for it in view:
            self._ours[id(it)] = known.get(id(it)) or (it, self._framework.decode([it]))
        return [message for it in view for message in self._ours[id(it)][1]]


def _on_whole_history(edit: Callable[[list[Any], int], list[Any]], budget: int) -> Policy:
    """`edit` takes the history, and the tokens that the tools and instructions leave for it."""

    def views(recording: Recording) -> Iterator[View]:
        bridge, history = Bridge(langchain, recording), []
        for arrived, head, taken in bridge.arrivals():
            history += arrived
            yield View(head + bridge.back(edit(history.copy(), budget - taken)))

    return views


def trim(budget: int) -> Policy:
    return _on_whole_history(
        lambda history, room: trim_messages(
            history,
            max_tokens=room,
            token_counter=count_tokens_approximately,
            include_system=True,
            start_on=("human", "ai"),
        ),
        budget,
    )


def clear_tool_uses(budget: int) -> Policy:
    def edit(history: list[Any], room: int) -> list[Any]:
        ClearToolUsesEdit(trigger=room).apply(history, count_tokens=count_tokens_approximately)
        return history

    return _on_whole_history(edit, budget)


def tiered_compaction(budget: int) -> Policy:
    """Once over the budget, it clears results and then slides, until half of the budget is left."""
    from pydantic_ai.models.test import TestModel
    from pydantic_ai_harness import compaction

    target = budget // 2
    steps = [compaction.ClearToolResults(), compaction.SlidingWindowCompaction(keep_tokens=target)]
    tiers = compaction.TieredCompaction(steps, target_tokens=target)

    def views(recording: Recording) -> Iterator[View]:
        bridge, history = Bridge(pydantic_ai, recording), []
        for arrived, head, taken in bridge.arrivals():
            history += arrived
            # In a real run it goes by the count that the provider reports.
            if sum(recording.measure(it).tokens for it in bridge.back(history)) > budget - taken:
                history = [*asyncio.run(compaction.compact_now(tiers, history, model=TestModel()))]
            yield View(head + bridge.back(history))

    return views
