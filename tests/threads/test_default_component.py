"""A thread that is opened with no component shows nothing that its own component hid."""

import asyncio

import pytest

import haymow
from haymow import AsyncThreads, LoadError, Message, Threads
from haymow.threads import recall_tool

SAID = Message.user("I am ada@example.com")
REFUSAL = "written under redact,compact"


@pytest.fixture
def written(location):
    stack = haymow.load(["redact", "compact"], sandbox=False)
    with Threads(location, component=stack) as threads:
        threads.open("t", create=True).push(SAID)
        threads.open("empty", create=True)
    with Threads(location) as threads:
        yield threads


@pytest.mark.parametrize(
    "view", [lambda it: it.messages(), lambda it: it.messages(at=1), recall_tool]
)
def test_every_view_is_refused_and_the_history_is_not(written, view):
    with pytest.raises(LoadError, match=REFUSAL):
        view(written.open("t"))
    assert written.open("t").history() == [SAID]


def test_so_is_an_async_one(written, location):
    async def read():
        async with AsyncThreads(location, model=lambda messages: "") as threads:
            await (await threads.open("t")).messages()

    with pytest.raises(LoadError, match=REFUSAL):
        asyncio.run(read())


def test_no_write_and_no_fork_lifts_the_refusal(written):
    thread, empty = written.open("t"), written.open("empty")
    written.open("t", component="in-memory").push(SAID)
    thread.pop()
    thread.clear()
    thread.replace([SAID])
    empty.push(SAID)
    for each in (thread, thread.fork(), empty):
        with pytest.raises(LoadError, match=REFUSAL):
            each.messages()


def test_naming_in_memory_shows_everything(written):
    assert written.open("t", component="in-memory").messages() == [SAID]
