"""Whether a component gets through an agent's conversations at all."""

from functools import partial

from haymow.conformance._checks._procedure import check
from haymow.conformance._checks.agents._rules import RULES, completed, held, surveyed
from haymow.conformance._contract import Profile, UnprovokedError
from haymow.conformance._conversations import Rule, View
from haymow.conformance._notation import counted
from haymow.conformance._profiles import judge
from haymow.conformance._trial import CheckRun


def _keeping_to(profile: Profile, run: CheckRun) -> Rule | None:
    """Looser profiles are judged too, so that the report can name one that would pass."""

    def holds(view: View) -> None:
        judge(profile, run.samples.version, view.accepted, view.raws)

    return None if run.profile is Profile.REWRITE else holds


RULES.update({profile: partial(_keeping_to, profile) for profile in Profile})


@check(
    "agent.messages",
    "MUST",
    "It keeps to its profile through an agent's conversations.",
    "They have the envelope, parallel calls, reasoning, files, and arguments that are cut off.",
)
def messages(run: CheckRun) -> str:
    survey = surveyed(run)
    if survey.crash:
        raise survey.crash.shrunk(run)
    held(run, run.profile)
    count = sum(len(batch.messages) for batch in survey.batches)
    size = sum(batch.size for batch in survey.batches)
    declined = ", ".join(feature.value for feature in survey.declined)
    remarks = [
        f"It was taken to {count:,} messages and {size:,} characters.",
        survey.cut_short,
        f"It was also given {counted(len(survey.logs), 'conversation')} of yours."
        * bool(survey.logs),
        declined and f"It does not take {declined}.",
    ]
    remark = " ".join(filter(None, remarks))
    if not survey.has_changed and run.profile is not Profile.LOSSLESS:
        raise UnprovokedError(f"{remark} It never acted: test it with a smaller budget too.")
    return remark


@check(
    "agent.accepted",
    "MUST",
    "It refuses no ordinary message, nor a kind that it took earlier.",
    "A conversation that cannot take its next message is over. Evict instead.",
)
def accepted(run: CheckRun) -> None:
    if refusal := surveyed(run).refusal:
        raise refusal.shrunk(run)
    completed(run)
