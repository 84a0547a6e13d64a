"""Reads a folder's files into a dict, and writes such a dict to a folder."""

from pathlib import Path


def read_tree(folder: Path, pattern: str = "*") -> dict[str, bytes]:
    """The files under a folder, by their relative path with forward slashes."""
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in sorted(folder.rglob(pattern))
        if path.is_file() and "__pycache__" not in path.parts
    }


def write_tree(folder: Path, files: dict[str, bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
