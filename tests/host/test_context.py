import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings, strategies as st

import haymow
from _haymow_wire import VERSIONS
from haymow import Blob, ClosedError, ContextError, Message, MessageError, TrapError
from support import guests
from support.strategies import messages

HI = Message.user("Hi")


@pytest.mark.parametrize("source", ["in-memory", "in-memory-0.0.60", *VERSIONS])
def test_any_message_comes_back_equal(source):
    component = haymow.load(guests.keeper(source) if source in VERSIONS else source)
    assert component.version == ("0.0.65" if source == "in-memory" else source[-6:])

    @settings(max_examples=25)
    @given(st.lists(messages, max_size=3))
    def check(history):
        with component.context() as context:
            context.extend(history)
            assert context.messages() == history

    check()


def test_a_dict_is_a_message():
    with haymow.load("in-memory").context() as context:
        context.push({"role": "user", "content": "Hi"})
        context.extend(iter([{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]))
        assert context.messages() == [HI, HI]


def test_an_invalid_message_leaves_the_context_untouched():
    with haymow.load(guests.keeper()).context() as context:
        with pytest.raises(MessageError, match=r"messages\[1\].*role"):
            context.extend([HI, {"role": "boss", "content": "Hi"}])
        with pytest.raises(MessageError, match="in a list"):
            context.extend(HI)
        with pytest.raises(MessageError):
            context.push("Hi")
        assert context.messages() == []


def test_changing_a_view_does_not_change_the_next(load):
    with load(guests.keeper()).context() as context:
        context.push(HI)
        context.messages().clear()
        assert context.messages() == [HI]


@pytest.mark.parametrize(
    ("number", "kind", "code"),
    [
        (0, haymow.UnexpectedMessageTypeError, "unexpected-message-type"),
        (1, haymow.PushError, "push-error"),
        (2, haymow.MessageNotFoundError, "message-not-found"),
        (3, ContextError, "unknown"),
    ],
)
def test_each_error_code_has_its_exception(load, number, kind, code):
    refusing = guests.keeper(push=guests.REFUSE, messages=guests.REFUSE, code=f"i32.const {number}")
    with load(refusing).context() as context:
        for call in (lambda: context.push(HI), context.messages):
            with pytest.raises(ContextError, match="not today") as caught:
                call()
            error = pickle.loads(pickle.dumps(caught.value))
            assert (type(error), error.code, error.data) == (kind, code, "not today")
        assert not context.closed


@pytest.mark.parametrize("before", [0, 3, 2000])
def test_extend_stops_at_the_first_refusal(load, before):
    with load(guests.moody()).context() as context:
        with pytest.raises(haymow.PushError) as caught:
            context.extend([HI] * before + [Message.user("!"), HI])
        assert caught.value.accepted == before
        assert context.messages() == [HI] * before


@pytest.mark.parametrize("broken", ["code", "data", "error_destructor"])
def test_a_broken_error_resource_still_gives_a_context_error(load, broken):
    context = load(guests.moody(**{broken: guests.TRAP})).context()
    with pytest.raises(ContextError, match="`error` resource is broken") as caught:
        context.extend([HI, Message.user("!")])
    assert caught.value.code == ("unknown" if broken == "code" else "push-error")
    assert caught.value.accepted == 1
    assert context.closed


def test_a_trap_closes_its_context_and_no_other(load):
    component = load(guests.moody())
    with component.context() as other, component.context() as context:
        other.push(HI)
        with pytest.raises(TrapError, match=r"crashed in push.*unreachable"):
            context.push(Message.user("#"))
        with pytest.raises(ClosedError):
            context.messages()
        assert other.messages() == [HI]


def test_closing_runs_the_destructor_once(load):
    context = load(guests.keeper(destructor=guests.TRAP)).context()
    with pytest.raises(TrapError, match="destructor"):
        context.close()
    context.close()
    with pytest.raises(ClosedError):
        context.extend([])


def test_a_crashing_destructor_does_not_hide_an_error_on_its_way(caplog):
    with pytest.raises(KeyError), haymow.load(guests.keeper(destructor=guests.TRAP)).context():
        raise KeyError
    assert "destructor" in caplog.text


def test_threads_can_share_a_context():
    def work(name):
        for index in range(100):
            context.push(Message.user(f"{name} {index}"))
            assert Message.user(f"{name} {index}") in context.messages()

    with haymow.load("in-memory").context() as context, ThreadPoolExecutor(4) as pool:
        list(pool.map(work, "abcd"))
        texts = [message.text for message in context.messages()]
    for name in "abcd":
        assert [text for text in texts if text[0] == name] == [f"{name} {i}" for i in range(100)]


@pytest.mark.slow
def test_200_mib_of_blobs_read_back_whole():
    history = [Message.user(Blob(data=os.urandom(4 << 20))) for _ in range(50)]
    with haymow.load("in-memory").context() as context:
        context.extend(history)
        for _ in range(2):
            is_whole = context.messages() == history
            assert is_whole


@pytest.mark.slow
def test_rereading_an_image_grows_no_memory():
    image = Message.user(Blob(data=os.urandom(1 << 20), mime_type="image/png"))
    with haymow.load("in-memory", limits=haymow.Limits(memory=64 << 20)).context() as context:
        context.push(image)
        assert all(context.messages() == [image] for _ in range(2000))
