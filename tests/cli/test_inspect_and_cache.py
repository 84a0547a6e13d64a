import hashlib
import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from click.testing import CliRunner

from haymow.cli._group import cli
from support import guests
from support.built import built

HI = '{"role": "user", "content": "~Hi"}'


def haymow(*arguments, **options):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False, **options)


@pytest.fixture
def saved(tmp_path):
    def save(binary):
        (tmp_path / "ctx.wasm").write_bytes(binary)
        return tmp_path / "ctx.wasm"

    return save


def test_inspect_describes_a_component(saved):
    binary = guests.passing_on("0.0.62")
    result = haymow("inspect", saved(binary), "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["runnable"], report["problem"]) == (0, True, None)
    assert (report["version"], report["inner_version"]) == ("0.0.62", "0.0.62")
    assert (report["size"], report["sha256"]) == (len(binary), hashlib.sha256(binary).hexdigest())
    assert report["imports"] == ["hayride:ai/types@0.0.62", "hayride:ai/context@0.0.62"]
    assert "wasi:cli/environment" in haymow("inspect", "in-memory").stdout


@pytest.mark.parametrize(
    ("binary", "status", "cause"),
    [(guests.keeper(prelude='(import "log" (func))'), 1, "imports log"), (b"", 2, "is empty")],
    ids=["an import that we lack", "no component"],
)
def test_inspect_says_why_a_file_cannot_run(saved, binary, status, cause):
    result = haymow("inspect", saved(binary))
    assert result.exit_code == status
    assert cause in result.stdout


def test_clearing_the_cache_removes_our_files_and_no_others(saved, tmp_path, monkeypatch):
    monkeypatch.setenv("HAYMOW_CACHE_DIR", str(tmp_path))
    haymow("inspect", saved(guests.keeper(module='(data "never loaded before")')))
    assert "entries  1" in haymow("cache", "info").stdout
    assert haymow("cache", "clear").exit_code == 0
    assert [path.name for path in tmp_path.iterdir()] == ["ctx.wasm"]


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--timeout", "0.1"], 1, "more than 0.1 s"),
        (["--memory", "0.5KiB"], 1, "512 bytes memory limit"),
        (["--message-size", "8"], 2, "raise --message-size"),
        (["--sha256", "00"], 2, "digest"),
        (["--timeout", "nan"], 2, "positive"),
        (["--memory", "lots"], 2, "not a size"),
        (["--env", "NAME"], 2, "NAME=VALUE"),
        (["--mount", "data"], 2, "/GUEST=FOLDER"),
        (["--inner-env", "A=1"], 2, "needs --inner"),
    ],
)
def test_the_flags_reach_the_component_or_get_a_sentence(saved, flags, status, cause):
    result = haymow("run", saved(guests.moody()), *flags, input=HI)
    assert result.exit_code == status
    assert cause in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("suffix", "status"), [("", 1), (":rw", 0)])
def test_a_guest_gets_its_mount_and_prints_to_stderr_only(tmp_path, suffix, status):
    command = [sys.executable, "-m", "haymow", "run", built("tests/support/components/misdeeds")]
    command += ["--mount", f"/d={tmp_path}{suffix}"]
    command += ["--env", "PUSH=print('hay' * 2); open('/d/f', 'w').close()"]
    result = subprocess.run(command, input=HI, capture_output=True, text=True)
    assert (result.returncode, (tmp_path / "f").exists()) == (status, not status)
    assert (result.stderr.count("hayhay"), result.stdout.count("hayhay")) == (1, 0)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_ctrl_c_ends_a_command_whose_guest_hangs(saved):
    command = [sys.executable, "-m", "haymow", "run", saved(guests.moody()), "--timeout", "60"]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(HI)
        process.stdin.close()
        # Starting takes less CPU time than this, so by then it is in the guest's loop.
        while process.poll() is None and psutil.Process(process.pid).cpu_times().user < 2:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == -signal.SIGINT
