"""A fresh instance of the component, which records its calls and judges its views."""

import dataclasses
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import groupby

# This is imported by name, so that faking a policy's clock does not move the deadline.
from time import monotonic
from typing import Any

from _haymow_wire import WitValue
from haymow.conformance._contract import (
    BreachError,
    BrokenErrorResourceError,
    CrashError,
    HangError,
    Profile,
    RecordedCall,
    TooLargeError,
    UnprovokedError,
    ViewError,
)
from haymow.conformance._notation import abridged, diff, show
from haymow.conformance._profiles import judge
from haymow.conformance._promises import Claims
from haymow.conformance._samples import Samples
from haymow.errors import ContextError, LimitError, MessageError, TrapError, WithheldError
from haymow.host import Component, Context, HostExhaustedError, Instance, Mount, Stage, strings_in
from haymow.messages import Message

# A check may take this many times the timeout of one call, and always at least this many seconds.
_TIMEOUTS_PER_CHECK, _LEAST_SECONDS = 12, 120.0
_FEW_PUSHES = 6  # A larger batch is shown as one line.
_STDERR_LINES = 30


@dataclass(eq=False)
class CheckRun:
    """The component, settings and deadline for one run of one check."""

    stage: Stage
    profile: Profile
    seed: int
    claims: Claims
    planned: Collection[str]  # The ids of all the checks that will be run.
    shared: dict[type, Any]  # Work that they have in common, by its type.
    logs: Sequence[tuple[str, list[Message]]]  # The author's own conversations, with their names.
    wants_example: bool  # False if only the outcome will be used.

    def __post_init__(self) -> None:
        self.limits, self.samples = self.stage.grants.limits, Samples(self.stage.program.version)
        self._seconds = max(_TIMEOUTS_PER_CHECK * self.limits.timeout, _LEAST_SECONDS)
        self.renew_deadline()

    def renew_deadline(self) -> None:
        """Restart the deadline, so that shared work does not count against the first check."""
        self._deadline = monotonic() + self._seconds

    def check_deadline(self) -> None:
        """Give up on a check that is out of time. The per-call timeout alone could allow hours."""
        if monotonic() > self._deadline:
            raise UnprovokedError(
                f"The component is too slow to finish this check in {self._seconds:g} s."
                " A higher timeout allows it longer."
            )

    @contextmanager
    def trial(self, *, memory: int | None = None) -> Iterator["Trial"]:
        """Start an instance. A failure in the block is raised with the calls that led to it."""
        with ExitStack() as stack:
            stage, trial = _isolated(self.stage, memory, stack), None
            try:
                instance = stage.instantiate()
                stack.callback(instance.close)
                yield (trial := Trial(self, instance))
            except HostExhaustedError:
                raise
            except TrapError as trap:
                raise _with_evidence(_breach_of(trap), trial, trap.stderr) from None
            except BreachError as breach:
                raise _with_evidence(breach, trial, "") from None

    @contextmanager
    def context(self, reveal: Mapping[str, list[str]] | None = None) -> Iterator[Context]:
        """Open the component as a user does, with the whole host around it."""
        with ExitStack() as stack:
            component = Component(_isolated(self.stage, None, stack))
            try:
                with component.context(reveal=reveal) as context:
                    yield context
            except HostExhaustedError:
                raise
            except TrapError as trap:
                raise _with_evidence(_breach_of(trap), None, trap.stderr) from None
            except (ContextError, WithheldError) as error:
                raise BreachError(_sentence(error)) from None


def _isolated(stage: Stage, memory: int | None, stack: ExitStack) -> Stage:
    """Return the stage with a copy of each writable mount, and with `memory` as its limit if given.

    The copies keep trials from seeing each other's files, and test messages out of the user's.
    """
    grants = stage.grants
    mounts = dict(grants.mounts)
    for path, mount in grants.mounts.items():
        if mount.writable:
            copy = stack.enter_context(tempfile.TemporaryDirectory(prefix="haymow-"))
            shutil.copytree(mount.host_path, copy, symlinks=True, dirs_exist_ok=True)
            mounts[path] = Mount(copy, writable=True)
    limits = dataclasses.replace(grants.limits, memory=memory or grants.limits.memory)
    inner = stage.inner and _isolated(stage.inner, memory, stack)
    grants = dataclasses.replace(grants, mounts=mounts, limits=limits)
    return dataclasses.replace(stage, grants=grants, inner=inner)


def _sentence(error: Exception) -> str:
    """Return an error's first line. The report shows what the guest printed separately."""
    return str(error).partition("\n")[0].replace(", so its context is closed", "")


def _breach_of(trap: TrapError) -> BreachError:
    is_hang = isinstance(trap, LimitError) and trap.limit == "timeout"
    return (HangError if is_hang else CrashError)(_sentence(trap))


def _with_evidence(breach: BreachError, trial: "Trial | None", stderr: str) -> BreachError:
    if trial and not breach.calls:  # Where trials nest, keep the innermost one's calls.
        breach.calls, breach.script = trial.transcript(), trial.calls
        stderr = stderr or trial.instance.output
    breach.stderr = breach.stderr or "\n".join(stderr.rstrip().split("\n")[-_STDERR_LINES:])
    return breach


@dataclass(eq=False)
class TrialContext:
    name: str
    handle: Any = None
    accepted: list[WitValue] = field(default_factory=list)
    verified: tuple[int, list[WitValue]] = (-1, [])  # The latest view, and after how many pushes.


def _owners(raws: list[WitValue]) -> set[str]:
    """A text that names its context shows a leak even where the profile allows any view."""
    return {it for raw in raws for text in strings_in(raw) for it in re.findall(r"owner-\w+", text)}


class Trial:
    def __init__(self, run: CheckRun, instance: Instance) -> None:
        self._run = run
        self.instance = instance
        self._message = run.samples.type
        self._made = 0
        self.calls: list[RecordedCall] = []

    def new(self) -> TrialContext:
        context = TrialContext("abcdefgh"[self._made] if self._made < 8 else f"c{self._made + 1}")
        self._made += 1
        self._record(RecordedCall(context.name, "new"))
        context.handle = self.instance.new()
        return context

    def offer(self, context: TrialContext, *raws: WitValue) -> ContextError | None:
        """Push in one batch, up to the first refusal, which is returned."""
        self._record(RecordedCall(context.name, "push", raws))
        try:
            self.instance.push(context.handle, raws)
        except MessageError as error:
            self.calls.pop()
            raise TooLargeError(str(error)) from None
        except ContextError as error:
            context.accepted += raws[: error.accepted]
            self.calls[-1] = RecordedCall(context.name, "push", raws[: error.accepted + 1], True)
            self._require_working(error)
            return error
        context.accepted += raws
        return None

    def read(self, context: TrialContext) -> list[WitValue]:
        self._record(RecordedCall(context.name, "messages"))
        try:
            return self.instance.read(context.handle)
        except ContextError as error:
            self.calls[-1] = self.calls[-1]._replace(is_refused=True)
            self._require_working(error)
            raise BreachError(_sentence(error)) from None

    def verify(self, context: TrialContext) -> list[WitValue]:
        """Read a view, which has to follow from its own context's accepted pushes alone."""
        view, (count, before) = self.read(context), context.verified
        if count == len(context.accepted) and view != before:
            problem = f"A view changed, though its context accepted no push: {context.name}."
            raise ViewError(problem, diff(self._message, before, view))
        if self._made > 1 and (others := _owners(view) - _owners(context.accepted)):
            raise ViewError(f"A view has a text of another context's: {min(others)}.")
        context.verified = len(context.accepted), view
        judge(self._run.profile, self._run.samples.version, context.accepted, view)
        return view

    def drop(self, context: TrialContext) -> None:
        self._record(RecordedCall(context.name, "drop"))
        self.instance.drop(context.handle)

    def _record(self, call: RecordedCall) -> None:
        self._run.check_deadline()
        self.calls.append(call)

    def _require_working(self, error: ContextError) -> None:
        # The host has read the error's code and data and dropped it. If the instance is closed now,
        # one of those calls trapped.
        if self.instance.closed:
            raise BrokenErrorResourceError(_sentence(error)) from None

    def transcript(self) -> list[str]:
        calls = [
            single
            for call in self.calls
            for single in (call.singly() if len(call.messages) <= _FEW_PUSHES else [call])
        ]
        runs = [(call, len(list(same))) for call, same in groupby(calls)]
        return abridged(runs, lambda run: self._line(*run), "more line")

    def _line(self, call: RecordedCall, times: int) -> str:
        if call.method == "new":
            return f"{call.context} = context()"
        if call.method == "drop":
            return f"drop({call.context})"
        argument = show(self._message, call.messages[-1]) if call.messages else ""
        remarks = [
            f"the last of {len(call.messages):,} pushes" * (len(call.messages) > 1),
            f"{times:,} times" * (times > 1),
            "gave an error" * call.is_refused,
        ]
        comment = ", ".join(filter(None, remarks))
        return f"{call.context}.{call.method}({argument})" + f"  # {comment}" * bool(comment)
