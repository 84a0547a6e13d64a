"""How a rule for every view is declared. All of them share one survey of the component."""

from collections.abc import Callable

from haymow.conformance._checks._procedure import Procedure
from haymow.conformance._contract import BreachError, Check, Level, SkippedError
from haymow.conformance._conversations import Rule, Survey, View
from haymow.conformance._trial import CheckRun

# By the id of its check. Each is made for one run, and is None where it does not apply.
RULES: dict[str, Callable[[CheckRun], Rule | None]] = {}
_MUSTS: list[str] = []


def rule(id: str, level: Level, requirement: str, reason: str) -> Callable[[Rule], Procedure]:
    def declare(holds: Rule) -> Procedure:
        _MUSTS.extend([id] * (level == "MUST"))
        # The conversations themselves keep every rule.
        RULES[id] = lambda _run: lambda view: None if view.is_lossless else holds(view)
        return Procedure(Check(id, level, "agents", requirement, reason), lambda run: held(run, id))

    return declare


def unbroken(run: CheckRun) -> list[str]:
    """The MUSTs for every view that the survey found no fault with. The others are reported."""
    return [id for id in (*_MUSTS, "claims.tokens") if id not in completed(run).failures]


def all_of(run: CheckRun, *ids: str) -> Rule:
    """These checks' rules as one, for a conversation that the survey does not play."""
    rules = {id: made for id in ids if (made := RULES[id](run))}

    def holds(view: View) -> None:
        for id, each in rules.items():
            try:
                each(view)
            except BreachError as breach:
                breach.problem += f" That breaks {id}."
                raise

    return holds


def surveyed(run: CheckRun) -> Survey:
    if Survey not in run.shared:
        rules = {key: made for key, make in RULES.items() if (made := make(run))}
        run.shared[Survey] = Survey(run, rules, run.planned)
    survey: Survey = run.shared[Survey]
    return survey


def completed(run: CheckRun) -> Survey:
    """The survey, for a check that can say nothing unless the conversations ran to their end."""
    survey = surveyed(run)
    if survey.crash or survey.refusal:
        raise SkippedError(f"See agent.{'messages' if survey.crash else 'accepted'}.")
    if survey.obstacle:
        raise survey.obstacle
    return survey


def held(run: CheckRun, key: str) -> None:
    if failure := surveyed(run).failures.get(key):
        raise failure.shrunk(run)
    completed(run)
