"""Claims and waivers: where they come from, and what they do."""

import json
import shlex
from textwrap import dedent

import pytest
from click.testing import CliRunner

import haymow
from haymow import conformance
from haymow.cli._group import cli
from haymow.conformance._conversations import Writer, _survey, plantings, reveals
from support.broken import last
from support.guests import keeper

SYSTEM = {"profile": "subsequence", "only": "view.system", "strict": True}


@pytest.fixture(autouse=True)
def _shorter(monkeypatch):
    monkeypatch.setattr(_survey, "_MOST_MESSAGES", 300)
    monkeypatch.setattr(_survey, "_MOST_SIZE", 200_000)


@pytest.fixture
def project(tmp_path):
    def write(manifest):
        policy = """
            from haymow_guest import Context, setting

            class Last(Context):
                def __init__(self):
                    self.kept, self.budget = [], setting("BUDGET", int, default=300)
                def push(self, message):
                    self.kept.append(message)
                def messages(self):
                    return self.kept[-6:]
            """
        (tmp_path / "policy.py").write_text(dedent(policy))
        (tmp_path / "pyproject.toml").write_text(f'[tool.haymow]\nprofile = "rewrite"\n{manifest}')
        return tmp_path

    return write


def message_of(id, source, **options):
    return conformance.run(source, sandbox=False, only=id, **options)[id].message


def test_a_budget_comes_from_a_settings_default_its_value_or_the_caller(project):
    folder = project('claims.max-tokens = "BUDGET"')
    assert "the claim is 300." in message_of("claims.tokens", folder)
    assert "the claim is 400." in message_of("claims.tokens", folder, env={"BUDGET": "400"})
    assert "the claim is 500." in message_of("claims.tokens", folder, max_tokens=500)


def test_a_budget_that_is_no_number_is_named(project):
    with pytest.raises(haymow.LoadError, match=r"BUDGET=.many. must be"):
        message_of("claims", project('claims.max-tokens = "BUDGET"'), env={"BUDGET": "many"})


def test_the_callers_texts_replace_the_projects(project):
    folder = project('claims.never-contains = ["hunter2"]')
    assert "'hunter2', from a request" in message_of("claims.text", folder)
    assert "'s3cret'" in message_of("claims.text", folder, never_contains="s3cret")


def test_a_filter_is_not_held_to_the_claims_of_its_inner(project):
    inner = project("claims.max-tokens = 300")
    assert "claims no" in message_of("claims.tokens", "redact", inner=inner)


@pytest.mark.parametrize("secret", ["hunter2", "4111111111111111", 'a "b"\n\\c', "\U0001f33e\xe9"])
def test_a_text_is_found_again_in_every_place_that_it_is_planted(secret):
    writer = Writer(0)
    for place, turn in plantings(writer, secret, 2000):
        messages = [message for step in turn for message in step.messages]
        assert any(reveals(message, secret) for message in messages), place


@pytest.mark.parametrize("key", ['"view.system"', "view.system"])
def test_a_project_waives_a_should_with_a_reason(project, key):
    folder = project(f'[tool.haymow.waivers]\n{key} = "Our host repairs them."')
    report = conformance.run(folder, sandbox=False, **SYSTEM)
    assert report.ok
    assert "waived      view.system           Our host repairs them." in str(report)
    assert json.loads(report.to_json())["results"][0]["waiver"] == "Our host repairs them."
    assert "waived (Our host repairs them.)" in report.to_junit()


def test_a_project_cannot_waive_a_must(project, caplog):
    folder = project('waivers."request.valid" = "Our host repairs them."')
    assert not conformance.run(folder, sandbox=False, only="request.valid").ok
    assert "request.valid is a MUST" in caplog.text


def test_a_waiver_in_a_project_needs_a_reason(project):
    with pytest.raises(haymow.LoadError, match="must be the reason"):
        haymow.load(project('waivers."view.system" = true'), sandbox=False)


def haymow_test(tmp_path, *flags):
    (tmp_path / "ctx.wasm").write_bytes(keeper(messages=last(6)))
    return CliRunner().invoke(cli, ["test", str(tmp_path / "ctx.wasm"), *flags])


def test_a_flag_waives_too(tmp_path):
    flags = "--only", "view.system", "--profile", "subsequence", "--strict"
    done = haymow_test(tmp_path, *flags, "--waive", "view.system=On purpose.")
    assert (done.exit_code, "1 waived." in done.stdout) == (0, True)


@pytest.mark.parametrize("claim", ["--max-tokens=200", "--never-contains=-a b"])
def test_the_printed_command_repeats_a_broken_claim(tmp_path, claim):
    first = haymow_test(tmp_path, "--only", "claims.t*", "--profile", "rewrite", claim)
    command = first.stdout.partition("To repeat:\n")[2].splitlines()[0]
    again = haymow_test(tmp_path, *shlex.split(command)[3:])
    assert (first.exit_code, again.exit_code) == (1, 1)


@pytest.mark.parametrize(
    ("flag", "says"),
    [
        ("--waive=view.system", "needs a reason"),
        ("--waive=view.sistem=Why not.", "Did you mean view.system?"),
        ("--waive=view.order=Why not.", "only a SHOULD"),
        ("--never-contains=", "none of them empty"),
        ("--max-tokens=0", "--max-tokens"),
    ],
)
def test_a_wrong_claim_or_waiver_exits_with_2_and_says_why(tmp_path, flag, says):
    done = haymow_test(tmp_path, flag)
    assert (done.exit_code, says in done.stderr) == (2, True)


def test_a_waiver_of_a_check_that_is_gone_does_not_stop_a_run(project, caplog):
    folder = project('waivers."tools.pairs" = "Our host repairs them."')
    assert conformance.run(folder, sandbox=False, only="history.new").ok
    assert "There is no check 'tools.pairs'" in caplog.text
