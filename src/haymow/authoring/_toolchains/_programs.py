"""Finding a toolchain's programs, and running them."""

import os
import shutil
import subprocess
from pathlib import Path

from haymow._terminal import printable
from haymow.errors import LoadError

_MOST_LINES = 60


class Program:
    """A program on the PATH. `install` is the advice that is shown if it is missing."""

    def __init__(self, name: str, folder: Path, install: str) -> None:
        path = shutil.which(name)
        if not path:
            raise LoadError(f"Building {folder} needs {name}, which is not on the PATH. {install}")
        self._name, self._path, self._folder = name, os.path.abspath(path), folder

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
