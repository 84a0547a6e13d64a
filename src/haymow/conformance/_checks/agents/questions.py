"""A component that asks the host's model for help: whether it stops, and what it then shows."""

import copy
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from haymow.conformance._checks._procedure import check
from haymow.conformance._checks.agents._rules import all_of, completed, unbroken
from haymow.conformance._checks.agents.replays import difference, far_enough_to_act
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
_ANSWER_WORD = re.compile(r"\bzm[a-z]{4}\b")
_SINGLE_BATCHES, _READS = 6, 16
# One read may have a backlog of questions, and some about each new message.
_BACKLOG, _FOR_A_MESSAGE = 64, 2
_ENOUGH = 200  # Each question costs a read of the whole view.
_BATCHES_IF_IDLE = 600
_FAILS_EVERY, _LATE_EVERY = 3, 4  # A model that works also fails at times, or answers late.
_SUMMARY_BYTES = 200  # A shorter answer may be a title or a verdict, which no view need show.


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


def _require_labels(view: View, word: str, sources: list[Origin]) -> None:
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


def _answers_in(messages: list[Shown]) -> set[str]:
    texts = (text_in(part) for it in messages if not it.is_as_pushed for part in it.message.content)
    return {word for text in texts for word in _ANSWER_WORD.findall(text.lower())}


def _without_questions(view: View) -> list[Shown]:
    return [shown for shown in view.shown if not questions_in([shown.message])]


class _Model:
    """Answers the questions of one conversation. With `fails`, each answer is empty."""

    def __init__(self, dialogue: Dialogue, *, fails: bool, views: bool, labels: bool) -> None:
        self.count = 0
        self.summaries = 0  # Answers about messages that had left the view.
        self.was_shown = False
        self._dialogue, self._fails, self._views, self._labels = dialogue, fails, views, labels

    def answer_all(self, most: int) -> View:
        """Return the view once no question is left."""
        view, last = self._dialogue.read(), self.count + most
        while questions := _questions(view):
            if self.count == last:
                kind = "empty answers" if self._fails else "answers"
                problem = f"After {most:,} {kind} in a row, it has yet another question"
                raise _wrong(view, problem, questions[0])
            view = self._answer(view, questions[0])
        return view

    def _answer(self, before: View, asked: Question) -> View:
        self.count += 1
        prompt = [shown for shown in before.shown if _asks(shown, asked)]
        sources = [origin for shown in prompt for origin in shown.ends]
        word = f"zm{tag_for(len(self._dialogue.history.batches))}"
        fails = self._fails or self.count % _FAILS_EVERY == 0
        taken = _give(self._dialogue, asked, "" if fails else f"{word} {_ANSWER}")
        view = self._dialogue.read()
        if any(question.id == asked.id for question in _questions(view)):
            kind = "an answer" if taken else "an empty answer"
            raise _wrong(view, f"After {kind}, it still asks the same question", asked)
        shown = _without_questions(view)
        had, has = _answers_in(_without_questions(before)), _answers_in(view.shown)
        if taken and asked.max_bytes >= _SUMMARY_BYTES:
            self.summaries += any(all(it not in each.ends for each in shown) for it in sources)
        self.was_shown |= word in has or any(word in it.message.text for it in shown)
        if self._views and not taken and had - has:
            raise view.wrong("An empty answer took the last summary out of the view.", 0, 1)
        if self._labels:
            _require_labels(view, word, sources)
            if had - has - _answers_in(prompt):
                raise view.wrong("A summary replaced one that its question did not quote.", 0, 1)
        return view


def _answered(
    run: CheckRun,
    batches: Sequence[Batch],
    *,
    fails: bool = False,
    rule: Rule | None = None,
    labels: bool = False,
) -> list[Batch]:
    """Play a conversation, and answer each question. Returns all that was pushed.

    With `fails`, each answer is empty. `rule` judges the views that have no question left, and
    `labels` where each answer is shown.
    """
    with converse(run) as dialogue:
        model = _Model(dialogue, fails=fails, views=bool(rule), labels=labels)
        most, pieces = _BACKLOG, list(_pieces(batches))
        for number, piece in enumerate(pieces, 1):
            dialogue.push(piece)
            most += _FOR_A_MESSAGE * sum([len(batch.messages) for batch in piece])
            if number % _LATE_EVERY == 0 and piece is not pieces[-1]:
                dialogue.read()
                continue
            view, most = model.answer_all(most), _BACKLOG
            if rule and model.count and dialogue.history.request:
                _judge(view, rule, "empty answers" if fails else "answers")
            if model.count >= _ENOUGH:
                break
    if rule and model.summaries > 1 and not model.was_shown:
        raise view.wrong("It has messages summarised, and shows none of the answers.", 0, 1)
    if rule and model.count and not fails:
        with converse(run) as restarted:
            problem = "A new instance that was given the same pushes and answers had another view."
            if breach := difference(problem, view, restarted.play(dialogue.history.batches)):
                raise breach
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


def _asked(run: CheckRun, *, views: bool = False, labels: bool = False) -> list[Batch]:
    """All that is pushed with a model that works. It is then given one that fails."""
    batches, told = far_enough_to_ask(run), with_a_model(run)
    rule = all_of(run, *unbroken(run)) if views else None
    pushed = require(told, batches, partial(_answered, told, rule=rule, labels=labels))
    if _count_answers(pushed):
        require(told, batches, partial(_answered, told, rule=rule, fails=True))
    return pushed


def _try_asking(run: CheckRun, *, views: bool = False, labels: bool = False) -> list[Batch] | None:
    """Like `_asked`, but a breach gives None, and no time goes on finding its shortest example."""
    quick = copy.copy(run)
    quick.wants_example = False
    try:
        return _asked(quick, views=views, labels=labels)
    except BreachError:
        return None


def _held(run: CheckRun, *, views: bool = False, labels: bool = False) -> int:
    """Most components keep all three checks, which one play then shows."""
    if _Findings not in run.shared:
        run.shared[_Findings] = _Findings(_try_asking(run, views=True, labels=True))
    if (pushed := run.shared[_Findings].pushed) is None:
        if (views or labels) and _try_asking(run) is None:
            raise SkippedError("See questions.end.")
        pushed = _asked(run, views=views, labels=labels)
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
    "With answers that are late, empty or replayed, its views keep the MUSTs, and its summary.",
    "A summary takes the place of messages, perhaps in the middle of a turn, and a model can fail.",
)
def views(run: CheckRun) -> None:
    _held(run, views=True)


@check(
    "questions.answers",
    "SHOULD",
    "agents",
    "An answer has the labels of what its question quoted, is not shown as the system's, and"
    " replaces only a summary that its question quoted.",
    "A summary of a web page can repeat what was planted there, and knows only what it was shown.",
)
def answers(run: CheckRun) -> None:
    _held(run, labels=True)
