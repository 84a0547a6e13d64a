import pytest

from haymow import Message, StoreError, ThreadNotFoundError
from haymow.threads import Threads
from haymow.threads._thread import read_since, read_state, write_state
from support.stores import UserDatabase

A, B, C = (Message.user(text) for text in "abc")


@pytest.fixture
def db():
    return UserDatabase()


@pytest.fixture
def threads(db):
    with Threads(db.store()) as threads:
        yield threads


def test_each_callback_gets_the_scope_and_the_callers_arguments(db, threads):
    thread = threads.create(scope="50%\0", callback_args={"user": "ada"})
    thread.extend([A, B])
    thread.extend([])
    context = {"scope": "50%\0", "user": "ada"}
    assert thread.id == "1"
    assert db.calls["create_thread"] == [{"state": None, "input": None, **context}]
    assert db.calls["get"][0] == {"thread_id": "1", **context}
    assert db.calls["append_results"] == [{"thread_id": "1", "new_results": [A, B], **context}]


def test_state_and_input_come_from_the_callers_arguments(db, threads):
    threads.create(callback_args={"state": {"n": 1}, "input": "hi"})
    assert db.calls["create_thread"] == [{"state": {"n": 1}, "input": "hi", "scope": ""}]


@pytest.mark.parametrize("name", ["scope", "thread_id", "new_results"])
def test_the_callers_arguments_cannot_override_ours(threads, name):
    with pytest.raises(ValueError, match=name):
        threads.create(callback_args={name: "other"})


def test_one_caller_never_sees_what_another_fetched(db, threads):
    ada = threads.create(callback_args={"user": "ada"})
    ada.push(A)
    assert ada.messages() == [A]
    with pytest.raises(ThreadNotFoundError):
        threads.open(ada.id, callback_args={"user": "eve"})
    db.rows["", "eve", ada.id] = [B]
    assert threads.open(ada.id, callback_args={"user": "eve"}).messages() == [B]
    assert ada.messages() == [A]


def test_access_that_is_withdrawn_ends_at_once(db, threads):
    thread = threads.create()
    thread.push(A)
    db.rows.clear()
    with pytest.raises(ThreadNotFoundError):
        thread.messages()


def test_an_edit_in_the_users_database_is_noticed(db, threads):
    thread = threads.create()
    thread.extend([A, B])
    mark = read_since(thread, None).cursor
    db.rows["", None, thread.id][0]["content"] = "c"
    assert thread.messages() == [C, B]
    assert read_since(thread, mark).messages == [C, B]


@pytest.mark.parametrize("name", ["create_thread", "get", "append_results"])
@pytest.mark.parametrize("kind", [KeyError, ValueError, PermissionError])
def test_a_callbacks_exception_reaches_the_caller_as_it_is(db, name, kind):
    error = kind("theirs")

    def fail(**_):
        raise error

    with Threads(db.store(**{name: fail})) as threads, pytest.raises(kind) as raised:
        threads.create().push(A)
    assert raised.value is error


def test_a_batch_that_was_not_stored_is_not_in_the_view(db):
    def fail(**_):
        raise ConnectionError

    with Threads(db.store(append_results=fail)) as threads:
        thread = threads.create()
        with pytest.raises(ConnectionError):
            thread.push(A)
        assert thread.messages() == []


@pytest.mark.parametrize(
    "attempt",
    [
        lambda threads, thread: thread.pop(),
        lambda threads, thread: thread.clear(),
        lambda threads, thread: thread.replace([B]),
        lambda threads, thread: thread.erase("hunter2"),
        lambda threads, thread: thread.fork(),
        lambda threads, thread: thread.push(B, if_revision=thread.revision),
        lambda threads, thread: read_state(thread),
        lambda threads, thread: write_state(thread, 1, if_version=0),
        lambda threads, thread: threads.list(),
        lambda threads, thread: threads.delete(thread.id),
        lambda threads, thread: threads.create(metadata={"title": "Hay"}),
        lambda threads, thread: threads.open("chosen", create=True),
    ],
)
def test_what_three_callbacks_cannot_do_is_an_error_and_changes_nothing(db, threads, attempt):
    thread = threads.create()
    thread.push(A)
    with pytest.raises(StoreError, match="A CallbackStore cannot"):
        attempt(threads, thread)
    assert thread.messages() == thread.history() == [A]
    assert len(db.rows) == 1


def test_callers_choose_ids_when_get_knows_every_id(db):
    with Threads(db.store(get=lambda **_: [])) as threads:
        assert threads.open("chosen", create=True).messages() == []


@pytest.mark.parametrize("result", [None, {}, {"id": None}, {"id": ""}, "7"])
def test_create_thread_must_return_an_id(db, result):
    with pytest.raises(StoreError, match="create_thread callback must return"):
        Threads(db.store(create_thread=lambda **_: result)).create()


def test_a_bad_message_from_get_is_named(db, threads):
    db.rows["", None, "a"] = [A, {"role": "goat", "content": "meh"}]
    with pytest.raises(StoreError, match=r"thread 'a'.*messages\[1\].*role"):
        threads.open("a")


def test_a_write_that_would_never_run_is_not_acknowledged(db):
    async def append(**_):
        pass

    with pytest.raises(TypeError, match="append_results must be a plain function"):
        db.store(append_results=append)
    with pytest.raises(StoreError, match="returned a coroutine"):
        Threads(db.store(append_results=lambda **_: append())).create().push(A)
