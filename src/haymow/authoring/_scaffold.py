"""A new project, from the files in templates/."""

import re
from pathlib import Path

from _haymow_wire import has_final
from haymow.authoring._manifest import name_for
from haymow.authoring._trees import read_tree
from haymow.authoring._wit import OLDEST, wit_files
from haymow.errors import LoadError

# This maps each language to the file that holds a new project's policy.
LANGUAGES = {"python": "policy.py", "js": "policy.js", "rust": "src/lib.rs", "go": "policy.go"}

# The policies that a project can start with. The first keeps every message.
TEMPLATES = ("keeper", "window", "redactor")

# A line that ends so is only for those templates. `final` stands for the interfaces that have it.
_CONDITION = re.compile(rb"(.*)\{\{if ([a-z ]+)\}\}(\r?\n)")


def project_files(language: str, name: str, interface: str, template: str) -> dict[str, bytes]:
    if language == "rust" and name[0].isdigit():
        name = f"policy-{name}"  # Cargo refuses a name that starts with a digit.
    files = {
        path.replace("gitignore", ".gitignore"): _fill(text, name, interface, template)
        for path, text in _sources(language, interface, template).items()
        if text
    }
    if language != "python":
        files = {f"wit/{path}": text for path, text in wit_files(interface).items()} | files
    return files


def _sources(language: str, interface: str, template: str) -> dict[str, bytes]:
    """Read a language's files. NAME.0.0.60.in or NAME.window.in replaces NAME.in, or is empty."""
    # The .in suffix keeps linters, pytest and git from treating a template as a real file.
    tree = read_tree(Path(__file__).with_name("templates") / language, "*.in")
    variants = tuple(f".{it}.in" for it in (OLDEST, *TEMPLATES))
    names = [path.removesuffix(".in") for path in tree if not path.endswith(variants)]
    return {
        name: tree[path]
        for name in names
        for path in (f"{name}.in", f"{name}.{interface}.in", f"{name}.{template}.in")
        if path in tree
    }


def _fill(text: bytes, name: str, interface: str, template: str) -> bytes:
    true = {template, "final"} if has_final(interface) else {template}
    text = _CONDITION.sub(
        lambda line: b"" if true.isdisjoint(line[2].decode().split()) else line[1] + line[3], text
    )
    return text.replace(b"{{name}}", name.encode()).replace(b"{{interface}}", interface.encode())


def create_project(
    folder: Path, language: str, interface: str, template: str = TEMPLATES[0]
) -> None:
    """Write a new project into a folder that is missing, or holds only hidden entries like .git."""
    if folder.exists() and not folder.is_dir():
        raise LoadError(f"{folder} is a file. Choose another name for the project.")
    if folder.is_dir() and any(not entry.name.startswith(".") for entry in folder.iterdir()):
        raise LoadError(f"{folder} is not empty, so nothing was written. Choose a new folder.")
    for name, data in project_files(language, name_for(folder), interface, template).items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with path.open("xb") as file:
                file.write(data)
        except FileExistsError:
            if not name.startswith("."):
                raise
