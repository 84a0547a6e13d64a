"""Mistakes that show without running the policy, and so before the slow part of a build.

Only what is certain is reported. The build finds the rest, when it imports the policy.
"""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from haymow.authoring._source._files import SUPPLIED, PythonSource, top_level_names

_METHODS = {"push": "self, message", "messages": "self"}
# A component runs Python 3.14, and this process may run 3.11. These patterns find syntax that was
# added in between, which must not be reported as an error: type aliases, type parameters,
# t-strings, `except A, B`, and the less restricted f-strings.
_NEWER_STATEMENT = re.compile(
    r"""\btype\s+\w+\s*[=\[]|\b(def|class)\s+\w+\s*\[|\b([tT][rR]?|[rR][tT])["']"""
    r"|^\s*except\b\*?[^:(\n]*,",
    re.MULTILINE,
)
_NEWER_F_STRING = re.compile(
    r"""(?<![\w"'])(?:[fF][rR]?|[rR][fF])(?>("{3}|'{3}|"|'))
    # The old rules: no field holds the string's own quote, a backslash, a comment or a line break.
    (?!(?: \\[^{] | \{\{ | \{(?:(?!\1)[^{}\\#\n])*\} | (?!\1)[^{] )*+ \1)""",
    re.VERBOSE,
)


class Mistake(NamedTuple):
    file: str
    line: int | None
    cause: str
    missing: str | None = None  # The module that cannot be imported.


def first_mistake(
    source: PythonSource, entry: str, dependencies: dict[str, bytes]
) -> Mistake | None:
    module, _, class_name = entry.partition(":")
    if any(re.search(rb"\bsys\.(path|modules|meta_path)\b", it) for it in source.files.values()):
        importable = None
    else:
        importable = SUPPLIED | top_level_names(source.files) | top_level_names(dependencies)
    reached = list(_files_of(module, source))
    for file in reached:  # The loop appends each file that this one always imports.
        tree = source.trees[file]
        if not isinstance(tree, ast.Module):
            if isinstance(tree, SyntaxError) and not _may_be_newer(tree, source.files[file]):
                return Mistake(file, tree.lineno, f"{type(tree).__name__}: {tree.msg}")
            continue
        for line, name in _sure_imports(tree, file):
            top = name.partition(".")[0]
            if importable is not None and top not in importable:
                return Mistake(file, line, f"ModuleNotFoundError: No module named {top!r}", top)
            if top not in SUPPLIED:
                reached += [it for it in _files_of(name, source) if it not in reached]
    tree = source.trees[source.entry_file]
    return (
        _missing_method(tree, source.entry_file, class_name)
        if isinstance(tree, ast.Module)
        else None
    )


def _may_be_newer(error: SyntaxError, data: bytes) -> bool:
    text = data.decode(errors="replace")
    first = error.lineno or 1
    lines = text.split("\n")[first - 1 : max(error.end_lineno or 0, first)]
    return bool(_NEWER_STATEMENT.search("\n".join(lines)) or _NEWER_F_STRING.search(text))


def _files_of(module: str, source: PythonSource) -> Iterator[str]:
    """The project's files that importing a module runs: its packages', then its own."""
    parts = module.split(".")
    for depth in range(1, len(parts) + 1):
        stem = "/".join(parts[:depth])
        yield from [it for it in (f"{stem}/__init__.py", f"{stem}.py") if it in source.trees][:1]


def _sure_imports(tree: ast.Module, file: str) -> Iterator[tuple[int, str]]:
    """Yield the line and module of each unconditional import.

    Imports inside functions count, because the build runs those too.
    """
    package = file.split("/")[:-1]
    statements = list(tree.body)
    for node in statements:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            statements += node.body
        elif isinstance(node, ast.Import):
            yield from ((node.lineno, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package):
            base = package[: len(package) + 1 - node.level] if node.level else []
            module = ".".join([*base, *filter(None, [node.module])])
            yield from ((node.lineno, f"{module}.{alias.name}") for alias in node.names)


def _missing_method(tree: ast.Module, file: str, class_name: str) -> Mistake | None:
    """Report a policy class that lacks `push` or `messages`.

    A class is judged only if it extends `Context` directly and no other code could add a method to
    it.
    """
    bases = {"haymow_guest.Context"} | {
        alias.asname or alias.name
        for node in tree.body
        if isinstance(node, ast.ImportFrom) and node.module == "haymow_guest"
        for alias in node.names
        if alias.name == "Context"
    }
    classes = [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    extending = [it for it in classes if it.bases and class_name in ("", it.name)]
    if not class_name:  # Another class that has a base may be the policy.
        plain = ("Exception", "NamedTuple", "Enum", "StrEnum", "TypedDict", "Protocol")
        extending = [it for it in extending if ast.unparse(it.bases[0]) not in plain]
    if len(extending) != 1 or (policy := extending[0]) not in tree.body:
        return None
    if (
        policy.decorator_list
        or policy.keywords
        or not bases.issuperset(map(ast.unparse, policy.bases))
    ):
        return None
    if any(isinstance(node, ast.Name) and node.id == policy.name for node in ast.walk(tree)):
        return None
    defined = set()
    for node in ast.walk(policy):
        match node:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                defined.add(name)
            case ast.Name(id=name, ctx=ast.Store()):
                defined.add(name)
            case ast.alias():
                defined.add(node.asname or node.name)
    for name, parameters in _METHODS.items():
        if name not in defined:
            cause = f"{policy.name} has no method {name}. Add `def {name}({parameters})`"
            return Mistake(file, policy.lineno, cause)
    return None
