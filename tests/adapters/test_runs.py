"""Nothing is lost, stored twice or brought back, by any adapter or by `turns`."""

import asyncio
import json

import pytest

import haymow
from haymow import Message, Threads
from haymow.threads import open_store
from support.frameworks import ADDRESS, FRAMEWORKS, Call, Turns, as_look_up

AGENTS = {**FRAMEWORKS, "turns": Turns}
EXAMPLES = [("system", "Count."), ("user", "a b"), ("assistant", "2")]


@pytest.fixture(params=AGENTS)
def make(request):
    return AGENTS[request.param]


@pytest.fixture
def agent(make):
    return make()


def turn(agent, *args, **options):
    return asyncio.run(agent.turn(*args, **options))


def said(threads):
    return [message.text for message in threads.open("t").history() if message.text]


def then(action, *steps):
    """A script whose model does something before it replies."""
    action()
    yield from steps


def chat(agent, threads, exchanges, *, keep=None, history=()):
    """Talk as a front end does: it sends the texts that it has shown, and knows no ids or tools."""
    history = list(history)
    for number, (prompt, answer) in enumerate(exchanges):
        script = [[Call(f"c{number}")], answer] if number == 1 else [answer]
        requests = turn(agent, threads, prompt, script, history=history[-keep if keep else 0 :])
        history += [("user", prompt), ("assistant", answer)]
    return requests, history


@pytest.mark.parametrize("recreated", [False, True], ids=["gone", "begun again"])
def test_a_run_whose_thread_is_deleted_in_a_tool_raises_and_stores_nothing(
    agent, threads, recreated
):
    async def erase():
        threads.delete("t")
        if recreated:
            threads.open("t", create=True)

    with pytest.raises(haymow.ThreadNotFoundError):
        turn(agent, threads, ADDRESS, [[Call("c1")], "Done."], as_look_up(erase))
    assert [info.length for info in threads.list()] == [0] * recreated


# The Agents SDK's model reads its script before the run.
DURING_A_CALL = [name for name in AGENTS if not name.startswith("openai")]


@pytest.mark.parametrize("make", DURING_A_CALL, indirect=True)
def test_a_run_whose_thread_is_deleted_in_its_last_call_raises_and_stores_nothing(agent, threads):
    with pytest.raises(haymow.ThreadNotFoundError):
        turn(agent, threads, ADDRESS, then(lambda: threads.delete("t"), "Done."))
    assert list(threads.list()) == []


@pytest.mark.parametrize("make", DURING_A_CALL, indirect=True)
def test_a_prompt_that_is_cleared_during_its_run_stays_cleared(agent, threads, thread):
    with pytest.raises(haymow.ConflictError, match="may repeat them"):
        turn(agent, threads, ADDRESS, then(thread.clear, "Done."))
    assert said(threads) == []


def test_the_next_run_on_a_deleted_thread_has_nothing_of_the_one_that_failed(agent, threads):
    async def erase():
        threads.delete("t")

    turn(agent, threads, ADDRESS, [ADDRESS])
    with pytest.raises(haymow.ThreadNotFoundError):
        turn(agent, threads, ADDRESS, [[Call("c1", ADDRESS)], "Done."], as_look_up(erase))
    requests = turn(agent, threads, "Hello", ["Hi."])
    assert [message.text for message in threads.open("t").history()] == ["Hello", "Hi."]
    assert ADDRESS not in json.dumps(requests)


@pytest.mark.parametrize("keep", [None, 2, 3], ids=["all", "an exchange", "from an answer"])
def test_a_history_that_is_sent_with_each_request_is_stored_once(agent, threads, keep):
    exchanges = [("yes", "Sure?"), ("Find Ada.", "Found."), ("yes", "Sure?"), ("yes", "Sure?")]
    [request], _ = chat(agent, threads, exchanges, keep=keep)
    assert said(threads) == [text for exchange in exchanges for text in exchange]
    assert agent.outline(request).count("user") == 4


NOT_AUTOGEN = [name for name in AGENTS if name != "autogen"]


# AutoGen passes on every message of a task as a user's, so only the words tell.
@pytest.mark.parametrize("make", NOT_AUTOGEN, indirect=True)
def test_examples_that_are_built_for_each_run_are_stored_once(agent, threads):
    for prompt, answer in ("a b", "2"), ("a", "1"), ("a", "1"):
        turn(agent, threads, prompt, [answer], history=EXAMPLES)
    assert said(threads) == ["Count.", "a b", "2", "a b", "2", "a", "1", "a", "1"]


def test_a_resent_history_does_not_bring_back_what_was_erased(agent, threads, thread):
    _, history = chat(agent, threads, [(ADDRESS, "Noted."), ("Two", "b"), ("Three", "c")])
    thread.erase(ADDRESS)
    turn(agent, threads, "Four", ["d"], history=history)
    assert said(threads) == ["[erased]", "Noted.", "Two", "b", "Three", "c", "Four", "d"]


def test_a_message_that_was_never_stored_is_never_dropped(agent, threads):
    turn(agent, threads, "ok", ["Done."])
    history = [
        ("user", "Cancel 77"),
        ("assistant", "Sure?"),
        ("user", "ok"),
        ("assistant", "Done."),
    ]
    turn(agent, threads, "Which?", ["77."], history=history)
    assert said(threads) == ["ok", "Done.", *(text for _, text in history), "Which?", "77."]


def test_an_edited_question_is_added_and_the_history_before_it_is_not(agent, threads):
    _, history = chat(agent, threads, [("One", "a"), ("Two", "b")])
    chat(agent, threads, [("Too", "c")], history=history[:2])
    turn(
        agent, threads, "Three", ["d"], history=[*history[:2], ("user", "Too"), ("assistant", "c")]
    )
    assert said(threads) == ["One", "a", "Two", "b", "Too", "c", "Three", "d"]


def test_a_request_that_is_sent_again_after_a_failure_is_stored_once(agent, threads):
    _, history = chat(agent, threads, [("One", "a")])
    with pytest.raises(Exception):  # noqa: B017, PT011 - each model runs dry in its own way.
        turn(agent, threads, "Two", [], history=history)
    assert said(threads) == ["One", "a", "Two"]
    [request] = turn(agent, threads, "Two", ["b"], history=history)
    assert said(threads) == ["One", "a", "Two", "b"]
    assert agent.outline(request) == ["user", "assistant", "user"]


def test_an_exchange_that_only_shares_words_with_the_thread_is_stored(agent, threads):
    for prompt, answer in ("yes", "Sure?"), ("no", "Done."):
        turn(agent, threads, prompt, [answer])
    turn(agent, threads, "Next", ["Fine."], history=[("user", "yes"), ("assistant", "Done.")])
    assert said(threads)[4:] == ["yes", "Done.", "Next", "Fine."]


@pytest.mark.parametrize("make", [name for name in FRAMEWORKS if name != "autogen"], indirect=True)
def test_a_sub_agent_on_the_same_thread_stores_nothing(make, threads):
    async def delegate():
        for _ in range(2):
            inner.extend(await make().turn(threads, "Sub task", [[Call("s1")], "Sub answer"]))

    inner, agent = [], make()
    requests = turn(agent, threads, "Go.", [[Call("c1")], "Done."], as_look_up(delegate))
    assert agent.outline(inner[-1])[-3:] == ["user", "call s1", "result s1"]
    assert agent.outline(requests[-1]) == ["user", "call c1", "result c1"]
    turn(agent, threads, "More.", ["Fine."])
    assert said(threads) == ["Go.", "Done.", "More.", "Fine."]


class CountingStore:
    def __init__(self):
        self.inner, self.rows_read = open_store(":memory:"), 0
        for name in "create", "update", "delete", "list", "read_state", "write_state":
            setattr(self, name, getattr(self.inner, name))

    def read(self, *arguments):
        snapshot = self.inner.read(*arguments)
        self.rows_read += len(snapshot.rows) if snapshot else 0
        return snapshot


@pytest.mark.filterwarnings("ignore::haymow.formats.FormatWarning")
@pytest.mark.parametrize(
    ("make", "history"),
    [
        *((name, ()) for name in AGENTS),
        *((name, EXAMPLES) for name in AGENTS),
    ],
    indirect=["make"],
)
def test_a_turn_does_not_read_the_journal_again(agent, history):
    store, window = CountingStore(), haymow.load("window", env={"MAX_MESSAGES": "8"})
    with Threads(store, component=window) as threads:
        threads.open("t", create=True).extend([Message.user("q"), Message.assistant("a")] * 300)
        turn(agent, threads, "One", ["a"], history=history)
        store.rows_read = 0
        turn(agent, threads, "Two", [[Call("c1")], "b"], history=history)
    store.inner.close()
    assert store.rows_read < 300


@pytest.mark.filterwarnings("ignore::haymow.formats.FormatWarning")
@pytest.mark.parametrize("make", NOT_AUTOGEN, indirect=True)
def test_a_first_turn_with_one_new_message_reads_only_the_journals_end(agent):
    store, window = CountingStore(), haymow.load("window", env={"MAX_MESSAGES": "8"})
    with Threads(store, component=window) as threads:
        threads.open("t", create=True).extend([Message.user("q"), Message.assistant("a")] * 300)
        store.rows_read = 0
        turn(agent, threads, "One", [[Call("c1")], "a"])
    store.inner.close()
    assert store.rows_read < 300
