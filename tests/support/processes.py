"""What the tests run in other processes."""

import itertools
import multiprocessing
import os
import signal
import sys
import time

from haymow import Message, StoreError
from haymow.threads import Threads, _locks

# A fork starts in milliseconds, with the component already loaded. It is safe only on Linux.
processes = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")

BATCH = 3


def receive(pipe):
    assert pipe.poll(120), "the other process hangs"
    return pipe.recv()


def batch(name, size=0):
    return [Message.user(f"{name}/{n}", "x" * size) for n in range(BATCH)]


def write_until_killed(location, id, run, pipe):
    thread = Threads(location).open(id, create=True)
    thread.messages()
    pipe.send("ready")
    for number in itertools.count():
        thread.extend(batch(f"{run}.{number}", size=number % 4 * 3000))
        pipe.send(number)


def write_in_step(location, worker, count, barrier, pipe):
    barrier.wait(60)
    with Threads(location) as threads:  # Making the tables, and the thread, is a race too.
        thread = threads.open("shared", create=True)
        thread.messages()
        barrier.wait(60)
        revisions = [thread.extend(batch(f"{worker}.{n}")) for n in range(count)]
        barrier.wait(60)
        pipe.send((revisions, [message.text for message in thread.messages()]))


def write_past_a_size_limit(location, pipe):
    import resource

    with Threads(location) as threads:
        thread = threads.open("a", create=True)
        thread.extend(batch("before"))
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
        try:
            thread.extend(batch("lost", size=1 << 19))
        except StoreError as error:
            pipe.send(error)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        thread.extend(batch("after"))
        pipe.send(thread.messages())


def count_under_the_lock(location, count, barrier, pipe):
    with Threads(location) as threads:
        thread = threads.open("a")
        barrier.wait(60)
        for _ in range(count):
            with thread.lock(wait=100):
                length = len(thread.history())
                time.sleep(0.002)
                thread.push(Message.user(str(length)))
    pipe.send("done")


def hold_the_lock(location, lease, pipe):
    _locks.LEASE_SECONDS = lease
    with Threads(location).open("a").lock():
        pipe.send("held")
        time.sleep(600)


def open_and_lock(location, barrier, pipe):
    barrier.wait(60)
    with Threads(location) as threads, threads.create().lock():
        pipe.send("locked")


def die_while_migrating(location, statements, pipe):
    """Is killed once this many of the migration's statements have run."""
    if location.startswith("postgresql://"):
        from haymow.threads._stores._postgres import _Session as Session
    else:
        from haymow.threads._stores._sqlite_connections import Connection as Session
    execute, numbers = Session.execute, itertools.count(1)

    def counted(session, sql, *values):
        result = execute(session, sql, *values)
        if "haymow_receipts" not in sql and next(numbers) == statements:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    Session.execute = counted
    Threads(location).close()
