"""`register`, `list` and loading by name, on Hayride's layout."""

from types import SimpleNamespace

import pytest

import haymow
from haymow.authoring import _registry
from haymow.authoring._registry import find_registered
from support import guests


@pytest.fixture
def morphs(command, tmp_path):
    (tmp_path / "a.wasm").write_bytes(guests.moody())
    (tmp_path / "b.wasm").write_bytes(guests.moody() + b"\x00\x02\x01b")  # with a custom section
    return tmp_path / "hayride/registry/morphs"


def test_a_registered_component_lies_where_hayride_looks_and_loads_by_name(command, morphs):
    done = command("register", "--bin", "a.wasm", "--package", "farm:barn@0.0.1")
    path = morphs / "farm/0.0.1/barn.wasm"
    assert (done.exit_code, done.stdout) == (0, f"{path}\n")
    assert [file.read_bytes() for file in path.parent.iterdir()] == [guests.moody()]
    assert haymow.load("farm:barn").version == haymow.load("farm:barn@0.0.1").version
    assert command("list").stdout == f"farm:barn@0.0.1  {path}\n"


def test_a_name_alone_means_its_highest_version(command, morphs):
    versions = ["latest", "0.9.0", "0.10.0-rc.2", "0.10.0-rc.10", "0.10.0"]
    for path in [*(f"{version}/barn.wasm" for version in versions), "2.0.0/silo.wasm"]:
        (morphs / "farm" / path).parent.mkdir(parents=True)
        (morphs / "farm" / path).touch()
    assert find_registered("farm:barn") == morphs / "farm/0.10.0/barn.wasm"
    listed = [line.split()[0] for line in command("list").stdout.splitlines()]
    assert listed == [*(f"farm:barn@{version}" for version in versions), "farm:silo@2.0.0"]
    with pytest.raises(haymow.LoadError, match=r"not registered.*It has: 2\.0\.0"):
        haymow.load("farm:silo@1.0.0")


def test_a_different_file_is_replaced_only_by_force(command, morphs):
    def register(*arguments):
        return command("register", "--package", "farm:barn@1.0.0", "--bin", *arguments)

    assert register("a.wasm").exit_code == register("a.wasm").exit_code == 0
    refused = register("b.wasm")
    assert (refused.exit_code, "--force" in refused.stderr) == (2, True)
    assert find_registered("farm:barn").read_bytes() == guests.moody()
    assert register("b.wasm", "--force").exit_code == 0
    assert find_registered("farm:barn").read_bytes() != guests.moody()


@pytest.mark.parametrize(
    "name",
    [
        "..:x@1.0.0",
        "a:../x@1.0.0",
        "a:x@..",
        "/a:x@1.0.0",
        "a:b\\c@1.0.0",
        "a:x@1.0.0/..",
        "a:x",
        "x@1.0.0",
        "a:x@1.0.0\n",
    ],
)
def test_a_name_that_is_incomplete_or_would_leave_the_folder_is_refused(command, morphs, name):
    assert command("register", "--bin", "a.wasm", "--package", name).exit_code == 2
    assert not morphs.parents[1].exists()


@pytest.fixture
def home(morphs, tmp_path, monkeypatch):
    monkeypatch.delenv("HAYRIDE_DIR")
    for variable in ("HOME", "USERPROFILE", "APPDATA"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    return tmp_path / "home"


def test_register_says_that_hayride_ignores_the_variable(command, morphs):
    done = command("register", "--bin", "a.wasm", "--package", "farm:barn@1.0.0")
    assert "Hayride itself ignores HAYRIDE_DIR" in done.stderr


def test_register_names_what_hayride_no_longer_finds_without_a_version(command, home):
    def register(package):
        return command("register", "--bin", "a.wasm", "--package", package).stderr

    assert "Hayride" not in register("farm:barn@1.0.0") + register("mill:wheel@3.0.0")
    assert "write farm:barn@1.0.0 in full" in register("farm:silo@2.0.0")
    assert find_registered("farm:barn") == home / ".hayride/registry/morphs/farm/1.0.0/barn.wasm"
    assert "Hayride" not in register("farm:barn@2.0.0")
    assert "strict semantic version" in register("dated:barn@2026.01.5")


def test_on_windows_the_registry_is_in_appdata(command, home, monkeypatch):
    monkeypatch.setattr(_registry, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setenv("APPDATA", str(home / "Roaming"))
    path = home / "Roaming/.hayride/registry/morphs/farm/1.0.0/barn.wasm"
    done = command("register", "--bin", "a.wasm", "--package", "farm:barn@1.0.0")
    assert (done.stdout, command("list").stdout) == (f"{path}\n", f"farm:barn@1.0.0  {path}\n")


def test_what_cannot_run_is_not_registered(command, morphs, tmp_path):
    (tmp_path / "a.wasm").write_bytes(b"\0asm\x01\0\0\0")
    done = command("register", "--bin", "a.wasm", "--package", "farm:barn@1.0.0")
    assert (done.exit_code, "core" in done.stderr) == (2, True)
    listed = command("list")
    assert (listed.exit_code, listed.stdout) == (0, "")
