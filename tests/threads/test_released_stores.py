"""A store with summaries, a fork and a checkpoint, as 0.2.0 wrote it, opens whole and goes on."""

import pytest

import haymow
from haymow import Message, Threads, ToolCall, WithheldError
from haymow.threads import open_store, read_state
from support.stores import restore


@pytest.fixture
def threads(location):
    restore(location, "-with-summaries")
    stack = haymow.load(["redact", "compact"], env={"MAX_TOKENS": 600}, sandbox=False)
    with Threads(location, component=stack) as threads:
        yield threads


@pytest.mark.parametrize(("id", "length"), [("chat", 18), ("fork", 16)])
def test_its_history_summary_and_state_are_all_there(threads, location, id, length):
    thread = threads.open(id, scope="ada")
    history = thread.history()
    assert [history[0].text[:20], history[1].text] == ["I am ada@example.com", "Noted, [email-1]."]
    assert len(history) == {it.id: it.length for it in threads.list(scope="ada")}[id] == length
    assert "The north gate sticks. Write to [email-1]." in repr(thread.messages())
    assert "ada@" not in repr(thread.messages())
    assert (thread.metadata, read_state(thread)[1]) == ({"title": "Hay"}, {"tasks": ["bale"]})
    store = open_store(location, create=False)
    assert not store.pending_migration()
    store.close()


def test_it_takes_keys_and_calls_and_a_numbered_placeholder_is_never_a_value(threads):
    thread = threads.open("chat", scope="ada")
    for _ in range(2):
        thread.push(Message.user("Mail me."), key="a")
    call = thread.call()
    with pytest.raises(WithheldError):
        call.finish(Message.assistant(ToolCall(name="mail", arguments={"to": "[email-1]"})))
    assert call.finish(Message.assistant("Sent to [email-1]."))[0].text == "Sent to [email-1]."
    assert ([it.at for it in thread.calls()], len(thread.history())) == ([19], 20)
