"""The command line that repeats a run."""

import shlex
import subprocess
import sys

from haymow._terminal import printable
from haymow.host import Grants, Limits, Stage


def command(stack: list[str], grants: Grants, inner: Stage | None, *flags: str) -> str:
    words = ["haymow", "test", ",".join(stack), *flags]
    for variable, value in grants.env.items():
        words += "--env", f"{variable}={value}"
    for path, mount in grants.mounts.items():
        words += "--mount", f"{path}={mount.host_path}{':rw' * mount.writable}"
    for stage in inner.stack if inner else ():
        words += "--inner", stage.spelling
        for variable, value in stage.grants.env.items():
            words += "--inner-env", f"{variable}={value}"
    for limit in ("timeout", "memory", "message_size"):
        if (amount := getattr(grants.limits, limit)) != getattr(Limits(), limit):
            words += f"--{limit.replace('_', '-')}", str(amount)
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return printable(join(words))
