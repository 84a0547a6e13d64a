import os
import time

import pytest
from hypothesis import given, settings, strategies as st

import haymow
from haymow import Blob, LimitError, Limits, Message
from support import guests
from support.strategies import messages
from support.timing import ROOMY, SOON

HI = Message.user("Hi")
FILTER = guests.passing_on()


@pytest.mark.parametrize("outer", ["0.0.60", "0.0.65"])
@pytest.mark.parametrize("inner", ["0.0.60", "0.0.62", "0.0.65"])
def test_any_message_passes_through_a_stack_of_any_versions(outer, inner):
    component = haymow.load(guests.passing_on(outer), inner=guests.keeper(inner))

    @settings(max_examples=10)
    @given(st.lists(messages, max_size=3))
    def check(history):
        with component.context() as context:
            context.extend(history)
            assert context.messages() == history

    check()


def test_filters_stack_on_filters_and_carry_large_blobs():
    history = [Message.user(Blob(data=os.urandom(4 << 20))), HI]
    with haymow.load(FILTER, inner=haymow.load(FILTER, inner="in-memory")).context() as context:
        context.extend(history)
        is_whole = context.messages() == history
    assert is_whole


def test_a_filter_needs_an_inner_component():
    with pytest.raises(haymow.LoadError, match="is a filter"):
        haymow.load(FILTER)


def test_the_inner_components_errors_reach_the_filter():
    inner = guests.moody(code="i32.const 2", messages=guests.REFUSE)
    with haymow.load(FILTER, inner=inner).context() as context:
        for _ in range(150):
            with pytest.raises(haymow.MessageNotFoundError) as caught:
                context.extend([HI, Message.user("!")])
            assert (caught.value.data, caught.value.accepted) == ("not today", 1)
        with pytest.raises(haymow.MessageNotFoundError):
            context.messages()


def test_a_message_too_large_for_the_inner_component_is_refused():
    inner = haymow.load(guests.keeper(), limits=Limits(message_size=100))
    with haymow.load(FILTER, inner=inner).context() as context:
        with pytest.raises(haymow.PushError, match="message_size"):
            context.push(Message.user("x" * 200))
        assert context.messages() == []


@pytest.mark.parametrize(
    ("text", "kind"), [("#", haymow.TrapError), ("~", LimitError), ("%", LimitError)]
)
def test_an_inner_crash_closes_the_stack(text, kind):
    limits = Limits(timeout=ROOMY, memory=64 << 20)
    context = haymow.load(FILTER, inner=guests.moody(), limits=limits).context()
    with pytest.raises(kind) as caught:
        context.push(Message.user(text))
    assert type(caught.value) is kind
    assert context.closed


def test_a_broken_inner_error_closes_the_stack():
    context = haymow.load(FILTER, inner=guests.moody(data=guests.TRAP)).context()
    with pytest.raises(haymow.PushError):
        context.push(Message.user("!"))
    assert context.closed


def test_time_in_the_inner_component_counts_for_the_filter():
    patient = haymow.load(guests.moody(), limits=Limits(timeout=60))
    context = haymow.load(FILTER, inner=patient, limits=Limits(timeout=ROOMY)).context()
    began = time.thread_time()
    with pytest.raises(LimitError, match=f"{ROOMY} s"):
        context.push(Message.user("~"))
    assert time.thread_time() - began < SOON


def test_closing_runs_the_inner_destructor():
    context = haymow.load(FILTER, inner=guests.keeper(destructor=guests.TRAP)).context()
    with pytest.raises(haymow.TrapError, match="destructor"):
        context.close()


@pytest.mark.slow
def test_the_inner_component_inherits_no_variables(misdeeds):
    env = {"MESSAGES": "say('leaked')"}
    with haymow.load(FILTER, env=env, inner=misdeeds).context() as context:
        assert context.messages() == []
