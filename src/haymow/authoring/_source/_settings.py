"""The settings that a policy reads, from its calls of `setting`.

Whatever could read another one makes the list incomplete, so that no setting is called unknown by
mistake.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from haymow._wasm.description import TYPES, Setting, is_default
from haymow.authoring._describing import FoundSettings
from haymow.authoring._source._files import SUPPLIED, PythonSource, top_level_names

_ENVIRONMENT = {"environ", "environb", "getenv", "getenvb", "expandvars"}
_DYNAMIC = {"eval", "exec", "__import__", "import_module"}
_MAY_READ = re.compile(rb"\b(environb?|getenvb?|expandvars|haymow_guest)\b")


def find_settings(source: PythonSource, dependencies: dict[str, bytes]) -> FoundSettings:
    trees = [tree for tree in source.trees.values() if isinstance(tree, ast.Module)]
    importable = SUPPLIED | top_level_names(source.files) | top_level_names(dependencies)
    found = settings_in(trees)
    return found._replace(
        is_complete=found.is_complete
        and len(trees) == len(source.trees)
        and all(name in importable for tree in trees for name in _imported(tree))
        and not any(_MAY_READ.search(it) for n, it in dependencies.items() if n.endswith(".py"))
    )


def settings_in(trees: list[ast.Module]) -> FoundSettings:
    # One module may rename the function, and another import it from there.
    aliases = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.alias))
    names = {
        "setting",
        *(alias.asname or alias.name for alias in aliases if alias.name == "setting"),
    }
    settings: dict[str, Setting] = {}
    is_complete = True
    for tree in trees:
        constants, understood = _constants(tree), set()
        for node in ast.walk(tree):  # A call comes before its function's name.
            if isinstance(node, ast.Call) and _word(node.func) in names:
                if setting := _setting(node, constants):
                    understood.add(node.func)
                    if setting.name not in settings or setting.help:
                        settings[setting.name] = setting
            elif node not in understood and not isinstance(node, ast.alias):
                is_complete &= _word(node) not in names
            is_complete &= _word(node) not in _ENVIRONMENT | _DYNAMIC
    return FoundSettings(dict(sorted(settings.items())), is_complete)


def _word(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=word) | ast.Attribute(attr=word) | ast.alias(name=word):
            return word
        case ast.Call(func=ast.Name(id="getattr"), args=[_, ast.Constant(value=str(word)), *_]):
            return word
    return None


def _imported(tree: ast.Module) -> Iterable[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def _constants(tree: ast.Module) -> dict[str, ast.expr]:
    """The module's variables whose name is bound nowhere else in it."""
    bound: Counter[str | None] = Counter()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            bound[node.id] += 1
        elif isinstance(node, ast.arg):
            bound[node.arg] += 1
        elif isinstance(node, ast.alias):
            bound[node.asname or node.name] += 1
    constants = {}
    for statement in tree.body:
        match statement:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
            ) if bound[name] == 1:
                constants[name] = value
    return constants


def _setting(call: ast.Call, constants: dict[str, ast.expr]) -> Setting | None:
    """None if the setting's name is computed."""
    arguments: dict[str | None, ast.expr] = dict(zip(("name", "parse"), call.args, strict=False))
    arguments |= {keyword.arg: keyword.value for keyword in call.keywords}

    def literal(argument: str) -> Any:
        node = arguments.get(argument)
        node = constants.get(node.id) if isinstance(node, ast.Name) else node
        try:
            return node and ast.literal_eval(node)
        except (ValueError, TypeError):
            return None

    name, default, help = literal("name"), literal("default"), literal("help")
    if not isinstance(name, str):
        return None
    parse = arguments.get("parse")
    return Setting(
        name=name,
        type=parse.id if isinstance(parse, ast.Name) and parse.id in TYPES else "str",
        default=default if is_default(default) else None,
        required="default" not in arguments and None not in arguments,
        help=help if isinstance(help, str) else "",
    )
