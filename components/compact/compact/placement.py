"""Where in a view the note can stand."""

from compact import kept
from haymow_guest import Reasoning, Role, Steps


def place_for_note(steps: Steps) -> int:
    """The first position after the task at which an assistant's message breaks no rule, or -1."""
    requests = [position for position, it in steps.view.items() if kept.is_request(it)]
    busy_until = max(steps.compaction.messages) if steps.compaction else min(requests, default=-1)
    previous = -1
    for step in steps:
        if not step.messages:
            continue
        start, first = next(iter(step.messages.items()))
        if first.role is Role.SYSTEM or kept.kind_of_fixed(first) == "tool definitions":
            continue
        # A turn in progress must open with its thinking, and parallel calls can be several steps.
        opens_turn = previous in requests[-1:] and isinstance([*first.content, None][0], Reasoning)
        is_turn = first.role is Role.USER or (first.role is Role.ASSISTANT and not opens_turn)
        if start > busy_until and is_turn:
            return start
        previous = max(step.messages)
        busy_until = max(busy_until, previous)
    return -1
