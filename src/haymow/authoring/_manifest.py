"""A project's settings, from pyproject.toml, package.json, Cargo.toml or Go's haymow.toml."""

import json
import re
import shlex
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from _haymow_wire import VERSIONS
from haymow._terminal import printable
from haymow._wasm.description import MARKS, PROFILES, TYPES, Claims, is_default
from haymow.authoring._wit import NEWEST
from haymow.errors import LoadError

_NAME = re.compile(r"\w[\w.-]*")
_ENTRY = re.compile(r"\w+(\.\w+)*(:\w+)?")

_WORLDS = ("in-memory", "filter")
_TINYGO = "tinygo build -target wasip2 --wit-package ./wit/ --wit-world in-memory"


@dataclass(frozen=True)
class Manifest:
    path: Path
    language: Literal["python", "js", "rust", "go"]
    name: str
    interface: str
    profile: str | None
    version: str | None
    claims: Claims
    waivers: dict[str, str]
    # This maps each declared setting's name to its fields.
    settings: dict[str, dict[str, Any]] | None
    marks: tuple[str, ...] = ()
    entry: str = ""
    dependencies: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    world: str = "in-memory"

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def output(self) -> Path:
        return self.folder / "dist" / f"{self.name}.wasm"

    def where(self, word: str) -> str:
        """Return "path:line" of the first quoted value that starts with `word`, else the path."""
        for number, line in enumerate(self.path.read_text("utf-8-sig").split("\n"), 1):
            if not line.lstrip().startswith("#") and re.search(f"[\"']{re.escape(word)}", line):
                return f"{self.path}:{number}"
        return str(self.path)


def read_manifest(folder: Path) -> Manifest:
    if not folder.is_dir():
        raise LoadError(f"{folder} is not a folder. Start a project with `haymow new`.")
    return _javascript(folder) or _rust(folder) or _go(folder) or _python(folder)


def _javascript(folder: Path) -> Manifest | None:
    path = folder / "package.json"
    if not path.is_file() or "haymow" not in (document := _parse(path)):
        return None
    settings = _Table(path, "haymow", document["haymow"])
    settings.allow(
        "interface", "profile", "entry", "world", "claims", "waivers", "settings", "marks"
    )
    return Manifest(
        path,
        "js",
        **_shared(settings, _Table(path, "package", document)),
        entry=settings.text("entry", "policy.js"),
        world=settings.choice("world", _WORLDS) or "in-memory",
    )


def _rust(folder: Path) -> Manifest | None:
    path = folder / "Cargo.toml"
    # A Python project may have an unrelated or invalid Cargo.toml, so look for "haymow" before
    # parsing.
    if not path.is_file() or b"haymow" not in path.read_bytes():
        return None
    package = _Table(path, "package", _parse(path).get("package", {}))
    if "haymow" not in package.table("metadata").values:
        return None
    settings = package.table("metadata").table("haymow")
    settings.allow("interface", "profile", "claims", "waivers", "settings", "marks")
    # The version is inherited from a workspace.
    if isinstance(package.values.get("version"), dict):
        del package.values["version"]
    return Manifest(path, "rust", **_shared(settings, package))


def _go(folder: Path) -> Manifest | None:
    """Read a Go project's haymow.toml, which exists because go.mod cannot hold tool settings."""
    path = folder / "haymow.toml"
    if not (path.is_file() and (folder / "go.mod").is_file()):
        return None
    settings = _Table(path, "haymow", _parse(path))
    settings.allow(
        "name", "version", "interface", "profile", "world", "claims", "waivers", "settings", "marks"
    )
    world = settings.choice("world", _WORLDS) or "in-memory"
    return Manifest(path, "go", **_shared(settings, settings), world=world)


def _python(folder: Path) -> Manifest:
    python = folder / "pyproject.toml"
    document = _parse(python) if python.is_file() else {}
    tools = _Table(python, "tool", document.get("tool", {}))
    if "haymow" not in tools.values and not (folder / "policy.py").is_file():
        raise LoadError(printable(_why_no_project(folder)))
    settings = _Table(python, "tool.haymow", tools.values.get("haymow", {}))
    settings.allow("interface", "profile", "entry", "include", "claims", "waivers", "settings")
    project = _Table(python, "project", document.get("project", {}))
    entry = settings.text("entry", "policy")
    if not _ENTRY.fullmatch(entry):
        raise settings.wrong("entry", 'a module, as in "policy" or "policy:Policy"')
    return Manifest(
        python,
        "python",
        **_shared(settings, project),
        entry=entry,
        dependencies=project.texts("dependencies"),
        include=settings.texts("include"),
    )


def _why_no_project(folder: Path) -> str:
    """Someone who builds with tools of their own, as Hayride's tutorial does, needs no project."""
    built = sorted([*folder.glob("*.wasm"), *folder.glob("*/*.wasm")])
    is_go = (folder / "go.mod").is_file()
    if not (built or is_go or (folder / "wit").is_dir()):
        return (
            f"{folder} is not a component's project: it has no policy.py, and no pyproject.toml "
            'with [tool.haymow], package.json with "haymow", Cargo.toml with '
            "[package.metadata.haymow], or go.mod with a haymow.toml. Start one with `haymow new`."
        )
    file = str(built[0] if built else folder / "context.wasm")
    lines = [f"{folder} is no project that haymow builds. Use the .wasm file that your tools make:"]
    if is_go and not built:
        lines.append(f"  (cd {shlex.quote(str(folder))} && {_TINYGO} -o context.wasm .)")
    lines += [f"  haymow test {shlex.quote(file)}", f"  haymow.load({file!r})  # from Python"]
    return "\n".join([*lines, "To start a project that haymow does build, run `haymow new`."])


def name_for(folder: Path) -> str:
    """Derive from a folder's name a package name that pip, npm and Go all accept."""
    return "-".join(re.findall("[a-z0-9]+", folder.resolve().name.lower())) or "policy"


def _parse(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text("utf-8-sig")
        document = json.loads(text) if path.suffix == ".json" else tomllib.loads(text)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise LoadError(f"{path}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    except (ValueError, OSError) as error:
        raise LoadError(f"{path} cannot be read: {error}.") from None
    return _Table(path, "its content", document).values


class _Table:
    def __init__(self, path: Path, name: str, values: object) -> None:
        if not isinstance(values, dict):
            raise LoadError(f"{path}: {name} must be a table of settings.")
        self.path, self._name = path, name
        self.values: dict[str, Any] = values

    def wrong(self, key: str, wanted: str) -> LoadError:
        found = self.values[key]
        return LoadError(f"{self.path}: {self._name}.{key} is {found!r}, and must be {wanted}.")

    def allow(self, *keys: str) -> None:
        for key in self.values:
            if key not in keys:
                raise LoadError(
                    f"{self.path}: {self._name} has no setting {key!r}. It has: {', '.join(keys)}."
                )

    def table(self, key: str) -> "_Table":
        return _Table(self.path, f"{self._name}.{key}", self.values.get(key, {}))

    def text(self, key: str, default: str) -> str:
        value = self.values.get(key, default)
        if not isinstance(value, str):
            raise self.wrong(key, "a string")
        return value

    def texts(self, key: str) -> tuple[str, ...]:
        values = self.values.get(key, [])
        if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
            raise self.wrong(key, "a list of strings")
        return tuple(values)

    def choice(self, key: str, choices: tuple[str, ...]) -> str | None:
        if key in self.values and self.values[key] not in choices:
            raise self.wrong(key, f"one of: {', '.join(choices)}")
        return self.values.get(key)


def _shared(settings: _Table, project: _Table) -> dict[str, Any]:
    name = project.text("name", name_for(project.path.parent))
    name = name.rpartition("/")[2] if name.startswith("@") else name  # Drop npm's "@scope/".
    if not _NAME.fullmatch(name):
        raise project.wrong("name", "made of letters, digits, dots, dashes and underscores")
    if not set(marks := settings.texts("marks")) <= set(MARKS):
        raise settings.wrong("marks", f"a list of some of {', '.join(MARKS)}")
    if {"calls", "steps"} <= set(marks):
        raise settings.wrong("marks", 'without "calls", whose marks the host takes for "steps"')
    return {
        "marks": marks,
        "name": name,
        "interface": settings.choice("interface", VERSIONS) or NEWEST,
        "profile": settings.choice("profile", PROFILES),
        "version": str(project.values.get("version") or "") or None,
        "claims": _claims(settings.table("claims")),
        "waivers": _waivers(settings.table("waivers")),
        "settings": _settings(settings.table("settings"))
        if "settings" in settings.values
        else None,
    }


def _claims(table: _Table) -> Claims:
    table.allow("max-tokens", "never-contains")
    most = table.values.get("max-tokens")
    if not (most is None or isinstance(most, str) or (type(most) is int and most > 0)):
        raise table.wrong("max-tokens", "a positive whole number, or the name of a setting")
    if "" in (texts := table.texts("never-contains")):
        raise table.wrong("never-contains", "a list of texts, none of them empty")
    return Claims(max_tokens=most, never_contains=texts)


def _waivers(table: _Table) -> dict[str, str]:
    found: dict[str, str] = {}
    for key, value in table.values.items():
        # TOML reads an unquoted id such as view.recent as nested tables.
        if isinstance(value, dict):
            found |= {f"{key}.{rest}": it for rest, it in _waivers(table.table(key)).items()}
        elif isinstance(value, str) and value.strip():
            found[key] = value
        else:
            raise table.wrong(key, "the reason for the waiver, as a string")
    return found


def _settings(table: _Table) -> dict[str, dict[str, Any]]:
    return {name: _setting(table.table(name)) for name in table.values}


def _setting(table: _Table) -> dict[str, Any]:
    table.allow("type", "default", "required", "help")
    table.text("help", "")
    fields, kind = dict(table.values), table.choice("type", TYPES)
    if not isinstance(fields.get("required", False), bool):
        raise table.wrong("required", "true or false")
    if "default" in fields:
        if not is_default(fields["default"]):
            raise table.wrong("default", "a string, a number, true or false")
        found = type(fields["default"]).__name__
        if kind not in (None, found) and (kind, found) != ("float", "int"):
            raise table.wrong("default", f"of the type {kind}")
        fields = {"type": found, "required": False} | fields
    return fields
