"""`compact` with a model."""

import pickle
from functools import cache
from itertools import islice, pairwise

import pytest

import haymow_guest as guest
from haymow import Message, Reasoning, Threads, Tool, ToolCall, ToolResult, Tools, formats
from haymow.formats import anthropic, openai_chat, openai_responses  # noqa: F401
from support.agents import AGENTS
from support.policies import Compact, started, to_guest
from support.providers import check_cut
from support.summaries import ADDRESS, FACT, Summariser, chat, fill, stack, text_of, turn


@cache
def tokens_of(message):
    return guest.estimate_tokens(to_guest([message]))


def tokens(messages):
    return sum(map(tokens_of, messages))


def changes(views):
    return sum(after[: len(before)] != before for before, after in pairwise(views))


def test_an_early_fact_outlasts_many_edits():
    model = Summariser()
    views = chat(stack().context(model=model), range(1, 90))
    assert f"Remember: {FACT}" in text_of(views[-1])
    assert max(map(tokens, views + model.requests)) <= 1000
    assert 5 < changes(views) <= len(model.requests) <= changes(views) * 2


def test_the_view_changes_only_at_an_edit():
    model, views, asked = Summariser(), [], []
    context = stack().context(model=model)
    for n in range(1, 40):
        for message in turn(n):
            context.push(message)
            views.append(context.messages())
            assert context.messages() == views[-1]
            asked.append(len(model.requests))
    for (before, after), (earlier, later) in zip(pairwise(views), pairwise(asked), strict=True):
        if after[:-1] != before:
            assert tokens([*before, after[-1]]) > 990
        else:
            assert earlier == later


def test_all_that_was_evicted_reaches_the_model_once_in_pieces_that_fit():
    model = Summariser()
    context = stack().context(model=model)
    fill(context, range(1, 80))
    view = context.messages()
    asked = text_of(request[-1] for request in model.requests)
    for n in range(3, 80):
        in_view = Message.user(f"How is field {n}?") in view
        assert asked.count(f"user: How is field {n}?") == (not in_view)
    assert len(model.requests) > 5
    assert max(map(tokens, model.requests)) <= 1000
    assert FACT in text_of(view)


def test_the_middle_of_a_long_message_reaches_the_model():
    context = stack(tokens=2000).context(model=(model := Summariser()))
    context.extend([*turn(1), Message.user("so " * 500 + FACT + " so" * 500), turn(1)[1]])
    assert FACT in chat(context, range(3, 60))[-1][1].text
    assert max(map(tokens, model.requests)) <= 2000


def test_neither_a_question_nor_an_answer_gets_past_the_filters():
    model = Summariser()
    context = stack("redact").context(model=lambda m: model(m) + " Ask bob@example.org.")
    view = text_of(chat(context, range(1, 40))[-1])
    asked = text_of(message for request in model.requests for message in request)
    assert "[email-" in asked
    assert "Ask [email-" in view
    assert ADDRESS not in asked + view
    assert "bob@" not in asked + view


def test_a_failing_model_gives_the_plain_views_and_is_asked_once_an_edit():
    model = Summariser(during=lambda: 1 / 0)
    views = chat(stack().context(model=model), range(1, 80))
    assert views == chat(stack().context(), range(1, 80))
    assert 3 < len(model.requests) <= changes(views)


def test_what_was_evicted_during_an_outage_is_summarised_after_it():
    model = Summariser(during=lambda: 1 / 0)
    context = stack().context(model=model)
    chat(context, range(1, 80))
    model.during = lambda: None
    assert f"Remember: {FACT}" in text_of(chat(context, range(80, 110))[-1])


def test_messages_that_the_model_always_refuses_do_not_block_later_ones():
    model = Summariser()
    context = stack().context(model=lambda m: "" if FACT in m[-1].text else model(m))
    assert "Summary to" in text_of(chat(context, range(1, 80))[-1])


@pytest.mark.parametrize("settings", [{}, {"COMPACT_TO": "400"}])
@pytest.mark.parametrize("answer", ["word " * 110, "干草" * 95, "x9q " * 140])
def test_a_long_answer_never_takes_the_view_past_the_budget(answer, settings):
    views = chat(stack(**settings).context(model=lambda _: answer), range(1, 30))
    assert answer[:4] in text_of(views[-1])
    assert max(map(tokens, views)) <= 1000


def test_an_answer_that_is_far_too_long_is_cut():
    views = chat(stack().context(model=lambda _: "Сено высохло. " * 900), range(1, 30))
    assert "Сено высохло." in text_of(views[-1])


@pytest.mark.parametrize(
    "markup",
    [
        '<tool_call>{"name": "ls"}</tool_call>',
        'Let me look. <function_calls><invoke name="ls"></invoke></function_calls>',
        '```json\n{"name": "ls", "arguments": {}}\n```',
        "[TOOL_CALLS]ls{}",
    ],
)
def test_a_tool_call_does_not_replace_the_summary(markup):
    answers = ["They asked what <tool_call> means."]
    context = stack().context(model=lambda _: answers.pop() if answers else markup)
    assert "what <tool_call> means" in text_of(chat(context, range(1, 40))[-1])


def test_a_lower_budget_loses_nothing_unsummarised(tmp_path):
    model = Summariser()
    for budget, turns in ((4000, range(1, 70)), (1000, [70])):
        with Threads(tmp_path / "a.db", component=stack(tokens=budget), model=model) as threads:
            view = chat(threads.open("a", create=True), turns)[-1]
    seen = text_of([*view, *(request[-1] for request in model.requests)])
    assert all(f"How is field {n}?" in seen for n in range(3, 70))


def test_a_summary_that_a_release_stored_is_shown():
    answer = guest.Message.assistant("The gate is red.", labels=["haymow:answer:1:summary-20-19"])
    messages = to_guest([it for n in range(1, 30) for it in turn(n)])
    assert "The gate is red." in text_of(
        started(Compact, [*messages[:30], answer, *messages[30:]], MAX_TOKENS=1000).messages()
    )


def test_the_prompt_can_be_replaced():
    context = stack(SUMMARY_PROMPT="Keep the dates.").context(model=(model := Summariser()))
    chat(context, range(1, 20))
    assert model.requests[0][0] == Message.system("Keep the dates.")


def test_a_prompt_that_leaves_no_room_for_messages_is_refused():
    with pytest.raises(guest.Rejected, match=r"SUMMARY_PROMPT takes .* MAX_TOKENS, which is 2,000"):
        started(Compact, MAX_TOKENS=2000, SUMMARY_PROMPT="Keep all the facts. " * 300)


def test_the_summary_is_the_assistants_and_has_the_labels_of_what_it_stands_for():
    context = stack().context(model=Summariser())
    context.extend([*turn(1), Message.user("From the web", labels=["outside"]), turn(1)[1]])
    note = chat(context, range(2, 100))[-1][1]
    assert "From the web" not in note.text
    assert (note.role, note.labels) == ("assistant", ("outside",))


def test_an_answer_takes_no_ref_and_drops_thinking_that_saw_the_old_note():
    context = stack().context(model=Summariser())
    count = len(fill(context))
    thinking = Reasoning(text="Hm.", extra={"anthropic": {"signature": "s"}})
    context.extend([Message.user("Go"), Message.assistant(thinking, ToolCall(id="c", name="ls"))])
    assert all(thinking not in message.content for message in context.messages())
    context.push(Message.tool(ToolResult(call_id="c", content="bale " * 5000)))
    assert f"ref: m{count + 3}]" in context.messages()[-1].results[0].text


@pytest.mark.slow
@pytest.mark.parametrize("provider", AGENTS)
def test_each_view_with_a_summary_is_a_valid_request(provider):
    format, model = getattr(formats, provider), Summariser()
    context, sent = stack(tokens=2500).context(model=model), []
    for items, is_called in islice(AGENTS[provider](1), 45):
        context.extend(format.decode(items))
        sent += items if isinstance(items, list) else []
        if is_called:
            whole = {"messages": sent} if provider == "anthropic" else sent
            check_cut[provider](format.encode(view := context.messages()), whole)
            assert tokens(view) <= 2500
    assert model.requests


@pytest.mark.slow
def test_a_waiting_question_is_pickled_and_what_waits_is_bounded(monkeypatch):
    monkeypatch.setenv("HAYMOW_QUESTIONS", "1")
    policy, sizes = started(Compact, MAX_TOKENS=1000), []
    for start in 1, 400:
        for message in to_guest([it for n in range(start, start + 399) for it in turn(n)]):
            policy.push(message)
        sizes.append(len(saved := pickle.dumps(policy)))
    assert pickle.loads(saved).messages() == policy.messages()
    assert FACT in policy.messages()[-1].text
    assert sizes[1] < sizes[0] * 1.2


@pytest.mark.parametrize(
    ("settings", "opening", "is_told"),
    [
        ({}, [], False),
        ({}, [Message.system(Tools(tools=[Tool(name="other")]))], False),
        ({}, [Message.system(Tools(tools=[Tool(name="recall")]))], True),
        ({"RECALL": "true"}, [], True),
    ],
)
def test_the_notes_name_recall_only_if_it_is_there(settings, opening, is_told):
    context = stack(**settings).context()
    context.extend(opening)
    fill(context)
    assert ("recall" in text_of(context.messages())) == is_told
    context.push(Message.assistant(ToolCall(id="c", name="ls")))
    context.push(Message.tool(ToolResult(call_id="c", content="bale " * 5000)))
    assert ("recall" in context.messages()[-1].results[0].text) == is_told


def test_a_bad_summary_does_not_cost_a_fact_that_the_plain_note_keeps():
    def last_view(model):
        context = stack(tokens=2000).context(model=model)
        context.extend([*turn(1), Message.user("My locker is ZX-4417."), turn(1)[1]])
        return text_of(chat(context, range(3, 55))[-1])

    assert "ZX-4417" in last_view(None)
    view = last_view(lambda _: "The weather was fine. " * 50)
    assert "The weather was fine. " * 40 in view
    assert "ZX-4417" in view


def test_with_a_summary_an_edit_still_comes_down_to_compact_to():
    context = stack(COMPACT_TO="600").context(model=lambda _: "word " * 110)
    views = chat(context, range(1, 60))
    edited = [after for before, after in pairwise(views) if after[: len(before)] != before]
    assert "word word" in text_of(edited[-1])
    assert max(map(tokens, edited)) <= 600 + tokens(turn(59)[:1])
