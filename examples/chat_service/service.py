"""A streaming chat service that any number of workers can serve. README.md has its API."""

import asyncio
import json
import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

from assistant import agent
from fastapi import Body, Depends, FastAPI, Header, HTTPException, Path, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, StreamingResponse

import haymow
from haymow import AsyncThread, AsyncThreads, Message, Role

STORE = os.environ.get("CHAT_STORE", "chat.db")
WAIT_SECONDS = float(os.environ.get("CHAT_WAIT_SECONDS", "30"))

log = logging.getLogger("chat")
running: set[asyncio.Task[None]] = set()
Event = tuple[str, dict[str, Any]]


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with AsyncThreads(STORE, component=["redact", "compact"]) as app.state.threads:
        yield
        await asyncio.gather(*running)  # Turns whose clients have left.


app = FastAPI(lifespan=lifespan)


@app.exception_handler(haymow.StoreError)
@app.exception_handler(RequestValidationError)
async def refuse(_: Request, error: Exception) -> JSONResponse:
    failure = as_http(error)
    return JSONResponse({"detail": failure.detail}, failure.status_code)


async def current_user(x_user: Annotated[str, Header(min_length=1, max_length=100)]) -> str:
    """Replace this with your authentication. The name is the scope of all the user's threads."""
    return x_user


User = Annotated[str, Depends(current_user)]
Id = Annotated[str, Path(pattern=r"^[A-Za-z0-9_-]{1,64}$")]


async def open_chat(request: Request, user: User, chat_id: Id) -> AsyncThread:
    return await request.app.state.threads.open(chat_id, scope=user)


Chat = Annotated[AsyncThread, Depends(open_chat)]


@app.post("/chats", status_code=201)
async def create_chat(request: Request, user: User) -> dict[str, str]:
    # The only way to start one, so that a late retry cannot bring back a chat that was erased.
    return {"id": (await request.app.state.threads.create(scope=user)).id}


@app.get("/chats")
async def list_chats(request: Request, user: User) -> list[dict[str, Any]]:
    chats = request.app.state.threads.list(scope=user)
    return [{"id": info.id, "parent": info.parent} async for info in chats]


@app.get("/chats/{chat_id}/messages")
async def list_messages(chat: Chat) -> list[dict[str, Any]]:
    shown = (message for message in await chat.history() if message.text)
    return [{"id": id_of(m), "role": m.role, "text": m.text} for m in shown]


@app.put("/chats/{chat_id}/messages/{message_id}")
async def send(
    chat: Chat,
    message_id: Id,
    text: Annotated[str, Body(embed=True, min_length=1, max_length=20_000)],
) -> StreamingResponse:
    """Answer a message. The client chooses its id, so sending it again is safe."""
    message = Message.user(text, principal=chat.scope, extra={"chat": {"id": message_id}})
    events: asyncio.Queue[Event] = asyncio.Queue()
    # In a task of its own, so that a client that disconnects does not cut a tool off halfway.
    task = asyncio.create_task(run_turn(chat, message, events))
    running.add(task)
    task.add_done_callback(running.discard)

    kind, data = await events.get()
    if kind == "error":
        raise HTTPException(data["status"], data["detail"])
    return StreamingResponse(
        stream(events), media_type="text/event-stream", headers={"Cache-Control": "no-store"}
    )


@app.post("/chats/{chat_id}/messages/{message_id}/edit", status_code=201)
async def edit(chat: Chat, message_id: Id) -> dict[str, str]:
    """Copy the chat up to a message. Send the new text to the copy."""
    history = await chat.history()
    return {"id": (await chat.fork(upto=find_turn(history, message_id).start)).id}


@app.post("/chats/{chat_id}/messages/{message_id}/regenerate", status_code=201)
async def regenerate(chat: Chat, message_id: Id) -> dict[str, str]:
    """Copy the chat up to a message's answer. Send the message again to the copy.

    The copy has the tools' results, so only the answer is made anew.
    """
    history = await chat.history()
    answer_at = find_turn(history, message_id).stop - 1
    if not is_answer(history[answer_at]):
        raise HTTPException(409, "That message has no answer yet.")
    return {"id": (await chat.fork(upto=answer_at)).id}


@app.delete("/me")
async def erase_user(request: Request, user: User) -> dict[str, int]:
    return {"erased": await request.app.state.threads.purge(scope=user)}


async def run_turn(chat: AsyncThread, message: Message, events: asyncio.Queue[Event]) -> None:
    """Put `accepted`, any number of `text` and then `done` on the queue, or end with `error`."""
    try:
        # The agent takes the lock too. Here it also covers the look for a retry, and ends the wait.
        async with chat.lock(wait=WAIT_SECONDS):
            answer = await answer_once(chat, message, events)
        events.put_nowait(("done", {"text": answer}))
    except Exception as error:
        failure = as_http(error)
        events.put_nowait(("error", {"status": failure.status_code, "detail": failure.detail}))


async def answer_once(chat: AsyncThread, message: Message, events: asyncio.Queue[Event]) -> str:
    revision = await chat.revision
    # Under a key that the chat has seen, nothing is stored. That is a retry.
    if await chat.push(message, key=id_of(message)) == revision:
        history = await chat.history()
        turn = find_turn(history, id_of(message))
        if history[turn.start].text != message.text:
            raise HTTPException(409, "Another message has that id.")
        if is_answer(last := history[turn.stop - 1]):
            events.put_nowait(("accepted", {}))
            events.put_nowait(("text", {"text": last.text}))
            return last.text
        if turn.stop < len(history):
            raise HTTPException(409, "The chat has moved on since that message.")
    events.put_nowait(("accepted", {}))
    # With no input, the agent goes on from what is stored, and reruns no tool of a failed turn.
    done = await agent.run(chat, on_chunk=lambda text: events.put_nowait(("text", {"text": text})))
    return done.response.text


async def stream(events: asyncio.Queue[Event]) -> AsyncIterator[str]:
    kind = "text"
    while kind == "text":
        kind, data = await events.get()
        yield f"event: {kind}\ndata: {json.dumps(data)}\n\n"


def id_of(message: Message) -> str | None:
    return message.extra.get("chat", {}).get("id")


def is_answer(message: Message) -> bool:
    return message.role is Role.ASSISTANT and not message.calls


def find_turn(history: list[Message], message_id: str | None) -> range:
    """The places of a user's message and of all that came of it."""
    ids = list(map(id_of, history))
    if message_id not in ids:
        raise HTTPException(404, "No such message.")
    start = ids.index(message_id)
    return range(start, next((at for at in range(start + 1, len(ids)) if ids[at]), len(ids)))


def as_http(error: Exception) -> HTTPException:
    """haymow's own messages name the store, which is none of a client's business."""
    match error:
        case HTTPException():
            return error
        case RequestValidationError():  # FastAPI's own reply fails on half an emoji.
            return HTTPException(422, [{"loc": e["loc"], "msg": e["msg"]} for e in error.errors()])
        case haymow.ThreadNotFoundError():
            return HTTPException(404, "No such chat.")
        case haymow.BusyError():
            return HTTPException(429, "Still answering another message. Send this one again.")
    log.error("A request failed.", exc_info=error)
    return HTTPException(503, "That failed. Send the request again.")
