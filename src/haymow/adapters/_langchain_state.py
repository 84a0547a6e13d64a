"""Which of the messages in a LangGraph state the thread has yet to store."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from haymow._extras import needs_extra
from haymow._frameworks.langchain import decode
from haymow._runs import Index, Run, stored
from haymow.messages import Message

with needs_extra("langchain"):
    from langchain.agents.middleware import ModelRequest
    from langchain_core.messages import AIMessage, AnyMessage, ToolMessage


class Progress(TypedDict):
    """A run that has begun. It is JSON in the graph's state, so that it survives an interrupt."""

    created: str | None
    input: list[str | None]
    """The ids of the messages that the run was given, until they are stored."""


def start(run: Run, state: Mapping[str, Any]) -> dict[str, Any]:
    """The state's update as a run begins."""
    messages: Sequence[AnyMessage] = state["messages"]
    ids = [message.id for message in messages]
    last_stored = state.get("haymow_stored")
    first = _after(ids, {last_stored})
    unfinished: Progress | None = state.get("haymow_run")
    if unfinished and unfinished["created"] != run.created:
        # What that run left in the checkpoint belongs to a thread that has since been deleted.
        first = _after(ids, {last_stored, *unfinished["input"]})
        while first < len(ids) and not _is_input(messages[first]):
            first += 1
    elif unfinished and not first:
        # If that run was refused over a summary, the summary stands before its input.
        left = set(unfinished["input"])
        first = next((at for at, id in enumerate(ids) if id in left), 0)
    with stored(run.thread) as index:
        given = ids[_first_unknown(messages, index, first) :]
    return {
        "haymow_stored": ids[first - 1] if first else None,
        "haymow_run": Progress(created=run.created, input=given),
    }


def new_messages(
    messages: Sequence[AnyMessage], index: Index, last_stored: str | None, progress: Progress
) -> list[Message]:
    """Any new input, and what follows the last message that the thread has or had."""
    floor = _after([message.id for message in messages], {last_stored})
    first = _first_unknown(messages, index, floor)
    unknown = [message for message in messages[first:] if not index.has(message.id)]
    # Only the input can be history that was sent again. The model may well repeat itself.
    count = _after([message.id for message in unknown], set(progress["input"]))
    decoded = decode(unknown)
    follows_reply = first > floor and not any(index.has(m.id) for m in messages[first:])
    new = index.new_in(decoded[:count], follows_reply=follows_reply)
    return [*(decoded[at] for at in new), *decoded[count:]]


def has_open_calls(messages: Sequence[AnyMessage]) -> bool:
    answered = set()
    for message in reversed(messages):
        if isinstance(message, ToolMessage):
            answered.add(message.tool_call_id)
        elif isinstance(message, AIMessage):
            return any(call["id"] not in answered for call in message.tool_calls)
    return False


def check_unsummarised(
    messages: Sequence[AnyMessage],
    index: Index,
    last_stored: str | None,
    progress: Progress,
    *,
    asking: bool,
) -> None:
    """Refuse a message that other middleware has put in the place of the conversation."""
    ids = {message.id for message in messages}
    given = set(progress["input"])
    # One message that is swapped for another, as by a guardrail, is no summary.
    if (last_stored is None or last_stored in ids) and len(given - ids) <= 1:
        return
    rest = messages[_after([message.id for message in messages], {last_stored}) :]
    first = next((message for message in rest if not index.has(message.id)), None)
    if first is None or first.id in given or isinstance(first, ToolMessage):
        return
    # Once the model has been asked, a message in its voice is its reply.
    if asking or not isinstance(first, AIMessage):
        raise ValueError(
            "Another middleware replaced the conversation in the graph's state, as a summariser "
            "does. It works on the raw messages, around the thread's component. Remove it, and "
            "bound the history with a component."
        )


def check_unedited(request: ModelRequest[Any]) -> None:
    """The view replaces the request's messages, which would undo an edit without a word."""
    state = request.state["messages"]
    if request.messages == state:
        return
    # LangChain itself adds an answer to each call that it could not parse.
    ids = {message.id for message in state}
    if state != [m for m in request.messages if m.id in ids or not isinstance(m, ToolMessage)]:
        raise ValueError(
            "Another middleware changed the request's messages, and the thread's view would "
            "replace them. List HaymowMiddleware first, so that the others change the view."
        )


def _after(ids: Sequence[str | None], wanted: set[str | None]) -> int:
    """The position after the last of the wanted ids, or 0."""
    return next((at for at in range(len(ids), 0, -1) if ids[at - 1] in wanted), 0)


def _first_unknown(messages: Sequence[AnyMessage], index: Index, floor: int) -> int:
    first = len(messages)
    while first > floor and not index.has(messages[first - 1].id):
        first -= 1
    # A caller may put a message that it sends every time, such as a reminder, after a new one.
    if all(map(_is_input, messages[first:])):
        while first > floor and _is_input(messages[first - 1]):
            first -= 1
    return first


def _is_input(message: AnyMessage) -> bool:
    return not isinstance(message, AIMessage | ToolMessage)
