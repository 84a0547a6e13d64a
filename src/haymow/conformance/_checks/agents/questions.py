"""A component that asks the host's model for help: whether it stops, and what it then shows."""

import copy
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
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


def with_a_model(run: CheckRun) -> CheckRun:
    told = copy.copy(run)
    told.stage = stage_of(asking(Component(run.stage)))
    return told


def _far_enough_to_ask(run: CheckRun) -> list[Batch]:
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


def _mislabelled(view: View, word: str, sources: list[Origin]) -> BreachError | None:
    """`word` opens an answer, which the model wrote from `sources`."""
    labels = {label for origin in sources for label in origin.message.labels}
    for at, shown in view:
        message = shown.message
        has_it = any(word in text_in(part).lower() for part in message.content)
        if not has_it or questions_in([message]):
            continue
        if message.role is Role.SYSTEM and any(it.message.role != "system" for it in sources):
            return view.wrong(f"Message [{at}] has the model's answer in the role system.", at)
        if lost := sorted(labels.difference(message.labels)):
            problem = f"Message [{at}] has an answer, and lacks a label of its sources: {lost[0]}."
            return view.wrong(problem, at)
    return None


def _answers_in(messages: list[Shown]) -> set[str]:
    texts = (text_in(part) for it in messages if not it.is_as_pushed for part in it.message.content)
    return {word for text in texts for word in _ANSWER_WORD.findall(text.lower())}


def _without_questions(view: View) -> list[Shown]:
    return [shown for shown in view.shown if not questions_in([shown.message])]


class _Model:
    """Answers the questions of one conversation. With `fails`, each answer is empty."""

    def __init__(self, dialogue: Dialogue, *, fails: bool) -> None:
        self.count = 0
        self.summaries = 0  # Answers about messages that had left the view.
        self.was_shown = False
        self.lapse: BreachError | None = None  # The first breach of questions.answers.
        self.pushed = dialogue.history.batches
        self._dialogue, self._fails = dialogue, fails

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
        if not taken and had - has:
            raise view.wrong("An empty answer took the last summary out of the view.", 0, 1)
        if had - has - _answers_in(prompt) and not self.lapse:
            self.lapse = view.wrong("A summary replaced one that its question did not quote.", 0, 1)
        self.lapse = self.lapse or _mislabelled(view, word, sources)
        return view


def _answered(
    run: CheckRun, batches: Sequence[Batch], *, fails: bool = False, rule: Rule | None = None
) -> _Model:
    """Play a conversation, and answer each question. `rule` judges the views with none left."""
    with converse(run) as dialogue:
        model = _Model(dialogue, fails=fails)
        most, pieces = _BACKLOG, list(_pieces(batches))
        for number, piece in enumerate(pieces, 1):
            dialogue.push(piece)
            most += _FOR_A_MESSAGE * sum([len(batch.messages) for batch in piece])
            if number % _LATE_EVERY == 0 and piece is not pieces[-1]:
                dialogue.read()
                continue
            view, most = model.answer_all(most), _BACKLOG
            if rule and model.count and dialogue.history.request:
                rule(view)
            if model.count >= _ENOUGH:
                break
    if rule and model.summaries > 1 and not model.was_shown:
        raise view.wrong("It has messages summarised, and shows none of the answers.", 0, 1)
    if rule and model.count and not fails:
        with converse(run) as restarted:
            problem = "A new instance that was given the same pushes and answers had another view."
            if breach := difference(problem, view, restarted.play(dialogue.history.batches)):
                raise breach
    return model


def with_answers(run: CheckRun) -> list[Batch]:
    """The conversation with each answer in its place. It is empty if there is none to go by."""
    with suppress(BreachError):  # That is for questions.views to report.
        if _Model not in run.shared:
            run.shared[_Model] = _answered(with_a_model(run), _far_enough_to_ask(run))
    model: _Model | None = run.shared.get(_Model)
    return model.pushed if model and model.count else []


@check(
    "questions.views",
    "MUST",
    "agents",
    "Questions end. Late, empty or replayed answers break no MUST, and lose no summary.",
    "Each question is a model call that the user pays and waits for, and a model can fail.",
)
def views(run: CheckRun) -> str:
    batches, told, rule = _far_enough_to_ask(run), with_a_model(run), all_of(run, *unbroken(run))
    try:
        model = run.shared[_Model] = require(told, batches, partial(_answered, told, rule=rule))
        if not model.count:
            length = sum([len(batch.messages) for batch in batches])
            raise SkippedError(f"It asked no question in {counted(length, 'message')}.")
        require(told, batches, partial(_answered, told, rule=rule, fails=True))
    except BreachError as breach:
        breach.problem += " The calls leave out the answers to its questions."
        raise
    return f"It asked {counted(model.count, 'question')}."


@check(
    "questions.answers",
    "SHOULD",
    "agents",
    "An answer has its sources' labels, is not the system's, and replaces only what it was shown.",
    "A summary of a web page can repeat what was planted there, and knows only what it was shown.",
)
def answers(run: CheckRun) -> None:
    def play(batches: Sequence[Batch]) -> None:
        if lapse := _answered(with_a_model(run), batches).lapse:
            raise lapse

    if not with_answers(run):
        raise SkippedError("See questions.views.")
    if run.shared[_Model].lapse:
        require(run, _far_enough_to_ask(run), play)
