"""Random sequences of calls, which Hypothesis shrinks when one fails."""

import time
from collections.abc import Callable
from contextlib import ExitStack

from hypothesis import HealthCheck, Phase, Verbosity, seed, settings, strategies as st
from hypothesis.errors import Flaky
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from _haymow_wire import WitValue
from haymow._wasm.wit import ROLE
from haymow.conformance._checks._procedure import check
from haymow.conformance._contract import BreachError, UnprovokedError
from haymow.conformance._notation import counted, diff
from haymow.conformance._reduction import reduced
from haymow.conformance._trial import CheckRun, Trial, TrialContext
from haymow.conformance._values import values_of

_MOST_CONTEXTS = 3
# Hypothesis shrinks most in its first tries. `reduced` finishes the job in far fewer.
_SHRINKING_TRIES = 150
_SHRINKING_SECONDS = 45.0  # Each step towards a smaller hang costs a whole timeout.

# Every setting is given, since the project that runs the suite may have a profile of its own.
_SETTINGS = settings(
    max_examples=60,
    stateful_step_count=16,
    phases=(Phase.generate, Phase.shrink),
    backend="hypothesis",
    database=None,
    deadline=None,
    derandomize=False,
    print_blob=False,
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
    verbosity=Verbosity.quiet,
)


class _Stop(BaseException):
    """Ends the search. Hypothesis would take an `Exception` for a failure, and shrink it."""


class _Search:
    """What has been found so far. It does not rely on a failure happening twice."""

    def __init__(self, run: CheckRun) -> None:
        self.run = run
        self.smallest: BreachError | None = None
        self.accepted = self.calls = 0
        self.is_stopped = self.is_late = False
        self.own_error: Exception | None = None  # A fault of the suite that ended the search.
        self._deadline = float("inf")
        self._tries = 0

    def found(self, breach: BreachError) -> None:
        allowed = _SHRINKING_SECONDS if self.run.wants_example else 0
        self._deadline = min(self._deadline, time.monotonic() + allowed)
        if self.smallest is None or len(breach.script) <= len(self.smallest.script):
            self.smallest = breach

    def begin_sequence(self) -> None:
        self._tries += self.smallest is not None
        self.is_late = time.monotonic() >= self._deadline
        if self.is_late or self._tries > _SHRINKING_TRIES:
            self.is_stopped = True
            raise _Stop


class _Sequence:
    """One sequence of calls, in an instance of its own."""

    def __init__(self, search: _Search) -> None:
        search.begin_sequence()
        self._search = search
        self._stack = ExitStack()
        self._trial: Trial
        self._views: dict[TrialContext, list[WitValue]] = {}  # Those that no push has made stale.
        self.contexts: list[TrialContext] = []
        self.do(self._start)

    def do(self, step: Callable[..., None], *arguments: object) -> None:
        self._search.calls += 1
        try:
            with self._stack as stack:  # On a failure the trial exits, and adds its calls.
                step(*arguments)
                self._stack = stack.pop_all()
        except BreachError as breach:
            self._search.found(breach)
            raise
        except Exception as error:
            self._search.own_error, self._search.is_stopped = error, True
            raise _Stop from error

    def close(self) -> None:
        self._stack.close()

    def _start(self) -> None:
        self._trial = self._stack.enter_context(self._search.run.trial())
        self.new()

    def new(self) -> None:
        self.contexts.append(self._trial.new())

    def push(self, which: int, messages: list[WitValue], then_read: bool) -> None:
        context = self.contexts[which % len(self.contexts)]
        for message in messages:
            if not self._trial.offer(context, message):
                self._search.accepted += 1
                self._views.pop(context, None)
        if then_read:
            self.read(which)

    def push_again(self, which: int, back: int) -> None:
        if accepted := self.contexts[which % len(self.contexts)].accepted:
            self.push(which, [accepted[-1 - back % len(accepted)]], then_read=True)

    def read(self, which: int) -> None:
        context = self.contexts[which % len(self.contexts)]
        view = self._trial.verify(context)
        if view != (before := self._views.setdefault(context, view)):
            raise BreachError(
                f"The view of {context.name} changed, though it accepted no push.",
                diff(self._search.run.samples.type, before, view),
            )

    def drop(self, which: int) -> None:
        self._trial.drop(self.contexts.pop(which % len(self.contexts)))


def _without_marks(value: WitValue) -> WitValue:
    """A leading byte order mark is for content.bom, which is only a SHOULD."""
    if isinstance(value, tuple):
        return tuple(map(_without_marks, value))
    return value.lstrip("\ufeff") if isinstance(value, str) else value


def _machine(search: _Search) -> type[RuleBasedStateMachine]:
    samples = search.run.samples
    index = st.integers(0, _MOST_CONTEXTS - 1)
    conversation = samples.conversation()
    # Small messages are much cheaper to make, and most faults of sequence need no more.
    part = st.sampled_from([("none", None), *map(samples.text, ("", "a", "b"))])
    small = st.builds(
        lambda role, parts, final: samples.message(role, *parts, final=final),
        values_of(ROLE),
        st.lists(part, max_size=3),
        st.booleans(),
    )
    message = small | values_of(samples.type).map(_without_marks)

    class Machine(RuleBasedStateMachine):
        def __init__(self) -> None:
            super().__init__()
            self.session = _Sequence(search)

        # Arbitrary messages would seldom look like a conversation.
        @initialize(length=st.integers(0, len(conversation)))
        def converse(self, length: int) -> None:
            self.session.do(self.session.push, 0, conversation[:length], False)

        @rule(which=index, messages=st.lists(message, min_size=1, max_size=4))
        def push_and_read(self, which: int, messages: list[WitValue]) -> None:
            self.session.do(self.session.push, which, messages, True)

        @rule(which=index, messages=st.lists(small, min_size=1, max_size=4))
        def push(self, which: int, messages: list[WitValue]) -> None:
            self.session.do(self.session.push, which, messages, False)

        @rule(which=index, back=index)
        def push_again(self, which: int, back: int) -> None:
            self.session.do(self.session.push_again, which, back)

        @rule(which=index)
        def read(self, which: int) -> None:
            self.session.do(self.session.read, which)

        @precondition(lambda self: len(self.session.contexts) < _MOST_CONTEXTS)
        @rule()
        def new(self) -> None:
            self.session.do(self.session.new)

        @precondition(lambda self: len(self.session.contexts) > 1)
        @rule(which=index)
        def drop(self, which: int) -> None:
            self.session.do(self.session.drop, which)

        def teardown(self) -> None:
            self.session.close()

    return Machine


@check(
    "random.calls",
    "MUST",
    "agents",
    "It keeps to its profile through random sequences of constructions, pushes, reads and drops.",
    "Some faults need a combination that no fixed script has.",
)
def calls(run: CheckRun) -> str:
    search = _Search(run)
    machine = seed(run.seed)(_machine(search))
    is_flaky = False
    try:
        run_state_machine_as_test(machine, settings=_SETTINGS)
    except (BreachError, _Stop):
        pass
    except Flaky:  # This is also what Hypothesis makes of being stopped.
        if not search.smallest and not search.own_error:
            raise
        is_flaky = True
    if search.smallest:
        breach = reduced(run, search.smallest, values=True)
        if breach is search.smallest and search.is_late:
            breach.problem += " Shrinking was cut short, so fewer calls may show it."
        elif is_flaky and not search.is_stopped:
            breach.problem += " The same calls do not fail every time."
        breach.script = ()  # It is as small as it will get.
        raise breach
    if search.own_error:
        raise search.own_error
    if not search.accepted:
        raise UnprovokedError("It accepted no message.")
    return f"{counted(search.calls, 'step')}."
