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
from haymow.authoring._source._files import SUPPLIED, PythonSource, parse_class, top_level_names

# Names by which code can reach the environment without calling `setting`.
_OTHER_WAYS = {"environ", "environb", "getenv", "getenvb", "expandvars"}
_OTHER_WAYS |= {"eval", "exec", "__import__", "import_module"}
_TELLING = {ast.Name, ast.Attribute, ast.Call, ast.arg, ast.alias, ast.Import, ast.ImportFrom}
_MAY_READ = re.compile(rb"\b(environb?|getenvb?|expandvars|haymow_guest)\b")


def find_settings(source: PythonSource, dependencies: dict[str, bytes]) -> FoundSettings:
    modules = _nodes_of(source.trees.values())
    importable = SUPPLIED | top_level_names(source.files) | top_level_names(dependencies)
    found = _scan(modules)
    return found._replace(
        is_complete=found.is_complete
        and len(modules) == len(source.trees)
        and all(name in importable for nodes in modules.values() for name in _imported(nodes))
        and not any(_MAY_READ.search(it) for n, it in dependencies.items() if n.endswith(".py"))
    )


def settings_in(classes: list[type]) -> dict[str, Setting]:
    """Those that the bodies of these classes name."""
    return _scan(_nodes_of(map(parse_class, classes))).settings


def _nodes_of(trees: Iterable[ast.Module | Exception]) -> dict[ast.Module, list[ast.AST]]:
    """The nodes that matter here, of each module that could be parsed. Parents come first."""
    return {
        tree: [node for node in ast.walk(tree) if type(node) in _TELLING]
        for tree in trees
        if isinstance(tree, ast.Module)
    }


def _scan(modules: dict[ast.Module, list[ast.AST]]) -> FoundSettings:
    # One module may rename the function, and another import it from there.
    aliases = (node for nodes in modules.values() for node in nodes if type(node) is ast.alias)
    names = {"setting", *(it.asname or it.name for it in aliases if it.name == "setting")}
    settings: dict[str, Setting] = {}
    is_complete = True
    for tree, nodes in modules.items():
        constants, understood = _constants(tree, nodes), set()
        for node in nodes:
            word = _word(node)
            if isinstance(node, ast.Call) and _word(node.func) in names:
                if setting := _setting(node, constants):
                    understood.add(node.func)
                    if setting.name not in settings or setting.help:
                        settings[setting.name] = setting
            elif word in names:
                is_complete &= node in understood or isinstance(node, ast.alias)
            elif word in _OTHER_WAYS:
                is_complete = False
    return FoundSettings(dict(sorted(settings.items())), is_complete)


def _word(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=word) | ast.Attribute(attr=word) | ast.alias(name=word):
            return word
        case ast.Call(func=ast.Name(id="getattr"), args=[_, ast.Constant(value=str(word)), *_]):
            return word
    return None


def _imported(nodes: list[ast.AST]) -> Iterable[str]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def _constants(tree: ast.Module, nodes: list[ast.AST]) -> dict[str, ast.expr]:
    """The module's variables whose name is bound nowhere else in it."""
    bound: Counter[str | None] = Counter()
    for node in nodes:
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
    parser = arguments.get("parse")
    return Setting(
        name=name,
        type=parser.id if isinstance(parser, ast.Name) and parser.id in TYPES else "str",
        default=default if is_default(default) else None,
        required="default" not in arguments and None not in arguments,
        help=help if isinstance(help, str) else "",
    )
