"""examples/chat_service, as two processes that are driven over the loopback interface."""

import itertools
import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from uuid import uuid4

import httpx
import pytest

import haymow
from support.built import ROOT
from support.databases import postgres_server
from support.instances import eventually
from support.stores import tables

pytestmark = pytest.mark.slow
ORDERS = itertools.count(1)


class Worker:
    def __init__(self, store, folder, **settings):
        paths = os.pathsep.join(
            str(ROOT / path) for path in ("examples/chat_service", "src", "tests")
        )
        env = {**os.environ, "CHAT_STORE": store, "CHAT_MODEL": "", "PYTHONPATH": paths, **settings}
        with socket.create_server(("127.0.0.1", 0)) as listener:
            command = [sys.executable, "-m", "support.chat_worker", folder, str(listener.fileno())]
            self.process = subprocess.Popen(command, env=env, pass_fds=[listener.fileno()])
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.client = httpx.Client(base_url=url, timeout=120, trust_env=False)

    def close(self):
        self.client.close()
        self.process.kill()
        self.process.wait()


class User:
    def __init__(self, worker, name):
        self.client, self.headers = worker.client, {"X-User": name}

    def request(self, method, path, **options):
        return self.client.request(method, path, headers=self.headers, **options)

    def post(self, path):
        return self.request("POST", path).raise_for_status().json()["id"]

    def put(self, chat, id, text):
        return self.request("PUT", f"/chats/{chat}/messages/{id}", json={"text": text})

    def send(self, chat, id, text):
        """The stream's events, as pairs of a kind and its data."""
        events = self.put(chat, id, text).raise_for_status().text.strip().split("\n\n")
        lines = (event.split("\n") for event in events)
        return [(kind[len("event: ") :], json.loads(data[len("data: ") :])) for kind, data in lines]

    def ask(self, chat, id, text):
        *chunks, (kind, last) = self.send(chat, id, text)
        assert (kind, last) == ("done", {"text": "".join(data["text"] for _, data in chunks)})
        return last["text"]

    def texts(self, chat):
        return [
            message["text"] for message in self.request("GET", f"/chats/{chat}/messages").json()
        ]


class Refund:
    """A request whose tool runs until `finish`."""

    def __init__(self, folder):
        self._folder, self._order = folder, next(ORDERS)
        self.text, self.answer = f"Refund {self._order}", f"Order {self._order} is refunded."

    def calls(self):
        path = self._folder / f"began-{self._order}"
        return len(path.read_text()) if path.exists() else 0

    def finish(self):
        (self._folder / f"end-{self._order}").touch()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("chat")


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def store(request, folder):
    haymow.load(["redact", "compact"])  # So that no worker has to compile them.
    if request.param == "sqlite":
        yield str(folder / "chat.db")
    else:
        with postgres_server() as server:
            yield server.url("postgres")


@pytest.fixture(scope="module")
def workers(store, folder):
    with ExitStack() as stack:
        yield [stack.enter_context(started(store, folder)) for _ in range(2)]


@contextmanager
def started(store, folder, **settings):
    worker = Worker(store, folder, **settings)
    try:
        yield worker
    finally:
        worker.close()


@pytest.fixture
def name():
    return uuid4().hex


@pytest.fixture
def here(workers, name):
    return User(workers[0], name)


@pytest.fixture
def there(workers, name):
    """The same user, on the other worker."""
    return User(workers[1], name)


@pytest.fixture
def chat(here):
    return here.post("/chats")


@pytest.fixture
def pool():
    with ThreadPoolExecutor(8) as pool:
        yield pool


@pytest.fixture
def refund(folder, pool):
    refund = Refund(folder)
    yield refund
    refund.finish()  # Or a test that failed would wait for its requests.


def test_an_answer_streams_and_either_worker_has_it(here, there, chat):
    text = "Is\n\ndata: the hay dry? 🌾"
    events = here.send(chat, "m1", text)
    assert [kind for kind, _ in events] == ["text"] * 8 + ["done"]
    assert there.texts(chat) == [text, f"You said: {text}"]


def test_the_user_reads_the_values_that_the_model_cannot_see(here, there, chat):
    assert here.ask(chat, "m1", "I am ada@example.com") == "You said: I am ada@example.com"
    assert there.ask(chat, "m1", "I am ada@example.com") == "You said: I am ada@example.com"
    assert there.ask(chat, "m2", "bob@example.com") == "You said: bob@example.com"
    assert there.texts(chat)[::2] == ["I am ada@example.com", "bob@example.com"]


def test_messages_that_arrive_during_a_tool_wait_their_turn(here, there, chat, pool, refund):
    first = pool.submit(here.ask, chat, "m", refund.text)
    eventually(refund.calls)
    others = [pool.submit([here, there][n % 2].ask, chat, f"m{n}", f"q{n}") for n in range(6)]
    assert there.ask(there.post("/chats"), "m", "Elsewhere") == "You said: Elsewhere"
    assert not wait(others, timeout=0.5).done
    refund.finish()
    assert first.result() == refund.answer
    assert [other.result() for other in others] == [f"You said: q{n}" for n in range(6)]
    texts = here.texts(chat)
    assert texts[:2] == [refund.text, refund.answer]
    assert texts[3::2] == [f"You said: {text}" for text in texts[2::2]]


def test_a_retry_during_or_after_a_turn_gets_its_answer(here, there, chat, pool, refund):
    tries = [pool.submit(user.ask, chat, "m1", refund.text) for user in (here, there)]
    eventually(refund.calls)
    refund.finish()
    assert [each.result() for each in tries] == [refund.answer] * 2
    here.ask(chat, "m2", "Thanks")
    assert there.ask(chat, "m1", refund.text) == refund.answer
    assert there.put(chat, "m1", "Other words").status_code == 409
    assert (refund.calls(), len(here.texts(chat))) == (1, 4)


def test_a_retry_goes_on_from_where_a_turn_failed(here, there, chat, pool, refund, folder):
    failing = pool.submit(here.send, chat, "m1", refund.text)
    eventually(refund.calls)
    (folder / "outage").touch()
    refund.finish()
    assert [(kind, data["status"]) for kind, data in failing.result()] == [("error", 503)]
    assert there.ask(chat, "m1", refund.text) == refund.answer
    assert (refund.calls(), here.texts(chat)) == (1, [refund.text, refund.answer])


def test_a_turn_runs_to_its_end_when_its_client_disconnects(here, there, chat, refund):
    path, body = f"/chats/{chat}/messages/m1", {"text": refund.text}
    with here.client.stream("PUT", path, json=body, headers=here.headers):
        eventually(refund.calls)
    assert here.texts(chat) == [refund.text]
    refund.finish()
    eventually(lambda: there.texts(chat) == [refund.text, refund.answer])
    assert (there.ask(chat, "m1", refund.text), refund.calls()) == (refund.answer, 1)


def test_editing_and_regenerating_leave_the_original_whole(here, there, chat, refund):
    refund.finish()
    for id, text in ("m1", refund.text), ("m2", "Thnaks"):
        here.ask(chat, id, text)
    edited = there.post(f"/chats/{chat}/messages/m2/edit")
    here.ask(edited, "m3", "Thanks")
    again = there.post(f"/chats/{chat}/messages/m1/regenerate")
    assert here.texts(again) == [refund.text]
    assert (here.ask(again, "m1", refund.text), refund.calls()) == (refund.answer, 1)
    assert there.texts(again) == [refund.text, refund.answer]
    assert there.texts(edited) == [refund.text, refund.answer, "Thanks", "You said: Thanks"]
    assert there.texts(chat) == [refund.text, refund.answer, "Thnaks", "You said: Thnaks"]
    parents = {each["id"]: each["parent"] for each in here.request("GET", "/chats").json()}
    assert parents == {chat: None, edited: chat, again: chat}


def test_erasing_a_user_during_a_turn_leaves_nothing_of_theirs(
    workers, store, name, here, there, chat, pool, refund
):
    bob = User(workers[0], f"bob-{uuid4().hex}")
    bob.ask(bobs := bob.post("/chats"), "m1", "Hello")
    here.ask(chat, "m1", f"I am {name}")
    here.post(f"/chats/{chat}/messages/m1/regenerate")
    under_way = pool.submit(here.send, chat, "m2", refund.text)
    eventually(refund.calls)
    assert there.request("DELETE", "/me").json() == {"erased": 2}
    refund.finish()
    assert under_way.result() == [("error", {"status": 404, "detail": "No such chat."})]
    assert here.put(chat, "m2", refund.text).status_code == 404
    assert name not in repr(tables(store))
    assert bob.texts(bobs) == ["Hello", "You said: Hello"]


def test_a_request_that_is_not_the_users_or_is_malformed_is_refused(workers, here, chat):
    assert User(workers[1], "eve").put(chat, "m1", "Hi").status_code == 404
    assert here.put(chat, "m1", "").status_code == here.put(chat, "m%00", "Hi").status_code == 422
    here.headers["Content-Type"] = "application/json"
    half_an_emoji = json.dumps({"text": "\ud83c"})
    assert (
        here.request("PUT", f"/chats/{chat}/messages/m1", content=half_an_emoji).status_code == 422
    )
    assert here.request("POST", f"/chats/{chat}/messages/m9/edit").status_code == 404
    assert here.texts(chat) == []


def test_a_wait_ends_in_429_and_a_killed_workers_chat_goes_on(
    store, folder, name, here, chat, pool, refund
):
    with started(store, folder, CHAT_WAIT_SECONDS="0.2") as worker:
        doomed = User(worker, name)
        cut_off = pool.submit(doomed.send, chat, "m1", refund.text)
        eventually(refund.calls)
        assert doomed.put(chat, "m2", "Hello?").status_code == 429
        worker.process.kill()
        assert isinstance(cut_off.exception(), httpx.TransportError)
    assert "may or may not have run" in here.ask(chat, "m1", refund.text)
    assert (refund.calls(), len(here.texts(chat))) == (1, 2)
