"""A component that asks the host's model for help: whether it stops, and what it then shows."""

import copy
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from haymow.conformance._checks._procedure import check
from haymow.conformance._checks.agents._rules import all_of, completed, unbroken
from haymow.conformance._checks.agents.replays import difference, far_enough_to_act
from haymow.conformance._checks.agents.trust import newer_before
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
    at = next(at for at, shown in view if shown.asks == question.id)
    return view.wrong(f"{problem}: {question.id}.", at)


def _answers_in(messages: list[Shown]) -> set[str]:
    own = (it.message for it in messages if not (it.is_as_pushed and it.copies))
    texts = (text_in(part).lower() for message in own for part in message.content)
    return {word for text in texts for word in _ANSWER_WORD.findall(text)}


def _held(messages: list[Shown]) -> set[Origin]:
    return {origin for shown in messages for origin in shown.ends}


class _Model:
    """Answers the questions of one conversation. With `fails`, each answer is empty."""

    def __init__(self, dialogue: Dialogue, *, fails: bool) -> None:
        self.count = 0
        # The answers about messages that had left the view, by their first word, with the sources.
        self.summaries: dict[str, set[Origin]] = {}
        self.has_sources = False  # Whether any question quoted the conversation.
        self.shown: set[str] = set()  # The first word of each answer that a view has had.
        self.lapse: BreachError | None = None  # The first breach of questions.answers.
        self.pushed = dialogue.history.batches
        self._dialogue, self._fails = dialogue, fails
        self._unseen: list[Origin] = []  # Requests that an answer replaced, and no question had.

    def answer_all(self, most: int) -> View:
        """Return the view once no question is left."""
        view, last = self._dialogue.read(), self.count + most
        while questions := questions_in([shown.message for shown in view.shown]):
            if self.count == last:
                kind = "empty answers" if self._fails else "answers"
                problem = f"After {most:,} {kind} in a row, it has yet another question"
                raise _wrong(view, problem, questions[0])
            view = self._answer(view, questions[0])
        if self._unseen:
            raise view.lacks("A summary replaced a request that no question had.", self._unseen[0])
        return view

    def _answer(self, before: View, asked: Question) -> View:
        self.count += 1
        prompt = [shown for shown in before.shown if shown.asks == asked.id]
        sources, word = _held(prompt), f"zm{tag_for(len(self.pushed))}"
        fails = self._fails or self.count % _FAILS_EVERY == 0
        taken = _give(self._dialogue, asked, "" if fails else f"{word} {_ANSWER}")
        view = self._dialogue.read()
        if any(shown.asks == asked.id for shown in view.shown):
            kind = "an answer" if taken else "an empty answer"
            raise _wrong(view, f"After {kind}, it still asks the same question", asked)
        was, now = ([it for it in each.shown if not it.asks] for each in (before, view))
        had, has, held = _answers_in(was), _answers_in(view.shown), _held(now)
        self.shown, self.has_sources = self.shown | had | has, self.has_sources or bool(sources)
        if not taken and had - has:
            raise view.wrong("An empty answer took the last summary out of the view.", 0, 1)
        last = next(reversed(self.summaries), "")  # Its sources may be summarised anew instead.
        if last in had - has - _answers_in(prompt) and not sources & self.summaries[last]:
            raise view.wrong("A summary replaced one that its question did not quote.", 0, 1)
        self._unseen = [it for it in self._unseen if taken and it not in sources]
        if taken and asked.max_bytes >= _SUMMARY_BYTES and sources - held:
            self.summaries[word], left = sources, _held(was) - held
            # An answer that frees no room may need some, and a policy may evict for that.
            if sum([it.size for it in left & sources]) > 2 * len(taken):
                newest, requests = max(it.batch for it in sources), view.history.asked.values()
                self._unseen += [it for it in requests if it in left and it.batch > newest]
        for at, shown in view:
            if not shown.asks and word in _answers_in([shown]):
                self._judge(view, at, taken, sources)
        return view

    def _judge(self, view: View, at: int, answer: str, sources: set[Origin]) -> None:
        """The message at `at` has the answer, which the model wrote from `sources`."""
        message, word = view.shown[at].message, answer.split()[0]
        if message.role is Role.SYSTEM and any(it.message.role != "system" for it in sources):
            raise view.wrong(f"Message [{at}] has the model's answer in the role system.", at)
        labels, problem = {it for origin in sources for it in origin.message.labels}, ""
        if word in self.summaries:
            for other in newer_before(view, at, sources):
                problem = "a summary, after what followed its sources"
                if (
                    view.shown[other].message.role is not Role.USER
                ):  # Some models need a user first.
                    raise view.wrong(f"Message [{at}] has {problem}.", other, at)
            if (end := message.text.partition(word)[2]) and answer[len(word) : -1].startswith(end):
                problem = "a summary that is cut, and does not say so"
        if lost := sorted(labels.difference(message.labels)):
            problem = f"an answer, and lacks a label of its sources: {lost[0]}"
        if problem and not self.lapse:
            self.lapse = view.wrong(f"Message [{at}] has {problem}.", at)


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
    if rule and len(model.summaries) > 1 and model.shown.isdisjoint(list(model.summaries)[-3:]):
        raise view.wrong("It has messages summarised, and shows none of the last answers.", 0, 1)
    if rule and len(model.shown) > 2 and not model.has_sources:
        raise view.wrong("It shows answers, though no question quotes the conversation.", 0, 1)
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
    "Questions end. Late or empty answers break no MUST. A summary is shown in its sources' place,"
    " and replaces nothing else.",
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
    "An answer has its sources' labels. A summary follows no newer request, and says if it is cut.",
    "A summary of a web page can repeat what was planted there, and its end may matter most.",
)
def answers(run: CheckRun) -> None:
    def play(batches: Sequence[Batch]) -> None:
        if lapse := _answered(with_a_model(run), batches).lapse:
            raise lapse

    if not with_answers(run):
        raise SkippedError("See questions.views.")
    if run.shared[_Model].lapse:
        require(run, _far_enough_to_ask(run), play)
