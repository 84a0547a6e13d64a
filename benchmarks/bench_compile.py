"""The first load of a Python component, with an empty cache and after another one's."""

import os
import subprocess
import sys
import tempfile

from harness import Row
from haymow._builtins import read_built_in

_LOAD = """
import sys, time
from haymow import load
began = time.process_time()
load(sys.argv[1])
print(time.process_time() - began)
"""


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as cache:

        def first_load(name: str) -> float:
            """In a new process, so that only the cache on disk is shared."""
            read_built_in(name)  # A checkout may have yet to build it.
            env = {**os.environ, "HAYMOW_CACHE_DIR": cache}
            return float(subprocess.check_output([sys.executable, "-c", _LOAD, name], env=env))

        first, further = first_load("in-memory"), first_load("window")
    work = "CPU time of a further Python component's first load"
    return [Row(work, further, "the first one's", first, at_most=0.1)]
