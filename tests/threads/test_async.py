import asyncio
import inspect
import threading
from datetime import timedelta

import pytest

from haymow import AsyncThread, AsyncThreads, BusyError, ConflictError, Message, Thread, Threads
from haymow._offload import offload
from haymow.threads import sync_of
from support import guests
from support.instances import said
from support.stores import DictStore, run_sql, tables


class Gated(DictStore):
    """Holds up each write to the thread "slow" until `go` is set."""

    def __init__(self):
        super().__init__()
        self.entered, self.go = threading.Event(), threading.Event()

    def update(self, scope, id, *rest):
        if id == "slow":
            self.entered.set()
            assert self.go.wait(60)
        return super().update(scope, id, *rest)


def run(store, scenario):
    async def main():
        async with AsyncThreads(store, component=guests.keeper()) as threads:
            await asyncio.wait_for(scenario(threads), 100)

    asyncio.run(main())


@pytest.mark.parametrize(("plain", "awaited"), [(Thread, AsyncThread), (Threads, AsyncThreads)])
def test_each_member_has_a_twin_with_the_same_parameters(plain, awaited):
    def members(kind):
        names = [name for name in vars(kind) if not name.startswith("_") and name != "sync"]
        names += ["__init__"] * (plain is Threads)
        return {
            name: callable(member := getattr(kind, name)) and inspect.signature(member).parameters
            for name in names
        }

    assert members(awaited) == members(plain)


def test_each_method_does_what_its_twin_does(location):
    async def scenario(threads):
        thread = await threads.open("a", create=True, scope="ada", metadata={"n": 1})
        await thread.push(Message.user("a", labels=["x"]))
        revision = await thread.replace(said(*"abc"))
        for write in (thread.pop, thread.clear, lambda **o: thread.extend(said("d"), **o)):
            with pytest.raises(ConflictError):
                await write(if_revision=revision - 1)
        assert (await thread.revision, await thread.metadata) == (revision, {"n": 1})
        assert (await thread.labels(), await thread.history(limit=1)) == (["x"], said("c"))
        assert await thread.messages(at=1) == said("a")
        fork = await thread.fork("b", {"n": 2}, upto=2)
        assert [await fork.pop(), *await fork.messages()] == said("b", "a")
        assert sync_of(fork).history() == sync_of(threads).open("b", scope="ada").history()
        assert [info.parent async for info in threads.list(scope="ada")] == ["a", None]
        other = await threads.create(scope="eve")
        assert [scope async for scope in threads.scopes()] == ["ada", "eve"]
        await threads.delete(other.id, scope="eve")
        assert await threads.purge(older_than=timedelta(days=1)) == 0
        assert await threads.purge(scope="ada") == 2

    run(location, scenario)


def test_a_cancelled_write_finishes_or_never_begins():
    store = Gated()

    async def scenario(threads):
        thread = await threads.open("slow", create=True)
        begun, queued = (asyncio.create_task(thread.extend(said(text))) for text in "ab")
        await offload(store.entered.wait, 60)
        begun.cancel()
        queued.cancel()
        await asyncio.wait([queued])
        assert not begun.done()
        store.go.set()
        await asyncio.wait([begun])
        assert (begun.cancelled(), await thread.messages()) == (True, said("a"))

    run(store, scenario)


@pytest.mark.parametrize("through_offload", [False, True])
def test_callers_who_wait_for_one_thread_hold_up_no_other(through_offload):
    store = Gated()

    async def scenario(threads):
        slow, other = [await threads.open(id, create=True) for id in ("slow", "other")]
        before, texts = threading.active_count(), [str(n) for n in range(60)]
        writes = asyncio.gather(
            *(
                offload(sync_of(slow).extend, said(text))
                if through_offload
                else slow.extend(said(text))
                for text in texts
            )
        )
        try:
            await asyncio.wait_for(asyncio.to_thread(store.entered.wait), 30)
            await asyncio.wait_for(other.extend(said("hi")), 30)
            assert through_offload or threading.active_count() < before + 10
        finally:
            store.go.set()
        await writes
        assert through_offload or await slow.history() == said(*texts)

    run(store, scenario)


def test_tasks_take_turns_under_the_lock_and_may_nest(location):
    async def count(threads):
        thread = await threads.open("a", create=True)
        async with thread.lock(wait=100):
            await asyncio.create_task(add(thread))

    async def add(thread):
        async with thread.lock(wait=0):
            await thread.extend(said(str(len(await thread.history()))))

    async def scenario(threads):
        await asyncio.gather(*(count(threads) for _ in range(20)))
        assert await (await threads.open("a")).history() == said(*map(str, range(20)))

    run(location, scenario)


def test_cancelling_holders_and_waiters_at_any_step_leaves_the_lock_free(location):
    async def hold(thread):
        async with thread.lock():
            await asyncio.sleep(600)

    async def scenario(threads):
        async with AsyncThreads(location) as others:
            ours, theirs = await threads.open("a", create=True), await others.open("a")
            for step in range(12):
                tasks = [asyncio.create_task(hold(thread)) for thread in (ours, ours, theirs)]
                await asyncio.sleep(step**2 / 2000)
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
                assert all(task.cancelled() for task in tasks)
                assert tables(location)["haymow_locks"] == []
                async with ours.lock(wait=0):
                    pass

    run(location, scenario)


def test_a_task_that_lost_the_lock_cannot_write(path):
    async def scenario(threads):
        async with (await threads.open("a", create=True)).lock():
            run_sql(str(path), "DELETE FROM haymow_locks")
            with pytest.raises(BusyError):
                await (await threads.open("a")).extend(said("stale"))

    run(path, scenario)
