"""The project's own components keep the contract."""

import shutil

import pytest

import haymow
from haymow import conformance
from haymow.authoring._project import Project
from support.built import ROOT, built

pytestmark = pytest.mark.slow


def not_passed(report):
    assert report.ok, str(report)
    return {result.check.id for result in report.results if result.outcome != "passed"}


NEVER_REFUSES = {"errors.methods", "errors.state"}
HIDES_NOTHING = {"claims.text", "calls.values"}
UNCLAIMED = HIDES_NOTHING | {"claims.tokens"}
NEVER_ASKS = {"questions.views", "questions.answers"}
PLAIN = NEVER_REFUSES | NEVER_ASKS | {"checkpoints.view"}


@pytest.mark.parametrize(
    ("name", "left"),
    [
        ("in-memory", PLAIN | UNCLAIMED | {"calls.request"}),
        (
            "in-memory-0.0.60",
            PLAIN | UNCLAIMED | {"calls.request", "content.bytes"},
        ),
        ("window", NEVER_REFUSES | NEVER_ASKS | HIDES_NOTHING),
        ("compact", NEVER_REFUSES | HIDES_NOTHING | {"history.order"}),
        ("redact", PLAIN | {"history.order", "claims.tokens"}),
    ],
)
def test_a_built_in_keeps_the_contract_and_its_claims(name, left):
    assert not_passed(conformance.run(name, strict=True)) == left


def test_a_stack_is_restored_with_its_questions_and_answers():
    only, env = ["questions", "checkpoints"], {"MAX_TOKENS": "4000"}
    assert not_passed(conformance.run(["redact", "compact"], env=env, only=only)) == set()


def test_a_window_is_not_lossless():
    report = conformance.run(
        "window", profile="lossless", env={"MAX_MESSAGES": "4"}, only="history.order"
    )
    assert report.would_pass == "subsequence"


def test_the_redacting_filter_passes_in_front_of_in_memory():
    report = conformance.run(built("examples/redact"), profile="rewrite", strict=True)
    assert not_passed(report) == PLAIN | {"claims.text", "claims.tokens", "history.order"}
    assert "in front of in-memory" in str(report)


def test_a_project_is_tested_under_the_profile_that_it_declares(tmp_path):
    project = shutil.copytree(ROOT / "examples/redact", tmp_path / "redact")
    output = Project.at(project).manifest.output
    output.parent.mkdir(exist_ok=True)
    shutil.copy(built("examples/redact"), output)  # Saves building it again.
    assert conformance.run(project, only="history.new").profile == "rewrite"
    assert conformance.run(project, only="history.new", profile="lossless").profile == "lossless"


def test_each_instance_writes_to_a_copy_of_a_writable_folder(tmp_path):
    mounts = {"/data": haymow.Mount(tmp_path, writable=True)}
    only = ["history.conversation", "content.roles"]
    assert not_passed(conformance.run(built("examples/sqlite"), mounts=mounts, only=only)) == set()
    assert not list(tmp_path.iterdir())


def test_the_javascript_template_meets_every_must():
    # Its garbage collector makes the checks of memory take a minute.
    musts = [check.id for check in conformance.CHECKS if check.level == "MUST"] + ["content.bom"]
    report = conformance.run(built("examples/javascript"), only=musts)
    assert not_passed(report) <= UNCLAIMED | NEVER_ASKS | {"calls.request", "checkpoints.view"}


@pytest.mark.slow
def test_a_built_in_is_held_to_the_profile_that_it_claims():
    assert conformance.run("window", only="interface").profile == "subsequence"
