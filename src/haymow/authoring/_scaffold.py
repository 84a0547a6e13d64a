"""A new project, from the files in templates/."""

from pathlib import Path

from haymow.authoring._manifest import name_for
from haymow.authoring._trees import read_tree
from haymow.authoring._wit import wit_files
from haymow.errors import LoadError


def project_files(language: str, name: str, interface: str) -> dict[str, bytes]:
    files = {}
    # The suffix keeps linters, pytest and git from taking a template for the real thing.
    for path, text in read_tree(Path(__file__).with_name("templates") / language, "*.in").items():
        text = text.replace(b"{{name}}", name.encode())
        path = path.removesuffix(".in").replace("gitignore", ".gitignore")
        files[path] = text.replace(b"{{interface}}", interface.encode())
    if language == "js":
        files |= {f"wit/{path}": text for path, text in wit_files(interface).items()}
    return files


def create_project(folder: Path, language: str, interface: str) -> None:
    """Hidden entries such as .git may be there already, and are left as they are."""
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
