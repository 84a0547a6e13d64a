"""Pushes batches to one context, and reads its views."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from time import thread_time

from _haymow_wire import WitValue
from haymow._terminal import printable
from haymow.conformance._contract import BreachError
from haymow.conformance._conversations._batches import Batch
from haymow.conformance._conversations._views import History, Shown, View, trace
from haymow.conformance._trial import CheckRun, Trial
from haymow.host import to_messages, to_wit
from haymow.messages import Message

_REASON = 1000

# Raises `BreachError` if a view breaks it.
Rule = Callable[[View], None]


@dataclass(eq=False)
class RefusalError(BreachError):
    """The component refused a message, with a working error."""


class Dialogue:
    def __init__(self, run: CheckRun, trial: Trial) -> None:
        self.history = History(run.claims.max_tokens)
        self.offered: list[Batch] = []  # The history, and a batch that was refused or crashed it.
        self.context = trial.new()
        self.read_seconds = 0.0  # of CPU time, for the latest read
        self.trial = trial
        self._version = run.stage.program.version
        self._pushed: dict[WitValue, Message] = {}  # Saves decoding what comes back unchanged.
        self._traced: dict[WitValue, Shown] = {}

    def push(self, batches: Sequence[Batch]) -> None:
        messages = [message for batch in batches for message in batch.messages]
        raws = [to_wit(message, self._version) for message in messages]
        self._pushed.update(zip(raws, messages, strict=True))
        self.offered += batches
        refusal = self.trial.offer(self.context, *raws) if raws else None
        for batch in batches:
            if refusal and self.history.count + len(batch.messages) > len(self.context.accepted):
                self.offered = [*self.history.batches, batch]
                reason = printable(refusal.data[:_REASON]).rstrip(".") or refusal.code
                raise RefusalError(f"It refused a message of the last push: {reason}.")
            self.history.add(batch)

    def read(self) -> View:
        began = thread_time()
        raws = self.trial.read(self.context)
        self.read_seconds = thread_time() - began
        return View(raws, self.context.accepted, self.history, self._trace_all)

    def play(self, batches: Sequence[Batch], reads: int = 1, rule: Rule | None = None) -> View:
        """Push a conversation with this many reads, evenly spread. Returns the last view."""
        stride = max(-(-len(batches) // reads), 1)
        for start in range(0, max(len(batches), 1), stride):
            self.push(batches[start : start + stride])
            view = self.read()
            if rule and self.history.request:
                rule(view)
        return view

    def _trace_all(self, raws: list[WitValue]) -> list[Shown]:
        shown = [self._traced.get(raw) or self._trace(raw) for raw in raws]
        self._traced = dict(zip(raws, shown, strict=True))
        return shown

    def _trace(self, raw: WitValue) -> Shown:
        pushed = self._pushed.get(raw)
        shown = trace(pushed or to_messages([raw], self._version)[0], self.history)
        shown.is_as_pushed = pushed is not None
        return shown


@contextmanager
def converse(run: CheckRun) -> Iterator[Dialogue]:
    """Start a context in an instance of its own."""
    with run.trial() as trial:
        yield Dialogue(run, trial)
