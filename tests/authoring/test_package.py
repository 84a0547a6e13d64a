"""What a wheel and an sdist carry."""

import os
import subprocess
import sys
import tarfile
import textwrap
import zipfile
from pathlib import Path

import pytest

from haymow._builtins import BUILT_INS, built_in_folder, read_built_in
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
    path = package("wheel", tmp_path / "dist")
    assert path.stat().st_size <= 25_000_000
    with zipfile.ZipFile(path) as wheel:
        wheel.extractall(site)

    def run(*arguments):
        env = {**os.environ, "PYTHONPATH": str(site), "HAYRIDE_DIR": str(tmp_path)}
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).strip()

    assert run("-c", "import haymow; print(haymow.__file__)").startswith(str(site))
    script = """
        import hashlib
        from haymow._builtins import BUILT_INS, read_built_in
        for binary in map(read_built_in, BUILT_INS):
            print(binary.sha256, hashlib.sha256(binary.data).hexdigest())"""
    digests = [read_built_in(name).sha256 for name in BUILT_INS]
    assert run("-c", textwrap.dedent(script)).splitlines() == [f"{it} {it}" for it in digests]
    path = run("-m", "haymow", "register", "--bin", "window", "--package", "farm:window@1.0.0")
    assert Path(path).read_bytes() == read_built_in("window").data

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
        "import hatch_build; hatch_build.build_stale();"
        "print(hatch_build._builtins.remove_stale())"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert output == "[]\n"
