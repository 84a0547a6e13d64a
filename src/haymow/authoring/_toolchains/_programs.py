"""Finding a toolchain's programs, and running them."""

import os
import shutil
import subprocess
from pathlib import Path

from haymow._terminal import printable
from haymow.errors import LoadError

_MOST_LINES = 60


def require(folder: Path, missing: dict[str, str]) -> None:
    """Name all that a build lacks at once. `missing` says how to install each."""
    if missing:
        lines = [f"  {what}: {install}" for what, install in missing.items()]
        raise LoadError("\n".join([f"Building {folder} needs what is not installed:", *lines]))


def not_on_path(programs: dict[str, str]) -> dict[str, str]:
    return {name: install for name, install in programs.items() if not shutil.which(name)}


class Program:
    """A program that is known to be on the PATH."""

    def __init__(self, name: str, folder: Path) -> None:
        self._name, self._folder = name, folder
        self._path = os.path.abspath(shutil.which(name) or name)

    def run(self, *arguments: str | Path, **env: str) -> str:
        """Run it in the project's folder, and return its output."""
        done = subprocess.run(
            [self._path, *arguments],
            cwd=self._folder,
            env=os.environ | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        if done.returncode:
            # Keep the start of the output, since a compiler's first errors cause the later ones.
            lines = (done.stderr or done.stdout).strip().splitlines()[:_MOST_LINES]
            raise LoadError(printable("\n".join([f"{self._folder}: {self._name} failed.", *lines])))
        return done.stdout
