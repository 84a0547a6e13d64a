"""Kills writers in the middle of their work, and checks that nothing acknowledged is lost.

    python -m support.crash [KILLS] [postgresql://...]

Each writer sets a timer as it enters one kind of work, and the timer's signal ends the process
wherever it then is, as `kill -9` would.
"""

import random
import signal
import sys
import tempfile
import time
import zlib
from collections import Counter
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import haymow
from haymow import ConflictError, Message, Store, Threads
from haymow.threads import open_store
from support.processes import processes, receive
from support.stores import run_sql, tables

KINDS = ("extend", "call", "erase", "pop", "checkpoint")
KILLS_FOR_A_THREAD = 10
_MOST_ROUNDS = 60  # A writer that never meets its kind of work ends by itself, and fails the test.
_LAYOUT_AND_SIZE = 9  # The bytes of a checkpoint before its zlib stream.


def after(history, kind, argument):
    """The texts of the history, once this write is done."""
    if kind == "pop":
        return history[:-1]
    if kind == "erase":
        return [text.replace(argument, "[erased]") for text in history]
    return history + ([argument] if kind == "call" else argument)


def write_until_killed(location, component, id, seed, seconds, pipe):
    chance, fatal = random.Random(seed), KINDS[seed % len(KINDS)]
    signal.signal(signal.SIGALRM, signal.SIG_DFL)

    @contextmanager
    def doing(kind, argument=None):
        pipe.send((kind, argument))
        if kind == fatal and not signal.getitimer(signal.ITIMER_REAL)[0]:
            signal.setitimer(signal.ITIMER_REAL, chance.uniform(0.00001, seconds[kind]))
        began = time.monotonic()
        yield
        pipe.send(("done", time.monotonic() - began))

    store = open_store(location)
    write_checkpoint = store.write_checkpoint

    def announced(*arguments):
        with doing("checkpoint"):
            return write_checkpoint(*arguments)

    store.write_checkpoint = announced
    thread = Threads(store, component=component).open(id, create=True)
    for _ in range(_MOST_ROUNDS):
        word = f"quince{chance.randrange(10**9):09}x"
        line = f"{word} is for ada{seed}@example.com. " + "The hay is dry. " * 20
        texts = [f"{number}: {line}" for number in range(chance.choice([1, 3, 20]))]
        with doing("extend", texts):
            thread.extend(map(Message.user, texts))
        for kind in chance.sample(["call", "erase", "pop"], 2):
            with doing(kind, word if kind == "erase" else f"Reply about {word}."):
                if kind == "call":
                    reply = Message.assistant(f"Reply about {word}.")
                    thread.call(instructions=f"It is day {seed}.").finish([reply])
                else:
                    thread.erase(word) if kind == "erase" else thread.pop()
            if kind == "erase":
                break  # A later reply would bring the word back.


class WithoutCheckpoints:
    def __init__(self, store):
        vars(self).update({it: getattr(store, it) for it in vars(Store) if it[0] != "_"})


def stored_bytes(location):
    found = run_sql(location, "SELECT data FROM haymow_checkpoints", fetch=True)
    states = [zlib.decompress(data[_LAYOUT_AND_SIZE:]) for (data,) in found]
    if location.startswith("postgresql://"):
        return b"".join([*states, repr(tables(location)).encode()])
    files = Path(location).parent.glob(f"{Path(location).name}*")
    return b"".join([*states, *(file.read_bytes() for file in files)])


def check(location, component, id, allowed, erased):
    """Return the texts of the history, which must be one of those `allowed`."""
    with closing(open_store(location)) as store:
        with Threads(store, component=component, max_open=0) as threads:
            thread = threads.open(id, create=True)
            with suppress(ConflictError):  # It waits for a server that is still at the last commit.
                thread.clear(if_revision=-1)
            texts = [message.text for message in thread.history()]
            assert texts in allowed, "a write was lost, or half stored"
            assert len(thread.calls()) == sum(text.startswith("Reply") for text in texts)
            view = thread.messages()
        with Threads(WithoutCheckpoints(store), component=component) as threads:
            assert threads.open(id).messages() == view, "a checkpoint differs from a replay"
    stored = stored_bytes(location)
    assert not [word for word in erased if word.encode() in stored], "an erased text is stored"
    return texts


def kill_writers(location, kills):
    """Return how many died in each kind of work."""
    component = haymow.load(["redact", "compact"], env={"MAX_TOKENS": 2000})
    deaths, seconds, history = Counter(), dict.fromkeys(KINDS, 0.002), []
    for seed in range(kills):
        id = f"thread-{seed // KILLS_FOR_A_THREAD}"
        ours, theirs = processes.Pipe(duplex=False)
        arguments = location, component, id, seed, seconds, theirs
        process = processes.Process(target=write_until_killed, args=arguments)
        process.start()
        theirs.close()
        begun, erased = [], []
        try:
            with ours, suppress(EOFError, OSError):
                while True:
                    kind, said = receive(ours)
                    if kind != "done":
                        begun.append((kind, said))
                        continue
                    kind, argument = begun.pop()
                    seconds[kind] = said
                    history = history if kind == "checkpoint" else after(history, kind, argument)
                    erased += [argument] * (kind == "erase")
            process.join(60)
            assert process.exitcode == -signal.SIGALRM, f"writer {seed} was not killed"
        finally:
            process.kill()
        deaths[begun[-1][0] if begun else "between writes"] += 1
        allowed = [history, *(after(history, *it) for it in begun[:1])]
        history = check(location, component, id, allowed, erased)
        if (seed + 1) % KILLS_FOR_A_THREAD == 0:
            with Threads(location) as threads:
                threads.delete(id)
            history = []
    if not location.startswith("postgresql://"):
        assert run_sql(location, "PRAGMA integrity_check", fetch=True) == [("ok",)]
    return deaths


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        location = sys.argv[2] if sys.argv[2:] else f"{folder}/crash.db"
        deaths = kill_writers(location, int(sys.argv[1]) if sys.argv[1:] else 1000)
    print(f"Nothing was lost in {deaths.total():,} kills:", dict(deaths.most_common()))
