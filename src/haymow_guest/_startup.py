"""What runs inside the guest at build time: import the policy, check it, and wire it up.

A build never runs the author's code outside the sandbox. So mistakes are found here, and reported
to the build as one line of JSON.
"""

import ast
import gc
import importlib
import json
import sys
import traceback
from collections.abc import Iterator
from types import CodeType
from typing import Any, NoReturn

from _haymow_wire.build import DEPENDENCIES, OBJECT_LIST, OWN, REPORT
from haymow_guest._bindings import Bindings
from haymow_guest._context import Filter, marks_of, offers_checkpoints
from haymow_guest._hosting import PolicyError, check_policy, find_policy
from haymow_guest._json_depth import limit_json_depth
from haymow_guest._message import Message
from haymow_guest._runtime import ExportedContext, ImportedContext
from haymow_guest._settings import environment

# The standard library imports these modules on first use. A built component has no files to import
# from, so they are imported during the build.
_LOADED_LATE = (
    "_strptime",
    "copyreg",
    "encodings.ascii",
    "encodings.cp1252",
    "encodings.latin_1",
    "encodings.unicode_escape",
    "encodings.utf_16",
    "encodings.utf_16_be",
    "encodings.utf_16_le",
    "encodings.utf_8_sig",
    "heapq",
    "unicodedata",
    "warnings",
)

_LARGEST_GAP = 16 << 10
# Up to 256 bytes, the allocator looks only for a gap of the very size that is asked for.
_GAP_SIZES = (4096, 1024, 512, *range(256, 0, -16))
_OVERHEAD = 24  # Of a `bytes` object and of the allocator.
_BATCH = 1000
_kept: list[object] = []


def start(
    entry: str, version: str, *, is_filter: bool, has_checkpoints: bool, marks: list[str]
) -> None:
    """Import and check the policy, and connect it to the component's exports.

    `entry` is `module` or `module:Class`.
    """
    building = environment.set(None)
    try:
        policy = find_policy(importlib.import_module(entry.partition(":")[0]), entry)
        check_policy(policy)
    except PolicyError as error:
        _report(file=error.file, line=error.line, cause=str(error))
    except BaseException as error:
        _report_exception(error)
    world = [issubclass(policy, Filter), offers_checkpoints(policy), list(marks_of(policy))]
    if world != [is_filter, has_checkpoints, marks]:
        _report(other_world=world)
    for name in _LOADED_LATE:
        importlib.import_module(name)
    _import_what_functions_import()
    environment.reset(building)
    limit_json_depth()

    types = ["types"] if version == "0.0.60" else ["hayride_ai_types", "hayride_mcp_types"]
    generated = [importlib.import_module(f"wit_world.imports.{name}") for name in types]
    Message._codec = ExportedContext.bindings = Bindings(version, generated)
    ExportedContext.policy = policy
    ExportedContext.failure = importlib.import_module("componentize_py_types").Err
    if is_filter:
        ImportedContext.resource = importlib.import_module("wit_world.imports.context").Context
        Filter._open_inner = ImportedContext
    if has_checkpoints:
        from haymow_guest._checkpoints import ExportedState, ModuleState

        ExportedState.prepare(ModuleState(filter(_is_authors, sys.modules.values())))
    # Instances share the build's memory, and copy each page that they write to. A collection would
    # write to every object, so the heap is frozen.
    gc.collect()
    # This cache holds thousands of strays, which an instance would free and allocate over.
    sys._clear_internal_caches()  # type: ignore[attr-defined]
    _list_objects()
    gc.freeze()
    _fill_gaps_in_heap()


def _list_objects() -> None:
    """List every object, and leave the list's address for the build, which makes them immortal.

    Merely using a mortal object writes to its count of references, and so copies its page.
    """
    objects, done = gc.get_objects(), 0
    while batch := objects[done : done + _BATCH]:
        done += len(batch)
        reached = gc.get_referents(*batch)
        # The collector sees neither a code object's constants nor a dict's strings as keys.
        reached += [it.co_consts for it in batch if isinstance(it, CodeType)]
        reached += [key for it in batch if type(it) is dict for key in it]
        objects += [it for it in reached if not (gc.is_tracked(it) or _is_immortal(it))]
    _kept.extend((objects, (id(objects) << 128 | OBJECT_LIST).to_bytes(20, "little")))


def _is_immortal(item: object) -> bool:
    return sys.getrefcount(item) >= 1 << 30


def _fill_gaps_in_heap() -> None:
    """Fill the heap's small gaps, so that an instance's objects share a few pages.

    The allocator uses the best-fitting gap first, and those lie all over the heap. So for each size
    this allocates objects until their addresses show that they come from one large gap.
    """
    for size in _GAP_SIZES:
        run = last = 0  # `run` is how many bytes in a row have been allocated side by side.
        while run < (_LARGEST_GAP if size >= 256 else 8 * size):
            _kept.append(filler := bytes(size - _OVERHEAD) if size > _OVERHEAD else object())
            distance, last = id(filler) - last, id(filler)
            run = run + distance if 0 < distance <= size else 0


def _is_authors(module: object) -> bool:
    return (getattr(module, "__dict__", {}).get("__file__") or "").startswith((OWN, DEPENDENCIES))


def _report(**facts: Any) -> NoReturn:
    print(f"\n{REPORT}{json.dumps(facts)}", file=sys.stderr, flush=True)
    raise RuntimeError("the policy cannot be built")


def _report_exception(error: BaseException) -> NoReturn:
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    cause = str(error)
    if isinstance(error, SyntaxError) and error.filename and error.filename.startswith(OWN):
        places.append((error.filename, error.lineno))
        cause = error.msg
    own = [place for place in places if place[0].startswith(OWN)]
    file, line = own[-1] if own else (None, None)
    missing = error.name if isinstance(error, ModuleNotFoundError) else None
    in_stdlib = (missing or "").partition(".")[0] in sys.stdlib_module_names
    cause = f"{type(error).__name__}: {cause}".removesuffix(": ")
    _report(file=file, line=line, cause=cause, missing=missing, in_stdlib=in_stdlib)


def _import_what_functions_import() -> None:
    """Run every import statement that lies inside a function now, while there are files."""
    seen: set[str] = set()
    while waiting := sorted(sys.modules.keys() - seen):
        seen.update(waiting)
        for module in filter(None, map(sys.modules.get, waiting)):
            file = vars(module).get("__file__") or ""
            if not file.startswith((OWN, DEPENDENCIES)):
                continue
            with open(file, "rb") as source:
                tree = ast.parse(source.read())
            for statement, optional in _late_imports(tree, in_function=False, optional=False):
                code = compile(ast.Module([statement], []), file, "exec")
                try:
                    exec(code, {"__name__": module.__name__, "__package__": module.__package__})
                except Exception as error:
                    # A failed import in a dependency is ignored, since the policy may never call
                    # that function.
                    if file.startswith(OWN) and not optional:
                        _report_exception(error)


def _late_imports(
    node: ast.AST, *, in_function: bool, optional: bool
) -> Iterator[tuple[ast.stmt, bool]]:
    if in_function and isinstance(node, ast.Import | ast.ImportFrom):
        yield node, optional
    in_function |= isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    optional |= isinstance(node, ast.Try) and bool(node.handlers)
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _late_imports(child, in_function=in_function, optional=optional)
