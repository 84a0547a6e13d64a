"""A component that asks the host's model for help has to stop once it is answered."""

import copy
from collections.abc import Iterator, Sequence
from functools import partial

from haymow.conformance._checks._procedure import check
from haymow.conformance._checks.agents._rules import completed
from haymow.conformance._checks.agents.replays import far_enough_to_act
from haymow.conformance._contract import SkippedError
from haymow.conformance._conversations import (
    Dialogue,
    Kind,
    RefusalError,
    Step,
    View,
    converse,
    require,
)
from haymow.conformance._notation import counted
from haymow.conformance._trial import CheckRun
from haymow.host import Component, Question, answer_message, asking, questions_in, stage_of

ANSWER = "They spoke of the hay, and agreed to bale the lower field first."
_SINGLE_STEPS, _READS = 6, 12
# One read may have a backlog of questions, and some about each new message.
_BACKLOG, _FOR_A_MESSAGE = 64, 2
_ENOUGH = 200  # Each question costs a read of the whole view.
_STEPS_IF_IDLE = 600


def with_a_model(run: CheckRun) -> CheckRun:
    told = copy.copy(run)
    told.stage = stage_of(asking(Component(run.stage)))
    return told


def far_enough_to_ask(run: CheckRun) -> list[Step]:
    """A summariser may keep everything while it has no model, and so never be seen to act."""
    survey = completed(run)
    if survey.acts_within or survey.cut_short:
        return far_enough_to_act(run)
    return survey.steps[:_STEPS_IF_IDLE]


def _questions(view: View) -> list[Question]:
    return questions_in([shown.message for shown in view.shown])


def _pieces(steps: Sequence[Step]) -> Iterator[Sequence[Step]]:
    yield from ([step] for step in steps[:_SINGLE_STEPS])
    stride = max(len(steps) // _READS, 1)
    yield from (steps[at : at + stride] for at in range(_SINGLE_STEPS, len(steps), stride))


def _give(dialogue: Dialogue, question: Question, text: str) -> str:
    """As a host does, follow an answer that is refused with an empty one. Returns what it took."""
    text = text[: question.max_bytes].strip()
    answer = answer_message(question.id, text, question.labels)
    try:
        dialogue.push([Step(Kind.MODEL_HELP, -1, -1, (answer,), (), len(text))])
    except RefusalError:
        if text:
            return _give(dialogue, question, "")
        raise RefusalError(f"It refused an empty answer to its question: {question.id}.") from None
    return text


def _wrong(view: View, problem: str, question: Question) -> Exception:
    at = next(
        at for at, shown in view if question.id in [it.id for it in questions_in([shown.message])]
    )
    return view.wrong(f"{problem}: {question.id}.", at)


def _answer_all(dialogue: Dialogue, text: str, most: int) -> int:
    view, count = dialogue.read(), 0
    while questions := _questions(view):
        asked = questions[0]
        if count == most:
            kind = "answers" if text else "empty answers"
            raise _wrong(
                view, f"After {count:,} {kind} in a row, it has yet another question", asked
            )
        kind = "an answer" if _give(dialogue, asked, text) else "an empty answer"
        view, count = dialogue.read(), count + 1
        if any(question.id == asked.id for question in _questions(view)):
            raise _wrong(view, f"After {kind}, it still asks the same question", asked)
    return count


def answered(run: CheckRun, text: str, steps: Sequence[Step]) -> list[Step]:
    """Play a conversation, and answer each question with `text`. Returns all that was pushed."""
    with converse(run) as dialogue:
        count = 0
        for piece in _pieces(steps):
            dialogue.push(piece)
            pushed = sum([len(step.messages) for step in piece])
            count += _answer_all(dialogue, text, _BACKLOG + _FOR_A_MESSAGE * pushed)
            if count >= _ENOUGH:
                break
        return dialogue.history.steps


@check(
    "questions.end",
    "MUST",
    "agents",
    "A question goes once it is answered, even with no text, and new ones do not follow for ever.",
    "Each question is a model call that the user pays for, and that a read waits for.",
)
def end(run: CheckRun) -> str:
    steps, told = far_enough_to_ask(run), with_a_model(run)
    pushed = require(told, steps, partial(answered, told, ANSWER))
    if not (count := sum([step.kind is Kind.MODEL_HELP for step in pushed])):
        length = counted(sum([len(step.messages) for step in steps]), "message")
        raise SkippedError(f"It asked no question in {length}.")
    require(told, steps, partial(answered, told, ""))
    return f"It asked {counted(count, 'question')}."
