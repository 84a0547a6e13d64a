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
from haymow._comparison import Policy, Recording
from haymow._frameworks import langchain, pydantic_ai


class Bridge:
    """Converts a recording to a framework's messages, and whatever it makes of them back."""

    def __init__(self, framework: Any, recording: Recording) -> None:
        self._framework = framework
        self._recording = recording
        # Holding theirs keeps its id from being used again.
        self._ours: dict[int, tuple[object, list[Message]]] = {}

    def arrivals(self) -> Iterator[list[Any]]:
        """Yield the messages that are new at each call."""
        start = 0
        for call in self._recording.calls:
            arrived = self._recording.transcript.messages[start : call.start]
            yield [theirs for message in arrived for theirs in self._framework.encode([message])]
            start = call.start

    def back(self, view: Sequence[Any]) -> list[Message]:
        known, self._ours = self._ours, {}
        for it in view:
            self._ours[id(it)] = known.get(id(it)) or (it, self._framework.decode([it]))
        return [message for it in view for message in self._ours[id(it)][1]]


def _on_whole_history(edit: Callable[[list[Any]], list[Any]]) -> Policy:
    def views(recording: Recording) -> Iterator[list[Message]]:
        bridge, history = Bridge(langchain, recording), []
        for arrived in bridge.arrivals():
            history += arrived
            yield bridge.back(edit(history.copy()))

    return views


def trim(budget: int) -> Policy:
    return _on_whole_history(
        lambda history: trim_messages(
            history,
            max_tokens=budget,
            token_counter=count_tokens_approximately,
            include_system=True,
            start_on=("human", "ai"),
        )
    )


def clear_tool_uses(budget: int) -> Policy:
    def edit(history: list[Any]) -> list[Any]:
        ClearToolUsesEdit(trigger=budget).apply(history, count_tokens=count_tokens_approximately)
        return history

    return _on_whole_history(edit)


def tiered_compaction(budget: int) -> Policy:
    """Once over the budget, it clears results and then slides, until half of the budget is left."""
    from pydantic_ai.models.test import TestModel
    from pydantic_ai_harness import compaction

    target = budget // 2
    steps = [compaction.ClearToolResults(), compaction.SlidingWindowCompaction(keep_tokens=target)]
    tiers = compaction.TieredCompaction(steps, target_tokens=target)

    def views(recording: Recording) -> Iterator[list[Message]]:
        bridge, history = Bridge(pydantic_ai, recording), []
        for arrived in bridge.arrivals():
            history += arrived
            # In a real run it goes by the count that the provider reports.
            if sum(recording.measure(it).tokens for it in bridge.back(history)) > budget:
                history = [*asyncio.run(compaction.compact_now(tiers, history, model=TestModel()))]
            yield bridge.back(history)

    return views
