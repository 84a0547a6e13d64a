"""The built-ins' files in a checkout. authoring/test_package.py has those of a wheel."""

import hashlib
import inspect
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import _haymow_wire
import haymow
import haymow_guest
from haymow import _builtins
from haymow.authoring import Project
from support import guests


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """A fresh checkout, with a quick compiler whose output differs each time, as the real does."""
    shutil.copytree(_builtins._PROJECTS, tmp_path / "components")
    monkeypatch.setattr(_builtins, "_PROJECTS", tmp_path / "components")
    monkeypatch.setattr(_builtins, "_BUILT_IN_FOLDER", tmp_path / "built")
    built = []

    def compile_quickly(project):
        built.append(project.manifest.name)
        unique = f'(data "{os.urandom(8).hex()}")'
        return guests.keeper(project.manifest.interface, module=unique) + project._stamp

    monkeypatch.setattr(Project, "compile", compile_quickly)
    return built


def test_a_checkout_builds_a_missing_built_in_once_and_no_other(builds):
    assert [haymow.load("in-memory-0.0.60").version for _ in range(2)] == ["0.0.60"] * 2
    assert builds == ["in-memory"]


def test_only_built_ins_whose_sources_changed_are_removed(builds):
    digests = {name: _builtins.read_built_in(name).sha256 for name in _builtins.BUILT_INS}
    assert _builtins.remove_stale() == []
    (_builtins.built_in_folder("window") / "more.py").write_text("")
    assert _builtins.remove_stale() == ["window"]
    changed = [name for name in digests if _builtins.read_built_in(name).sha256 != digests[name]]
    assert changed == ["window"]


def test_the_next_process_builds_a_built_in_again_after_an_edit_and_only_then(builds, monkeypatch):
    def digest():
        _builtins._sources_state.cache_clear()
        return _builtins.read_built_in("window").sha256

    first, more = digest(), _builtins.built_in_folder("window") / "more.py"
    more.write_text("")
    second = digest()
    os.utime(more, (1, 1))
    assert first != second == digest()
    more.unlink()
    third = digest()
    assert builds == ["window"] * 3
    monkeypatch.setattr(_builtins, "_project", None)  # With no change, no source is even read.
    assert digest() == third


def test_an_edit_to_anything_that_a_build_reads_is_noticed():
    root = Path(_builtins.__file__).parents[2]
    watched = [root / folder for folder in _builtins._SHARED_SOURCES]
    for file in (haymow_guest.__file__, _haymow_wire.__file__, inspect.getfile(Project)):
        assert Path(file).parent in watched
    assert all(list(_builtins._files_in(str(folder))) for folder in watched)


def test_builds_that_race_agree_on_one_binary_and_its_digest(builds, monkeypatch):
    together, compile_quickly = threading.Barrier(2), Project.compile
    monkeypatch.setattr(Project, "compile", lambda it: (together.wait(), compile_quickly(it))[1])
    with ThreadPoolExecutor(2) as pool:
        one, other = pool.map(_builtins.read_built_in, ["window"] * 2)
    assert one.sha256 == other.sha256 == hashlib.sha256(one.data).hexdigest()


def test_a_checkout_that_cannot_be_written_says_how_to_build(builds, tmp_path):
    (tmp_path / "built").write_text("a file is in the way")
    with pytest.raises(haymow.LoadError, match=r"cannot be built into .*hatch_build\.py"):
        haymow.load("window")
