"""A call and its `finish`, beside a turn that only pushes and reads."""

import statistics
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path

import haymow
from conversations import Conversation, conversations
from harness import Row, timed
from haymow import Message, Tool, Usage
from haymow.formats import openai_chat

RULES = "Read each file before you edit it, and run the tests afterwards. " * 100
TOOLS = [Tool(name=f"tool_{n}", description="Runs a command. " * 10) for n in range(10)]


def turns(conversation: Conversation) -> Iterator[tuple[list[Message], list[Message]]]:
    """What comes before each call, and its reply."""
    messages = openai_chat.decode(conversation["messages"])
    runs = [[*run] for _, run in groupby(messages, lambda it: it.role == "assistant")]
    return zip(runs[::2], runs[1::2], strict=False)


def plain(thread: haymow.Thread, given: list[Message], reply: list[Message]) -> None:
    thread.extend(given)
    thread.messages()
    thread.extend(reply)


def called(thread: haymow.Thread, given: list[Message], reply: list[Message]) -> None:
    thread.extend(given)
    call = thread.call(instructions=RULES, tools=TOOLS)
    tokens = call.tokens or 0
    call.finish(reply, usage=Usage(tokens, tokens * 9 // 10, 120, "claude-sonnet-4-5"))


def measure() -> list[Row]:
    stack, seconds = haymow.load(["redact", "compact"]), {called: [], plain: []}
    with tempfile.TemporaryDirectory() as folder:
        paths = {side: Path(folder, side.__name__) for side in seconds}
        stores = {side: haymow.Threads(paths[side], component=stack) for side in seconds}
        for conversation in conversations():
            threads = {side: store.create() for side, store in stores.items()}
            # A thread that makes no calls would hold the instructions and tools as messages.
            threads[plain].push(Message.system(RULES, haymow.Tools(tools=TOOLS)))
            for turn in turns(conversation):
                for side, thread in threads.items():
                    seconds[side].append(timed(partial(side, thread, *turn)))
        for store in stores.values():
            store.close()
        ours, theirs = (statistics.median(seconds[side]) for side in (called, plain))
        size, their_size = (paths[side].stat().st_size for side in (called, plain))
    return [
        Row("a turn with a call and its finish", ours, "with no call", theirs),
        Row("the file, with calls", size, "with none", their_size, "B"),
    ]


def describe() -> str:
    """How well each call's tokens are predicted, where the provider's counts were recorded."""
    errors, everything = [], haymow.load("window", env={"MAX_TOKENS": 10**7})
    for conversation in conversations():
        messages, done = conversation["messages"], 0
        with everything.context() as context:
            for recorded in conversation.get("calls", ()):
                at, counted = recorded["at"], recorded["input_tokens"]
                context.extend(openai_chat.decode(messages[done:at]))
                call = context.call()
                if done and counted:
                    errors.append(abs((call.tokens or 0) / counted - 1))
                usage = Usage(counted, model=recorded["model"])
                call.finish(openai_chat.decode([messages[at]]), usage=usage)
                done = at + 1
    if not errors:
        return "The conversations have no recorded counts to predict."
    share = sum(error <= 0.04 for error in errors) / len(errors)
    return f"Of {len(errors):,} calls, {share:.1%} were predicted within 4%."
