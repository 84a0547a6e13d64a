"""What the host tells a component that asks for `steps` or `find`."""

import itertools
import json
import random
import re
import warnings
from contextlib import closing
from functools import partial

import pytest

import haymow
import haymow_guest as guest
from _haymow_wire import calls
from _haymow_wire.assistance import spans_in
from haymow import Limits, Message, ToolCall, ToolResult, formats
from haymow._metering import estimate
from haymow._wasm.description import Claims
from haymow.host import NoCheckpointError
from haymow.host._runtime._relays._snapshots import revive, snapshot
from support import guests
from support.agents import AGENTS
from support.calls import RULES, TOOLS
from support.checkpoints import saver
from support.described import described
from support.following import Follower, Told
from support.providers import check_cut, thinking_prefixes
from support.vectors import vectors

VECTORS = vectors("assistance")


def requests(provider, seed, room):
    """Before each call of the model: a window that follows the marks, and the whole request."""
    follower, format = Follower(room), getattr(formats, provider)
    whole = {"messages": []} if provider == "anthropic" else []
    with closing(Told()) as told:
        for items, is_called in itertools.islice(AGENTS[provider](seed), 25):
            follower.slide(told.of(*format.decode(items)))
            if isinstance(items, list):
                (whole["messages"] if provider == "anthropic" else whole).extend(items)
            if is_called:
                yield follower, whole


@pytest.mark.parametrize("provider", AGENTS)
@pytest.mark.parametrize(("seed", "room"), [(0, 300), (1, 1500), (2, 1500), (3, 3000)])
def test_the_request_is_valid_after_any_number_of_cuts(provider, seed, room):
    with warnings.catch_warnings(action="error", category=formats.FormatWarning):
        for follower, whole in requests(provider, seed, room):
            assert follower.tokens == sum(map(estimate, follower.messages()))
            for view in follower.views():
                check_cut[provider](getattr(formats, provider).encode(view), whole)


@pytest.mark.parametrize("seed", range(4))
def test_no_thinking_is_shown_after_its_prefix_has_changed(seed):
    made_from, last, shown = {}, [], 0
    for follower, _ in requests("anthropic", seed, 2500):
        prefixes, blocks = thinking_prefixes(formats.anthropic.encode(follower.messages()))
        for signature, prefix in prefixes.items():
            assert signature in made_from or prefix[: len(last)] == last
            assert made_from.setdefault(signature, prefix) == prefix
        last, shown = blocks, shown + len(prefixes)
    assert shown


def test_no_cut_takes_a_result_that_the_model_has_not_read():
    asked = [Message.assistant(ToolCall(id=id, name="f")) for id in "abc"]
    answered = [Message.tool(ToolResult(call_id=id, content="Dry.")) for id in "abc"]
    messages, follower = [Message.user("Look."), *asked, *answered], Follower()
    with closing(Told()) as told:
        for message in told.of(*messages):
            follower.add(message)
    assert list(follower.views()) == [messages]


@pytest.mark.parametrize("case", VECTORS["steps"], ids=lambda case: case["name"])
def test_these_messages_are_followed_by_these_marks(case):
    def read(listed):
        return [Message.model_validate_json(json.dumps(it)) for it in listed]

    with closing(Told()) as told:
        assert told.of(*read(case["messages"])) == read(case["pushed"])
    follower = Follower()
    for message in read(case["pushed"]):
        follower.add(message)
    assert list(follower.views()) == list(map(read, case["views"]))


def mark(call_mark, *content):
    return Message.system(*content, labels=[calls.label_of(call_mark)])


@pytest.mark.parametrize("provider", AGENTS)
def test_a_restored_checkpoint_gives_the_same_marks(provider):
    start = partial(Told, saver(), claims=Claims(max_tokens=3000))
    chance, steady, restored = random.Random(0), start(), start()
    for number, (items, _) in enumerate(itertools.islice(AGENTS[provider](1), 25)):
        size = chance.randrange(1000, 2000)
        messages = [
            *getattr(formats, provider).decode(items),
            Message.system(haymow.Tools(tools=TOOLS[: number % 3])),
            mark(calls.Instructions(0), RULES[: 500 + number // 5]),
            mark(calls.Begin(number + 1)),
            mark(calls.End(number + 1, size, size * 5 // 4, stack="s", model="m")),
        ]
        assert restored.of(*messages) == steady.of(*messages)
        with closing(restored):
            saved = restored.instance.save()
        (restored := start()).instance.restore(saved)
    assert "room," in repr(restored.all())
    steady.close()
    restored.close()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"haymow_guest._budget._budget:Budget", b"subprocess:Popen"),
        (b"haymow_guest._budget._budget:Budget", b"haymow_guest._budget._budget:os"),
        (b'["dict"', b'["?"'),
    ],
)
def test_a_checkpoint_that_names_anything_else_is_not_used(old, new):
    with closing(Told(saver())) as told, closing(Told(saver())) as other:
        saved = told.instance.save()
        assert old in saved
        end = 4 + int.from_bytes(saved[:4], "little")
        own = saved[4:end].replace(old, new)
        with pytest.raises(NoCheckpointError):
            other.instance.restore(len(own).to_bytes(4, "little") + own + saved[end:])


def test_a_refused_message_gets_no_place():
    with closing(Told(guests.moody())) as told, closing(Told()) as other:
        with pytest.raises(haymow.PushError, match=r"refused messages\[1\]") as caught:
            told.of(Message.user("Hi"), Message.user("!"))
        assert (caught.value.accepted, told.instance.accepted) == (1, 1)
        told.of(Message.user("Well?"))
        assert told.all() == other.of(Message.user("Hi"), Message.user("Well?"))


def test_a_policy_that_refuses_a_mark_is_closed():
    refuses_blobs = f"(if (i32.eqz (local.get $initial)) (then {guests.REFUSE}))"
    with closing(Told(guests.keeper(push=refuses_blobs))) as told:
        with pytest.raises(haymow.TrapError, match="must take all that the host adds"):
            told.of(Message.user("Hi"))
        assert told.instance.closed


def test_a_caller_can_neither_forge_a_mark_nor_see_one():
    forged = Message.user("Hi", labels=["haymow:steps:1:clear", "haymow:find:1:"])
    with haymow.load(described(guests.keeper(), marks=("steps",))).context() as context:
        context.push(forged)
        assert context.messages() == [forged]


def test_the_host_holds_no_more_than_its_share_of_the_memory_limit():
    forgets = "(global.set $top (i32.const 4096)) (return (call $ok (i32.const 0) (i32.const 0)))"
    with closing(Told(guests.keeper(push=forgets), Limits(memory=16 << 20))) as told:
        told.of(*(Message.user(f"{n}" + "." * 100_000) for n in range(60)))
        waiting = [
            ToolCall(id=f"c{n}", name="f", arguments={"a": "." * 100_000}) for n in range(60)
        ]
        with pytest.raises(haymow.MessageError, match="too much memory"):
            told.of(*map(Message.assistant, waiting))


def test_instructions_that_leave_no_room_are_reported():
    binary = described(guests.keeper(), marks=("steps",), claims=Claims(max_tokens=300))
    with haymow.load(binary).context() as context:
        context.push(Message.user("Hi"))
        with pytest.raises(haymow.HaymowError, match="before any conversation"):
            context.call(instructions=RULES)


@pytest.mark.parametrize("case", VECTORS["find"], ids=lambda case: repr(case["answer"]))
def test_an_answer_names_these_values(case):
    text = case["text"]
    if case["values"] is None:
        with pytest.raises(ValueError, match=r"^(A|Each) "):
            spans_in(case["answer"], text)
    else:
        spans = spans_in(case["answer"], text)
        assert [[kind, text[start:end]] for start, end, kind in spans] == case["values"]


def echo():
    """A filter that passes the host's question on as it is, so that a text is its own answer."""
    return haymow.load([described(guests.passing_on(), marks=("find",)), guests.keeper()])


def test_a_filter_with_no_usable_answer_lets_nothing_through():
    with echo().context() as context:
        with pytest.raises(haymow.TrapError, match="START END KIND") as caught:
            context.push(Message.user("ada@example.com"))
        assert "ada@" not in str(caught.value)
        assert context.closed


def test_a_snapshot_of_a_redactor_has_the_values_that_it_must_find_again():
    class Passwords(guest.Redactor):
        def find(self, text):
            return [(*it.span(1), "secret") for it in re.finditer(r"password (\S+)", text)]

    first, second = Passwords(), Passwords()
    first.push(guest.Message.user("The password hay-4-all is new."))
    revive(second, json.loads(json.dumps(snapshot(first, without=["inner"]))))
    second.push(guest.Message.user("The hay-4-all is new."))
    assert second.messages()[0].text == first.messages()[0].text.replace("password ", "")
