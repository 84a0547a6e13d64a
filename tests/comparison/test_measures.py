"""`haymow.compare`, against figures that are worked out by hand."""

import asyncio
import dataclasses
import gc
import json
import weakref

import pytest
import tiktoken

import haymow
import haymow_guest
from haymow import Blob, Message, MessageError, PushError, Threads, TrapError
from haymow._comparison import Recording
from haymow.formats import anthropic, openai_chat, openai_responses
from support import guests, logs
from support.corpus import assistant, user
from support.recordings import CONVERSATION, LINE, compared, step, words

# With 3 for framing and 1 for the role, the messages take 6, 6, 17, 6 and 5 tokens.
REQUESTS = [6, 29, 40]


@pytest.fixture(scope="module")
def keeper():
    return haymow.load(guests.keeper())


def last_two(history):
    return history[-2:]


def last_three(history):
    return history[-3:]


def test_keeping_everything_reads_each_request_from_the_cache_in_the_next(keeper):
    result = haymow.compare([CONVERSATION], {"mine": keeper}, tokenizer=words)
    assert dataclasses.asdict(result.policies[0]) == {
        "name": "mine",
        "tokens": sum(REQUESTS),
        "cached_share": (6 + 29) / sum(REQUESTS),
        "relative_cost": 1,
        "usd": None,
        "peak_tokens": 40,
        "recall": 1,
        "quotes": 1,
        "task": 1,
        "repairs": 0,
    }
    assert dataclasses.replace(result.baseline, name="mine") == result.policies[0]
    assert (result.calls, result.names_needed, result.quotes_needed) == (3, 3, 1)


def test_a_sliding_window_misses_the_cache_and_forgets():
    (found,) = compared({"c": CONVERSATION}, last_two).policies
    assert (found.tokens, found.cached_share, found.peak_tokens) == (6 + 23 + 11, 0, 23)
    assert found.relative_cost == pytest.approx(40 * 1.25 / (35 * 0.1 + 40 * 1.25))
    assert (found.recall, found.quotes, found.task, found.repairs) == (1 / 3, 0, 1 / 3, 0)


@pytest.mark.parametrize("task", ["Fix the build", "修复登录页面的错误"])
@pytest.mark.parametrize("opening", ["Hello, how are you today?", "Salut"])
@pytest.mark.parametrize("reply", ["yes", "Yes, that sounds good to me, please go ahead."])
def test_the_task_is_the_first_request_of_substance(opening, task, reply):
    def without_task(history):
        return [message for message in history if message.text != task]

    chat = [user(opening), assistant("Hi."), user(task), assistant("Now?"), user(reply)]
    chat += [*step("a", "ok"), user("Thanks, that is all I needed."), assistant("Bye.")]
    assert compared({"c": chat}, without_task).policies[0].task == 0


def test_an_answer_to_the_agents_question_is_not_the_task():
    task = "I want to cancel my flight to Oslo."
    chat = [user(task), assistant("Your id?"), user("Sure, my user id is mia_li_3668.")]
    chat += [*step("a", "ok"), assistant("Done.")]
    found = compared({"c": chat}, lambda history: [it for it in history if it.text != task])
    assert found.policies[0].task == 0


def test_the_cache_does_not_reach_from_one_conversation_to_the_next():
    once, twice = compared({"a": CONVERSATION}), compared({"a": CONVERSATION, "b": CONVERSATION})
    assert twice.baseline == dataclasses.replace(once.baseline, tokens=2 * once.baseline.tokens)


def test_a_request_that_parts_a_call_from_its_result_is_measured_as_repaired():
    def no_results(history):
        return [message for message in history if not message.results]

    orphans, unanswered = compared({"c": CONVERSATION}, last_three, no_results).policies
    assert (orphans.repairs, unanswered.repairs) == (1, 2)
    assert orphans.peak_tokens == words("Result from a tool:") + 17 + 6 + 5


def test_a_recordings_own_faults_are_not_held_against_a_policy():
    interrupted = [user("Go"), step("a", "")[0], user("Stop"), assistant("Stopped")]
    assert compared({"c": interrupted}, list).policies[0].repairs == 0


@pytest.mark.parametrize("format", [anthropic, openai_responses])
def test_a_response_is_one_call_in_any_format(format):
    chat = openai_chat.decode(logs.CHAT + CONVERSATION)
    items = anthropic.encode(chat)["messages"] if format is anthropic else format.encode(chat)
    same, other = compared({"c": chat}), compared({"c": items})
    assert (other.calls, other.names_needed) == (same.calls, same.names_needed) == (5, 3)


def test_two_answers_in_a_row_are_two_calls():
    chat = [user("Go"), assistant("One"), step("a", "")[0], assistant("Three")]
    assert compared({"c": chat}).calls == 3


def test_another_image_is_a_miss_and_an_image_is_not_free():
    def swap_image(history):
        return [Message.user(Blob(data=bytes(len(history))))]

    (found,) = compared({"c": CONVERSATION}, swap_image).policies
    assert found.cached_share == 0
    assert found.peak_tokens > 100


def test_the_default_count_is_the_one_that_policies_budget_with(keeper):
    view = openai_chat.decode(CONVERSATION[:5])
    guests_view = [haymow_guest.Message.from_json(m.model_dump_json()) for m in view]
    result = haymow.compare([CONVERSATION], [keeper])
    assert result.policies[0].peak_tokens == haymow_guest.estimate_tokens(guests_view)


def test_a_tokenizer_is_named_by_its_encoding_or_its_model(monkeypatch):
    ranks = {bytes([byte]): byte for byte in range(256)}
    by_byte = tiktoken.Encoding(
        "o200k_base", pat_str=r"(?s).", mergeable_ranks=ranks, special_tokens={"<|end|>": 256}
    )
    monkeypatch.setitem(tiktoken.registry.ENCODINGS, "o200k_base", by_byte)
    for name in ("o200k_base", "GPT-4o"):
        result = haymow.compare([[user("<|end|>"), assistant("Ho")]], [], tokenizer=name)
        assert (result.tokenizer, result.baseline.tokens) == (
            "o200k_base",
            3 + len("user\n<|end|>\n"),
        )


@pytest.mark.parametrize(
    ("options", "read", "write", "usd_per_million"),
    [
        ({"prices": "claude-sonnet-4-5"}, 0.1, 1.25, 3),
        ({"prices": "openai:gpt-4o"}, 0.5, 1, 2.5),
        ({"prices": "gpt-4o", "cache_read": 0}, 0, 1, 2.5),
        ({"prices": "gpt-4"}, 1, 1, 30),
    ],
)
def test_a_models_name_gives_the_prices(options, read, write, usd_per_million):
    result = haymow.compare([CONVERSATION], [], tokenizer=words, **options)
    assert (result.cache_read, result.cache_write) == (read, write)
    assert result.baseline.usd == pytest.approx((35 * read + 40 * write) * usd_per_million / 1e6)


def test_files_folders_threads_and_lists_can_be_mixed(keeper, tmp_path, caplog):
    (tmp_path / "a.json").write_text(json.dumps(CONVERSATION))
    (tmp_path / "b.json").write_text("{")
    messages = openai_chat.decode(CONVERSATION)
    with Threads(":memory:", component=keeper) as threads:
        thread = threads.create()
        thread.extend(messages)
        sources = iter([tmp_path, str(tmp_path / "a.json"), thread, messages, CONVERSATION])
        result = haymow.compare(sources, [guests.keeper()], tokenizer=words)
    assert (result.conversations, result.policies[0].tokens) == (5, 5 * sum(REQUESTS))
    assert result.skipped == [f"{tmp_path / 'b.json'}, line 1: the JSON is cut short."]
    assert "b.json" in caplog.text


def test_finished_conversations_are_let_go(keeper, tmp_path):
    def conversations():
        for _ in range(6):
            gc.collect()
            alive = weakref.WeakSet(it for it in gc.get_objects() if type(it) is Recording)
            most.append(len(alive))
            yield CONVERSATION

    most = []
    haymow.compare(conversations(), [keeper], html=tmp_path / "report.html")
    assert max(most) - most[0] == 1


def test_an_async_thread_is_a_conversation():
    async def compare():
        async with haymow.AsyncThreads(":memory:", component=guests.keeper()) as threads:
            thread = await threads.create()
            await thread.extend(openai_chat.decode(CONVERSATION))
            return await asyncio.to_thread(haymow.compare, thread, [], tokenizer=words)

    assert asyncio.run(compare()).baseline.tokens == sum(REQUESTS)


def test_a_summariser_in_place_of_a_models_name_is_refused():
    with pytest.raises(TypeError, match="calls no model"):
        haymow.compare([CONVERSATION], [], prices=lambda messages: "A summary.")


@pytest.mark.parametrize(("text", "error"), [("! no", PushError), ("# crash", TrapError)])
def test_a_policy_that_fails_is_named_with_the_message(text, error, tmp_path):
    failing = [user("Hi"), assistant("Ho"), user(text), assistant("Oh")]
    with pytest.raises(error, match="The policy moody failed at conversation 2, message 3: "):
        haymow.compare([CONVERSATION, failing], {"moody": guests.moody()}, html=tmp_path / "r")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("conversations", "error"),
    [
        ([], "no model call"),
        ([[user("Hi")]], "no model call"),
        ([[assistant("Hi")]], "no model call"),
        ([Message.user("Hi")], "conversation 1: Expected a list of messages"),
        (CONVERSATION, "conversation 1: Expected a list of messages"),
    ],
)
def test_nothing_to_replay_is_an_error(conversations, error):
    with pytest.raises(MessageError, match=error):
        haymow.compare(conversations, [])


@pytest.mark.parametrize("number", ["", "    12\t", "    12→"])
def test_a_line_is_quoted_without_the_number_that_a_viewer_gave_it(number):
    steps = [*step("a", number + LINE), *step("b", "sunny"), *step("c", "ok", old=LINE)]
    result = compared({"c": [user("Edit"), *steps]}, last_two)
    assert (result.quotes_needed, result.policies[0].quotes) == (1, 0)
