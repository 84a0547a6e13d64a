"""The whole conformance suite on the built-ins, with a warm cache."""

import statistics
import subprocess
import sys
from functools import partial

from harness import Row, timed


def _haymow_test(name: str, *flags: str) -> None:
    command = [sys.executable, "-m", "haymow", "test", f"{name}", *flags]
    subprocess.run(command, check=True, capture_output=True)


def measure() -> list[Row]:
    rows = []
    for name in ("in-memory", "compact"):
        _haymow_test(name, "--only", "interface")  # Compiles it, if the cache is cold.
        seconds = statistics.median(timed(partial(_haymow_test, name)) for _ in range(3))
        rows.append(Row(f"`haymow test {name}`, every check", seconds))
    return rows
