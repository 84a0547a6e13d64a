"""New projects in the other languages, and their toolchains."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from haymow import LoadError
from haymow.authoring import LANGUAGES, create_project
from haymow.authoring._toolchains._rust import choose_target
from support.built import CACHE, ROOT
from support.toolchains import need, require

# Shared, so that the bindings generator is compiled once.
CARGO_TARGET_DIR = str(CACHE / "cargo")

_PROGRAMS = {"js": ["node"], "rust": ["cargo", "rustc"], "go": ["go", "wit-bindgen", "jco"]}


def need_toolchain(language):
    for program in _PROGRAMS.get(language, ()):
        need(program)
    if language == "rust":
        try:
            choose_target(Path())
        except LoadError:
            require(False, "Rust has no WebAssembly target")


def new_project(folder, language, interface="0.0.65", template="keeper"):
    create_project(folder, language, interface, template)
    return folder


def edit(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), "utf-8")


def run(folder, *command, **env):
    done = subprocess.run(
        command, cwd=folder, env=os.environ | env, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def lint(folder, language):
    """Run a project's own tests and its language's linters. Returns what the tests printed."""
    if language == "rust":
        run(folder, "cargo", "fmt", "--check")
        # With --release, these share the generator that the build compiled.
        run(folder, "cargo", "clippy", "--release", "--all-targets", "--", "-Dwarnings")
        return run(folder, "cargo", "test", "--release", "--lib")
    if language == "go":
        assert run(folder, "gofmt", "-l", ".") == ""
        run(folder, "go", "vet", "./...")
        return run(folder, "go", "test", "-v", "./...")
    # The project's own configuration, with the packages of the ESLint that is on the PATH.
    eslint = Path(need("eslint"))
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(folder, copy, dirs_exist_ok=True)
        Path(copy, "node_modules").symlink_to(eslint.resolve().parents[1] / "node_modules")
        run(copy, eslint, ".")
    return run(folder, "node", "--test")


def make_filter(folder, language):
    """Turn a new project into a filter that refuses passwords."""
    path = folder / LANGUAGES[language]
    policy = (ROOT / "tests/support/filters" / path.name).read_text("utf-8")
    path.write_text(policy.replace("mine-go", folder.name), "utf-8")
    if language == "rust":
        edit(folder / "Cargo.toml", "default = []", 'default = ["filter"]')
    else:
        edit(folder / "haymow.toml", 'world = "in-memory"', 'world = "filter"')
    return folder
