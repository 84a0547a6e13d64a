"""For `sandbox=False`: from a class, a project's folder or a built-in to a program."""

import os
import secrets
import traceback
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from _haymow_wire import VERSIONS
from haymow._builtins import BUILT_INS, built_in_folder, built_in_interface
from haymow._loading._importing import ProjectCode, ProjectCopy
from haymow._loading._names import built_in_named
from haymow._loading._sources import Source, path_of
from haymow._terminal import printable
from haymow._wasm.description import Description
from haymow.authoring import PythonSource, describe, find_settings, read_manifest, settings_in
from haymow.errors import LoadError
from haymow.host import InProcessProgram
from haymow_guest import Context, Filter, InProcess, PolicyError, Redactor, check_policy, marks_of

# No digest covers all that a class depends on, so each is only ever identical to itself.
_class_ids: WeakKeyDictionary[type, str] = WeakKeyDictionary()


class Policy(NamedTuple):
    """What a `Binary` is to the sandbox."""

    name: str
    program: InProcessProgram
    description: Description
    is_class: bool = False

    @property
    def sha256(self) -> str:
        return self.program.sha256


def read_policy(source: Source) -> Policy:
    """Runs the policy's module-level code."""
    if isinstance(source, type):
        return _of_class(source)
    if isinstance(source, Context):
        raise LoadError(f"Give the class {type(source).__name__} itself, not an instance of it.")
    if built_in := built_in_named(source):
        return _of_folder(built_in_folder(built_in), built_in, built_in_interface(built_in))
    name = f"A {type(source).__name__}"
    if isinstance(source, str | os.PathLike):
        name = printable(os.fsdecode(source))
        if os.path.isdir(folder := path_of(source)):
            return _of_folder(folder, name, None)
    raise LoadError(
        f"{name} cannot run without the sandbox. Only Python source can: a policy's class, a"
        f" project's folder, or a built-in ({', '.join(BUILT_INS)})."
    )


class _SharedClass(NamedTuple):
    policy: type[Context]

    def load(self) -> type[Context]:
        return self.policy

    def unload(self) -> None:
        pass


def _of_class(policy: type) -> Policy:
    name = policy.__name__
    if not issubclass(policy, Context):
        raise LoadError(f"{name} is no policy: it must extend haymow_guest.Context.")
    try:
        check_policy(policy)
    except PolicyError as error:
        raise _located(str(error), error.file or name, error.line) from None
    bases = [base for base in policy.__mro__ if base not in Redactor.__mro__]
    digest, version = _class_ids.setdefault(policy, secrets.token_hex(32)), VERSIONS[-1]
    inner_version = version if issubclass(policy, Filter) else None
    program = InProcessProgram(digest, version, inner_version, lambda: _SharedClass(policy))
    description = Description(name=name, settings=settings_in(bases), marks=marks_of(policy))
    return Policy(name, program, description, is_class=True)


def _of_folder(folder: Path, name: str, interface: str | None) -> Policy:
    manifest = read_manifest(folder)
    if manifest.language != "python":
        raise LoadError(f"{name} is not a Python project, so it runs only in the sandbox.")
    source, version = PythonSource(manifest), interface or manifest.interface
    code = ProjectCode(source, manifest.entry)
    first = ProjectCopy(code)
    try:
        policy = InProcess(version, {}, None).importing(first.load)
    except PolicyError as error:
        raise _located(str(error), error.file or name, error.line) from None
    except (Exception, SystemExit) as error:
        raise _import_failure(error, code, name) from error
    finally:
        first.unload()
    inner_version = version if issubclass(policy, Filter) else None
    digest = source.digest(manifest.entry, version)
    program = InProcessProgram(digest, version, inner_version, partial(ProjectCopy, code))
    description = describe(manifest, find_settings(source, {}))
    return Policy(name, program, replace(description, marks=marks_of(policy)))


def _import_failure(error: BaseException, code: ProjectCode, name: str) -> LoadError:
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    cause = str(error)
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno))
        cause = error.msg
    own = {str(code.root / file) for file in code.files}
    file, line = next((place for place in reversed(places) if place[0] in own), (name, None))
    if isinstance(error, ModuleNotFoundError):
        cause += ". Without the sandbox, a policy's packages must be installed beside haymow"
    return _located(f"{type(error).__name__}: {cause}".removesuffix(": "), file, line)


def _located(cause: str, file: str, line: int | None) -> LoadError:
    return LoadError(printable(f"{file}{f':{line}' if line else ''}: {cause.rstrip('.')}."))
