"""`--conversations` holds a policy to the same properties on its author's logs."""

import json
import shlex

import pytest
from click.testing import CliRunner

from haymow import conformance
from haymow.cli._group import cli
from haymow.conformance._conversations import _survey
from support.built import ROOT
from support.guests import keeper
from support.zoo.policies import sound

REQUEST = "Please look up which parcels went astray during the storm last winter."
LISTING = "Parcels sent towards Leeds, York, Hull and Derby never reached their depots."


@pytest.fixture(autouse=True)
def _shorter(monkeypatch):
    monkeypatch.setattr(_survey, "_MOST_MESSAGES", 300)
    monkeypatch.setattr(_survey, "_MOST_SIZE", 200_000)
    monkeypatch.setattr(_survey, "_LEAST_MESSAGES", 100)


def turn(id, name):
    call = {"id": id, "type": "function", "function": {"name": name, "arguments": "{}"}}
    return [
        {"role": "user", "content": REQUEST},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": id, "content": LISTING},
        {"role": "assistant", "content": "Four did."},
    ]


@pytest.fixture
def log(tmp_path):
    messages = [*turn("a", "search"), *turn("b", "track"), *turn("c", "search")]
    (path := tmp_path / "log.json").write_text(json.dumps(messages))
    return path


class DropsTracking(sound.Rewriter):
    def change(self, message):
        return None if any(call.name == "track" for call in message.calls) else message


def run(policy, only, conversations=()):
    options = {"profile": "rewrite", "sandbox": False, "conversations": conversations}
    return conformance.run(policy, only=only, **options)


def test_a_fault_that_only_a_log_brings_out_is_found_and_shrunk(log):
    assert run(DropsTracking, "request.valid").ok
    result = run(DropsTracking, "request.valid", log)["request.valid"]
    assert f"a result that follows no call. The conversation is from {log}" in result.message
    assert [call.split("(")[1] for call in result.calls[1:-1]] == ["user", "assistant", "tool"]
    assert f"--conversations={log}" in shlex.split(result.command)


def test_a_policy_is_not_blamed_for_a_log_that_is_no_valid_request(log):
    messages = json.loads(log.read_text())
    log.write_text(json.dumps(messages[:5] + messages[6:]))
    assert run(sound.Shouts, ["request", "view.unread"], log).ok


@pytest.mark.slow
def test_a_sound_policy_passes_on_a_long_log():
    only = ["agent", "view", "request", "trust"]
    report = run(sound.Masker, only, [ROOT / "examples/haymaking.jsonl"])
    assert report.ok, str(report)
    assert "also given 1 conversation of yours" in report["agent.messages"].message


@pytest.mark.parametrize("content", [None, "Dear diary"])
def test_a_path_with_no_transcript_exits_with_2_and_is_named(tmp_path, content):
    (tmp_path / "ctx.wasm").write_bytes(keeper())
    if content:
        (tmp_path / "log.json").write_text(content)
    words = ["test", str(tmp_path / "ctx.wasm"), "--conversations", str(tmp_path / "log.json")]
    done = CliRunner().invoke(cli, words)
    assert (done.exit_code, "log.json" in done.stderr) == (2, True)
