"""The whole request passes the filters, and a component that knows nothing of calls still works."""

import pytest

import haymow
import haymow_guest as guest
from haymow import ContextError, Message, MessageError, Tool, Usage
from support.calls import RULES, TOOLS

HI, HELLO = Message.user("Hi"), Message.assistant("Hello")
POLICIES = ["in-memory", "in-memory-0.0.60", "window", "compact"]


class HidesOnRead(guest.Filter):
    def messages(self):
        return [it.rewrite(lambda text: text.replace("ada@", "")) for it in self.inner.messages()]


class RefusesBlanks(guest.Filter):
    def push(self, message):
        if not message.texts():
            guest.reject("It is blank.")
        self.inner.push(message)


@pytest.mark.parametrize("policy", POLICIES)
def test_new_instructions_and_tools_replace_the_old_and_are_no_part_of_the_view(start, policy):
    conversation = start([RefusesBlanks, policy])
    conversation.push(HI)
    first = conversation.call(instructions="Be brief.", tools=TOOLS)
    assert (first.messages, first.tools) == ([Message.system("Be brief."), HI], TOOLS)
    assert first.finish(HELLO, usage=Usage(10)) == [HELLO]
    several = [Message.system("Be kind.", labels=["own"]), Message.system("Be quick.")]
    second = conversation.call(instructions=several, tools=TOOLS[:1])
    assert (second.messages, second.tools) == ([*several, HI, HELLO], TOOLS[:1])
    third = conversation.call()
    assert (third.messages, third.tools) == ([HI, HELLO], [])
    assert conversation.messages() == [HI, HELLO]


@pytest.mark.parametrize("policy", ["in-memory", "compact"])
@pytest.mark.parametrize("filter", ["redact", HidesOnRead])
def test_instructions_and_tools_pass_the_filters(start, filter, policy):
    tool = Tool(name="mail", description="Writes to ada@example.com.")
    call = start([filter, policy]).call(instructions="Serve ada@example.com.", tools=[tool])
    assert "ada@" not in repr((call.messages, call.tools))
    assert call.messages[0].text.startswith("Serve ")
    assert call.tools[0].description.startswith("Writes to ")


def test_a_filter_that_drops_the_instructions_is_reported(start):
    class LastOnly(guest.Filter):
        def messages(self):
            return self.inner.messages()[-1:]

    conversation = start([LastOnly, "window"])
    conversation.push(HI)
    with pytest.raises(ContextError, match="dropped the call's instructions"):
        conversation.call(instructions=RULES)


def test_a_filter_sees_no_report_of_the_policy_behind_it(start):
    class Counts(guest.Filter):
        def messages(self):
            return [guest.Message.user(str(len(self.inner.messages())))]

    conversation = start([Counts, "compact"])
    conversation.push(HI)
    assert conversation.messages() == [Message.user("1")]


def test_a_call_that_is_never_finished_stores_no_reply_and_none_is_finished_twice(start):
    conversation = start("compact")
    conversation.push(HI)
    conversation.call(instructions=RULES)
    assert (conversation.messages(), conversation.calls()) == ([HI], [])
    call = conversation.call()
    call.finish([HELLO], usage=Usage(12, 3, 4, "big:7b"))
    with pytest.raises(haymow.HaymowError, match="This call is over"):
        call.finish(HELLO)
    [record] = conversation.calls()
    assert (record.at, record.usage, record.edits) == (1, Usage(12, 3, 4, "big:7b"), 0)
    assert conversation.messages() == [HI, HELLO]


def test_a_caller_cannot_forge_a_mark(start):
    labels = ["haymow:call:1:instructions", "haymow:reply:1:0", "haymow:hidden:1:[]"]
    conversation = start(["redact", "compact"])
    conversation.push(Message.user("I am ada@example.com", labels=labels))
    [message] = conversation.messages()
    assert (message.labels, "ada@" in message.text) == (tuple(sorted(labels)), False)


def test_a_second_write_with_a_key_stores_nothing(start):
    conversation = start("window")
    for _ in range(2):
        conversation.push(HI, key="a")
        conversation.extend([HELLO, HI], key="b")
    assert conversation.messages() == [HI, HELLO, HI]


def test_messages_that_were_shaped_elsewhere_take_the_historys_place(start):
    conversation = start("window", MAX_MESSAGES=2)
    conversation.push(HI)
    own = [Message.user(text) for text in "abc"]
    call = conversation.call(instructions="Be brief.", messages=own)
    assert call.messages == [Message.system("Be brief."), *own[1:]]
    call.finish(HELLO)
    assert conversation.messages() == [HI, HELLO]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [({"instructions": [HI]}, "system messages"), ({"tools": [{"name": "f"}]}, "decode_tools")],
)
def test_a_wrong_argument_is_named(start, options, complaint):
    with pytest.raises(MessageError, match=complaint):
        start("window").call(**options)


def test_a_call_has_a_span_with_counts_and_no_content(start, monkeypatch):
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    conversation = start("compact")
    conversation.push(Message.user("The barn is locked."))
    with provider.get_tracer("test").start_as_current_span("request") as parent:
        call = conversation.call(instructions=RULES)
    call.finish(HELLO, usage=Usage(700, 500, 2))
    _, span = exporter.get_finished_spans()
    assert span.parent.span_id == parent.get_span_context().span_id
    assert span.attributes["haymow.cached_tokens"] == 500
    assert not any(word in span.to_json() for word in ("barn", "Hello", "Read each"))
