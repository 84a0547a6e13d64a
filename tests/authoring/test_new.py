import shutil
import subprocess
import sys

import pytest

from haymow.authoring._manifest import read_manifest
from haymow.authoring._trees import read_tree
from support.built import ROOT


def test_a_new_projects_tests_pass_with_no_build(project):
    done = subprocess.run([sys.executable, "-m", "pytest", project], capture_output=True, text=True)
    assert "2 passed" in done.stdout
    assert not list(project.rglob("*.wasm"))


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_a_new_javascript_projects_tests_pass_with_no_build(command):
    command("new", "mine", "--lang", "js")
    subprocess.run(["node", "--test"], cwd="mine", check=True)


@pytest.mark.parametrize("language", ["python", "js", "rust", "go"])
@pytest.mark.parametrize(
    ("folder", "name"), [('a/My "Hay" Barn', "my-hay-barn"), ("干草", "policy")]
)
def test_its_settings_are_valid_whatever_the_folder(command, tmp_path, language, folder, name):
    folder = folder.replace('"', "'") if sys.platform == "win32" else folder
    assert command("new", folder, "--lang", language, "--wit", "0.0.60").exit_code == 0
    manifest = read_manifest(tmp_path / folder)
    assert (manifest.name, manifest.interface, manifest.language) == (name, "0.0.60", language)
    assert manifest.profile == "lossless"


@pytest.mark.parametrize("target", ["my policy", "my policy/policy.py", "my policy/policy.py/in"])
def test_it_never_overwrites(command, project, target):
    (project / "policy.py").write_text("mine")
    before = read_tree(project)
    assert command("new", target, "--lang", "js").exit_code == 2
    assert read_tree(project) == before


def test_a_fresh_clone_counts_as_empty_and_keeps_its_files(command, tmp_path):
    (tmp_path / ".gitignore").write_text("mine")
    assert command("new", ".").exit_code == 0
    assert (tmp_path / ".gitignore").read_text() == "mine"


def test_the_javascript_example_is_the_template(command, tmp_path):
    command("new", "javascript", "--lang", "js")
    for name, data in read_tree(tmp_path / "javascript").items():
        assert (ROOT / "examples/javascript" / name).read_bytes() == data, name


@pytest.mark.parametrize("arguments", [[], ["b/mine", "a/mine", "--import-mode=importlib"]])
def test_two_projects_are_tested_in_one_run_each_on_its_own_modules(command, tmp_path, arguments):
    for name in "ab":
        folder = tmp_path / name / "mine"
        command("new", folder)
        (folder / "rules.py").write_text(f"NAME = {name!r}")
        with (folder / "policy.py").open("a") as policy:
            policy.write("from rules import NAME\n")
        with (folder / "test_policy.py").open("a") as tests:
            tests.write(
                "def test_own():\n"
                "    import policy\n"
                f"    assert (policy.NAME, policy.Policy) == ({name!r}, Policy)\n"
            )
    words = [sys.executable, "-m", "pytest", *arguments]
    assert "6 passed" in subprocess.run(words, capture_output=True, text=True).stdout
