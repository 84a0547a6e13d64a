"""Questions and checkpoints are checked where a component has them, and skipped with a reason."""

import pytest

from haymow import conformance
from haymow.conformance._conversations import _survey
from support.checkpoints import saver
from support.guests import keeper
from support.zoo.policies import faulty, sound

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _shorter(monkeypatch):
    monkeypatch.setattr(_survey, "_MOST_MESSAGES", 1200)
    monkeypatch.setattr(_survey, "_MOST_SIZE", 1_000_000)


def result_of(source, check, **options):
    options.setdefault("sandbox", isinstance(source, bytes))
    return conformance.run(source, profile="rewrite", only=check, **options)[check]


@pytest.mark.parametrize(
    ("source", "check", "outcome", "says"),
    [
        (sound.Titler, "questions.views", "passed", "It asked 1 question."),
        (sound.TinyWindow, "questions.views", "skipped", "It asked no question"),
        (faulty.AsksUntilItHasText, "questions.views", "failed", "After an empty answer, it still"),
        (faulty.RefusesAnEmptyAnswer, "questions.views", "failed", "It refused an empty answer"),
        (faulty.AsksAfterEveryAnswer, "questions.views", "failed", "yet another question"),
        (sound.AsksForSummaries, "questions.views", "passed", ""),
        (faulty.AsksAfterEveryAnswer, "questions.answers", "skipped", "See questions.views."),
        (faulty.ShowsAFailedSummary, "questions.views", "failed", "empty answer"),
        (
            faulty.StartsAfreshWithASummary,
            "questions.views",
            "failed",
            "That breaks request.valid.",
        ),
        (sound.Titler, "checkpoints.view", "skipped", "It needs the sandbox."),
        (keeper(), "checkpoints.view", "skipped", "It offers no checkpoints."),
        (saver(), "checkpoints.view", "passed", "It was restored"),
        (saver(restore="(return (i32.const 0))"), "checkpoints.view", "unprovoked", "refused it"),
    ],
    ids=lambda value: "guest" if isinstance(value, bytes) else None,
)
def test_the_result_says_what_happened(source, check, outcome, says):
    result = result_of(source, check)
    assert (result.outcome, says in result.message) == (outcome, True), str(result)


def test_a_mount_turns_checkpoints_off(tmp_path):
    result = result_of(saver(), "checkpoints.view", mounts={"/data": tmp_path})
    assert (result.outcome, "mount" in result.message) == ("skipped", True)


@pytest.mark.parametrize(
    ("source", "check"),
    [
        (faulty.AsksUntilItHasText, "questions.views"),
        (saver(restore="(return (i32.const 1))"), "checkpoints.view"),
    ],
    ids=["questions", "checkpoints"],
)
def test_a_failure_is_shrunk_to_one_request(source, check):
    pushes = [call.split("(")[1] for call in result_of(source, check).calls[1:-1]]
    assert pushes == ["system", "user"]
