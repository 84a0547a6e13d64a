"""Running with no sandbox, and reading through a filter."""

import compileall
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import _haymow_wire
import haymow
import haymow_guest
from bench_host import _BARE_START, message, read_again
from harness import Row, race, timed

_REDACT = Path(__file__).parent.parent / "examples" / "redact"
_START = """
import haymow
context = haymow.load("window", sandbox=False).context()
context.push(haymow.Message.user("Hi"))
context.messages()
"""


def _python(*arguments):
    """The seconds of a new process, with an empty compile cache."""
    with tempfile.TemporaryDirectory() as cache:
        env = {**os.environ, "HAYMOW_CACHE_DIR": cache}
        command = [sys.executable, *arguments]
        return timed(lambda: subprocess.run(command, env=env, check=True, capture_output=True))


def edit_and_test():
    with tempfile.TemporaryDirectory() as folder:
        _python("-m", "haymow", "new", folder)

        def after_an_edit(*flags):
            with Path(folder, "policy.py").open("a") as policy:
                policy.write("# An edit.\n")
            return _python("-m", "haymow", "test", folder, *flags)

        ours, built = race(lambda: after_an_edit("--no-sandbox"), after_an_edit, rounds=1)
    work = "edit a policy, then `haymow test --no-sandbox`"
    return Row(work, ours, "build, compile all of it, and test", built, at_most=0.4)


def start():
    for package in (haymow, haymow_guest, _haymow_wire):  # As an installer does.
        compileall.compile_dir(package.__path__[0], quiet=1)
    ours, bare = race(lambda: _python("-c", _START), lambda: _python("-c", _BARE_START), rounds=15)
    work = "start to first read, with no sandbox and no cache"
    return Row(work, ours, "the bare imports", bare, at_most=1.5)


def reread():
    stack, alone = haymow.load([_REDACT, "in-memory"]), haymow.load("in-memory")
    ours, plain = race(
        lambda: read_again(stack.context(), message),
        lambda: read_again(alone.context(), message),
        rounds=15,
    )
    return Row(
        "rereading 1,000 behind the redacting example", ours, "no filter", plain, at_most=1.3
    )


def measure() -> list[Row]:
    return [edit_and_test(), start(), reread()]
