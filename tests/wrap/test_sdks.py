"""One contract for the four APIs, on their official SDKs."""

import gc
import json
import threading
from itertools import pairwise

import httpx2
import openai
import pytest

import haymow
from support.sdk_chats import CHATS, ERRORS, Gemini, OpenAIChat
from support.upstream import Failure, Reply

CARD = "4111 1111 1111 1111"
each_api = pytest.mark.parametrize("kind", CHATS)
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture
def start(upstream, threads):
    chats = []

    def start(kind, stream=False, is_async=False, threads=threads):
        client = kind.connect(upstream.url, is_async)
        chats.append(kind(haymow.wrap(client, threads), stream))
        assert type(chats[-1].client) is type(client)
        return chats[-1].on_new_loop() if is_async else chats[-1]

    yield start
    for chat in chats:
        if chat.loop:
            chat.wait(chat.client.aio.aclose() if type(chat) is Gemini else chat.client.close())
            chat.wait(chat.loop.shutdown_asyncgens())
            chat.loop.close()


def only_thread(threads):
    [info] = threads.list()
    return threads.open(info.id)


@each_api
@streamed_or_not
@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
def test_the_model_sees_placeholders_and_the_client_values(
    kind, stream, is_async, start, upstream, threads
):
    def model(received):
        last = received.placeholders[-1]
        if "one order" in json.dumps(received.items[-1]):
            return Reply(f"Found {last} [sic] [email", thinking=f"So, {last}.")
        return Reply(f"Seeking {last}", [("find", {"email": last}), ("find", {"cc": [last]})])

    upstream.model = model
    chat = start(kind, stream, is_async)
    said = []
    for email in "ada@example.com", "bob@example.com":
        said += [f"Seeking {email}", f"Found {email} [sic] [email"]
        assert chat.say(f"Find {email}") == (said[-2], [{"email": email}, {"cc": [email]}])
        assert chat.answer(f"{email} has one order") == (said[-1], [])
    assert not stream or "".join(chat.streamed) == "".join(said)
    assert not any(b"@example" in it.raw for it in upstream.received)
    for earlier, later in pairwise(upstream.received):
        assert later.items[: len(earlier.items)] == earlier.items
    thread = only_thread(threads)
    assert [it.text for it in thread.history() if it.role == "assistant" and it.text] == said
    sizes = [len(it.raw) // 4 for it in upstream.received]
    assert [it.usage.input_tokens for it in thread.calls()] == sizes


@each_api
@streamed_or_not
def test_a_tool_that_may_not_have_a_value_gets_no_call(kind, stream, start, upstream, threads):
    upstream.model = lambda it: Reply("Ok.", [("find", {}), ("find", {"n": it.placeholders[0]})])
    with pytest.raises(ERRORS, match="holds a hidden card"):
        start(kind, stream).say(f"My card is {CARD}")
    assert len(upstream.received) == len(only_thread(threads).history()) == 1


@each_api
def test_reveal_lets_a_tool_have_a_value(kind, start, upstream, open_threads):
    upstream.model = lambda it: Reply(calls=[("find", {"n": it.placeholders[0]})])
    chat = start(kind, stream=True, threads=open_threads(reveal={"find": ["card"]}))
    assert chat.say(f"My card is {CARD}") == ("", [{"n": CARD}])


@each_api
def test_text_streams_through_before_the_reply_ends(kind, start, upstream):
    resume = threading.Event()
    upstream.model = lambda _: Reply("word " * 20, stop_after=10, resume=resume)
    chat = start(kind, stream=True)

    class Resuming(list):
        def __iadd__(self, texts):
            if list(texts):
                resume.set()
            return self

    chat.streamed = Resuming()
    assert chat.say("Hi") == ("word " * 20, [])


@each_api
def test_a_stream_that_breaks_off_stores_no_reply(kind, start, upstream, threads):
    upstream.model = lambda _: Reply("word " * 20, stop_after=10)
    chat = start(kind, stream=True)
    with pytest.raises((*ERRORS, httpx2.TransportError)):
        chat.say("Hi")
    assert [it.text for it in only_thread(threads).history()] == ["Hi"]
    upstream.model = lambda _: Reply("Hello.")
    chat.ask()
    assert [it.text for it in only_thread(threads).history()] == ["Hi", "Hello."]


@each_api
@streamed_or_not
def test_a_request_that_is_too_long_is_sent_again_smaller(kind, stream, start, upstream, threads):
    refusal = Failure(400, "prompt is too long: 9 tokens > 8 maximum")
    upstream.model = lambda it: refusal if len(it.raw) > 12_000 else Reply(f"Read {len(it.raw)}.")
    chat = start(kind, stream)
    for number in range(8):
        assert chat.say(f"Page {number}: " + "hay " * 500)[0].startswith("Read")
    assert 8 < len(upstream.received) < 12
    assert len(only_thread(threads).history()) == 16


@each_api
def test_the_client_gets_the_providers_refusal_if_nothing_smaller_helps(kind, start, upstream):
    upstream.model = lambda _: Failure(400, "prompt is too long: 9 tokens > 8 maximum")
    with pytest.raises(ERRORS, match="9 tokens > 8"):
        start(kind).say("Hi")


@each_api
def test_a_refusal_is_shown_and_not_retried(kind, start, upstream, open_threads):
    chat = start(kind, threads=open_threads(MAX_TOKENS=100))
    with pytest.raises(ERRORS, match="haymow: compact cannot make this request"):
        chat.say("Hi")
    assert upstream.received == []


@each_api
@streamed_or_not
def test_in_memory_sends_what_the_client_made(kind, stream, start, upstream, open_threads):
    upstream.model = lambda _: Reply("Hello.", [("find", {"email": "ada@example.com"})], "Hm.")
    for chat in (
        kind(kind.connect(upstream.url), stream),
        start(kind, stream, threads=open_threads("in-memory")),
    ):
        chat.say("Hi")
        chat.answer("None.")
        upstream.received.append(upstream.received[0])  # So both get ids of the same length.
    plain, _, _, wrapped, second, _ = upstream.received
    assert wrapped.raw == plain.raw
    assert wrapped.headers == plain.headers
    renumbered = json.loads(second.raw.replace(b"_4", b"_1").replace(b"sig4", b"sig1"))
    renumbered.pop("cache_control", None)
    assert renumbered == upstream.received[1].body


def test_the_sdks_own_retry_stores_nothing_twice(start, upstream, threads):
    answers = iter([Failure(500, "Oops", {"retry-after-ms": 1}), Reply("Hello.")])
    upstream.model = lambda _: next(answers)
    start(OpenAIChat).say("Hi")
    assert [it.text for it in only_thread(threads).history()] == ["Hi", "Hello."]


def test_a_summary_is_asked_for_and_sent(start, upstream, open_threads):
    threads = open_threads(model=lambda _messages: "They spoke of hay.", MAX_TOKENS=3000)
    chat = start(OpenAIChat, threads=threads)
    for number in range(10):
        chat.say(f"Page {number}: " + "hay " * 400)
    assert b"They spoke of hay." in upstream.received[-1].raw
    assert max(it.usage.input_tokens for it in only_thread(threads).calls()) <= 3000


def test_the_clients_own_http_client_does_the_sending(upstream, threads):
    sent = []
    http = httpx2.Client(event_hooks={"request": [sent.append]})
    plain = openai.OpenAI(base_url=upstream.url, api_key="dummy", http_client=http)
    OpenAIChat(haymow.wrap(plain, threads).with_options(timeout=9)).say("I am ada@example.com")
    OpenAIChat(plain).say("I am ada@example.com")
    assert [b"ada@" in request.content for request in sent] == [False, True]


@each_api
def test_the_wrapped_client_outlives_the_one_that_it_was_made_from(kind, start):
    chat = start(kind)
    gc.collect()
    assert chat.say("Hi") == ("Reply 1.", [])


def test_websockets_are_refused(start):
    with pytest.raises(Exception, match="websocket-would-bypass-the-policy"):
        start(OpenAIChat).client.responses.connect().enter()
    with pytest.raises(haymow.HaymowError, match="would bypass the policy"):
        start(Gemini).client.aio.live.connect(model="m")


def test_wrong_arguments_are_named(threads):
    with pytest.raises(TypeError, match=r"not builtins\.object"):
        haymow.wrap(object(), threads)
    with pytest.raises(TypeError, match=r"threads must be a haymow\.Threads"):
        haymow.wrap(httpx2.Client(), "agent.db")
