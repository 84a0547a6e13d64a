"""Whether a component gets through an agent's conversations at all."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

from haymow.conformance._checks._procedure import check
from haymow.conformance._checks.agents._rules import all_of, completed, held, register, surveyed
from haymow.conformance._contract import Profile, SkippedError, UnprovokedError
from haymow.conformance._conversations import SHORT, Batch, Feature, Rule, View, converse, require
from haymow.conformance._profiles import judge
from haymow.conformance._trial import CheckRun

_RESULT, _MOST_TURNS, _LAST_BATCHES = 2500, 400, 8  # The last of them is a round.


def _keeping_to(profile: Profile, run: CheckRun) -> Rule | None:
    """Looser profiles are judged too, so that the report can name one that would pass."""

    def holds(view: View) -> None:
        judge(profile, run.samples.version, view.accepted, view.raws)

    return None if run.profile is Profile.REWRITE else holds


for _profile in Profile:
    register(_profile, partial(_keeping_to, _profile))


@check(
    "agent.messages",
    "MUST",
    "agents",
    "It keeps to its profile, and does not crash, through conversations as a host sends them.",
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
        declined and f"It does not take {declined}.",
    ]
    remark = " ".join(filter(None, remarks))
    if not survey.has_changed and run.profile is not Profile.LOSSLESS:
        raise UnprovokedError(f"{remark} It never acted: test it with a smaller budget too.")
    return remark


@check(
    "agent.accepted",
    "MUST",
    "agents",
    "It refuses no ordinary message, and none late in a conversation of a kind that it took early.",
    "A conversation that cannot take its next message is over. Evict instead.",
)
def accepted(run: CheckRun) -> None:
    if refusal := surveyed(run).refusal:
        raise refusal.shrunk(run)
    completed(run)


@check(
    "agent.arguments",
    "SHOULD",
    "agents",
    "It accepts a call whose arguments are cut off.",
    "A model that runs out of tokens sends one, and recovers if it is shown the error.",
)
def arguments(run: CheckRun) -> None:
    if refusal := surveyed(run).declined.get(Feature.CUT_ARGUMENTS):
        raise refusal.shrunk(run)
    completed(run)


def _play_to_the_end(run: CheckRun, holds: Rule, batches: Sequence[Batch]) -> None:
    with converse(run) as dialogue:
        dialogue.push(batches[:-_LAST_BATCHES])
        dialogue.play(batches[-_LAST_BATCHES:], _LAST_BATCHES, holds)


@check(
    "agent.ids",
    "SHOULD",
    "agents",
    "It keeps calls and results together when an id comes again in a later turn, or there is none.",
    "Some servers number each response's calls from zero, and Hayride's JSON has no ids.",
)
def ids(run: CheckRun) -> None:
    survey = completed(run)
    if broken := sorted({"view.newest", "request.pairs"} & survey.failures.keys()):
        raise SkippedError(f"See {broken[0]}.")
    writer = survey.writer()
    size = min(_RESULT, writer.longest)
    full = max(survey.peak_count // 4, survey.peak_size // size) if survey.evicts_within else 0
    for id, turns, holds in (
        ("call_0", min(full + 1, _MOST_TURNS), all_of(run, "view.newest", "request.pairs")),
        ("", 0, all_of(run, "view.newest")),
    ):
        batches = [writer.instructions(), *islice(writer.even_turns(size, id), 3 * turns)]
        batches += islice(writer.even_turns(SHORT // 2, id), _LAST_BATCHES)
        require(run, batches, partial(_play_to_the_end, run, holds))
