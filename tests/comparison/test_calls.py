"""A comparison replays whole calls: their times, instructions and tools, and the real task."""

import json

import pytest

import haymow
import haymow_guest
from haymow import Message, Threads, Tool, Usage
from haymow._comparison import notes
from haymow._metering import estimate
from haymow._transcripts import format_transcript
from haymow.formats import openai_chat
from haymow.threads import export_rows
from support import guests
from support.corpus import assistant, user
from support.recordings import CONVERSATION, compared, step, words

SCHEMA = {"type": "object", "properties": {}}
TOOLS = [Tool(name="mow", description="Cuts a field. " * 40, input_schema=SCHEMA)]
DEFINITIONS = estimate(Message.system(haymow.Tools(tools=TOOLS)))


class Watcher(haymow_guest.Context, calls=True):
    """Shows a word for each second of the pause before a call."""

    def __init__(self):
        self.budget = haymow_guest.Budget(1000)

    def push(self, message):
        self.budget.take(message, haymow_guest.Steps())

    def messages(self):
        return [haymow_guest.Message.user("tick " * self.budget.idle_seconds)]


@pytest.fixture
def saved(tmp_path):
    def save(messages=CONVERSATION, **fields):
        (path := tmp_path / "run.json").write_text(json.dumps({"messages": messages, **fields}))
        return path

    return save


def at_seconds(*times):
    return [{"at": 2 * n + 1, "time": 1_780_000_000 + time} for n, time in enumerate(times)]


# The requests have 6, 29 and 40 tokens.
@pytest.mark.parametrize(
    ("options", "cached", "expired"),
    [({}, 6, 1), ({"cache_ttl": 60}, 0, 2), ({"cache_ttl": 0}, 35, 0)],
)
def test_the_cache_expires_in_a_pause(saved, options, cached, expired):
    path = saved(calls=at_seconds(0, 300, 601))
    result = haymow.compare(path, [guests.keeper()], tokenizer=words, **options)
    assert result.baseline.cached_share == result.policies[0].cached_share == cached / 75
    assert (result.timed_calls, result.expired_calls) == (3, expired)


def test_a_policy_is_told_the_recorded_times(saved):
    watcher = haymow.load(Watcher, sandbox=False)
    timed = haymow.compare(saved(calls=at_seconds(0, 5, 405)), [watcher], tokenizer=words)
    untimed = haymow.compare(saved(), [watcher], tokenizer=words)
    assert timed.policies[0].tokens - untimed.policies[0].tokens == 400


def test_reported_tokens_are_set_beside_the_count_of_the_same_calls(saved):
    result = haymow.compare(saved(calls=[{"at": 3, "input_tokens": 58}]), [], tokenizer=words)
    assert (result.reported_calls, result.reported_tokens, result.counted_tokens) == (1, 58, 29)
    assert "2.00 times the 29" in " ".join(notes(result))


def test_instructions_and_tools_are_counted_and_take_from_the_budget(saved):
    chat = [user("Mow the north field. " * 10), assistant("It is mown. " * 10)] * 12
    system = "Be brief. " * 50
    beside = estimate(Message.system(system)) + DEFINITIONS
    window = haymow.load("window", env={"MAX_TOKENS": 800}, sandbox=False)
    bare = haymow.compare(saved(chat), [])
    path = saved(chat, system=system, tools=openai_chat.encode_tools(TOOLS))
    result = haymow.compare(path, [guests.keeper(), window])
    keeper, windowed = result.policies
    assert keeper.tokens == result.baseline.tokens == bare.baseline.tokens + 12 * beside
    assert keeper.relative_cost == 1
    assert beside < windowed.peak_tokens <= 800


def test_a_thread_and_its_export_have_each_calls_instructions_tools_and_usage(tmp_path):
    window, sizes = haymow.load("window", sandbox=False), []
    with Threads(":memory:", component=window) as threads:
        thread = threads.create()
        for instructions in ("Be brief.", "Be brief.", "Be very thorough."):
            thread.push(Message.user("Mow the north field."))
            call = thread.call(instructions=instructions, tools=TOOLS)
            call.finish(Message.assistant("Mown."), usage=Usage(200))
            sizes.append(DEFINITIONS + sum(map(estimate, call.messages)))
        result = haymow.compare(thread, [window])
        (tmp_path / "t.json").write_text(format_transcript(export_rows(thread), "haymow"))
    assert result == haymow.compare(tmp_path / "t.json", [window])
    assert (result.baseline.tokens, result.reported_tokens) == (sum(sizes), 600)
    assert (result.timed_calls, result.policies[0].relative_cost) == (3, 1)
    assert result.baseline.cached_share == (sizes[0] + DEFINITIONS) / sum(sizes)


def test_hidden_values_count_as_held_and_their_placeholders_are_the_same_in_every_run():
    chat = [user("Write to ada@example.com about it"), *step("a", "ok", to="ada@example.com")]
    stack = haymow.load(["redact", "window"], sandbox=False)

    def run():
        seen = []
        chats = [[*chat, assistant("Sent.")]]
        return haymow.compare(chats, [stack], tokenizer=lambda t: seen.append(t) or 1), seen

    (result, texts), again = run(), run()
    assert (result, texts) == again
    assert sum("[email-" in text for text in texts) == 2
    assert (result.names_needed, result.policies[0].recall, result.policies[0].task) == (1, 1, 1)


@pytest.mark.parametrize(
    "opening",
    [
        [user("# AGENTS.md instructions for /farm\n\nUse tabs.")],
        [user("<environment_context>/barn</environment_context>")],
        [user("<command-name>/clear</command-name>\n<command-args></command-args>")],
        [user("Hi"), assistant("Hello")],
        step("a", "A sub-agent's log may open like this."),
    ],
)
def test_the_task_is_what_the_user_asked_for(opening):
    def first_and_last(history):
        return history[:1] + history[-1:]

    task = user("<system-reminder>It is June.</system-reminder> Mow the north field.")
    chat = [*opening, task, assistant("Now?"), user("yes"), assistant("Mown.")]
    result = compared({"c": chat}, first_and_last)
    assert (result.baseline.task, result.policies[0].task) == (1, 0.5)
