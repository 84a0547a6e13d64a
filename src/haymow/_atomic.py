"""Writing a file so that a reader sees the old one or the new one, never a part."""

import os
from pathlib import Path

DRAFT_SUFFIX = ".partial"


def write_atomically(
    path: Path, *pieces: bytes | bytearray, replace: bool = True, mode: int = 0o666
) -> None:
    """Without `replace`, raise FileExistsError if anyone else got there first."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Not `tempfile`, which ignores the umask and lets only the owner read.
    draft = path.with_name(f"{path.stem[:64]}.{os.urandom(8).hex()}{DRAFT_SUFFIX}")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        if replace:
            draft.replace(path)
        else:
            _move_unless_present(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _move_unless_present(draft: Path, path: Path) -> None:
    try:
        os.link(draft, path)
    except OSError:  # It exists, or this file system has no hard links.
        if path.exists():
            raise FileExistsError(path) from None
        draft.replace(path)
