"""The built-in `window`. The same source is also run as plain Python, against a model of it."""

import gc
import itertools
import random

import pytest

import haymow
import haymow_guest as guest
from haymow import Blob, Message, Opaque, Reasoning, Tool, ToolCall, ToolResult, Tools
from support.policies import Window, started, to_guest, to_host

SYSTEM, USER = Message.system("Be brief."), Message.user("Bale the field.")


def call(id, name="f"):
    return Message.assistant(ToolCall(id=id, name=name))


def result(id, text="done", name=""):
    return Message.tool(ToolResult(call_id=id, name=name, content=text))


def view(messages, **settings):
    env = {name: str(value) for name, value in settings.items()}
    with haymow.load("window", env=env).context() as context:
        context.extend(messages)
        return context.messages()


def test_it_keeps_8000_tokens_by_default_and_evicts_the_oldest():
    messages = [Message.user("hay " * 90, principal=str(index)) for index in range(200)]
    each = guest.estimate_tokens(to_guest(messages[:1]))
    fit = 8000 // each
    assert view(messages[:fit]) == messages[:fit]
    assert view(messages[: fit + 1]) == messages[: fit + 1][-(4000 // each) :]
    assert view(messages, EVICT_TO=8000) == messages[-fit:]
    assert view(messages, MAX_MESSAGES=3) == messages[-3:]
    assert view(messages[:3], MAX_TOKENS=each * 3 - 1, MAX_MESSAGES=3) == messages[2:3]


def test_what_it_always_keeps_stays_in_order_whatever_the_budget():
    tools, later = Message.user(Tools(tools=[Tool(name="f")])), Message.system("Later.")
    old, newest = Message.assistant("Old."), Message.assistant("Newest.")
    messages = [SYSTEM, tools, Message.user("First."), old, USER, later, old, newest]
    assert view(messages, MAX_TOKENS=1) == [SYSTEM, tools, USER, later, newest]


def test_after_200_tool_rounds_the_request_and_the_newest_rounds_stay():
    rounds = [m for n in range(200) for m in (call(f"c{n}"), result(f"c{n}", "hay " * 100))]
    kept = view([SYSTEM, USER, *rounds])
    assert 50 < len(kept) < 400
    assert kept == [SYSTEM, USER, *rounds[2 - len(kept) :]]
    assert kept[2].role == "assistant"


@pytest.mark.parametrize("ids", [("a", "b"), ("", "")], ids=["ids", "no ids"])
def test_a_call_and_its_results_stay_or_go_together(ids):
    both = Message.assistant(*(ToolCall(id=id, name="f") for id in ids))
    messages = [USER, both, *map(result, ids), Message.assistant("Done.")]
    assert view(messages, MAX_MESSAGES=5) == messages
    assert view(messages, MAX_MESSAGES=4) == [USER, messages[-1]]
    assert view(messages[:-1], MAX_MESSAGES=1) == messages[:-1]


def test_an_evicted_call_comes_back_with_its_late_result():
    messages = [call("slow"), *[Message.assistant("Waiting.")] * 5, USER]
    assert call("slow") not in view(messages, MAX_MESSAGES=3)
    assert view([*messages, result("slow")], MAX_MESSAGES=3) == [call("slow"), USER, result("slow")]


def test_a_late_call_brings_back_the_request_that_its_turn_opened_with():
    first, waiting = Message.user("Start the baler."), Message.assistant("Waiting.")
    messages = [first, call("slow"), waiting, USER, waiting]
    assert view(messages, MAX_MESSAGES=2) == [USER, waiting]
    late = view([*messages, result("slow")], MAX_MESSAGES=2)
    assert late == [first, call("slow"), USER, result("slow")]


def test_a_request_stays_for_as_long_as_any_of_its_turn_does():
    answer, latest = Message.assistant("Dry."), Message.user("Bale it?")
    messages = [USER, call("a"), result("a"), answer, latest]
    assert view(messages, MAX_MESSAGES=4) == [USER, answer, latest]
    assert view(messages, MAX_MESSAGES=2) == [latest]


def test_with_evict_to_it_evicts_in_blocks_and_grows_between_them():
    window, views = started(Window, MAX_TOKENS=1000, EVICT_TO=400), [[]]
    for number in range(100):
        window.push(guest.Message.user(f"{number} " + "hay " * 40))
        views.append(window.messages())
    cuts = [now for last, now in itertools.pairwise(views) if now[:-1] != last]
    assert 4 < len(cuts) < 12
    assert all(300 < guest.estimate_tokens(cut) <= 400 for cut in cuts)
    assert 900 < max(map(guest.estimate_tokens, views)) <= 1000


@pytest.mark.parametrize("rules", [1, 700])
def test_by_default_it_evicts_half_of_what_the_instructions_leave(rules):
    system = guest.Message.system("hay " * rules)
    window, views = started(Window, [system], MAX_TOKENS=1000), [[system]]
    for number in range(100):
        window.push(guest.Message.user(f"{number} " + "hay " * 10))
        views.append(window.messages())
    cuts = [now for last, now in itertools.pairwise(views) if now[:-1] != last]
    half = (1000 + guest.estimate_tokens(system)) // 2
    assert 1 < len(cuts) < 20
    assert all(half - 20 < guest.estimate_tokens(cut) <= half for cut in cuts)


def test_an_eviction_takes_out_the_thinking_that_it_makes_invalid():
    thinking = Reasoning(text="Hm.", extra={"anthropic": {"signature": "c2ln"}})
    turns = [USER, Message.assistant(thinking, "Dry."), Message.user("Bale it?")] * 2
    assert view(turns) == turns
    assert view(turns, MAX_MESSAGES=4)[-3:] == [USER, Message.assistant("Dry."), turns[-1]]


def test_evict_to_cannot_be_above_the_budget():
    with pytest.raises(haymow.LoadError, match="EVICT_TO=9000 must be at most MAX_TOKENS"):
        view([USER], EVICT_TO=9000)


def test_photos_are_evicted_by_their_bytes_long_before_their_tokens():
    photo = guest.Message.user(guest.Blob(data=bytes(4 << 20), mime_type="image/jpeg"))
    assert len(started(Window, [photo] * 60, MAX_TOKENS=100_000).messages()) <= 5
    assert len(started(Window, [photo] * 60, MAX_BYTES=9 << 20).messages()) == 2


def test_a_compaction_that_anthropic_signed_comes_first():
    block = {"type": "compaction", "content": "The hay is in.", "signature": "c2ln"}
    summary = Message.assistant(Opaque(extra={"anthropic": block}))
    messages = to_guest([SYSTEM, USER, call("a"), result("a"), summary, USER])
    assert to_host(started(Window, messages).messages()) == [SYSTEM, summary, USER]


def test_results_in_a_user_message_do_not_displace_the_users_request():
    carried = Message.user(ToolResult(call_id="a", content="done"))
    answer = Message.assistant("Done.")
    assert view([USER, call("a"), carried, answer], MAX_MESSAGES=2) == [USER, answer]


def test_reasoning_stays_with_what_it_led_to():
    thought = Message.assistant(Reasoning(text="Hm."))
    step = [thought, call("a"), call("b"), result("a"), result("b")]
    assert view([USER, *step], MAX_MESSAGES=2) == [USER, *step]


def test_reasoning_stays_with_a_call_that_a_remark_comes_before():
    thought, remark = Message.assistant(Reasoning(text="Hm.")), Message.assistant("Let me look.")
    step = [thought, remark, call("a"), result("a")]
    assert view([USER, *step], MAX_MESSAGES=2) == [USER, *step]
    assert view([USER, thought, remark, remark], MAX_MESSAGES=2) == [USER, remark]


@pytest.mark.parametrize(
    ("asked", "key", "answered", "reference"),
    [
        ("mcp_approval_request", "id", "mcp_approval_response", "approval_request_id"),
        ("local_shell_call", "call_id", "local_shell_call_output", "id"),
    ],
)
def test_a_providers_own_requests_are_paired_by_id(asked, key, answered, reference):
    a, b = (Message.assistant(Opaque(extra={"x": {"type": asked, key: id}})) for id in "ab")
    to_a, to_b = (
        Message.tool(Opaque(extra={"x": {"type": answered, reference: id}})) for id in "ab"
    )
    assert view([USER, a, b, to_a, to_b], MAX_MESSAGES=1) == [USER, b, to_b]
    assert view([USER, a, call("c"), result("c"), to_a], MAX_MESSAGES=1) == [USER, a, to_a]


def test_a_providers_own_output_stays_with_its_request():
    request = Message.assistant(Opaque(extra={"x": {"type": "local_shell_call"}}))
    output = Message.tool(Opaque(extra={"x": {"type": "local_shell_call_output"}}))
    assert view([USER, request, output], MAX_MESSAGES=1) == [USER, request, output]


def test_a_large_image_evicts_nothing_by_itself():
    image = Message.user(Blob(data=random.Random(1).randbytes(2 << 20), mime_type="image/png"))
    messages = [USER, Message.assistant("Show me."), image, Message.assistant("Wet.")]
    assert view(messages) == messages


@pytest.mark.parametrize("name", ["MAX_TOKENS", "MAX_MESSAGES", "EVICT_TO", "MAX_BYTES"])
@pytest.mark.parametrize("value", ["8k", "0"])
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(haymow.LoadError, match=f"{name}='{value}'"):
        view([USER], **{name: value})


@pytest.mark.slow
def test_it_frees_what_it_evicts():
    batch = [USER, call("a"), result("a", "x" * (1 << 20)), Message.user(Blob(data=bytes(1 << 20)))]
    with haymow.load("window", limits=haymow.Limits(memory=128 << 20)).context() as context:
        for _ in range(150):
            context.extend(batch)
        assert context.messages()[-1] == batch[-1]


def conversation(seed, *, systems):
    """Endless, with parallel, late, repeated and missing results, and results without calls."""
    chance, waiting = random.Random(seed), []
    for number in itertools.count():
        text, roll = f"{number} " + "x" * chance.randrange(200), chance.random()
        if roll < 0.3:
            ids = [f"{number}-{index}" for index in range(chance.randint(1, 3))]
            waiting = waiting[-6:] + ids
            yield guest.Message.assistant(text, *(guest.ToolCall(id=id, name="f") for id in ids))
        elif roll < 0.7:
            ids = chance.sample(waiting, min(len(waiting), chance.choice([1, 1, 1, 2]))) or ["none"]
            waiting = [id for id in waiting if id not in ids]
            yield guest.Message.tool(*(guest.ToolResult(call_id=id, content=text) for id in ids))
        elif roll < 0.72 and systems:
            yield guest.Message.system(text)
        else:
            yield guest.Message(role=chance.choice(["user", "assistant"]), content=text)


def ids_in(message):
    return {call.id for call in message.calls} | {r.call_id for r in message.results} - {"none"}


@pytest.mark.parametrize("seed", range(30))
def test_its_promises_hold_after_every_push(monkeypatch, seed):
    max_tokens, max_messages = random.Random(seed).choice([(1, 99), (400, 99), (9999, 8)])
    monkeypatch.setenv("MAX_TOKENS", str(max_tokens))
    monkeypatch.setenv("MAX_MESSAGES", str(max_messages))
    window, pushed, ids = Window(), [], []
    for message in itertools.islice(conversation(seed, systems=True), 120):
        window.push(message)
        pushed.append(message)
        ids.append(ids_in(message))
        positions = {id(message): at for at, message in enumerate(pushed)}
        kept = [positions[id(message)] for message in window.messages()]
        assert kept == sorted(set(kept))

        needed = {at for at, message in enumerate(pushed) if message.role == "system"}
        needed |= {*[at for at, m in enumerate(pushed) if m.role == "user"][-1:], len(pushed) - 1}
        assert with_partners(needed, ids) <= set(kept) == with_partners(set(kept), ids)
        fits = len(kept) <= max_messages and guest.estimate_tokens(window.messages()) <= max_tokens
        # A step that stays also holds the request of its turn.
        assert fits or all(
            pushed[at].role == "user" for at in set(kept) - with_partners(needed, ids)
        )


def with_partners(positions, ids):
    while True:
        wanted = set().union(*(ids[at] for at in positions))
        grown = positions | {at for at, mine in enumerate(ids) if mine & wanted}
        if grown == positions:
            return positions
        positions = grown


@pytest.mark.slow
def test_it_holds_no_more_after_100_000_messages_than_after_10_000():
    window, messages = Window(), conversation(1, systems=False)

    def objects_after(count):
        for message in itertools.islice(messages, count):
            window.push(message)
        return len(gc.get_objects())

    gc.disable()  # What is evicted must go at once, not at the collector's leisure.
    try:
        early = objects_after(10_000)
        assert objects_after(90_000) < early + 2000
    finally:
        gc.enable()
