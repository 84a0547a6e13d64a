"""Reads the state of a turn from the end of the history, never from the component's view."""

from collections.abc import Container

from haymow._runs import Run, since_last
from haymow.messages import Message, Role, ToolCall, ToolResult
from haymow.threads import Thread

_INTERRUPTED = (
    "The turn was interrupted before this call's result was stored. It may or may not have run."
)


def error_for(call: ToolCall, text: str) -> Message:
    return Message.tool(ToolResult(content=text, call_id=call.id, name=call.name, is_error=True))


def sender(thread: Thread) -> str | None:
    """The principal of the latest message sent to the agent. An anonymous one has none."""
    return next((it.principal for it in since_last(thread, is_request) if is_request(it)), None)


class LastRound:
    """The model's latest reply, and all that was stored after it."""

    def __init__(self, run: Run) -> None:
        self._messages = run.last_round()

    def closing(self) -> list[Message]:
        """Return an error result for each unanswered call. A rerun could repeat its effect."""
        waiting = [call for message in self._messages for call in message.calls]
        for result in (result for message in self._messages for result in message.results):
            # Without an id, results answer calls in order.
            fitting = [call for call in waiting if not result.call_id or call.id == result.call_id]
            if fitting:
                waiting.remove(fitting[0])
        return [error_for(call, _INTERRUPTED) for call in waiting]

    def answer(self, outputs: Container[str]) -> Message | None:
        """Return the reply if it ended a turn and no request has followed, else None."""
        replies = [message for message in self._messages if message.role is Role.ASSISTANT]
        later = self._messages[len(replies) :]
        if not replies or not all(message.results for message in later):
            return None
        if not later:
            return None if any(reply.calls for reply in replies) else replies[-1]
        return replies[-1] if any(delivers(message, outputs) for message in later) else None


def delivers(message: Message, outputs: Container[str]) -> bool:
    return any(result.name in outputs and not result.is_error for result in message.results)


def is_request(message: Message) -> bool:
    # Some providers carry tools' results in a user's message.
    only_results = 0 < len(message.results) == len(message.content)
    return message.role is Role.USER and not only_results
