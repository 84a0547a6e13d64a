"""What a component is given: settings, folders, time and memory."""

import math
import os
import posixpath
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TypeGuard

from haymow.errors import LoadError


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The guest's own seconds for one call, the bytes of one context, and those of one message."""

    timeout: float = 10.0
    memory: int = 1 << 30
    message_size: int = 64 << 20

    def __post_init__(self) -> None:
        for name, kind, unit in (
            ("timeout", (int, float), "number of seconds"),
            ("memory", (int,), "whole number of bytes"),
            ("message_size", (int,), "whole number of bytes"),
        ):
            value = getattr(self, name)
            if isinstance(value, bool) or not isinstance(value, kind) or not 0 < value < math.inf:
                raise ValueError(f"The limit {name} must be a positive {unit}, not {value!r}.")


@dataclass(frozen=True)
class Mount:
    """A folder of the host that a component may read, and with `writable` also change."""

    host_path: str | os.PathLike[str]
    _: KW_ONLY
    writable: bool = False


Env = Mapping[str, str | int | float | bool]
Mounts = Mapping[str, str | os.PathLike[str] | Mount]


@dataclass(frozen=True)
class Grants:
    env: dict[str, str]
    mounts: dict[str, Mount]
    limits: Limits


def grant(env: Env | None, mounts: Mounts | None, limits: Limits | None) -> Grants:
    """Check and copy what the caller passed to `load`."""
    for argument, given in (("env", env), ("mounts", mounts)):
        if not isinstance(given, Mapping | None):
            raise LoadError(f"{argument} must be a dict, not a {type(given).__name__}.")
    settings = {name: _setting(name, value) for name, value in (env or {}).items()}
    if not isinstance(limits, Limits | None):
        raise LoadError(f"limits must be a haymow.Limits, not a {type(limits).__name__}.")
    checked = dict(_mount(guest_path, mount) for guest_path, mount in (mounts or {}).items())
    return Grants(settings, checked, limits or Limits())


def _setting(name: str, value: object) -> str:
    """A setting's value, as the text of an environment variable."""
    if not _is_c_string(name) or not name or "=" in name:
        raise LoadError(f"{name!r} cannot be the name of a variable in env.")
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        return str(value).removesuffix(".0")  # So that 32e3 is a whole number.
    if not _is_c_string(value):
        raise LoadError(
            f"The value of {name!r} in env must be a number, a boolean, or a string of valid"
            " Unicode without NUL."
        )
    return str.__str__(value)


def _is_c_string(value: object) -> TypeGuard[str]:
    """wasmtime would cut a text at its first NUL, and so grant something else than was named."""
    return isinstance(value, str) and not any(c == "\0" or "\ud800" <= c <= "\udfff" for c in value)


def _mount(guest_path: str, mount: str | os.PathLike[str] | Mount) -> tuple[str, Mount]:
    if not _is_c_string(guest_path) or not guest_path.startswith("/"):
        raise LoadError(
            f"A mount's key is the path that the component sees, such as '/data',"
            f" not {guest_path!r}."
        )
    if not isinstance(mount, Mount):
        mount = Mount(mount)
    if not isinstance(mount.host_path, str | os.PathLike) or not isinstance(mount.writable, bool):
        raise LoadError(f"Cannot mount {mount!r}: it needs a path, and True or False for writable.")
    folder = os.path.expanduser(mount.host_path)
    if not _is_c_string(folder) or not os.path.isdir(folder):
        raise LoadError(f"Cannot mount {folder!r} at {guest_path}: it is not a folder.")
    # Resolved now, so that a later change of directory cannot move it.
    resolved = Mount(os.path.realpath(folder), writable=mount.writable)
    return posixpath.normpath(guest_path), resolved
