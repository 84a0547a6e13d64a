"""What a report says, and what it must never claim."""

import json
from xml.etree import ElementTree

import pytest

import haymow
from haymow import conformance
from haymow.conformance import _trial
from haymow.host._runtime._instance import ComponentInstance
from support.broken import CUT_AT_NUL, PICKY, ROLE, equal, if_, last, printing
from support.guests import LOOP, REFUSE, TRAP, keeper, when

HOSTILE = "\x1b[2J\0]]></failure>&[red]\uffff\U0001f33e".encode() + b"\xff"


def test_the_public_names_are_these():
    assert conformance.__all__ == [
        "CHECKS",
        "Check",
        "Outcome",
        "Profile",
        "Report",
        "Result",
        "run",
    ]


def test_a_failure_shows_the_calls_the_difference_the_stderr_and_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my.wasm").write_bytes(keeper(push=CUT_AT_NUL, prelude=printing(b"hello\n")))
    result = conformance.run("my.wasm", only="content.unicode", seed=7, env={"A": "1"}).results[0]
    assert str(result).splitlines() == [
        "The view is not exactly what was accepted.",
        "The profile rewrite allows this.",
        "",
        "Calls:",
        "  a = context()",
        r'  a.push({role: user, content: [text("a\u{0}b")], final: false})',
        "  a.messages()",
        "",
        "View (- expected, + actual):",
        r'  - [0] {role: user, content: [text("a\u{0}b")], final: false}',
        '  + [0] {role: user, content: [text("a")], final: false}',
        r'  ? [0].content[0].text, from offset 1: expected "a\u{0}b", got "a"',
        "",
        "Its stderr:",
        "  hello",
        "",
        "To repeat:",
        "  haymow test my.wasm --only content.unicode --profile lossless --seed 7 --env A=1",
    ]


@pytest.mark.parametrize(
    ("hooks", "profile"),
    [
        ({"messages": last(3)}, "subsequence"),
        ({"messages": last(3), "push": CUT_AT_NUL}, "rewrite"),
        # The first wrong view comes before the crash, in the same check.
        ({"messages": last(1), "push": if_(equal(ROLE, 3), TRAP)}, None),
        ({}, None),
    ],
)
def test_it_names_the_strictest_profile_that_would_pass(hooks, profile):
    report = conformance.run(keeper(**hooks), only=["history.conversation", "content.unicode"])
    assert report.would_pass == profile
    assert (f"would pass {profile}" in str(report)) == bool(profile)


@pytest.mark.parametrize("misdeed", [TRAP, LOOP], ids=["trap", "hang"])
def test_a_trap_or_a_hang_fails_its_own_check_alone(misdeed):
    guest, limits = keeper(push=if_(equal(ROLE, 4), misdeed)), haymow.Limits(timeout=2)
    report = conformance.run(
        guest, only=["content.roles", "content.parts", "errors"], limits=limits
    )
    assert [result.check.id for result in report.failures] == ["content.roles"]
    assert report["content.parts"].outcome == "passed"
    assert "role: unknown" in report["content.roles"].calls[-1]


def test_what_could_not_be_provoked_is_not_passed():
    report = conformance.run(keeper(), only="errors")
    assert [result.outcome for result in report.results] == ["unprovoked"] * 2
    assert report.ok


@pytest.mark.slow
def test_a_component_that_refuses_everything_passes_nothing_that_needs_a_message():
    report = conformance.run(keeper(push=REFUSE), profile="rewrite")
    passed = {r.check.id for r in report.results if r.outcome == "passed"}
    assert {id.split(".")[0] for id in passed - {"history.new"}} == {"interface", "errors"}
    assert [result.check.id for result in report.failures] == [
        "history.conversation",
        "agent.accepted",
    ]


def test_a_proper_refusal_is_allowed_and_counted():
    result = conformance.run(keeper(push=PICKY), only="content.unicode").results[0]
    assert result.outcome == "passed"
    assert result.message.startswith("It refused 1 of ")


def test_a_broken_error_is_not_blamed_on_the_state():
    report = conformance.run(keeper(push=PICKY, code=TRAP), only="errors")
    assert [result.outcome for result in report.results] == ["failed", "skipped"]
    assert len(report["errors.methods"].calls) == 2


def test_a_message_that_the_limits_keep_out_is_not_the_components_fault():
    limits = haymow.Limits(message_size=1000)
    result = conformance.run(keeper(), only="content.large", limits=limits).results[0]
    assert (result.outcome, "limits" in result.message) == ("unprovoked", True)


def test_a_check_that_would_take_too_long_is_given_up(monkeypatch):
    monkeypatch.setattr(_trial, "_TIMEOUTS_PER_CHECK", 0)
    monkeypatch.setattr(_trial, "_LEAST_SECONDS", -1)
    report = conformance.run(keeper(), only=["history.order", "random.calls"])
    assert {(r.outcome, "too slow" in r.message) for r in report.results} == {("unprovoked", True)}


def test_a_fault_of_the_suite_is_told_apart(monkeypatch):
    monkeypatch.setattr(ComponentInstance, "read", lambda *_: 1 / 0)
    report = conformance.run(keeper(), only=["history.new", "random.calls"])
    assert [result.outcome for result in report.results] == ["error"] * 2
    assert "ZeroDivisionError" in report["random.calls"].stderr
    assert not report.ok
    assert ElementTree.fromstring(report.to_junit()).get("errors") == "2"


@pytest.mark.parametrize("strict", [False, True])
def test_a_should_fails_only_when_strict(strict):
    guest = keeper(messages=last(6))
    report = conformance.run(guest, profile="subsequence", only="view.system", strict=strict)
    assert (report["view.system"].outcome, report.ok) == ("failed", not strict)
    case = ElementTree.fromstring(report.to_junit()).find("testsuite/testcase")
    assert [child.tag for child in case] == ["failure" if strict else "skipped"]


def test_a_component_that_cannot_be_linked_fails_whatever_was_asked_for():
    report = conformance.run(keeper(exported_as="acme:x/y@1.0.0"), only="history.new")
    assert [(result.check.id, result.outcome) for result in report.results] == [
        ("interface.exports", "failed"),
        ("history.new", "skipped"),
    ]


def test_whatever_the_guest_prints_stays_text():
    guest = keeper(prelude=printing(HOSTILE), push=when("C", TRAP))
    report = conformance.run(guest, only="history.conversation")
    failure = ElementTree.fromstring(report.to_junit()).find("testsuite/testcase/failure")
    assert "]]></failure>&[red]\\uffff\U0001f33e" in failure.text
    assert "</failure>" in json.loads(report.to_json())["results"][0]["stderr"]
    assert not {"\x1b", "\0"} & set(str(report))


def test_the_json_has_the_counts_and_each_check():
    data = json.loads(
        conformance.run(keeper("0.0.60"), only=["content.roles", "content.bytes"]).to_json()
    )
    assert (data["ok"], data["version"], data["profile"]) == (True, "0.0.60", "lossless")
    assert data["counts"] == {"passed": 1, "failed": 0, "unprovoked": 0, "skipped": 1, "error": 0}
    assert [(r["id"], r["level"], r["outcome"]) for r in data["results"]] == [
        ("content.roles", "MUST", "passed"),
        ("content.bytes", "MUST", "skipped"),
    ]


@pytest.mark.parametrize(
    ("options", "hint"),
    [({"profile": "lossy"}, "subsequence"), ({"only": "order"}, "history.order")],
)
def test_a_wrong_name_is_answered_with_the_right_ones(options, hint):
    with pytest.raises(ValueError, match=hint):
        conformance.run(keeper(), **options)


def test_a_crash_in_the_constructor_is_the_components_failure():
    report = conformance.run(keeper(constructor=TRAP), only=["agent", "view"])
    assert [(it.check.id, it.outcome) for it in report.failures] == [("agent.messages", "failed")]
