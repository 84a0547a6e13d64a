"""Imports a project into this process, once for each instance.

In the sandbox every instance has its own globals, and every project its own `policy` module. To
keep both, each copy is imported as a package with a unique name, and the project's import
statements are redirected to that package. Every other module is the process's own.
"""

import ast
import builtins
import importlib
import logging
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from itertools import count
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from haymow.authoring import PythonSource, without_nul
from haymow_guest import Context, PolicyError, check_policy, find_policy

# In the sandbox these parts of `os` read the policy's settings. Here they would read the process's
# environment, and the policy would run with the wrong values and no error.
_ENVIRONMENT = {"environ", "environb", "getenv", "getenvb", "expandvars"}

_numbers = count(1)
_copies: dict[str, "ProjectCopy"] = {}


class ProjectCode:
    """A project's modules as they were when it was loaded, each compiled when first imported."""

    def __init__(self, source: PythonSource, entry: str) -> None:
        self.entry = entry
        self.root = source.root.absolute()
        self.files = source.files
        self.own_names = source.own_names
        self._environment_uses = {
            file: min(uses)
            for file, tree in source.trees.items()
            if isinstance(tree, ast.Module) and (uses := _environment_uses(tree))
        }
        self._compiled: dict[str, CodeType] = {}

    def compiled(self, file: str) -> CodeType:
        if file not in self._compiled:
            path = str(self.root / file)  # Debuggers and coverage find the source by this path.
            if file in self._environment_uses:
                line, name = self._environment_uses[file]
                cause = (
                    f"without the sandbox, {name} would read this process's environment, not the"
                    " policy's settings. Read them with haymow_guest.setting"
                )
                raise PolicyError(cause, path, line)
            source = without_nul(self.files[file], path)
            self._compiled[file] = compile(source, path, "exec", dont_inherit=True)
        return self._compiled[file]


def _environment_uses(tree: ast.Module) -> list[tuple[int, str]]:
    """List the line and name of each use of `_ENVIRONMENT`, if the module imports `os`."""
    imported, uses = set(), []
    for node in ast.walk(tree):
        match node:
            case ast.ImportFrom(module=str(name)) | ast.alias(name=name):
                imported.add(name.partition(".")[0])
            case ast.Attribute(attr=name) | ast.Name(id=name):
                pass
            case ast.Call(func=ast.Name(id="getattr"), args=[_, ast.Constant(str(name)), *_]):
                pass
            case _:
                continue
        if name in _ENVIRONMENT:
            uses.append((node.lineno, name))
    return uses if "os" in imported else []


class ProjectCopy:
    """One instance's copy of a project's modules, and the import loader for them."""

    def __init__(self, code: ProjectCode) -> None:
        self._code = code
        self._package = f"_haymow_project_{next(_numbers)}"
        self._loaded = [self._package]
        self._builtins = vars(builtins) | {"__import__": self._import, "print": _print}

    def load(self) -> type[Context]:
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(0, _Finder)
        _copies[self._package] = self
        sys.modules[self._package] = package = ModuleType(self._package)
        package.__path__ = []
        entry = self._code.entry
        try:
            module = importlib.import_module(f"{self._package}.{entry.partition(':')[0]}")
        except ModuleNotFoundError as error:
            if error.name not in self._code.own_names:
                raise
            raise ImportError(
                f"without the sandbox, only an import statement finds {error.name!r} by that name."
                f" Import it, and pass {error.name}.__name__ in place of the string"
            ).with_traceback(error.__traceback__) from None
        policy = find_policy(module, entry)
        check_policy(policy)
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
        """Let `importlib.resources` read the files beside a module."""
        return SourceFileLoader(name, sys.modules[name].__file__ or "").get_resource_reader(name)

    def get_data(self, path: str) -> bytes:
        """Let `pkgutil.get_data` read a file."""
        return Path(path).read_bytes()

    def _import(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        if level or name.partition(".")[0] not in self._code.own_names:
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(f"{self._package}.{name}", fromlist=fromlist)
        return module if fromlist else sys.modules[f"{self._package}.{name.partition('.')[0]}"]


class _Finder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        copy = _copies.get(name.partition(".")[0])
        return copy.spec_for(name) if copy else None


def _print(*values: object, file: Any = None, **options: Any) -> None:
    """Print to stderr, as in the sandbox, because a command's stdout carries its data."""
    print(*values, file=file or sys.stderr, **options)
