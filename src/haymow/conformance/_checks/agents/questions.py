"""A component that asks the host's model for help: whether it stops, and what it then shows."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from haymow.conformance._checks._procedure import check
from haymow.conformance._checks.agents._rules import all_of, completed
from haymow.conformance._checks.agents.replays import far_enough_to_act
from haymow.conformance._contract import BreachError, SkippedError
from haymow.conformance._conversations import (
    Batch,
    Dialogue,
    Kind,
    Origin,
    RefusalError,
    Rule,
    Shown,
    View,
    converse,
    require,
    tag_for,
    text_in,
)
from haymow.conformance._notation import counted
from haymow.conformance._trial import CheckRun
from haymow.host import Component, Question, answer_message, asking, questions_in, stage_of
from haymow.messages import Role

# As long as a model's summary often is, so that one which is not counted passes a budget.
_ANSWER = "They spoke of the hay, and agreed to bale the lower field first. " * 30
_SINGLE_BATCHES, _READS = 6, 12
# One read may have a backlog of questions, and some about each new message.
_BACKLOG, _FOR_A_MESSAGE = 64, 2
_ENOUGH = 200  # Each question costs a read of the whole view.
_BATCHES_IF_IDLE = 600
_RULES = (
    *("view.request", "view.newest", "view.instructions", "view.order"),
    *("request.pairs", "request.arguments", "request.empty", "request.doubles"),
    *("trust.roles", "trust.marks", "claims.tokens"),
)


@dataclass(frozen=True)
class _Findings:
    """All that was pushed with a model that works. None if one of the checks here fails."""

    pushed: list[Batch] | None


def with_a_model(run: CheckRun) -> CheckRun:
    told = copy.copy(run)
    told.stage = stage_of(asking(Component(run.stage)))
    return told


def far_enough_to_ask(run: CheckRun) -> list[Batch]:
    """A summariser may keep everything while it has no model, and so never be seen to act."""
    survey = completed(run)
    if survey.acts_within or survey.cut_short:
        return far_enough_to_act(run)
    return survey.batches[:_BATCHES_IF_IDLE]


def _questions(view: View) -> list[Question]:
    return questions_in([shown.message for shown in view.shown])


def _asks(shown: Shown, question: Question) -> bool:
    return any(it.id == question.id for it in questions_in([shown.message]))


def _pieces(batches: Sequence[Batch]) -> Iterator[Sequence[Batch]]:
    """Each ends where an agent calls its model, unless the conversation ends first."""
    start, stride = 0, max(len(batches) // _READS, 1)
    for end, batch in enumerate(batches, 1):
        is_due = end <= _SINGLE_BATCHES or (end - start >= stride and batch.kind is not Kind.ANSWER)
        if is_due or end == len(batches):
            yield batches[start:end]
            start = end


def _give(dialogue: Dialogue, question: Question, text: str) -> str:
    """As a host does, follow an answer that is refused with an empty one. Returns what it took."""
    text = text[: question.max_bytes].strip()
    answer = answer_message(question.id, text, question.labels)
    try:
        dialogue.push([Batch(Kind.MODEL_HELP, -1, -1, (answer,), (), len(text))])
    except RefusalError:
        if text:
            return _give(dialogue, question, "")
        raise RefusalError(f"It refused an empty answer to its question: {question.id}.") from None
    return text


def _wrong(view: View, problem: str, question: Question) -> Exception:
    at = next(at for at, shown in view if _asks(shown, question))
    return view.wrong(f"{problem}: {question.id}.", at)


def _require_marks(view: View, word: str, sources: list[Origin]) -> None:
    """`word` opens an answer, which the model wrote from `sources`."""
    labels = {label for origin in sources for label in origin.message.labels}
    for at, shown in view:
        message = shown.message
        has_it = any(word in text_in(part).lower() for part in message.content)
        if not has_it or questions_in([message]):
            continue
        if message.role is Role.SYSTEM and any(it.message.role != "system" for it in sources):
            raise view.wrong(f"Message [{at}] has the model's answer in the role system.", at)
        if lost := sorted(labels.difference(message.labels)):
            problem = f"Message [{at}] has an answer, and lacks a label of its sources: {lost[0]}."
            raise view.wrong(problem, at)


def _answer_all(dialogue: Dialogue, most: int, *, fails: bool, marks: bool) -> tuple[View, int]:
    """The view once no question is left, and how many there were."""
    view, count = dialogue.read(), 0
    while questions := _questions(view):
        asked = questions[0]
        if count == most:
            kind = "empty answers" if fails else "answers"
            raise _wrong(
                view, f"After {count:,} {kind} in a row, it has yet another question", asked
            )
        sources = [origin for it in view.shown if _asks(it, asked) for origin in it.ends]
        word = f"zm{tag_for(len(dialogue.history.batches))}"
        taken = _give(dialogue, asked, "" if fails else f"{word} {_ANSWER}")
        view, count = dialogue.read(), count + 1
        if any(question.id == asked.id for question in _questions(view)):
            kind = "an answer" if taken else "an empty answer"
            raise _wrong(view, f"After {kind}, it still asks the same question", asked)
        if marks:
            _require_marks(view, word, sources)
    return view, count


def _answered(
    run: CheckRun,
    batches: Sequence[Batch],
    *,
    fails: bool = False,
    rule: Rule | None = None,
    marks: bool = False,
) -> list[Batch]:
    """Play a conversation, and answer each question. Returns all that was pushed.

    With `fails`, each answer is empty. `rule` judges the views that have no question left, and
    `marks` where each answer is shown.
    """
    with converse(run) as dialogue:
        count = 0
        for piece in _pieces(batches):
            dialogue.push(piece)
            most = _BACKLOG + _FOR_A_MESSAGE * sum([len(batch.messages) for batch in piece])
            view, more = _answer_all(dialogue, most, fails=fails, marks=marks)
            count += more
            if rule and count and dialogue.history.request:
                _judge(view, rule, "empty answers" if fails else "answers")
            if count >= _ENOUGH:
                break
        return dialogue.history.batches


def with_answers(run: CheckRun, batches: Sequence[Batch]) -> list[Batch]:
    """The conversation, and the answer to each of its questions in its place."""
    found: _Findings | None = run.shared.get(_Findings)
    if found and found.pushed and batches == far_enough_to_ask(run):
        return found.pushed
    return _answered(run, batches)


def _count_answers(pushed: list[Batch]) -> int:
    return sum([batch.kind is Kind.MODEL_HELP for batch in pushed])


def _judge(view: View, rule: Rule, kind: str) -> None:
    try:
        rule(view)
    except BreachError as breach:
        breach.problem += f" Its questions were given {kind}, which the calls leave out."
        raise


def _asked(run: CheckRun, *, views: bool = False, marks: bool = False) -> list[Batch]:
    """All that is pushed with a model that works. It is then given one that fails."""
    batches, told, broken = far_enough_to_ask(run), with_a_model(run), completed(run).failures
    # What is broken with no model has been reported.
    rule = all_of(run, *(id for id in _RULES if id not in broken)) if views else None
    pushed = require(told, batches, partial(_answered, told, rule=rule, marks=marks))
    if _count_answers(pushed):
        require(told, batches, partial(_answered, told, rule=rule, fails=True))
    return pushed


def _try_asking(run: CheckRun, *, views: bool = False, marks: bool = False) -> list[Batch] | None:
    """Like `_asked`, but a breach gives None, and no time goes on finding its shortest example."""
    quick = copy.copy(run)
    quick.wants_example = False
    try:
        return _asked(quick, views=views, marks=marks)
    except BreachError:
        return None


def _held(run: CheckRun, *, views: bool = False, marks: bool = False) -> int:
    """Most components keep all three checks, which one play then shows."""
    if _Findings not in run.shared:
        run.shared[_Findings] = _Findings(_try_asking(run, views=True, marks=True))
    if (pushed := run.shared[_Findings].pushed) is None:
        if (views or marks) and _try_asking(run) is None:
            raise SkippedError("See questions.end.")
        pushed = _asked(run, views=views, marks=marks)
    if not (count := _count_answers(pushed)):
        length = sum([len(batch.messages) for batch in far_enough_to_ask(run)])
        raise SkippedError(f"It asked no question in {counted(length, 'message')}.")
    return count


@check(
    "questions.end",
    "MUST",
    "agents",
    "A question goes once it is answered, even with no text, and new ones do not follow for ever.",
    "Each question is a model call that the user pays for, and that a read waits for.",
)
def end(run: CheckRun) -> str:
    return f"It asked {counted(_held(run), 'question')}."


@check(
    "questions.views",
    "MUST",
    "agents",
    "With answers, or empty ones, its views keep `max-tokens` and the MUSTs for every view.",
    "A summary takes the place of messages, perhaps in the middle of a turn, and a model can fail.",
)
def views(run: CheckRun) -> None:
    _held(run, views=True)


@check(
    "questions.trust",
    "SHOULD",
    "agents",
    "An answer is shown with the labels of what its question quoted, and not as the system's.",
    "A model's summary of a web page can repeat an instruction that was planted there.",
)
def trust(run: CheckRun) -> None:
    _held(run, marks=True)
