"""A new project, from the files in templates/."""

from pathlib import Path

from _haymow_wire import has_final
from haymow.authoring._manifest import name_for
from haymow.authoring._trees import read_tree
from haymow.authoring._wit import OLDEST, wit_files
from haymow.errors import LoadError

# This maps each language to the file that holds a new project's policy.
LANGUAGES = {"python": "policy.py", "js": "policy.js", "rust": "src/lib.rs", "go": "policy.go"}

_ONLY_WITH_FINAL = b"{{if final}}"


def project_files(language: str, name: str, interface: str) -> dict[str, bytes]:
    if language == "rust" and name[0].isdigit():
        name = f"policy-{name}"  # Cargo refuses a name that starts with a digit.
    files = {
        path.replace("gitignore", ".gitignore"): _fill(text, name, interface)
        for path, text in _templates(language, interface).items()
    }
    if language != "python":
        files = {f"wit/{path}": text for path, text in wit_files(interface).items()} | files
    return files


def _templates(language: str, interface: str) -> dict[str, bytes]:
    """Read a language's templates. At interface 0.0.60, NAME.0.0.60.in replaces NAME.in."""
    # The .in suffix keeps linters, pytest and git from treating a template as a real file.
    tree = read_tree(Path(__file__).with_name("templates") / language, "*.in")
    return {
        path.removesuffix(".in"): tree.get(f"{path.removesuffix('in')}{interface}.in", text)
        for path, text in tree.items()
        if not path.endswith(f".{OLDEST}.in")
    }


def _fill(text: bytes, name: str, interface: str) -> bytes:
    lines = text.splitlines(keepends=True)
    text = b"".join(line for line in lines if has_final(interface) or _ONLY_WITH_FINAL not in line)
    text = text.replace(_ONLY_WITH_FINAL, b"").replace(b"{{name}}", name.encode())
    return text.replace(b"{{interface}}", interface.encode())


def create_project(folder: Path, language: str, interface: str) -> None:
    """Write a new project into a folder that is missing, or holds only hidden entries like .git."""
    if folder.exists() and not folder.is_dir():
        raise LoadError(f"{folder} is a file. Choose another name for the project.")
    if folder.is_dir() and any(not entry.name.startswith(".") for entry in folder.iterdir()):
        raise LoadError(f"{folder} is not empty, so nothing was written. Choose a new folder.")
    for name, data in project_files(language, name_for(folder), interface).items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with path.open("xb") as file:
                file.write(data)
        except FileExistsError:
            if not name.startswith("."):
                raise
