"""Imports a project into this process, once for each instance.

In the sandbox every instance has globals of its own, and every project its own `policy` module.
To keep both, each copy is imported as a package with a name of its own.
"""

import builtins
import importlib
import logging
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from itertools import count
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from haymow.authoring import PythonSource, without_nul
from haymow_guest import Context, check_policy, find_policy

# The standard library's functions whose first argument names a module, which they import.
_TAKE_A_MODULE = {
    "importlib.resources": (
        "files",
        "path",
        "open_binary",
        "open_text",
        "read_binary",
        "read_text",
    ),
    "importlib.util": ("find_spec",),
    "pkgutil": ("get_data",),
}

_numbers = count(1)
_copies: dict[str, "ProjectCopy"] = {}


class ProjectCode:
    """A project's modules as they were when it was loaded, each compiled when first imported."""

    def __init__(self, source: PythonSource, entry: str) -> None:
        self.entry = entry
        self.root = source.root.absolute()
        self.files = source.files
        self.own_names = source.own_names
        self._compiled: dict[str, CodeType] = {}

    def compiled(self, file: str) -> CodeType:
        if file not in self._compiled:
            path = str(self.root / file)  # Debuggers and coverage find the source by it.
            source = without_nul(self.files[file], path)
            self._compiled[file] = compile(source, path, "exec", dont_inherit=True)
        return self._compiled[file]


class ProjectCopy:
    """One instance's modules, and their loader."""

    def __init__(self, code: ProjectCode, env: dict[str, str]) -> None:
        self._code = code
        self._env = env
        self._package = f"_haymow_project_{next(_numbers)}"
        self._loaded = [self._package]
        self._environ: dict[str, str] = {}
        self._builtins = vars(builtins) | {"__import__": self._import, "print": _print}
        self._stand_ins = {
            "os": self._stand_in(os, environ=self._environ, getenv=self._getenv),
            "importlib": self._stand_in(importlib, import_module=self._import_module),
        }

    def load(self) -> type[Context]:
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(0, _Finder)
        _copies[self._package] = self
        sys.modules[self._package] = package = ModuleType(self._package)
        package.__path__ = []
        module = self._import_module(self._code.entry.partition(":")[0])
        policy = find_policy(module, self._code.entry)
        check_policy(policy)
        self._environ.update(self._env)  # Only now, since a build has no settings.
        return policy

    def unload(self) -> None:
        _copies.pop(self._package, None)
        for name in self._loaded:
            sys.modules.pop(name, None)
            # `getLogger(__name__)` would leave a logger behind for each instance.
            logging.Logger.manager.loggerDict.pop(name, None)

    def spec_for(self, name: str) -> ModuleSpec:
        within = name.partition(".")[2]
        stem = within.replace(".", "/")
        files = self._code.files
        file = next((it for it in (f"{stem}/__init__.py", f"{stem}.py") if it in files), None)
        if not file and not any(it.startswith(f"{stem}/") for it in files):
            raise ModuleNotFoundError(f"No module named {within!r}", name=name)
        spec = ModuleSpec(name, self, loader_state=file)  # type: ignore[arg-type]
        if file:
            spec.origin, spec.has_location = str(self._code.root / file), True
        if file != f"{stem}.py":
            spec.submodule_search_locations = [str(self._code.root / stem)]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        self._loaded.append(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        if module.__spec__ and (file := module.__spec__.loader_state):
            vars(module)["__builtins__"] = self._builtins
            exec(self._code.compiled(file), vars(module))

    def get_resource_reader(self, name: str) -> Any:
        """For `importlib.resources`."""
        from importlib.machinery import SourceFileLoader

        return SourceFileLoader(name, sys.modules[name].__file__ or "").get_resource_reader(name)

    def get_data(self, path: str) -> bytes:
        """For `pkgutil.get_data`."""
        return Path(path).read_bytes()

    def _is_own(self, name: str) -> bool:
        return name.partition(".")[0] in self._code.own_names

    def _import(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        if level or not self._is_own(name):
            module = __import__(name, globals, locals, fromlist, level)
            return self._as_seen(module)
        module = __import__(f"{self._package}.{name}", fromlist=fromlist)
        return module if fromlist else sys.modules[f"{self._package}.{name.partition('.')[0]}"]

    def _import_module(self, name: str, package: str | None = None) -> ModuleType:
        module = importlib.import_module(self._renamed(name), self._renamed(package))
        return self._as_seen(module)

    def _renamed(self, name: Any) -> Any:
        return f"{self._package}.{name}" if isinstance(name, str) and self._is_own(name) else name

    def _as_seen(self, module: ModuleType) -> ModuleType:
        """What the project gets in place of a module."""
        name = module.__name__
        if name in _TAKE_A_MODULE and name not in self._stand_ins:
            functions = {it: self._renaming(getattr(module, it)) for it in _TAKE_A_MODULE[name]}
            self._stand_ins[name] = self._stand_in(module, **functions)
        return self._stand_ins.get(name, module)

    def _renaming(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            if not arguments and not keywords:  # `files()` means its caller's module.
                arguments = (sys._getframe(1).f_globals["__name__"],)  # noqa: SLF001
            for key in keywords.keys() & {"anchor", "name", "package"}:
                keywords[key] = self._renamed(keywords[key])
            return function(*map(self._renamed, arguments[:1]), *arguments[1:], **keywords)

        return call

    def _stand_in(self, module: ModuleType, **replaced: Any) -> ModuleType:
        def attribute(name: str) -> Any:
            value = getattr(module, name)
            return self._as_seen(value) if isinstance(value, ModuleType) else value

        stand_in = ModuleType(module.__name__)
        vars(stand_in).update(replaced, __getattr__=attribute)
        return stand_in

    def _getenv(self, key: str, default: Any = None) -> Any:
        return self._environ.get(key, default)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        copy = _copies.get(name.partition(".")[0])
        return copy.spec_for(name) if copy else None


def _print(*values: object, file: Any = None, **options: Any) -> None:
    """To stderr, as in the sandbox: a command's stdout is its data."""
    print(*values, file=file or sys.stderr, **options)
