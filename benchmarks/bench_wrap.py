"""`wrap` and `serve`, on a conversation of 500 messages, beside the same SDK unwrapped.

The provider is another process on loopback that answers at once, so the client's own time is all
that there is to compare with.
"""

import asyncio
import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
import psutil
import uvicorn
from openai import OpenAI

import haymow
from conversations import conversations
from harness import Row, race, timed

MESSAGES, STREAMS = 500, 200
POLICIES = (["in-memory"], ["redact", "compact"])


async def provider(scope: Any, receive: Any, send: Any) -> None:
    """Under /slow, a stream stays open until all the others have begun."""
    body = b""
    while (message := await receive()).get("more_body"):
        body += message["body"]
    body += message["body"]
    is_stream = b'"stream":true' in body
    usage = {"prompt_tokens": len(body) // 4, "completion_tokens": 3}
    kind = b"text/event-stream" if is_stream else b"application/json"
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", kind)]})

    def response(key: str, text: str) -> bytes:
        choice = {"index": 0, key: {"role": "assistant", "content": text}}
        return json.dumps({"choices": [choice], "usage": usage}).encode()

    if is_stream:
        event = b"data: %s\n\n" % response("delta", "Done.")
        await send({"type": "http.response.body", "body": event, "more_body": True})
    if scope["path"].startswith("/slow"):
        await _all_begun.wait()
    end = b"data: [DONE]\n\n" if is_stream else response("message", "Done.")
    await send({"type": "http.response.body", "body": end})


_all_begun = asyncio.Barrier(STREAMS)


@contextmanager
def listening(*arguments: str) -> Iterator[tuple[str, psutil.Process]]:
    """Run Python with these arguments and a free port."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with subprocess.Popen([sys.executable, *arguments, str(port)]) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}", psutil.Process(process.pid)
        finally:
            process.terminate()


def history() -> list[dict[str, Any]]:
    messages = max((it["messages"] for it in conversations()), key=len)
    end = next(
        (at for at in range(MESSAGES, len(messages)) if messages[at]["role"] != "tool"), None
    )
    return messages[:end]


class Chat:
    def __init__(self, client: OpenAI) -> None:
        self.messages: list[Any] = history()
        self._create = partial(client.chat.completions.create, model="m", messages=self.messages)
        for _ in range(3):
            self.whole()

    def whole(self) -> float:
        self.messages.append({"role": "user", "content": f"Go on with {len(self.messages)}."})
        seconds = timed(self._create)
        self.messages.append({"role": "assistant", "content": "Done."})
        return seconds

    def first_text(self) -> float:
        self.messages.append({"role": "user", "content": f"Go on with {len(self.messages)}."})
        began = time.perf_counter()
        stream = self._create(stream=True)
        next(stream)
        seconds = time.perf_counter() - began
        list(stream)
        self.messages.append({"role": "assistant", "content": "Done."})
        return seconds


async def hold_streams(url: str, server: psutil.Process) -> int:
    """Return the most memory that the server had."""
    messages, most = history(), 0

    async def stream(number: int) -> None:
        nonlocal most
        opening = {"role": "user", "content": f"This is conversation {number}."}
        body = {"messages": [opening, *messages], "stream": True}
        async with http.stream("POST", "/chat/completions", json=body) as response:
            response.raise_for_status()
            async for _ in response.aiter_bytes():
                # Each instance maps the same compiled code, which `rss` counts again for each.
                memory = server.memory_info()
                most = max(most, memory.rss - getattr(memory, "shared", 0))

    limits = httpx2.Limits(max_connections=None)
    async with httpx2.AsyncClient(base_url=url, timeout=None, limits=limits) as http:
        await asyncio.gather(*map(stream, range(STREAMS)))
    return most


def calls(url: str, folder: str) -> Iterator[Row]:
    for policy in POLICIES:
        name, client = f"`{','.join(policy)}`", OpenAI(base_url=url, api_key="dummy")
        with haymow.Threads(Path(folder, f"{policy[0]}.db"), component=policy) as threads:
            wrapped, plain = Chat(haymow.wrap(client, threads)), Chat(client)
            ours, peer = race(wrapped.whole, plain.whole, rounds=15)
            yield Row(f"A call, {name}", ours, "unwrapped", peer)
            ours, peer = race(wrapped.first_text, plain.first_text, rounds=15)
            yield Row(f"First text, {name}", ours, "unwrapped", peer)


def streams(url: str, folder: str) -> Row:
    flags = "--upstream", f"{url}/slow", "--store", f"{folder}/serve.db", "--port"
    with listening("-m", "haymow", "serve", *flags) as (address, server):
        most = asyncio.run(hold_streams(address, server))
    return Row(f"`serve`, {STREAMS} conversations streaming at once", most, unit="B")


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, listening(__file__) as (url, _):
        yield from calls(url, folder)
        yield streams(url, folder)


if __name__ == "__main__":
    uvicorn.run(provider, port=int(sys.argv[1]), lifespan="off", log_level="warning")
