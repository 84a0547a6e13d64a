"""A filter that does nothing to the view leaves reading to the host."""

import pytest

import haymow
from haymow import LimitError, Limits, Message
from haymow.host._runtime._stacking import InnerContexts
from support import guests
from support.built import built

pytestmark = pytest.mark.slow


def test_the_view_is_not_copied_through_the_filters(monkeypatch):
    monkeypatch.delattr(InnerContexts, "messages")
    redact = built("examples/redact")
    history = [Message.user(f"Question {n}") for n in range(6)]
    with haymow.load([redact, redact, "window"], env={"MAX_MESSAGES": "3"}).context() as context:
        for count, message in enumerate(history, 1):
            context.push(message)
            context.messages().clear()
            assert context.messages() == history[:count][-3:]


def test_the_inner_read_still_counts_towards_the_filters_timeout():
    inner = haymow.load(guests.keeper(messages=guests.LOOP), limits=Limits(timeout=600))
    context = haymow.load(built("examples/redact"), inner=inner, limits=Limits(timeout=2)).context()
    with pytest.raises(LimitError, match="more than 2 s"):
        context.messages()
    assert context.closed


def test_a_filter_does_not_see_the_secret_by_which_it_forwards():
    with haymow.load([built("tests/support/components/gate"), "in-memory"]).context() as context:
        context.push(Message.user("import os; self.say(dict(os.environ))", principal="test"))
        assert "{}" in [message.text for message in context.messages()]
