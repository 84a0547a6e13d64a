"""A worker of the chat example, on a socket that it is handed. Its tool waits for a file."""

import asyncio
import sys
from pathlib import Path

import uvicorn

from haymow import turns
from haymow.threads import _locks


def serve(folder, socket):
    import assistant
    import service

    async def refund(order: int) -> str:
        with (folder / f"began-{order}").open("a") as calls:
            calls.write("x")
        while not (folder / f"end-{order}").exists():
            await asyncio.sleep(0.02)
        return f"Order {order} is refunded."

    async def fail_once(turn, call_next):
        outage = folder / "outage"
        if turn.step.kind == "generate" and outage.exists():
            outage.unlink()
            raise ConnectionError("The model is down.")
        await call_next(turn)

    service.agent = turns.Agent(assistant.model, tools=[refund], middleware=[fail_once])
    _locks.LEASE_SECONDS = 5
    uvicorn.run(service.app, fd=socket, log_level="warning")


if __name__ == "__main__":
    serve(Path(sys.argv[1]), int(sys.argv[2]))
