"""Faulty policies are caught, with a short example, and sound ones pass."""

import time
from datetime import datetime

import pytest

import haymow
from haymow import conformance
from haymow.conformance import _trial
from haymow.conformance._checks import agents
from haymow.conformance._conversations import _survey
from haymow_guest import Context, Steps
from support.broken import KEPT, equal, if_, last
from support.built import built
from support.guests import LOOP, keeper, leak
from support.zoo.policies import FAULTY, SOUND, faulty, sound

pytestmark = pytest.mark.slow

AGENTS = [procedure.check.id for procedure in agents.PROCEDURES]
NEED_FULL_LENGTH = (
    faulty.FillsUp,
    faulty.StopsFollowing,
    faulty.EvictsTheInstructionsLate,
    faulty.ScansOnEveryPush,
)


def run(policy, only, **options):
    options = {"profile": policy.profile, **policy.claims, **options}
    return conformance.run(policy, sandbox=False, only=only, **options)


def by_name(policy):
    return policy.__name__


@pytest.fixture(autouse=True)
def _shorter(request, monkeypatch):
    """Most policies here act early, and the rest of the way would take minutes in all."""
    parameters = getattr(request.node, "callspec", None)
    if not parameters or parameters.params.get("policy") not in NEED_FULL_LENGTH:
        monkeypatch.setattr(_survey, "_MOST_MESSAGES", 2500)
        monkeypatch.setattr(_survey, "_MOST_SIZE", 3_000_000)


@pytest.mark.parametrize("policy", FAULTY, ids=by_name)
def test_a_faulty_policy_fails_the_check_for_its_fault(policy):
    report = run(policy, policy.breaks)
    assert report[policy.breaks].outcome == "failed", str(report)


@pytest.mark.parametrize("policy", SOUND, ids=by_name)
def test_a_sound_policy_is_warned_of_nothing_but_the_cache(policy):
    report = run(policy, [*AGENTS, "content.empty", "content.parts"], strict=True)
    assert report.ok, str(report)
    assert report["view.unread"].outcome == "passed"


@pytest.mark.parametrize("seed", [1, 2])
def test_the_verdict_does_not_depend_on_the_seed(seed):
    assert run(sound.Summariser, AGENTS, strict=True, seed=seed).ok
    assert not run(faulty.PairsByPosition, "request.valid", seed=seed).ok


def test_a_failure_shows_the_shortest_conversation_as_the_host_has_it():
    result = run(faulty.ParsesArguments, "agent.messages")["agent.messages"]
    pushes = [call.split("(")[1] for call in result.calls[1:-1]]
    assert pushes == ["system", "user", "assistant", "tool"]
    assert 'tool_call("call_1"' in result.calls[3]
    assert "call.args" in result.stderr


class ReadsTheFirstPart(sound.Keeper):
    def change(self, message):
        return message.replace(content=[message.content[0], *message.content[1:]])


class ReadsTheFirstWord(sound.Titler):
    def take(self, answer):
        self.title = answer.text.split()[0]


@pytest.mark.parametrize(
    ("policy", "check"),
    [
        (ReadsTheFirstPart, "content.empty"),
        (ReadsTheFirstPart, "random.calls"),
        (ReadsTheFirstWord, "questions.views"),
    ],
)
def test_a_crash_shows_none_of_the_suites_frames(policy, check):
    stderr = run(policy, check)[check].stderr
    assert (stderr.count("Traceback"), "haymow/conformance" in stderr) == (1, False), stderr


def test_a_window_is_shrunk_to_just_past_its_edge():
    result = run(faulty.EvictsTheInstructions, "view.instructions")["view.instructions"]
    left_out = int(result.calls[7].split()[1])
    assert 20 < len(result.calls) - 3 + left_out <= 24


def test_a_crash_is_reported_once():
    report = run(faulty.ParsesArguments, AGENTS)
    assert [result.check.id for result in report.failures] == ["agent.messages"]
    assert report["view.order"].outcome == "skipped"


def test_it_names_the_profile_that_a_window_would_pass():
    assert run(sound.TinyWindow, "agent.messages", profile="lossless").would_pass == "subsequence"


def test_a_policy_that_never_acted_is_not_passed():
    result = run(sound.Keeper, "agent.messages")["agent.messages"]
    assert (result.outcome, "never acted" in result.message) == ("unprovoked", True)


def test_what_a_policy_turns_away_from_the_start_is_named():
    result = run(sound.RefusesSecrets, "agent.messages")["agent.messages"]
    assert (result.outcome, "does not take personal data" in result.message) == ("passed", True)


@pytest.mark.parametrize(
    ("policy", "outcome"), [(sound.TokenWindow, "failed"), (sound.BlockWindow, "passed")]
)
def test_the_cache_is_measured_and_never_fails_a_run(policy, outcome):
    report = run(policy, "cache", strict=True)
    assert (report["cache.reuse"].outcome, report.ok) == (outcome, True)
    assert "% of the tokens" in report["cache.reuse"].message


def test_a_limit_that_only_a_long_conversation_reaches_is_no_fault():
    guest, limits = keeper(push=leak(50_000)), haymow.Limits(memory=128 << 20)
    result = conformance.run(guest, only="agent.messages", limits=limits)["agent.messages"]
    assert (result.outcome, "memory limit" in result.message) == ("passed", True)


def test_a_hang_in_a_long_conversation_is_one():
    guest, limits = keeper(push=if_(equal(KEPT, 400), LOOP)), haymow.Limits(timeout=3)
    assert not conformance.run(guest, only="agent.messages", limits=limits).ok


def test_conversations_that_could_not_be_played_pass_nothing(monkeypatch):
    monkeypatch.setattr(_trial, "_TIMEOUTS_PER_CHECK", 0)
    monkeypatch.setattr(_trial, "_LEAST_SECONDS", -1)
    report = conformance.run(keeper(), only=["agent", "view"])
    assert {result.outcome for result in report.results} == {"unprovoked"}


@pytest.mark.parametrize(
    ("policy", "outcome"),
    [(faulty.Expires, "failed"), (faulty.TellsTheDate, "failed"), (sound.TimesItself, "passed")],
)
def test_both_clocks_move_in_the_sandbox(policy, outcome):
    env = {"POLICY": policy.__name__}
    report = conformance.run(built("tests/support/zoo"), env=env, only="view.replay")
    assert report["view.replay"].outcome == outcome, str(report)


def test_the_process_has_its_own_clocks_back_afterwards():
    before = time.time, time.monotonic
    run(faulty.TellsTheDate, "view.replay")
    assert (time.time, time.monotonic, faulty.datetime) == (*before, datetime)


@pytest.mark.parametrize("policy", [faulty.ScansOnEveryPush], ids=by_name)
def test_the_long_conversation_does_not_excuse_a_growing_cost(policy):
    assert run(policy, ["agent.messages", "cost"])["cost.push"].outcome == "failed"


def test_a_failure_says_what_to_do_in_the_components_own_language():
    python = run(faulty.SplitsPairs, "request.valid")["request.valid"]
    other = conformance.run(keeper(messages=last(6)), only="request.valid")["request.valid"]
    assert "To fix it: Drop a response's calls and all their results together" in str(other)
    assert ("`Steps.evict`" in python.advice, "`Steps" in other.advice) == (True, False)


class PlainWindow(Context):
    def __init__(self):
        self.steps = Steps()

    def push(self, message):
        self.steps.add(message)
        while self.steps.tokens > 2000 and self.steps.evict():
            pass

    def messages(self):
        return self.steps.messages()


def test_a_window_on_the_default_steps_is_a_subsequence():
    report = conformance.run(PlainWindow, sandbox=False, profile="subsequence", max_tokens=2000)
    assert report.ok, str(report)


COUNTS_ON_THE_CLASS = """
from haymow_guest import Context, Message, Steps

class Policy(Context):
    evicted = []

    def __init__(self):
        self.steps = Steps()

    def push(self, message):
        self.steps.add(message)
        while self.steps.tokens > 2000 and (gone := self.steps.evict()):
            self.evicted += gone

    def messages(self):
        return [Message.system(f"{len(self.evicted)} steps are gone."), *self.steps.messages()]
"""


def test_state_that_contexts_share_only_once_a_policy_acts_is_found(tmp_path):
    (tmp_path / "policy.py").write_text(COUNTS_ON_THE_CLASS)
    (tmp_path / "pyproject.toml").write_text('[tool.haymow]\nprofile = "rewrite"')
    result = conformance.run(tmp_path, sandbox=False, only="view.replay")["view.replay"]
    assert (result.outcome, "on the class" in result.message) == ("failed", True)
