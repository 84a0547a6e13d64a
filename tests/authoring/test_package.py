"""What a wheel and an sdist carry."""

import hashlib
import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from haymow._builtins import BUILT_INS, built_in_folder
from haymow._wasm._survey import survey
from haymow.authoring import Project
from support.built import ROOT

pytestmark = pytest.mark.slow


def package(kind, folder):
    command = [sys.executable, "-m", "hatchling", "build", "--target", kind, "--directory", folder]
    subprocess.run(command, cwd=ROOT, check=True)
    return next(folder.iterdir())


def test_a_wheel_has_the_built_ins_and_can_build_in_a_path_with_spaces(tmp_path):
    site = tmp_path / "site packages"
    with zipfile.ZipFile(package("wheel", tmp_path / "dist")) as wheel:
        wheel.extractall(site)
    for name in BUILT_INS:
        binary = site / "haymow/_builtin" / f"{name}.wasm"
        digest = hashlib.sha256(binary.read_bytes()).hexdigest()
        assert (binary.parent / f"{name}.sha256").read_text() == digest

    def run(*arguments):
        env = {**os.environ, "PYTHONPATH": str(site)}
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).strip()

    assert run("-c", "import haymow; print(haymow.__file__)").startswith(str(site))
    script = "from haymow._builtins import *; print(*map(built_in_folder, BUILT_INS), sep='\\n')"
    for name, folder in zip(BUILT_INS, run("-c", script).splitlines(), strict=True):
        assert folder.startswith(str(site))
        assert Project.at(Path(folder)).fingerprint == Project.at(built_in_folder(name)).fingerprint
    run("-m", "haymow", "new", "my policy", "--wit", "0.0.62")
    output = tmp_path / run("-m", "haymow", "build", "my policy")
    assert survey(output.read_bytes(), "mine").version() == "0.0.62"


def test_an_sdist_has_all_that_the_hook_needs(tmp_path):
    with tarfile.open(package("sdist", tmp_path)) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    sources = [ROOT / "hatch_build.py", *ROOT.glob("wit/**/*.wit"), *ROOT.glob("components/*/*.*")]
    assert {path.relative_to(ROOT).as_posix() for path in sources} <= names


def test_the_hook_needs_none_of_haymows_dependencies():
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['pydantic', 'wasmtime', 'click', 'rich']));"
        "import hatch_build; print(len(hatch_build.build_stale()))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert int(output) == 2 * len(BUILT_INS)
