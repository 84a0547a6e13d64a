"""What a newcomer meets first: the extras, the constructors and the examples."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from haymow.adapters.autogen import HaymowContext
from haymow.adapters.langchain import HaymowMiddleware
from haymow.adapters.openai_agents import HaymowSession
from haymow.adapters.pydantic_ai import HaymowHistory

EXAMPLES = Path(__file__).parents[2] / "examples"
MODULES = ["openai_agents", "langchain", "pydantic_ai", "autogen"]

WITHOUT_FRAMEWORKS = """
import importlib, sys
for name in "agents", "langchain", "langchain_core", "pydantic_ai", "autogen_core":
    sys.modules[name] = None
for module in sys.argv[1:]:
    try:
        importlib.import_module(f"haymow.adapters.{module}")
    except ImportError as error:
        print(error)
"""


def test_a_missing_framework_is_an_import_error_that_names_its_extra():
    command = [sys.executable, "-c", WITHOUT_FRAMEWORKS, *MODULES]
    errors = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    for module, error in zip(MODULES, errors, strict=True):
        assert f"pip install 'haymow[{module.replace('_', '-')}]'" in error


def test_threads_and_a_thread_are_not_mistaken_for_each_other(threads, thread):
    for adapter in HaymowSession, HaymowHistory, HaymowContext:
        with pytest.raises(TypeError, match=r"takes a Thread, not Threads.*threads\.open"):
            adapter(threads)
    with pytest.raises(TypeError, match="takes a Threads, not Thread"):
        HaymowMiddleware(thread)


@pytest.mark.parametrize("module", MODULES)
def test_an_example_keeps_everything_and_shows_its_model_a_window(
    module, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    for stored in 6, 12:
        runpy.run_path(str(EXAMPLES / f"with_{module}.py"), run_name="__main__")
        *_, last_reply, total = capsys.readouterr().out.splitlines()
        assert (last_reply, total) == ("Messages in view: 3", f"The thread holds {stored}.")


@pytest.mark.parametrize(("wait", "error"), [(None, TypeError), (-1, ValueError)])
def test_a_wait_that_is_no_length_of_time_is_refused_at_once(threads, thread, wait, error):
    for adapter in HaymowSession, HaymowHistory, HaymowContext, HaymowMiddleware:
        with pytest.raises(error, match="wait must be"):
            adapter(threads if adapter is HaymowMiddleware else thread, wait=wait)
