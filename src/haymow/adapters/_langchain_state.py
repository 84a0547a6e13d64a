"""Which of the messages in a LangGraph state the thread has yet to store."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NotRequired, TypedDict
from uuid import uuid4

from haymow._extras import needs_extra
from haymow._frameworks.langchain import decode
from haymow.adapters import Run
from haymow.adapters._langgraph import current_graph
from haymow.errors import ContextError, MessageError, ThreadNotFoundError

with needs_extra("langchain"):
    from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

_STORED_IN = "haymow_threads"


class Progress(TypedDict):
    """A run that has begun. It is JSON in the graph's state, so that it survives an interrupt."""

    created: str | None
    input: list[str | None]
    """The ids of the messages that the run was given, until they are stored."""
    resent: NotRequired[list[str | None]]
    """Those among them that a checkpointer has put in the place of stored ones."""
    revision: NotRequired[int]
    """The thread's, as the run began."""


def start(run: Run, state: Mapping[str, Any]) -> dict[str, Any]:
    """Return the state's update as a run begins."""
    messages: Sequence[AnyMessage] = state["messages"]
    name, revision = _name_of(run), run.thread.revision
    stored = {m.id for m in messages if name in m.response_metadata.get(_STORED_IN, ())}
    stored.add(state.get("haymow_stored"))
    first = _after(messages, stored)
    given = messages[first:]
    if unfinished := state.get("haymow_run"):
        left = [message for message in messages if message.id in unfinished["input"]]
        is_void = _is_void(run, state, left, revision)
        if is_void or not left or any(map(run.has, decode(left))):
            first = end = _after(messages, {*stored, *unfinished["input"]})
            while end < len(messages) and _is_reply(messages[end]):
                end += 1
            first, given = end if is_void else first, messages[end:]
        elif not first:  # If it was refused over a summary, that stands before its input.
            given = messages[(first := messages.index(left[0])) :]
    resent = [it.id for it in messages[:first] if it.id in current_graph().given]
    return {
        "haymow_stored": messages[first - 1].id if first else None,
        "haymow_run": Progress(
            created=run.created, input=[it.id for it in given], resent=resent, revision=revision
        ),
    }


def _is_void(run: Run, state: Mapping[str, Any], left: list[AnyMessage], revision: int) -> bool:
    """Whether what a failed run left in the checkpoint has since been erased, or was refused."""
    unfinished = state["haymow_run"]
    last = [message for message in state["messages"] if message.id == state.get("haymow_stored")]
    try:
        if unfinished["created"] != run.created or (
            unfinished.get("revision") != revision and not any(map(run.has, decode(last + left)))
        ):
            return True
        if left:
            run.call(messages=decode(left))
    except (ContextError, MessageError):
        return True
    return False


def catch_up(
    run: Run, state: Mapping[str, Any], messages: Sequence[AnyMessage], *, asking: bool = False
) -> dict[str, Any]:
    """Store what is new, and return the state's update."""
    if not state.get("haymow_run"):  # A jump has skipped the beginning.
        state = {**state, **start(run, state)}
    progress, last_stored = state["haymow_run"], state["haymow_stored"]
    if progress["created"] != run.created:
        raise deleted(run.thread.id)
    for message in messages:
        message.id = message.id or str(uuid4())  # LangChain's answer to an invalid call has none.
    ids, given = {message.id for message in messages}, set(progress["input"])
    rest = list(messages[_after(messages, {last_stored}) :])
    # One message that is swapped for another, as by a guardrail, is no trimming.
    if (last_stored is not None and last_stored not in ids) or len(given - ids) > 1:
        rest = [message for message in rest if not run.has(decode([message])[0])]
        # Once the model has been asked, a message in its voice is its reply.
        own = ToolMessage if asking else ToolMessage | AIMessage
        if rest and rest[0].id not in given and not isinstance(rest[0], own):
            raise ValueError(
                "Another middleware replaced the conversation in the graph's state, as a "
                "summariser does. It works on the raw messages, around the thread's component. "
                "Remove it, and bound the history with a component."
            )
    # Only the input can be history that was sent again. The model may well repeat itself.
    decoded, end = decode(rest), _after(rest, given)
    begin = next((at for at in range(end) if rest[at].id in given), end)
    left_by_a_failed_run = [message for message in decoded[:begin] if not run.has(message)]
    latest = run.thread.history(limit=len(rest) - end)
    ids = {message.extra.get("langchain", {}).get("id") for message in latest}
    later = [
        decoded[at]
        for at in range(end, len(rest))
        # Middleware may add the same message, under one id, to every run.
        if rest[at].id not in ids and (_is_reply(rest[at]) or run.unseen([decoded[at]]))
    ]
    # What a checkpoint has and the thread lacks was removed from it, so only edits count.
    resent = set(progress.get("resent", ()))
    edits = filter(run.has, run.unseen(decode(it for it in messages if it.id in resent)))
    run.store([*left_by_a_failed_run, *edits, *run.unseen(decoded[begin:end]), *later])
    last = messages[-1].id if messages else None
    return {"haymow_stored": last, "haymow_run": {**progress, "input": [], "resent": []}}


def mark_stored(run: Run, message: AnyMessage) -> None:
    """Note on a run's last message that the thread has had it, and all that came before.

    A graph around the agent keeps the messages and not the agent's state. Without the note, its
    checkpoint would put back a conversation that was erased from the thread.
    """
    names = message.response_metadata.get(_STORED_IN, [])
    if (name := _name_of(run)) not in names:
        message.response_metadata = {**message.response_metadata, _STORED_IN: [*names, name]}


def is_reshaped(request: Sequence[AnyMessage], state: Sequence[AnyMessage]) -> bool:
    """LangChain itself adds an answer to each call that it could not parse, which is no edit."""
    ids = {message.id for message in state}
    return state != [m for m in request if m.id in ids or not isinstance(m, ToolMessage)]


def deleted(id: str) -> ThreadNotFoundError:
    return ThreadNotFoundError(
        f"The thread {id!r} was deleted during this run, so nothing more was stored. "
        "Start a new run."
    )


def _is_reply(message: AnyMessage) -> bool:
    return isinstance(message, AIMessage | ToolMessage)


def _name_of(run: Run) -> str:
    return json.dumps([run.thread.scope, run.thread.id])


def _after(messages: Sequence[AnyMessage], ids: set[str | None]) -> int:
    """Return the position after the last message that has one of the ids, or 0."""
    return next((at for at in range(len(messages), 0, -1) if messages[at - 1].id in ids), 0)
