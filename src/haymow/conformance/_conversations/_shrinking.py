"""Finds the shortest conversation that shows a failure."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import TypeVar

from haymow._terminal import printable
from haymow.conformance._contract import BreachError, HangError, SkippedError, UnprovokedError
from haymow.conformance._conversations._batches import Batch, Kind
from haymow.conformance._notation import abridged, show_message
from haymow.conformance._search import Search
from haymow.conformance._trial import CheckRun

_T = TypeVar("_T")
# Plays a conversation, and raises `BreachError` if it shows a fault.
Play = Callable[[Sequence[Batch]], _T]
_CHARACTERS = 1000  # So many cost a search as much as one more message does.


def require(run: CheckRun, batches: Sequence[Batch], play: Play[_T], log: str = "") -> _T:
    """Play a conversation. If it fails, raise the failure of the shortest one that does."""
    try:
        return play(batches)
    except BreachError as error:
        breach = error  # Shrinking in this block would chain it to the policy's own traceback.
    raise shortest(run, batches, breach, play, log=log)


def shortest(
    run: CheckRun, batches: Sequence[Batch], breach: BreachError, *plays: Play[object], log: str
) -> BreachError:
    """Shrink with the first of `plays` that shows the fault again. `log` names the author's own.

    It leaves out whole turns and then whole rounds, so what is left is still a conversation.
    """
    search = Search(batches, breach, plays[0], lambda it: len(it.messages) + it.size / _CHARACTERS)
    try:
        # Each try at a hang would take a timeout.
        for play in plays if run.wants_example and not isinstance(breach, HangError) else ():
            search.play = partial(_if_a_model_reads, play)
            if search.adopt(search.items):
                while search.drop(_turns(search.items)) | search.drop(_rounds(search.items)):
                    pass
                break
    except (UnprovokedError, SkippedError):
        search.breach.problem += " Shrinking was cut short, so fewer messages may show it."
    search.breach.problem += f" The conversation is from {printable(log)}." * bool(log)
    search.breach.calls, search.breach.script = transcript(search.items), ()
    return search.breach


def _if_a_model_reads(play: Play[object], batches: Sequence[Batch]) -> None:
    if batches and batches[-1].kind is not Kind.INSTRUCTIONS:
        play(batches)


def _turns(batches: list[Batch]) -> list[list[Batch]]:
    turns = [list(turn) for _, turn in groupby(batches, lambda batch: batch.turn)]
    return turns[batches[0].kind is Kind.INSTRUCTIONS :]


def _rounds(batches: list[Batch]) -> list[list[Batch]]:
    """Each round, and the last answer."""
    rounds = [[batch] for batch in batches if batch.kind is Kind.ROUND]
    return rounds + [[batches[-1]]] * (batches[-1].kind is Kind.ANSWER)


def transcript(batches: Sequence[Batch]) -> list[str]:
    messages = [message for batch in batches for message in batch.messages]
    pushes = abridged(messages, lambda it: f"a.push({show_message(it)})", "more message")
    return ["a = context()", *pushes, "a.messages()"]
