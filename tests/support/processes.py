"""What the tests run in other processes."""

import itertools
import multiprocessing
import sys

from haymow import Message, StoreError
from haymow.threads import Threads

# A fork starts in milliseconds, with the component already loaded. It is safe only on Linux.
processes = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")

BATCH = 3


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
