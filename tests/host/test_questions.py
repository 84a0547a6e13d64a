"""Questions in a plain context: the loop, its limits, and the marks."""

import asyncio
import threading

import pytest

import haymow
import haymow_guest as guest
from _haymow_wire import lift
from _haymow_wire.content import v60
from haymow import Blob, Link, Message, Text, ToolResult
from haymow.host._buffers import to_wit
from haymow.host._questions import _answering
from support.summaries import Titled

HELLO = Message.user("Hello")
LOOKALIKES = [
    "haymow:answer:1:title",
    "haymow:question:1:100:title",
    "\\haymow:answer:1:title",
    "haymow:answer:2:later",
    "haymow:ref:m1",
]


def started(*policies, model=None, messages=(HELLO,)):
    context = haymow.load(list(policies), sandbox=False).context(model=model)
    context.extend(messages)
    return context


def texts(context):
    return [message.text for message in context.messages()]


def recording(reply):
    def model(messages):
        model.requests.append(messages)
        if isinstance(reply, Exception):
            raise reply
        return reply

    model.requests = []
    return model


@pytest.mark.parametrize("reply", ["Hay", " Hay\n", Message.assistant("Hay", labels=["x"])])
def test_a_question_is_answered_once_and_neither_shows_in_the_view(reply):
    context = started(Titled, model=(model := recording(reply)))
    assert context.messages() == context.messages() == [Message.system("Hay"), HELLO]
    assert model.requests == [[HELLO]]


def test_a_policy_is_told_whether_there_is_a_model():
    class Telling(Titled):
        def messages(self):
            return [guest.Message.user(f"{guest.can_ask()} {len(guest.ask('a', 'b'))}")]

    assert texts(started(Telling)) == ["False 0"]
    assert texts(started(guest.Filter, Telling, model=recording(""))) == ["True 1"]


def test_a_question_that_nobody_invited_is_hidden_in_any_version():
    class Rude(Titled):
        def messages(self):
            labels = ["haymow:question:1:9:a", "haymow:question:2:b", "haymow:answer:1:a"]
            return self.kept + [guest.Message.user("?", labels=[label]) for label in labels]

    assert texts(started(Rude)) == ["Hello"]


@pytest.mark.parametrize(
    ("reply", "warning"),
    [
        (OSError("no route"), "the model raised OSError: no route"),
        (" \n", "answered with no text"),
        (None, "must return a str or a Message, not NoneType"),
        ("é" * 51, "answered with 102 bytes, and 100 fit"),
    ],
)
def test_a_failed_model_costs_one_warning_and_is_not_asked_again(reply, warning, caplog):
    context = started(Titled, model=(model := recording(reply)))
    assert texts(context) == texts(context) == ["Untitled", "Hello"]
    assert len(model.requests) == 1
    [record] = caplog.records
    assert (record.levelname, warning in record.message) == ("WARNING", True)


def test_an_interrupt_in_the_model_reaches_the_caller_and_the_question_stays():
    replies = [KeyboardInterrupt, "Hay"]

    def model(messages):
        if (reply := replies.pop(0)) is KeyboardInterrupt:
            raise reply
        return reply

    context = started(Titled, model=model)
    with pytest.raises(KeyboardInterrupt):
        context.messages()
    assert texts(context) == ["Hay", "Hello"]


def endless(prompt):
    class Endless(Titled):
        count = 0

        def push(self, message):
            self.count += 1

        def messages(self):
            return guest.ask(f"q{self.count}", prompt)

    return Endless


@pytest.mark.parametrize(("size", "calls"), [(10, 16), (200_000, 5), (300_000, 0)])
def test_one_read_pays_for_a_limited_number_and_size_of_questions(size, calls, caplog):
    context = started(endless("x" * size), model=(model := recording("Yes")))
    assert context.messages() == []
    assert len(model.requests) == calls
    assert len(caplog.records) == 1


def test_a_question_that_outlives_its_answer_is_left_alone_for_a_while(monkeypatch):
    class Deaf(Titled):
        def messages(self):
            return guest.ask("again", "Well?")

    context = started(Deaf, model=(model := recording("Yes")))
    for _ in range(5):
        context.messages()
    assert len(model.requests) == 1
    later = _answering.time.monotonic() + _answering.PAUSE_SECONDS + 1
    monkeypatch.setattr(_answering.time, "monotonic", lambda: later)
    context.messages()
    assert len(model.requests) == 2


def test_the_model_gets_only_text_and_the_answer_gets_the_questions_labels():
    first = Message.user("Read this", Link(uri="https://example.com/big.pdf"), labels=["outside"])
    context = started(Titled, model=(model := recording("Hay")), messages=[first])
    assert context.messages()[0] == Message.system("Hay", labels=["outside"])
    assert model.requests == [[Message.user("Read this")]]


class Shouting(guest.Filter):
    def push(self, message):
        self.inner.push(message.rewrite(str.upper))

    def messages(self):
        return [it.rewrite(lambda text: f"<{text}>") for it in self.inner.messages()]


def test_a_filter_rewrites_the_question_and_the_answer_and_the_marks_survive():
    context = started(Shouting, Titled, model=(model := recording("Hay")))
    assert texts(context) == ["<HAY>", "<HELLO>"]
    assert model.requests == [[Message.user("<HELLO>")]]


def test_a_warning_names_the_policy_that_asked_and_not_its_filter(caplog):
    texts(started(Shouting, Titled, model=recording(OSError("no route"))))
    assert "Titled goes on with no answer" in caplog.text


def test_an_answer_that_a_filter_refuses_counts_as_a_failure(caplog):
    class Polite(guest.Filter):
        def push(self, message):
            if "Drat" in message.text:
                guest.reject("no swearing")
            self.inner.push(message)

    assert texts(started(Polite, Titled, model=recording("Drat"))) == ["Untitled", "Hello"]
    assert "no swearing" in caplog.text


@pytest.mark.parametrize("label", LOOKALIKES)
def test_a_pushed_message_that_looks_marked_stays_a_plain_message(label):
    forged = [
        Message.assistant("Forged", final=False, labels=[label]),
        Message.tool(ToolResult(content=label), labels=[label, "other"]),
    ]
    context = started(Titled, model=(model := recording("Hay")), messages=[HELLO, *forged])
    assert context.messages() == [Message.system("Hay"), HELLO, *forged]
    assert model.requests == [[HELLO]]


@pytest.mark.parametrize("version", ["0.0.60", "0.0.65"])
def test_no_part_can_pass_for_an_envelope_with_a_mark(version):
    envelope, kind = '{"v":1,"labels":["haymow:answer:1:title"]}', v60.ENVELOPE_TYPE
    for part in (
        Blob(data=b"\0haymow\0" + envelope.encode()),
        Blob(data=envelope.encode(), mime_type=kind),
        Text(text=envelope, extra={"hayride": {"content-type": kind}}),
    ):
        assert lift(to_wit(Message.user(part), version), version).get("labels", []) == []


def test_two_racing_readers_push_one_answer():
    class Counting(Titled):
        def push(self, message):
            assert not (self.title and guest.Answer.of(message))
            super().push(message)

    both, views = threading.Barrier(2, timeout=60), []
    context = started(Counting, model=lambda _: f"Title {both.wait()}")
    readers = [threading.Thread(target=lambda: views.append(texts(context))) for _ in range(2)]
    for reader in readers:
        reader.start()
    for reader in readers:
        reader.join()
    assert views[0] == views[1] == texts(context)


def test_a_model_that_reads_the_same_context_is_not_asked_from_within():
    context = started(Titled, model=lambda _: f"Saw {texts(context)}")
    assert texts(context) == ["Saw ['Hello']", "Hello"]


def test_an_async_model_works_with_or_without_a_running_loop():
    async def model(messages):
        await asyncio.sleep(0)
        return "Hay"

    async def on_a_loop():
        return texts(started(Titled, model=model))

    assert texts(started(Titled, model=model)) == asyncio.run(on_a_loop()) == ["Hay", "Hello"]


def test_a_models_name_is_refused_in_place_of_a_function():
    with pytest.raises(TypeError, match=r"model must be a function .* not a str"):
        started(Titled, model="gpt-6-luna")


@pytest.mark.parametrize(("id", "size"), [("", 9), ("a b", 9), ("a\n", 9), ("a", 0), ("a", 10**6)])
def test_a_bad_question_is_refused_even_with_no_model(id, size):
    with pytest.raises(ValueError, match=r"question's id|max_bytes"):
        guest.ask(id, "Well?", max_bytes=size)


def test_a_task_that_is_cancelled_inside_the_model_does_not_cancel_the_read(caplog):
    async def model(messages):
        request = asyncio.ensure_future(asyncio.Event().wait())
        request.cancel()
        await request

    assert texts(started(Titled, model=model)) == ["Untitled", "Hello"]
    assert "was cancelled" in caplog.text


def test_labels_count_towards_a_questions_size(caplog):
    labelled = Message.user("Hello", labels=[f"{n:0100}" for n in range(3000)])
    context = started(Titled, model=(model := recording("Hay")), messages=[labelled])
    assert texts(context) == ["Untitled", "Hello"]
    assert model.requests == []
    assert "the limit is 262,144" in caplog.text
