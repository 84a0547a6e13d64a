"""New projects in the other languages, and their toolchains."""

import re
from pathlib import Path

from haymow import LoadError
from haymow.authoring import LANGUAGES, create_project
from haymow.authoring._toolchains._rust import choose_target
from support.built import CACHE, ROOT
from support.pages import BLOCK
from support.toolchains import need, require

# Shared, so that the bindings generator is compiled once.
CARGO_TARGET_DIR = str(CACHE / "cargo")

_PROGRAMS = {"js": ["node"], "rust": ["cargo", "rustc"], "go": ["go", "wit-bindgen", "jco"]}


def need_toolchain(language):
    for program in _PROGRAMS[language]:
        need(program)
    if language == "rust":
        try:
            choose_target(Path())
        except LoadError:
            require(False, "Rust has no WebAssembly target")


def new_project(folder, language, interface="0.0.65"):
    create_project(folder, language, interface)
    return folder


def edit(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), "utf-8")


def make_filter(folder, language):
    """Do as the page for other languages says, with the policy that it shows."""
    page = (ROOT / "docs/reference/other-languages.md").read_text("utf-8")
    (policy,) = (code for kind, code in BLOCK.findall(page) if kind == language and "Inner" in code)
    policy = re.sub(r"example\.com/mine-go", f"example.com/{folder.name}", policy)
    (folder / LANGUAGES[language]).write_text(policy, "utf-8")
    if language == "rust":
        edit(folder / "Cargo.toml", "default = []", 'default = ["filter"]')
    else:
        edit(folder / "haymow.toml", 'world = "in-memory"', 'world = "filter"')
    return folder
