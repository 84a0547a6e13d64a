"""The SDK inside a real component."""

import re

import pytest
from hypothesis import given, strategies as st

import haymow
from haymow import Message
from haymow.host._buffers._messages import to_wit
from haymow.host._component import stage_of
from support import strategies
from support.built import built

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def probe():
    return haymow.load(built("tests/support/components/probe"))


def order(code):
    return Message.user(code, principal="test")


def evaluate(probe, code, expression):
    with probe.context() as context:
        context.push(order(f"{code}\nself.say({expression})"))
        return context.messages()[0].text


@given(messages=st.lists(strategies.messages, max_size=3))
def test_a_message_that_a_policy_rebuilds_comes_back_equal(probe, messages):
    with probe.context() as context:
        context.extend(messages)
        assert context.messages() == messages


@pytest.mark.parametrize("name", ["in-memory", "in-memory-0.0.60"])
@given(data=st.data())
def test_the_reference_component_keeps_every_wit_value_exactly(name, data):
    component = haymow.load(name)
    raws = data.draw(st.lists(strategies.raw_messages(component.version), max_size=3))
    instance = stage_of(component).instantiate()
    handle = instance.new()
    instance.push(handle, raws)
    assert instance.read(handle) == raws
    instance.close()


def test_a_damaged_envelope_costs_only_what_it_held(probe):
    role, (text, (_, (_, content_type))) = to_wit(Message.user("Hi", labels=["a"]), "0.0.60")
    instance = stage_of(probe).instantiate()
    handle = instance.new()
    envelope = "text", ('{"v":1,"labels":[3],"extra":4}', content_type)
    instance.push(handle, [(role, (text, envelope))])
    assert instance.read(handle) == [(role, (text,))]
    instance.close()


@pytest.mark.parametrize("code", list(haymow.ErrorCode))
def test_reject_gives_the_host_the_matching_error_and_the_context_lives_on(probe, code):
    with probe.context() as context:
        with pytest.raises(haymow.ContextError) as caught:
            context.push(order(f"reject('not é\\ud83d', code={code.value!r})"))
        assert (caught.value.code, caught.value.data) == (code, "not é\ufffd")
        context.push(Message.user("Hi"))
        assert context.messages() == [Message.user("Hi")]


def test_a_read_can_be_rejected_too(probe):
    with probe.context() as context:
        context.push(order("self.messages = lambda: reject('gone', code='message-not-found')"))
        with pytest.raises(haymow.MessageNotFoundError, match="gone"):
            context.messages()


def test_a_bad_setting_is_refused_with_the_guests_reason():
    with pytest.raises(haymow.LoadError, match="LIMIT='-1' must be at least 0"):
        haymow.load(built("tests/support/components/probe"), env={"LIMIT": "-1"})


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        ("self.kept = None", "must return a list of messages"),
        ("self.kept = ['Hi']", "only haymow_guest.Message, not builtins.str"),
        ("1 / 0", r'policy.py", line \d+, in push[\s\S]*ZeroDivisionError'),
    ],
)
def test_a_bug_traps_with_a_traceback(probe, code, complaint):
    def use(context):
        context.push(order(code))
        context.messages()

    with probe.context() as context, pytest.raises(haymow.TrapError) as caught:
        use(context)
    assert re.search(complaint, caught.value.stderr)


def test_a_policy_is_destroyed_when_its_context_is_dropped(probe):
    instance = stage_of(probe).instantiate()
    handle = instance.new()
    code = "type(self).__del__ = lambda self: print('farewell', flush=True)"
    instance.push(handle, [to_wit(order(code), "0.0.60")])
    assert "farewell" not in instance.output
    instance.drop(handle)
    assert "farewell" in instance.output
    instance.close()


def test_modules_data_and_dependencies_are_bundled(probe):
    expected = ["Make hay while the sun shines.", "imported inside a function", ["a", "b", "c"]]
    assert evaluate(probe, "", "self.bundled()") == str(expected)


def test_what_the_standard_library_loads_late_is_there(probe):
    code = "from collections import Counter; from datetime import datetime"
    expression = (
        "[Counter('aab').most_common(1), datetime.strptime('2020', '%Y').year, "
        "'a'.encode('utf-16-le')]"
    )
    assert evaluate(probe, code, expression) == "[[('a', 2)], 2020, b'a\\x00']"
