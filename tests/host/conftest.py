import hashlib
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import haymow
from haymow.host._component import stage_of
from haymow.host._grants import grant
from haymow.host._runtime._program import Program
from haymow.host._runtime._stage import Stage
from support.built import built

TESTS = Path(__file__).parent.parent


def _load_plainly(binary, limits=None):
    program = Program(binary, hashlib.sha256(binary).hexdigest(), "plain", bridge=False)
    return haymow.Component(Stage(program, "plain", grant(None, None, limits)))


def _load_bridged(binary, limits=None):
    component = haymow.load(binary, limits=limits)
    assert stage_of(component).program.is_bridged
    return component


@pytest.fixture(scope="session")
def load_plainly():
    return _load_plainly


@pytest.fixture(scope="session", params=[_load_bridged, _load_plainly], ids=["bridge", "plain"])
def load(request):
    """Loads a binary for each of the two ways of calling it."""
    return request.param


@pytest.fixture(scope="session")
def misdeeds():
    path = built("tests/support/components/misdeeds")
    haymow.load(path)  # Compiled here, so that no test's clock sees it.
    return path


@pytest.fixture
def python():
    """Runs a script in a new process, which has imported `haymow`, `guests` and `timing`."""

    def run(script, *arguments, **options):
        opening = f"import sys; sys.path.insert(0, {str(TESTS)!r})\n"
        opening += "import haymow.host._engine\n"  # Before `guests`, or on macOS it could not fork.
        opening += "from support import guests\nfrom support.timing import *\n"
        command = [sys.executable, "-c", opening + textwrap.dedent(script), *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)

    return run
