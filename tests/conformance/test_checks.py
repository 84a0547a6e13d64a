"""Each check can fail, and passes what is sound."""

import pytest

from _haymow_wire import VERSIONS
from haymow import conformance
from haymow.conformance import _search
from support.broken import FAULTS, PICKY, SUBTLE, last
from support.guests import TRAP, keeper, when
from support.zoo.policies import FAULTY

SLOW = ("agent", "memory", "cost", "random")
QUICK = [
    check.id
    for check in conformance.CHECKS
    if check.id.startswith(("interface", "history", "content", "contexts"))
    and not check.id.startswith(SLOW)
]
UNCLAIMED = dict.fromkeys(["claims.tokens", "claims.text"], "skipped")
NO_OPTIONAL_PARTS = dict.fromkeys(
    [
        "calls.request",
        "calls.values",
        "questions.views",
        "questions.answers",
        "checkpoints.view",
    ],
    "skipped",
)


def outcomes(report):
    return {r.check.id: r.outcome for r in report.results if r.outcome != "passed"}


def test_every_check_has_a_component_that_it_catches():
    caught = {fault.check for fault in FAULTS} | {policy.breaks for policy in FAULTY}
    assert caught == {check.id for check in conformance.CHECKS}


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(
            f, id=f"{f.check}: {f.name}", marks=[pytest.mark.slow] * f.check.startswith(SLOW)
        )
        for f in FAULTS
    ],
)
def test_a_check_catches_its_fault_and_says_what_it_is(fault):
    report = conformance.run(fault.binary(), profile=fault.profile, only=fault.check, strict=True)
    assert report[fault.check].outcome == "failed", str(report)
    assert fault.says in str(report[fault.check]), str(report)
    assert not report.ok


@pytest.mark.slow
def test_the_component_that_the_faults_are_put_into_has_only_one_of_its_own():
    expected = {"memory.dropped": "failed"} | UNCLAIMED | NO_OPTIONAL_PARTS
    assert outcomes(conformance.run(keeper(push=PICKY))) == expected


@pytest.mark.parametrize("version", VERSIONS)
def test_every_version_is_checked_for_what_it_has(version):
    lacking = {"content.bytes": version == "0.0.60"}
    report = conformance.run(keeper(version), only=QUICK)
    assert report.version == version
    assert outcomes(report) == {id: "skipped" for id, lacks in lacking.items() if lacks}


def test_a_component_may_keep_its_strings_in_utf16():
    assert outcomes(conformance.run(keeper(encoding="utf16"), only="content")) == {}


def test_a_window_is_a_subsequence():
    report = conformance.run(keeper(messages=last(3)), profile="subsequence", only=QUICK)
    assert outcomes(report) == {}


@pytest.mark.slow
def test_a_random_failure_shrinks_to_the_fewest_calls_and_repeats():
    first, again = (conformance.run(keeper(push=SUBTLE), only="random", seed=3) for _ in range(2))
    assert first["random.calls"].calls == (
        "a = context()",
        "a.push({role: user, content: [], final: false})",
        "a.push({role: user, content: [none, none], final: false})",
        "a.messages()",
    )
    assert str(first) == str(again)


def test_a_scripted_failure_keeps_only_the_calls_that_it_needs():
    result = conformance.run(keeper(push=when("Y", TRAP)), only="history.conversation").results[0]
    assert [call.partition("(")[0] for call in result.calls] == ["a = context", "a.push"]


def test_shrinking_that_runs_out_of_time_still_reports_the_failure(monkeypatch):
    monkeypatch.setattr(_search, "_SECONDS", -1)
    result = conformance.run(keeper(messages=last(6)), only="request.valid")["request.valid"]
    assert (result.outcome, "cut short" in result.message) == ("failed", True)


@pytest.mark.slow
def test_garbage_that_is_collected_late_is_no_leak():
    collector = """
      (if (i32.eqz (global.get $heap)) (then (global.set $heap (global.get $top))))
      (drop (call $allocate (i32.const 20000)))
      (if (i32.gt_u (global.get $top) (i32.const 20_000_000))
        (then (global.set $top (global.get $heap))))"""
    guest = keeper(module="(global $heap (mut i32) (i32.const 0))", messages=collector)
    result = conformance.run(guest, only="memory.reads")["memory.reads"]
    assert (result.outcome, result.message) == ("passed", "It levels off within 32 MiB of growth.")
