"""The tests that every store must pass, for you to run on your own.

Subclass `StoreContract` under a name that pytest collects, and give it a `store` fixture. Add
`LockContract` and `CheckpointContract` to its bases for a `LockStore` and a `CheckpointStore`.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from typing import TypeVar
from uuid import uuid4

from haymow.errors import BusyError, ConflictError, ThreadNotFoundError
from haymow.messages import Blob, Message, ToolCall, ToolResult
from haymow.threads._stores import (
    Change,
    Checkpoint,
    CheckpointStore,
    LockStore,
    NotHolderError,
    Snapshot,
    Store,
)
from haymow.threads._thread import read_state, write_state
from haymow.threads._threads import Threads

__all__ = ["CheckpointContract", "LockContract", "StoreContract"]

_T = TypeVar("_T")

_WORKERS = 4
_BRIEF, _LONG = 0.05, 3600.0  # Seconds of a lease.

_NAMES = [
    *["a", "A", "a ", " a", "a\0", "a\0b", "a%00", "a%", "a_", "*", "a\n", "a\\", "a/b", "a:b"],
    *["../a", "./a", "'", '"', "' OR ''='", "?", "%s", "1", "01", "1.0", "\xe9", "e\u0301", "e"],
    *["\ud83d", "\ud83e", "\ufffd", "\U0001f33e", "\U0001f33f", "x" * 960 + "1", "x" * 960 + "2"],
]


def _expect(found: object, wanted: object, what: str) -> None:
    # pytest explains a failed `assert` only in the user's own files.
    if found != wanted:
        raise AssertionError(f"{what}: expected {wanted!r:.500}, found {found!r:.500}")


@contextmanager
def _raising(kind: type[Exception], what: str) -> Iterator[None]:
    try:
        yield
    except kind:
        return
    raise AssertionError(f"{what}: expected {kind.__name__}, and nothing was raised")


def _in_parallel(work: Callable[[int], _T]) -> list[_T]:
    with ThreadPoolExecutor(_WORKERS) as pool:
        return list(pool.map(work, range(_WORKERS)))


def _said(*texts: object, label: str | None = None) -> list[Message]:
    return [Message.user(str(text), labels=[label] if label else []) for text in texts]


def _new_scope() -> str:
    return f"contract-{uuid4().hex}"


def _new_thread(store: object, rows: str = "abcd") -> tuple[Store, str]:
    """The store, and a new scope in which it has the thread "a", with a row for each letter."""
    scope = _new_scope()
    if not isinstance(store, Store):
        raise AssertionError(f"the store: expected a Store, found {store!r:.500}")
    store.create(scope, "a", "header", [*rows], None)
    return store, scope


def _keeping(count: int, rows: str = "") -> Callable[[Snapshot], Change]:
    return lambda snapshot: Change(header=snapshot.header, keep=count, rows=[*rows])


class StoreContract:
    """Each test works in scopes of its own and leaves its threads behind: use a scratch database.

    Two `Threads` on one store stand for two processes, since they share nothing else.
    """

    def test_every_message_comes_back_exactly(self, store: Store) -> None:
        messages = [
            Message.system("nul \0, quotes '\" \\u0000 %s ?, \r\n, \U0001f33e, \u2028 "),
            Message.user("", Blob(data=bytes(range(256)) * 4096), principal="ada", labels=["x"]),
            Message.assistant(ToolCall(id="c", name="find", arguments='{"b": 1.50,  "a": "cut')),
            Message.tool(ToolResult(call_id="c", structured={"b": 2**70, "a": [0.1, None]})),
            Message.assistant("Not yet.", final=False, extra={"ours": {"\0": "\0"}}),
            Message.user(final=True),
        ]
        with Threads(store) as one, Threads(store) as other:
            thread = one.create(scope=_new_scope())
            thread.extend(messages)
            again = other.open(thread.id, scope=thread.scope)
            _expect(again.history(), messages, "the history")
            _expect(again.messages(), messages, "the view")

    def test_messages_keep_their_order_and_their_repeats(self, store: Store) -> None:
        messages = _said(*range(48), "yes", "yes")
        with Threads(store) as threads:
            thread = threads.create(scope=_new_scope())
            for message in messages:
                thread.push(message)
            thread.extend(messages)
            _expect(thread.history(), messages * 2, "the history")

    def test_a_limit_gives_the_end_of_the_history(self, store: Store) -> None:
        with Threads(store) as threads:
            thread = threads.create(scope=_new_scope())
            _expect(thread.history(limit=2), [], "the end of an empty history")
            thread.extend(_said(*"abc"))
            for limit, texts in enumerate(["", "c", "bc", "abc", "abc"]):
                _expect(thread.history(limit=limit), _said(*texts), f"limit={limit}")

    def test_a_reader_catches_up_on_another_writer(self, store: Store) -> None:
        with Threads(store) as one, Threads(store) as other:
            ours = one.create(scope=_new_scope())
            theirs = other.open(ours.id, scope=ours.scope)
            ours.extend(_said("a", label="first"))
            theirs.extend(_said("b", "c", label="second"))
            revision = ours.extend(_said("d"))
            _expect([m.text for m in theirs.messages()], [*"abcd"], "the view")
            _expect(theirs.labels(), ["first", "second"], "the labels")
            _expect(theirs.revision, revision, "the revision")

    def test_a_missing_thread_is_not_found(self, store: Store) -> None:
        with Threads(store) as threads:
            thread = threads.create(scope=_new_scope())
            with _raising(ThreadNotFoundError, "another id"):
                threads.open(uuid4().hex, scope=thread.scope)
            with _raising(ThreadNotFoundError, "another scope"):
                threads.open(thread.id, scope=_new_scope())

    def test_no_scope_reaches_the_threads_of_another(self, store: Store) -> None:
        prefix = uuid4().hex
        with Threads(store, max_open=4) as threads:
            id = threads.create(scope=prefix + _NAMES[0]).id
            for name in _NAMES[1:]:
                with _raising(ThreadNotFoundError, f"the scope {name!r:.20}"):
                    threads.open(id, scope=prefix + name)

    def test_no_id_reaches_another_thread(self, store: Store) -> None:
        scope = _new_scope()
        keys = [(scope, name) for name in _NAMES] + [(scope + name, "a") for name in _NAMES]
        for joint in ("", ":", "/", "|"):  # These meet if scope and id are simply joined.
            keys += [(f"{scope}{joint}x", "y"), (scope, f"x{joint}y")]
        with Threads(store, max_open=4) as threads:
            for number, (within, id) in enumerate(keys):
                threads.open(id, scope=within, create=True).extend(_said(number))
            for number, (within, id) in enumerate(keys):
                _expect(threads.open(id, scope=within).history(), _said(number), f"{id!r:.20}")
            listed = [info.id for info in threads.list(scope=scope)]
            _expect(listed, [id for within, id in reversed(keys) if within == scope], "the list")

    def test_racing_writers_lose_nothing_and_keep_batches_whole(self, store: Store) -> None:
        with Threads(store) as threads:
            thread = threads.create(scope=_new_scope())

            def write(worker: int) -> None:
                with Threads(store) as own:
                    ours = own.open(thread.id, scope=thread.scope)
                    for turn in range(15):
                        ours.extend(_said(f"{worker}.{turn}", f"{worker}.{turn}"))

            _in_parallel(write)
            texts = [message.text for message in thread.history()]
        _expect(texts[::2], texts[1::2], "the halves of each batch")
        for worker in range(_WORKERS):
            written = [text for text in texts[::2] if text.startswith(f"{worker}.")]
            _expect(written, [f"{worker}.{turn}" for turn in range(15)], "one writer's batches")

    def test_of_racing_writers_at_one_revision_only_one_wins(self, store: Store) -> None:
        with Threads(store) as threads:
            thread = threads.create(scope=_new_scope())

            def count(_worker: int) -> None:
                with Threads(store) as own:
                    ours = own.open(thread.id, scope=thread.scope)
                    for _ in range(15):
                        revision, length = ours.revision, len(ours.history())
                        with suppress(ConflictError):
                            ours.extend(_said(length), if_revision=revision)
                            won.append(length)

            won: list[int] = []
            _in_parallel(count)
            _expect(thread.history(), _said(*range(max(len(won), 1))), "the winners' messages")

    def test_a_stale_revision_changes_nothing(self, store: Store) -> None:
        with Threads(store) as threads:
            thread = threads.create(scope=_new_scope())
            stale = thread.extend(_said("a"))
            current = thread.extend(_said("b"), if_revision=stale)
            with _raising(ConflictError, "extend"):
                thread.extend(_said("c"), if_revision=stale)
            with _raising(ConflictError, "replace"):
                thread.replace(_said("c"), if_revision=stale)
            with _raising(ConflictError, "pop"):
                thread.pop(if_revision=stale)
            with _raising(ConflictError, "clear"):
                thread.clear(if_revision=stale)
            _expect((thread.revision, thread.history()), (current, _said(*"ab")), "the thread")

    def test_a_reader_notices_pop_replace_and_clear(self, store: Store) -> None:
        with Threads(store) as one, Threads(store) as other:
            writer = one.create(scope=_new_scope())
            reader = other.open(writer.id, scope=writer.scope)
            writer.extend(_said(*"abc"))
            reader.messages()
            _expect([writer.pop()], _said("c"), "the popped message")
            writer.extend(_said("d"))
            _expect(reader.messages(), _said(*"abd"), "the view after pop")
            writer.replace(_said(*"wxyz"))
            _expect(reader.messages(), _said(*"wxyz"), "the view after replace")
            writer.clear()
            _expect(reader.messages(), [], "the view after clear")
            _expect(writer.pop(), None, "pop on an empty thread")

    def test_an_erased_text_is_gone_for_every_reader(self, store: Store) -> None:
        with Threads(store) as one, Threads(store) as other:
            writer = one.create(scope=_new_scope())
            reader = other.open(writer.id, scope=writer.scope)
            writer.extend(_said("a", "It is hunter2.", "c"))
            reader.messages()
            _expect(writer.erase("hunter2"), 1, "the number of changed messages")
            _expect(reader.messages(), _said("a", "It is [erased].", "c"), "the view after erase")

    def test_only_clear_removes_labels(self, store: Store) -> None:
        with Threads(store) as threads:
            thread = threads.create(scope=_new_scope())
            thread.extend(_said("a", label="outside"))
            thread.pop()
            thread.replace(_said("b", label="summary"))
            _expect(thread.labels(), ["outside", "summary"], "the labels")
            thread.clear()
            _expect(thread.labels(), [], "the labels after clear")

    def test_a_deleted_thread_is_gone_and_its_numbers_never_return(self, store: Store) -> None:
        scope = _new_scope()
        revisions, versions = [], []
        with Threads(store) as one, Threads(store) as other:
            for life, states in enumerate([9, 1, 1]):
                thread = one.open("a", scope=scope, create=True)
                found = thread.messages(), thread.labels(), read_state(thread)
                _expect(found, ([], [], (0, None)), "a new thread")
                revisions += [thread.revision, thread.extend(_said(life, label="x"))]
                version = 0
                for _ in range(states):
                    version = write_state(thread, life, if_version=version)
                    versions.append(version)
                other.delete("a", scope=scope)
                with _raising(ThreadNotFoundError, "a write"):
                    thread.clear()
                with _raising(ThreadNotFoundError, "a read"):
                    thread.history()
                with _raising(ThreadNotFoundError, "a second delete"):
                    other.delete("a", scope=scope)
        _expect(revisions, sorted(set(revisions)), "the revisions")
        _expect(versions, sorted(set(versions)), "the state's versions")

    def test_a_fork_copies_everything_and_then_goes_its_own_way(self, store: Store) -> None:
        with Threads(store) as threads:
            thread = threads.create(scope=_new_scope(), metadata={"title": "hay\0"})
            thread.extend(_said("a") + _said("b", label="outside"))
            write_state(thread, {"n": 1}, if_version=0)
            fork = thread.fork(upto=1)
            version, state = read_state(fork)
            found = fork.metadata, fork.labels(), state
            _expect(found, ({"title": "hay\0"}, ["outside"], {"n": 1}), "the fork")
            write_state(fork, {"n": 2}, if_version=version)
            fork.extend(_said("c"))
            _expect(read_state(thread)[1], {"n": 1}, "the original's state")
            threads.delete(thread.id, scope=thread.scope)
            _expect(fork.history(), _said("a", "c"), "the fork's history")

    def test_the_list_is_newest_first_and_allows_writes_meanwhile(self, store: Store) -> None:
        scope = _new_scope()
        with Threads(store) as threads:
            made = [threads.create(scope=scope, metadata={"n": n}) for n in range(5)]
            revision = made[0].extend(_said(*"ab"))
            infos = threads.list(scope=scope)
            found = list(islice(infos, 2))
            threads.delete(made[4].id, scope=scope)
            found += infos
            _expect([info.metadata["n"] for info in found], [4, 3, 2, 1, 0], "the order")
            oldest = found[-1].id, found[-1].revision, found[-1].length
            _expect(oldest, (made[0].id, revision, 2), "the oldest")
            _expect(list(threads.list(scope=_new_scope())), [], "another scope")

    def test_the_state_has_its_own_version(self, store: Store) -> None:
        with Threads(store) as threads:
            thread = threads.create(scope=_new_scope())
            revision = thread.revision
            version = write_state(thread, {"a": "\0"}, if_version=0)
            _expect(thread.revision, revision, "the revision")
            for stale in (0, version + 1):
                with _raising(ConflictError, f"version {stale}"):
                    write_state(thread, "lost", if_version=stale)
            thread.clear()
            _expect(read_state(thread), (version, {"a": "\0"}), "the state after clear")

    def test_racing_changes_to_the_state_are_all_kept(self, store: Store) -> None:
        with Threads(store) as threads:
            thread = threads.create(scope=_new_scope())

            def add(_worker: int) -> int:
                added = 0
                for _ in range(25):
                    version, count = read_state(thread)
                    with suppress(ConflictError):
                        write_state(thread, (count or 0) + 1, if_version=version)
                        added += 1
                return added

            total = sum(_in_parallel(add))
            _expect(read_state(thread)[1], total, "the count")

    def test_of_racing_creators_only_one_wins(self, store: Store) -> None:
        scope = _new_scope()
        won = _in_parallel(lambda n: store.create(scope, "a", str(n), [str(n)], str(n)))
        _expect(won.count(True), 1, "the winners")
        winner = str(won.index(True))
        found, state = store.read(scope, "a", 0), store.read_state(scope, "a")
        _expect(found and (found.header, list(found.rows)), (winner, [winner]), "the thread")
        _expect(state and state[1], winner, "the state")

    def test_an_exception_from_decide_gets_through(self, store: Store) -> None:
        def decide(_snapshot: Snapshot) -> Change:
            raise ZeroDivisionError

        with Threads(store) as threads:
            thread = threads.create(scope=_new_scope())
            revision = thread.extend(_said("a"))
            with _raising(ZeroDivisionError, "update"):
                store.update(thread.scope, thread.id, 0, decide)
            _expect(thread.revision, revision, "the revision")
            thread.extend(_said("b"))
            _expect(thread.history(), _said("a", "b"), "the history")


class LockContract:
    """For a store that inherits `LockStore`."""

    def test_the_lock_passes_on_in_the_order_of_asking(self, store: LockStore) -> None:
        _, scope = _new_thread(store)
        holders = [uuid4().hex for _ in range(4)]

        def ask(*order: int) -> list[bool | None]:
            return [store.acquire_lock(scope, "a", holders[it], _LONG) for it in order]

        _expect(ask(0, 1, 2, 3, 0), [True, False, False, False, True], "who has it")
        store.release_lock(scope, "a", holders[1])
        store.release_lock(scope, "a", holders[1])
        _expect(ask(2, 0), [False, True], "who has it after a waiter has left")
        store.release_lock(scope, "a", holders[0])
        _expect(ask(3, 2), [False, True], "who has it after its release")

    def test_of_racing_holders_only_one_has_the_lock(self, store: LockStore) -> None:
        _, scope = _new_thread(store)
        won = _in_parallel(lambda _: store.acquire_lock(scope, "a", uuid4().hex, _LONG))
        _expect(won.count(True), 1, "the winners")

    def test_each_thread_has_its_own_lock_which_goes_with_it(self, store: LockStore) -> None:
        (plain, scope), (_, other) = _new_thread(store), _new_thread(store)
        plain.create(scope, "b", "header", [], None)
        keys = [(scope, "a"), (scope, "b"), (other, "a"), (scope, "missing")]
        found = [store.acquire_lock(*key, uuid4().hex, _LONG) for key in keys]
        _expect(found, [True, True, True, None], "the locks")
        store.delete(scope, "a")
        plain.create(scope, "a", "header", [], None)
        _expect(store.acquire_lock(scope, "a", uuid4().hex, _LONG), True, "a new thread's lock")

    def test_a_lease_expires_unless_it_is_renewed(self, store: LockStore) -> None:
        (_, renewed), (_, lapsed) = _new_thread(store), _new_thread(store)
        holder, late = uuid4().hex, uuid4().hex
        store.acquire_lock(renewed, "a", holder, _BRIEF)
        store.acquire_lock(lapsed, "a", late, _BRIEF)
        store.renew_locks([holder, uuid4().hex], _LONG)
        time.sleep(2 * _BRIEF)
        found = [store.acquire_lock(it, "a", uuid4().hex, _LONG) for it in (renewed, lapsed)]
        _expect(found, [False, True], "whether another gets the renewed and the lapsed lock")
        store.renew_locks([late], _LONG)
        _expect(store.acquire_lock(lapsed, "a", late, _LONG), False, "a lock that was lost")

    def test_a_write_that_names_a_holder_needs_the_lock(self, store: LockStore) -> None:
        plain, scope = _new_thread(store)
        holder, waiter = uuid4().hex, uuid4().hex
        for it in (holder, waiter):
            store.acquire_lock(scope, "a", it, _LONG)
        before = plain.read(scope, "a", 0)
        for other in (waiter, uuid4().hex):
            with _raising(NotHolderError, "update"):
                store.update(scope, "a", None, _keeping(0), holder=other)
            with _raising(NotHolderError, "write_state"):
                store.write_state(scope, "a", "lost", 0, holder=other)
            with _raising(NotHolderError, "delete"):
                store.delete(scope, "a", holder=other)
        found = plain.read(scope, "a", 0), plain.read_state(scope, "a")
        _expect(found, (before, None), "the thread")
        written = [
            store.update(scope, "a", None, _keeping(3)),
            store.update(scope, "a", None, _keeping(2), holder=holder),
            store.write_state(scope, "a", "kept", 0, holder=holder),
            store.delete(scope, "a", holder=holder) or None,
        ]
        _expect(None in written, False, "whether a write by the holder, or by nobody, failed")

    def test_a_locked_thread_keeps_out_another_process(self, store: LockStore) -> None:
        plain, scope = _new_thread(store)
        with Threads(plain) as one, Threads(plain) as other:
            ours = one.create(scope=scope)
            theirs = other.open(ours.id, scope=scope)
            with ours.lock():
                ours.extend(_said("a"))
                with _raising(BusyError, "a second lock"), theirs.lock(wait=0):
                    pass
            with theirs.lock(wait=0):
                _expect(theirs.history(), _said("a"), "the history")


def _checkpoint(length: int, stack: str = "x", data: bytes = b"state") -> Checkpoint:
    return Checkpoint(stack=stack, length=length, checksum=f"sum {length}", data=data)


def _offer(store: CheckpointStore, scope: str, checkpoint: Checkpoint, behind: int = 0) -> bool:
    assert isinstance(store, Store)
    thread = store.read(scope, "a", None)
    return store.write_checkpoint(scope, "a", checkpoint, thread.revision - behind if thread else 0)


def _found(
    store: CheckpointStore, scope: str, upto: int | None = None, stack: str = "x"
) -> Checkpoint | None:
    found = store.read_checkpoint(scope, "a", stack, upto)
    return found[1] if found else None


class CheckpointContract:
    """For a store that inherits `CheckpointStore`."""

    def test_the_longest_within_a_place_comes_back_exactly(self, store: CheckpointStore) -> None:
        plain, scope = _new_thread(store)
        before = plain.read(scope, "a", None)
        short, long = _checkpoint(2, data=b""), _checkpoint(4, data=bytes(range(256)) * 4096)
        kept = [_offer(store, scope, it) for it in (short, _checkpoint(4), long)]
        _expect(kept, [True] * 3, "whether they were kept")
        found = [_found(store, scope, upto) for upto in (None, 4, 3, 1)]
        _expect(found, [long, long, short, None], "the checkpoints")
        thread = (store.read_checkpoint(scope, "a", "x", None) or [None])[0]
        _expect((thread, plain.read(scope, "a", None)), (before, before), "the thread")

    def test_each_thread_and_stack_has_its_own(self, store: CheckpointStore) -> None:
        (plain, scope), (_, other) = _new_thread(store), _new_thread(store)
        plain.create(scope, "b", "header", [*"abcd"], None)
        _offer(store, scope, _checkpoint(3))
        _offer(store, scope, _checkpoint(4, "y"))
        found = [_found(store, scope, stack=it) for it in "xyz"]
        _expect(found, [_checkpoint(3), _checkpoint(4, "y"), None], "the stacks' checkpoints")
        others = _found(store, other), store.read_checkpoint(scope, "b", "x", None)
        _expect(others, (None, None), "other threads' checkpoints")

    def test_one_is_refused_at_a_stale_revision(self, store: CheckpointStore) -> None:
        plain, scope = _new_thread(store)
        plain.update(scope, "a", None, _keeping(4, "e"))
        kept = _offer(store, scope, _checkpoint(4), 1), _offer(store, _new_scope(), _checkpoint(1))
        _expect((kept, _found(store, scope)), ((False, False), None), "what was kept")

    def test_none_outlives_a_row_that_it_covers(self, store: CheckpointStore) -> None:
        plain, scope = _new_thread(store)
        for it in (_checkpoint(3), _checkpoint(4), _checkpoint(4, "y")):
            _offer(store, scope, it)
        plain.update(scope, "a", None, _keeping(4, "e"))
        _expect(_found(store, scope), _checkpoint(4), "the checkpoint after a row was added")
        plain.update(scope, "a", None, _keeping(3, "fg"))
        found = _found(store, scope), _found(store, scope, stack="y")
        _expect(found, (_checkpoint(3), None), "the checkpoints after a row was replaced")
        plain.delete(scope, "a")
        plain.create(scope, "a", "header", [*"abcd"], None)
        _expect(_found(store, scope), None, "the checkpoint of a deleted thread")

    def test_they_do_not_pile_up(self, store: CheckpointStore) -> None:
        _, scope = _new_thread(store, "a" * 30)
        for length in range(1, 31):
            _offer(store, scope, _checkpoint(length))
        found = [_found(store, scope, upto) for upto in (30, 29, 20)]
        _expect(found, [_checkpoint(30), _checkpoint(29), None], "the checkpoints")
