"""Finding a module's policy, and checking that it can be called."""

import inspect
import sys
from types import ModuleType

from haymow_guest._context import Context
from haymow_guest._redactor import Redactor


class PolicyError(Exception):
    """A mistake of the policy's author, and where it is."""

    def __init__(self, cause: str, file: str | None, line: int | None = None) -> None:
        super().__init__(cause)
        self.file, self.line = file, line


def find_policy(module: ModuleType, entry: str) -> type[Context]:
    """`entry` is `module` or `module:Class`."""
    module_name, _, name = entry.partition(":")
    found = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Context) and value not in Redactor.__mro__
    }
    if name in found:
        return found[name]
    own = {kind for kind in found.values() if kind.__module__ == module.__name__}
    own = own or set(found.values())
    leaves = [kind for kind in own if own.isdisjoint(kind.__subclasses__())]
    if len(leaves) == 1 and not name:
        return leaves[0]
    if leaves and not name:
        names = sorted(kind.__name__ for kind in leaves)
        cause = (
            f"there are several policies here ({', '.join(names)}). Choose one with "
            f'entry = "{module_name}:{names[0]}" under [tool.haymow] in pyproject.toml'
        )
    else:
        cause = f"there is no class {name + ' ' if name else ''}that extends haymow_guest.Context"
    raise PolicyError(cause, module.__file__)


def check_policy(policy: type[Context]) -> None:
    for name, parameters in (
        ("__init__", "self"),
        ("push", "self, message"),
        ("messages", "self"),
    ):
        wanted = f"def {name}({parameters})"
        if name in policy.__abstractmethods__:
            raise PolicyError(
                f"{policy.__name__} has no method {name}. Add `{wanted}`",
                getattr(sys.modules.get(policy.__module__), "__file__", None),
                vars(policy).get("__firstlineno__"),
            )
        method = getattr(policy, name)
        if not inspect.isfunction(method):
            continue
        try:
            inspect.signature(method).bind(*parameters.split(","))
        except TypeError:
            cause = f"{policy.__name__}.{name} takes the wrong arguments. Write `{wanted}`"
        else:
            if not inspect.iscoroutinefunction(method):
                continue
            cause = f"{policy.__name__}.{name} cannot be async. Write `{wanted}`"
        raise PolicyError(cause, method.__code__.co_filename, method.__code__.co_firstlineno)
