"""What projects in other languages do before any compiler runs."""

import os
import re

import pytest

from haymow import LoadError
from haymow.authoring import Project, read_manifest
from support import guests
from support.templates import edit, new_project

compiled = pytest.mark.parametrize("language", ["rust", "go"])
MANIFESTS = {"rust": "Cargo.toml", "go": "haymow.toml"}


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Empties the PATH, and puts shell scripts on it."""
    if os.name == "nt":
        pytest.skip("the programs are shell scripts")
    (folder := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(folder))

    def install(scripts):
        for name, script in scripts.items():
            (folder / name).write_text(f"#!/bin/sh\n{script}\n")
            (folder / name).chmod(0o755)

    return install


@pytest.mark.parametrize(
    ("language", "programs", "missing"),
    [
        ("rust", {}, ["cargo", "rustc", "a WebAssembly target"]),
        ("rust", {"cargo": "", "rustc": "echo /nowhere"}, ["a WebAssembly target"]),
        ("go", {}, ["go", "cargo", "wit-bindgen", "npm", "jco"]),
        ("go", {"go": "", "cargo": "", "npm": ""}, ["wit-bindgen", "jco"]),
        (
            "go",
            {"cargo": "", "jco": "", "wit-bindgen": "echo it 0.63.0"},
            ["go", "wit-bindgen 0.50.0 (the PATH has it 0.63.0)"],
        ),
        ("js", {}, ["node", "componentize-js"]),
    ],
)
def test_all_that_a_toolchain_lacks_is_named_at_once(command, install, language, programs, missing):
    install(programs)
    assert command("new", "mine", "--lang", language).exit_code == 0
    result = command("build", "mine")
    assert result.exit_code == 1
    assert re.findall(r"^  (.+?): (?:Run `|Install )", result.stderr, re.MULTILINE) == missing


@pytest.mark.parametrize("verb", ["test", "build"])
def test_a_folder_from_hayrides_tutorial_is_told_how_to_use_its_build(command, tmp_path, verb):
    (folder := tmp_path / "my context").mkdir()
    for name in ("go.mod", "main.go"):
        (folder / name).touch()
    assert "tinygo build -target wasip2" in command(verb, "my context").stderr
    (folder / "ctx.wasm").write_bytes(guests.keeper())
    advice = command(verb, "my context").stderr
    assert "tinygo" not in advice
    file = os.path.join("my context", "ctx.wasm")
    assert f"haymow test '{file}'" in advice
    assert f"haymow.load({file!r})" in advice
    assert command("inspect", file).exit_code == 0


@pytest.mark.parametrize(
    ("installed", "flags"),
    [
        (["wasip2", "unknown-unknown"], "wasm32-wasip2"),
        (["unknown-unknown"], "linker=wasm-component-ld"),
    ],
)
def test_rust_builds_for_wasi_where_it_can(command, install, tmp_path, installed, flags):
    for target in installed:
        (tmp_path / f"wasm32-{target}").mkdir()
    install({"rustc": f'echo "{tmp_path}/$4"', "cargo": 'echo "$@" >&2; exit 1'})
    command("new", "mine", "--lang", "rust")
    assert flags in command("build", "mine").stderr


@pytest.mark.parametrize(
    ("language", "path", "is_input"),
    [
        ("rust", "src/prompt.txt", True),
        ("rust", "Cargo.lock", True),
        ("rust", "../shared/src/lib.rs", True),
        ("rust", "target/debug/a.rs", False),
        ("rust", "out.wasm", False),
        ("go", "test/imported.go", True),
        ("go", "bindings/wit_runtime/realloc.go", True),
        ("go", "../shared/shared.go", True),
        ("go", "bindings/wit_types/wit_unit.go", False),
        ("go", "policy_test.go", False),
        ("go", "dist/a.txt", False),
    ],
)
def test_a_build_is_stale_when_a_file_that_goes_into_it_changes(tmp_path, language, path, is_input):
    folder = new_project(tmp_path / "mine", language)
    if language == "rust":
        edit(folder / "Cargo.toml", "[dependencies]", '[dependencies]\ns = { path = "../shared" }')
    else:
        edit(folder / "go.mod", "\ngo 1", "\nreplace example.com/s => ../shared\n\ngo 1")
    before = Project.at(folder).fingerprint
    (folder / path).parent.mkdir(parents=True, exist_ok=True)
    (folder / path).write_text("new")
    assert (Project.at(folder).fingerprint != before) == is_input


@compiled
def test_a_manifest_saved_on_windows_reads_the_same(tmp_path, language):
    path = new_project(tmp_path / "mine", language) / MANIFESTS[language]
    clean = read_manifest(path.parent)
    path.write_text(path.read_text("utf-8"), "utf-8-sig", newline="\r\n")
    assert read_manifest(path.parent) == clean
    assert (clean.version, *clean.settings) == ("0.1.0", "KEEP_BLOBS")


@compiled
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('interface = "0.0.65"', 'interface = "0.0.60"', "--lang {} --wit 0.0.60"),
        ('profile = "', 'profil = "', "no setting 'profil'"),
        ('profile = "', "profile = ", "cannot be read"),
        ('profile = "', 'marks = ["steps", "calls"]\nprofile = "', 'without "calls"'),
    ],
)
def test_a_mistake_in_the_manifest_is_named(tmp_path, language, old, new, cause):
    folder = new_project(tmp_path / "mine", language)
    edit(folder / MANIFESTS[language], old, new)
    with pytest.raises(LoadError, match=cause.format(language)):
        Project.at(folder)


@pytest.mark.parametrize("text", ['[package]\nname = "haymow-native"', "[unfinished"])
def test_a_python_project_may_have_a_cargo_toml_of_its_own(project, text):
    (project / "Cargo.toml").write_text(text)
    assert read_manifest(project).language == "python"
