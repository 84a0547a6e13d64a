"""`haymow serve`, as a process."""

import signal
import socket
import threading

import httpx2
import pytest
from click.testing import CliRunner

from haymow._serve._callers import owner_of
from haymow.cli._group import cli
from support.sdk_chats import CHATS
from support.serving import eventually, serving
from support.upstream import Failure, Reply, running_upstream

pytestmark = pytest.mark.slow

CHAT = "/v1/chat/completions"
HELLO = {"messages": [{"role": "user", "content": "Hello"}]}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    flags = "--workers", "2", "--reveal", "find=card"
    with (
        running_upstream() as upstream,
        serving(upstream.url, tmp_path_factory.mktemp("serve"), *flags) as server,
    ):
        server.upstream = upstream
        yield server


@pytest.fixture
def server(shared):
    shared.upstream.received.clear()
    shared.upstream.model = lambda _: Reply("Hi.")
    for scope in list(shared.threads.scopes()):
        shared.threads.purge(scope=scope)
    return shared


def histories(threads, scope=""):
    opened = (threads.open(info.id, scope=scope) for info in threads.list(scope=scope))
    return [[message.text for message in thread.history()] for thread in opened]


@pytest.mark.parametrize("kind", CHATS)
def test_each_sdk_has_one_thread_across_workers(kind, server):
    card = "4111 1111 1111 1111"
    server.upstream.model = lambda it: Reply(
        it.placeholders[0], [("find", {"n": it.placeholders[1]})]
    )
    chat = kind(kind.connect(server.url), stream=True)
    assert chat.say(f"ada@example.com pays with {card}") == ("ada@example.com", [{"n": card}])
    for _ in range(3):
        chat.client = kind.connect(server.url)  # A new connection may reach the other worker.
        assert chat.answer("Done.") == ("ada@example.com", [{"n": card}])
    assert len(histories(server.threads)) == 1
    assert not any(b"@example" in it.raw for it in server.upstream.received)


def test_credentials_are_passed_on_and_never_kept_or_shared(server):
    longer = {"messages": [*HELLO["messages"], {"role": "assistant", "content": "Hi."}] * 2}
    callers = [
        {"headers": {"authorization": "Bearer dummy-one"}},
        {"headers": {"authorization": "Bearer dummy-two"}},
        {"headers": {"x-gateway-key": "dummy-three"}},
        {"params": {"key": "dummy-four"}},
    ]
    ids = [server.http.post(CHAT, json=HELLO, **it).headers["haymow-thread"] for it in callers]
    again = [server.http.post(CHAT, json=longer, **it).headers["haymow-thread"] for it in callers]
    assert again == ids
    assert [info.parent for info in server.threads.list()] == [None] * 4
    assert server.upstream.received[0].headers["authorization"] == "Bearer dummy-one"
    assert server.upstream.received[3].path == f"{CHAT}?key=dummy-four"
    assert not any(b"dummy-" in file.read_bytes() for file in server.folder.iterdir())


def test_a_header_names_the_user_for_purge(server):
    server.http.post(CHAT, json=HELLO, headers={"Haymow-User": "ada"})
    assert "haymow-user" not in server.upstream.received[0].headers
    assert histories(server.threads, "ada") == [["Hello", "Hi."]]
    assert server.threads.purge(scope="ada") == 1
    assert (
        server.http.post(CHAT, json=HELLO, headers={"Haymow-User": "a" * 9000}).status_code == 400
    )


@pytest.mark.parametrize(
    "headers", [{"origin": "null"}, {"sec-fetch-site": "cross-site"}, {"host": "page.example"}]
)
def test_a_web_page_can_neither_store_nor_read(headers, server):
    assert server.http.post(CHAT, json=HELLO, headers=headers).status_code == 403
    assert server.http.get("/v1/models", headers=headers).status_code == 403
    assert server.upstream.received == histories(server.threads) == []


def test_other_routes_reach_the_upstream_and_nothing_else(server):
    assert server.http.get("/v1/models?a=%20b").json()["path"] == "/v1/models?a=%20b"
    assert server.http.get("/v1/%2e%2e/admin").status_code == 400
    assert server.http.get("/v1/realtime", headers={"upgrade": "websocket"}).status_code == 400
    assert len(server.upstream.received) == 1


def test_a_redirect_is_not_passed_to_the_client(server):
    server.upstream.model = lambda _: Failure(307, "", {"location": server.upstream.url})
    assert "around the policy" in server.http.post(CHAT, json=HELLO).text


def test_a_body_that_is_too_large_is_refused_unread(server):
    with socket.create_connection(("127.0.0.1", server.http.base_url.port)) as connection:
        connection.sendall(
            b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 70000000\r\n\r\n"
        )
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_client_sees_that_a_stream_broke_off(server):
    server.upstream.model = lambda _: Reply("word " * 9, stop_after=4)
    with pytest.raises(httpx2.RemoteProtocolError):
        server.http.post(CHAT, json=HELLO | {"stream": True})
    assert histories(server.threads) == [["Hello"]]


def test_a_client_that_hangs_up_gets_no_reply_stored(server):
    resume = threading.Event()
    server.upstream.model = lambda _: Reply("word " * 9, stop_after=4, resume=resume)
    with server.http.stream("POST", CHAT, json=HELLO | {"stream": True}) as response:
        next(response.iter_bytes())
    server.upstream.model = lambda _: Reply("Hi.")
    server.http.post(CHAT, json=HELLO)
    resume.set()
    assert histories(server.threads) == [["Hello", "Hi."]]


def test_an_upstream_that_is_down_is_a_bad_gateway(tmp_path):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with serving(f"http://127.0.0.1:{reserved.getsockname()[1]}", tmp_path) as server:
            assert server.http.post(CHAT, json=HELLO).status_code == 502


def test_shutdown_finishes_the_streams(upstream, tmp_path):
    resume = threading.Event()
    upstream.model = lambda _: Reply("word " * 9, stop_after=4, resume=resume)
    with serving(upstream.url, tmp_path) as server:
        with server.http.stream("POST", CHAT, json=HELLO | {"stream": True}) as response:
            server.process.send_signal(signal.SIGTERM)
            eventually(lambda: "Waiting for connections" in (tmp_path / "log").read_text())
            resume.set()
            assert response.read().endswith(b"data: [DONE]\n\n")
        server.process.wait(60)
        assert histories(server.threads) == [["Hello", "word " * 9]]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--upstream", "localhost"], "must be an address such as"),
        (["--upstream", "http://ada:dummy@127.0.0.1"], "with no credentials"),
        (["--reveal", "find"], "TOOL=KIND"),
        (["--workers", "2"], "cannot share :memory:"),
        (["--policy", "no-such-policy"], "no-such-policy"),
    ],
)
def test_wrong_flags_are_named_before_it_listens(flags, cause):
    usual = ["serve", "--upstream", "http://127.0.0.1", "--store", ":memory:", "--no-sandbox"]
    result = CliRunner().invoke(cli, [*usual, *flags])
    assert (result.exit_code, cause in result.output) == (2, True), result.output


def test_a_cookie_tells_callers_apart_only_where_no_key_does():
    def owner(**headers):
        return owner_of(httpx2.Headers(headers), httpx2.QueryParams())

    assert owner(authorization="a", cookie="lb=1") == owner(authorization="a", cookie="lb=2")
    assert owner(cookie="session=1") != owner(cookie="session=2")
