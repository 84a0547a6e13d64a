"""The budget covers the whole request, in the provider's own tokens."""

import logging
import re
from itertools import count, pairwise

import pytest

from haymow import ContextError, Message, Reasoning, ToolCall, ToolResult, Usage
from support.calls import RULES, TOOLS, estimated, work

pytestmark = pytest.mark.parametrize("policy", ["compact", "window"])


@pytest.mark.parametrize(("ratio", "unseen"), [(1, 0), (1.4, 0), (0.8, 0), (1.15, 1500)])
def test_requests_stay_within_the_budget_and_come_near_it(start, policy, ratio, unseen):
    conversation = start(policy, MAX_TOKENS=6000)
    counts = work(conversation, 120, lambda call: int(estimated(call) * ratio) + unseen)
    assert 5500 < max(counts) <= 6000
    assert 1 < sum(later < earlier for earlier, later in pairwise(counts)) < 20
    call = conversation.call(instructions=RULES, tools=TOOLS)
    assert call.tokens == pytest.approx(estimated(call) * ratio + unseen, rel=0.02)


LONG = "First.\n" + "The hay is dry.\n" * 5000 + "Last."
READ, WRITE = (ToolCall(id="c", name="f", arguments={"text": it}) for it in ("", LONG))


@pytest.mark.parametrize(
    "said",
    [
        [Message.user(LONG)],
        [Message.user(LONG), Message.assistant(READ), Message.tool(ToolResult(call_id="c"))],
        [Message.assistant(READ), Message.tool(ToolResult(call_id="c", content=LONG))],
        [Message.assistant(LONG, WRITE), Message.tool(ToolResult(call_id="c"))],
    ],
    ids=["a request", "the turn's request", "a result", "a call"],
)
@pytest.mark.parametrize("which", ["first", "next", "reshaped"])
def test_a_message_above_the_budget_is_shortened_and_says_so(start, policy, said, which):
    conversation, said = start(policy, MAX_TOKENS=3000), [Message.user("Go."), *said]
    if which == "next":
        work(conversation, 1)
    if which != "reshaped":
        conversation.extend(said)
    reshaped = said if which == "reshaped" else None
    call = conversation.call(instructions=RULES, tools=TOOLS, messages=reshaped)
    assert estimated(call) <= 3000
    texts = [it.text for message in call.messages for it in (message, *message.results)]
    assert any(re.search(r"(?s)First.*\[Shortened.*Last", text) for text in texts)
    assert not any("[" in it.arguments for message in call.messages for it in message.calls)


def test_a_step_that_cannot_be_shortened_is_refused_until_the_user_goes_on(start, policy):
    secret = {"openai_responses": {"$opens": {"id": "rs", "encrypted_content": "QUJD" * 9000}}}
    conversation = start(policy, MAX_TOKENS=1000)
    thought = Message.assistant(Reasoning(text="", extra=secret), READ)
    conversation.push(Message.user("Go."))
    conversation.call().finish(thought)
    conversation.push(Message.tool(ToolResult(call_id="c")))
    with pytest.raises(ContextError, match="Raise MAX_TOKENS"):
        conversation.call()
    if policy == "window":
        assert thought in conversation.messages()
    conversation.push(Message.user("Try again."))
    assert estimated(conversation.call()) <= 1000


def test_with_no_budget_set_the_conversation_has_the_default_beside_the_instructions(start, policy):
    default = {"window": 8000, "compact": 32000}[policy]
    conversation, said = start(policy), Message.user("hay " * (default // 2))
    conversation.push(said)
    assert conversation.call(instructions="rules " * default).messages[1:] == [said]


@pytest.mark.parametrize("unseen", [0, 5000])
def test_the_default_holds_when_the_text_gets_denser_than_it_was(start, policy, unseen):
    default = {"window": 8000, "compact": 32000}[policy]
    conversation, counts = start(policy), []
    for number in range(60):
        word = "hay" if number < 15 else "oat"  # The provider counts each oat twice.
        conversation.push(Message.user(f"{word} " * (default // 30)))
        call = conversation.call()
        counts.append(estimated(call) + sum(it.text.count("oat") for it in call.messages))
        call.finish(Message.assistant("Noted."), usage=Usage(counts[-1] + unseen, model="m"))
    assert 0.9 * default < max(counts) < 1.04 * default


def test_instructions_that_do_not_fit_are_named_and_cost_the_conversation_nothing(start, policy):
    conversation = start(policy, MAX_TOKENS=1000)
    said = [Message.user("hay " * 200), Message.assistant("Dry."), Message.user("Bale it.")]
    conversation.extend(said)
    figures = (
        r"takes 1,\d{3} tokens .* MAX_TOKENS is 1,000: \d+ for the instructions, \d+ for the t"
    )
    with pytest.raises(ContextError, match=figures):
        conversation.call(instructions=RULES, tools=TOOLS)
    assert conversation.call(instructions="Be brief.").messages[1:] == said


@pytest.mark.parametrize("absurd", [0, 1, 40, -5, 10**6, 10**9, 10**30, float("nan")])
@pytest.mark.parametrize("every", [1, 5])
def test_an_absurd_count_does_no_harm(start, policy, absurd, every):
    conversation, sizes, numbers = start(policy, MAX_TOKENS=4000), [], count()

    def counted(call):
        sizes.append(estimated(call))
        return absurd if next(numbers) % every == 0 else sizes[-1]

    work(conversation, 50, counted)
    assert 3500 < max(sizes[10:]) <= 4000


def test_the_budget_holds_for_each_of_two_models(start, policy):
    conversation, counts = start(policy, MAX_TOKENS=5000), []
    for seed in range(30):
        ratio, model = (1.4, "dense") if seed % 2 else (0.9, "plain")
        counts += work(
            conversation, 3, lambda it, r=ratio: int(estimated(it) * r), seed=seed, model=model
        )
    assert 4500 < max(counts) <= 5000


def test_after_too_long_the_request_is_smaller_and_stays_so(start, policy):
    conversation, refusals = start(policy, MAX_TOKENS=32000), 0
    for number in range(150):
        conversation.push(Message.user(f"Field {number}: " + "the hay is dry. " * 20))
        call = conversation.call(instructions=RULES)
        while estimated(call) > 4000:
            call, refusals = call.too_long(), refusals + 1
        assert call.messages[-1].text.startswith(f"Field {number}: ")
        call.finish(Message.assistant("Noted."), usage=Usage(estimated(call)))
    assert refusals == 1


def test_a_retry_loop_ends_and_the_conversation_goes_on(start, policy):
    conversation = start(policy, MAX_TOKENS=8000)
    work(conversation, 20)

    def retry():
        call = conversation.call(instructions=RULES, tools=TOOLS)
        while True:
            call = call.too_long()

    with pytest.raises(ContextError, match="can make no smaller request"):
        retry()
    assert max(work(conversation, 50, seed=1)) > 7000


def test_a_changed_prompt_drops_the_thinking_that_was_bound_to_the_old(start, policy):
    conversation = start(policy)
    thinking = Reasoning(text="Hm.", extra={"anthropic": {"signature": "c2ln"}})
    conversation.push(Message.user("Dry?"))
    conversation.call(instructions="It is 9:00.").finish(Message.assistant(thinking, "Yes."))
    conversation.push(Message.user("Sure?"))
    assert thinking in conversation.call(instructions="It is 9:00.").messages[2].content
    assert conversation.call(instructions="It is 9:01.").messages[2] == Message.assistant("Yes.")


def test_a_leading_system_message_is_replaced_by_a_new_version_and_by_no_other(start, policy):
    conversation, other = start(policy, MAX_TOKENS=2000), Message.system("The user is on a phone.")
    for day in (1, 2, 3, 3, 4, 1):
        dated = Message.system(f"Today is 2026-03-0{day}. {RULES}")
        conversation.extend([dated, Message.user("Go on."), Message.assistant("Done.")])
        view = conversation.messages()
        assert [view[0]] == [it for it in view if it.role == "system"] == [dated]
    conversation.push(other)
    assert [it for it in conversation.messages() if it.role == "system"] == [dated, other]


def test_each_edit_is_logged_once_and_counted_in_its_calls_record(start, policy, caplog):
    caplog.set_level(logging.INFO, "haymow")
    conversation = start(policy, MAX_TOKENS=3000)
    counts = work(conversation, 60)
    edits = [record.edit for record in caplog.records if hasattr(record, "edit")]
    shrunk = [later < earlier for earlier, later in pairwise([0, *counts])]
    assert [bool(record.edits) for record in conversation.calls()] == shrunk
    assert len(edits) == sum(record.edits for record in conversation.calls()) > 3
    assert all(it["before"] > it["after"] and "messages " in it["what"] for it in edits)
    assert "hay" not in str(edits).replace("haymow", "")


@pytest.mark.parametrize("odd", [2, 3, 6])
def test_one_odd_count_never_has_a_call_refused(start, policy, odd):
    conversation = start(policy, MAX_TOKENS=2500)
    work(conversation, 1, lambda call: estimated(call) * odd)
    assert 2200 < max(work(conversation, 30, seed=1)) <= 2500


def test_instructions_that_fit_only_our_estimate_are_refused_once_two_counts_agree(start, policy):
    with pytest.raises(ContextError, match="before any conversation"):
        work(start(policy, MAX_TOKENS=2000), 3, lambda call: int(estimated(call) * 1.5))
