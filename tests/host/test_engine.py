"""On macOS a wrong choice of Mach ports aborts the process. Elsewhere only the choice shows."""

import subprocess
import sys

import pytest

from support import guests

SCRIPT = """
import sys
import haymow
from haymow import load
{first}
haymow.host.program_for
import wasmtime
wasmtime.Config.macos_use_mach_ports = property(fset=lambda config, is_on: sys.exit(str(is_on)))
load(sys.stdin.buffer.read())
"""


@pytest.mark.parametrize(
    ("first", "is_on"),
    [
        ("", False),
        ("haymow.host.cache_folder", False),
        ("haymow.host.HostExhaustedError", False),
        ("import haymow.conformance, haymow.cli._inspect", False),
        ("import wasmtime", True),
    ],
)
def test_mach_ports_are_off_unless_the_program_uses_wasmtime_itself(first, is_on):
    command = [sys.executable, "-c", SCRIPT.format(first=first)]
    done = subprocess.run(command, input=guests.keeper(), capture_output=True, timeout=120)
    assert done.stderr.decode().strip() == str(is_on)
