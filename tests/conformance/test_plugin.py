"""The pytest plugin, in a pytest of its own."""

import os
import subprocess
import sys
import tomllib
from importlib.metadata import entry_points

import pytest

from haymow.conformance import CHECKS
from support.broken import CUT_AT_NUL, last
from support.built import ROOT
from support.guests import keeper, passing_on

pytestmark = pytest.mark.slow


@pytest.fixture
def run_pytest(tmp_path):
    def run(binary, *arguments):
        if binary is not None:
            (tmp_path / "ctx.wasm").write_bytes(binary)
            arguments = ("--haymow-component", "ctx.wasm", *arguments)
        return subprocess.run(
            [sys.executable, "-m", "pytest", "-q", "-p", "_haymow_pytest", *arguments],
            cwd=tmp_path,
            env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            capture_output=True,
            text=True,
        )

    return run


def test_installing_haymow_registers_it():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    assert declared["pytest11"] == {"haymow": entry_points(group="pytest11")["haymow"].value}


def test_it_costs_other_projects_nothing(run_pytest, tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\n"
        "def test_other():\n"
        "    assert '_haymow_pytest' in sys.modules\n"
        "    assert not {'haymow', 'wasmtime', 'pydantic', 'hypothesis'} & set(sys.modules)\n"
    )
    assert "1 passed" in run_pytest(None).stdout


def test_each_check_is_a_test(run_pytest):
    lines = run_pytest(keeper(), "--collect-only").stdout.splitlines()
    assert lines[: len(CHECKS)] == [f"ctx.wasm::{check.id}" for check in CHECKS]


def test_each_outcome_has_its_like_in_pytest(run_pytest):
    guest = keeper(push=CUT_AT_NUL, messages=last(6))
    chosen = "history.new or content.unicode or errors.methods or view.system"
    done = run_pytest(guest, "--haymow-profile", "subsequence", "-k", chosen)
    assert done.returncode == 1
    assert f"1 failed, 1 passed, 1 skipped, {len(CHECKS) - 4} deselected, 1 xfailed" in done.stdout
    assert r'expected "a\u{0}b", got "a"' in done.stdout


def test_a_wrong_export_fails_even_if_its_check_is_deselected(run_pytest):
    done = run_pytest(keeper(exported_as="acme:x/y@1.0.0"), "-k", "history.new")
    assert (done.returncode, "does not export" in done.stdout) == (1, True)


def test_what_is_no_component_gets_a_sentence(run_pytest):
    done = run_pytest(b"text")
    assert (done.returncode, "ctx.wasm is not a WebAssembly binary" in done.stdout) == (2, True)
    assert "Traceback" not in done.stdout


def test_claims_and_waivers_can_be_given(run_pytest):
    flags = "--haymow-never-contains=hunter2", "--haymow-waive=view.system=It needs none."
    chosen = "claims.text or view.system"
    done = run_pytest(keeper(messages=last(6)), *flags, "--haymow-strict", "-k", chosen)
    assert "1 failed" in done.stdout
    assert "1 xfailed" in done.stdout


def test_a_second_inner_stacks_behind_the_first(run_pytest, tmp_path):
    (tmp_path / "filter.wasm").write_bytes(passing_on())
    (tmp_path / "last.wasm").write_bytes(keeper(messages=last(1)))
    inner = "--haymow-inner", "filter.wasm", "--haymow-inner", "last.wasm"
    done = run_pytest(passing_on(), *inner, "-k", "history.order")
    assert (done.returncode, "--inner filter.wasm --inner last.wasm" in done.stdout) == (1, True)


def test_a_stack_can_be_tested_with_no_sandbox(run_pytest, tmp_path):
    (tmp_path / "window").mkdir()
    stack = "--haymow-component", f"{ROOT / 'examples/redact'},window"
    done = run_pytest(None, *stack, "--haymow-no-sandbox", "-k", "history.new or memory.reads")
    assert "1 passed, 1 skipped" in done.stdout
