"""Which of the messages in a LangGraph state the thread has yet to store."""

import json
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NotRequired, TypedDict

from haymow._extras import needs_extra
from haymow._frameworks.langchain import decode
from haymow._runs import Index, Run, recent, stored
from haymow.errors import ContextError, MessageError
from haymow.messages import Message
from haymow.threads import preview

with needs_extra("langchain"):
    from langchain.agents.middleware import ModelRequest
    from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

_STORED_IN = "haymow_threads"
# How far back a lone message is looked for. A retry comes soon after its first try.
_RETRY_REACH = 32


class Progress(TypedDict):
    """A run that has begun. It is JSON in the graph's state, so that it survives an interrupt."""

    created: str | None
    input: list[str | None]
    """The ids of the messages that the run was given, until they are stored."""
    revision: NotRequired[int]
    """The thread's, as the run began."""
    is_lone: NotRequired[bool]
    """Whether it was given one message, and so no history that the thread may have."""


def start(run: Run, state: Mapping[str, Any]) -> dict[str, Any]:
    """The state's update as a run begins."""
    messages: Sequence[AnyMessage] = state["messages"]
    ids = [message.id for message in messages]
    last_stored = state.get("haymow_stored")
    name = _name_of(run)
    marked = {m.id for m in messages if name in m.response_metadata.get(_STORED_IN, ())}
    first = _after(ids, {last_stored, *marked})
    unfinished: Progress | None = state.get("haymow_run")
    revision = run.thread.revision
    if unfinished and _is_void(run, messages, last_stored, unfinished, revision):
        first = _after(ids, {last_stored, *marked, *unfinished["input"]})
        while first < len(ids) and not _is_input(messages[first]):
            first += 1
    elif unfinished and not first:
        # If that run was refused over a summary, the summary stands before its input.
        left = set(unfinished["input"])
        first = next((at for at, id in enumerate(ids) if id in left), 0)
    is_lone = len(ids) - first <= 1
    with nullcontext(recent(run.thread, _RETRY_REACH)) if is_lone else stored(run.thread) as index:
        given = ids[_first_unknown(messages, index, first) :]
    return {
        "haymow_stored": ids[first - 1] if first else None,
        "haymow_run": Progress(
            created=run.created, input=given, revision=revision, is_lone=is_lone
        ),
    }


def _is_void(
    run: Run,
    messages: Sequence[AnyMessage],
    last_stored: str | None,
    unfinished: Progress,
    revision: int,
) -> bool:
    """Whether what a run left in the checkpoint has since been erased, or was refused."""
    if unfinished["created"] != run.created:
        return True
    if unfinished.get("revision") != revision:
        with stored(run.thread) as index:
            if not any(map(index.has, [last_stored, *unfinished["input"]])):
                return True
    try:
        if left := [message for message in messages if message.id in unfinished["input"]]:
            preview(run.thread, decode(left))
    except (ContextError, MessageError):
        return True
    return False


def index_for(
    run: Run, messages: Sequence[AnyMessage], last_stored: str | None, progress: Progress
) -> AbstractContextManager[Index]:
    """An index that reaches back as far as these messages may have been stored."""
    floor = _after([message.id for message in messages], {last_stored})
    # Middleware may add the same message, under one id, to every run.
    has_added = any(_is_input(m) and m.id not in progress["input"] for m in messages[floor:])
    if has_added or not progress.get("is_lone") or (last_stored is not None and not floor):
        return stored(run.thread)
    return nullcontext(recent(run.thread, len(messages) - floor))


def mark_stored(run: Run, message: AnyMessage) -> None:
    """Note on a run's last message that the thread has had it, and all that came before.

    A graph around the agent keeps the messages and not the agent's state. Without the mark, its
    checkpoint would put back a conversation that was erased from the thread.
    """
    names = message.response_metadata.get(_STORED_IN, [])
    if (name := _name_of(run)) not in names:
        message.response_metadata = {**message.response_metadata, _STORED_IN: [*names, name]}


def _name_of(run: Run) -> str:
    return json.dumps([run.thread.scope, run.thread.id])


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
