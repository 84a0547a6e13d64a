"""The SDK's shortcuts: a filter leaves reading to the host, and a view comes as its changes."""

from contextlib import suppress

import pytest

import haymow
from haymow import ContextError, LimitError, Limits, Message, TrapError
from haymow.host._calls._bridged import View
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


def test_a_read_that_is_refused_behind_filters_is_not_tried_again(misdeeds):
    code = "say(0); len(say.__closure__[0].cell_contents.said) == 2 and reject('Not now.')"
    gate, inner = (
        built("tests/support/components/gate"),
        haymow.load(misdeeds, env={"MESSAGES": code}),
    )
    with haymow.load([gate, gate, inner]).context() as context:
        assert len(context.messages()) == 1
        with pytest.raises(ContextError, match=r"misdeeds.*Not now"):
            context.messages()
        assert len(context.messages()) == 3


def test_a_filter_does_not_see_the_secret_by_which_it_forwards():
    with haymow.load([built("tests/support/components/gate"), "in-memory"]).context() as context:
        context.push(Message.user("import os; self.say(dict(os.environ))", principal="test"))
        assert "{}" in [message.text for message in context.messages()]


def test_a_read_hands_over_only_what_is_new_and_recovers_from_an_interrupt(monkeypatch):
    history, sizes, following = (
        [Message.user(f"Question {n}") for n in range(40)],
        [],
        View.following,
    )

    def counted(*arguments):
        sizes.append(len((view := following(*arguments)).items))
        if len(sizes) == 3:
            raise KeyboardInterrupt
        return view

    monkeypatch.setattr(View, "following", counted)
    with haymow.load("in-memory").context() as context:
        for count in (10, 20, 30, 40):
            context.extend(history[count - 10 : count])
            with suppress(KeyboardInterrupt):
                assert context.messages() == history[:count]
        assert context.messages() == history
    assert sizes == [10, 11, 11, 40, 1]


@pytest.fixture
def obedient(misdeeds):
    """A context that runs each text, with its view as `view`."""
    env = {"CONSTRUCTOR": "view = say.__closure__[0].cell_contents.said", "PUSH": "exec(text)"}
    with haymow.load(misdeeds, env=env).context() as context:
        yield context


def test_a_view_may_be_shuffled_repeated_and_cut(obedient):
    view = []
    for code in (
        "say('a'); say('b'); say('c')",
        "view.reverse(); say('d')",
        "view.extend(view[1:]); say('a')",
        "del view[1:3]",
        "view.insert(0, view.pop())",
        "view.clear()",
        "say('b')",
    ):
        obedient.push(Message.user(code))
        exec(code, {"view": view, "say": view.append})
        assert [message.text for message in obedient.messages()] == view


@pytest.mark.parametrize("words", ["1", "-1", "0 0", "0 -2", "0 -1", "x", ""])
def test_changes_that_do_not_fit_the_last_view_close_the_context(obedient, words):
    secret = "sys.modules['haymow_guest._runtime'].ExportedContext.secret"
    obedient.push(Message.user(f"say({secret} + ' {words}')"))
    with pytest.raises(TrapError):
        obedient.messages()
    assert obedient.closed
