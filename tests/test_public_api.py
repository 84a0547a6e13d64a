"""Every public name, signature and flag, pinned in public_api.txt.

After a deliberate change to the API, run this file as a script to write the list again. A line
that is removed or narrowed needs an upgrade step in CHANGELOG.md.
"""

import dataclasses
import enum
import importlib
import inspect
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import click
import pydantic

import _haymow_pytest
import haymow
from haymow._wasm import description
from haymow.cli._group import cli

PINNED = Path(__file__).with_name("public_api.txt")
# Folders of the layout that hold only private modules, or whose names `haymow` exports.
INTERNAL = {"haymow.authoring", "haymow.cli", "haymow.errors", "haymow.host", "haymow.messages"}
# Users are handed these, and never construct them.
HANDED_OUT = {"Component", "Context", "Thread", "Instance", "Turn", "Step", "FunctionTool"}
HANDED_OUT |= {"Operation", "Call", "AsyncCall", "CallRecord"}
HANDED_OUT |= {"AsyncThread", "ThreadInfo", "Report", "Result", "Check", "Comparison", "Measures"}
# These too, though they cannot be imported.
UNNAMED = {
    "haymow.Component.description": description.Description,
    "haymow.Component.description.claims": description.Claims,
    "haymow.Component.description.settings[name]": description.Setting,
}


def public_modules():
    found = [module.name for module in pkgutil.walk_packages(haymow.__path__, "haymow.")]
    return ["haymow", *(n for n in found if "._" not in n and n not in INTERNAL), "haymow_guest"]


def signature(function):
    def plain(parameter):
        default = parameter.default
        if default is not parameter.empty and " at 0x" in repr(default):
            default = ...
        return parameter.replace(annotation=parameter.empty, default=default)

    return str(inspect.Signature(list(map(plain, inspect.signature(function).parameters.values()))))


def is_ours(kind):
    return kind.__module__.startswith("haymow")


def describe_class(path, kind):
    bases = [b.__name__ for b in kind.__bases__ if b is not object and "._" not in b.__module__]
    yield f"class {path}({', '.join(bases)})"
    if issubclass(kind, enum.Enum):
        yield from (f"{path}.{member.name} = {member.value!r}" for member in kind)
        return
    fields = []
    if issubclass(kind, pydantic.BaseModel):
        fields = list(kind.model_fields)
    elif dataclasses.is_dataclass(kind):
        fields = [field.name for field in dataclasses.fields(kind)]
    for base in filter(is_ours, kind.__mro__):  # Attributes that only its constructor sets.
        if (
            inspect.isfunction(init := vars(base).get("__init__"))
            and "<" not in init.__code__.co_filename
        ):
            fields += re.findall(r"self\.(\w+)(?=[:,]| =)", inspect.getsource(init))
    members = {n: v for b in reversed(kind.__mro__) if is_ours(b) for n, v in vars(b).items()}
    for name in sorted({*members, *fields}):
        is_constructor = name == "__init__" and kind.__name__ not in HANDED_OUT
        if name.startswith(("_", "model_", "test_")) and not is_constructor:
            continue
        member = members.get(name)
        if inspect.isfunction(member) or isinstance(member, classmethod | staticmethod):
            waits = "async " if inspect.iscoroutinefunction(member) else ""
            yield f"{waits}{path}.{name}{signature(getattr(kind, name))}"
        else:
            yield f"{path}.{name}"


def describe_command(path, command):
    context = click.Context(command)
    yield path
    for parameter in command.params:
        info = parameter.to_info_dict()
        facts = ["|".join(parameter.opts + parameter.secondary_opts)]
        facts += ["required"] * parameter.required + ["repeatable"] * parameter.multiple
        facts += ["|".join(map(str, info["type"].get("choices", ())))]
        facts += [f"default {info['default']!r}"] * (info["default"] not in (None, False, ()))
        yield f"{path} {' '.join(filter(None, facts))}"
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            yield from describe_command(f"{path} {name}", command.get_command(context, name))


def surface():
    for module in map(importlib.import_module, public_modules()):
        for name in sorted(module.__all__):
            path, value = f"{module.__name__}.{name}", getattr(module, name)
            if module is not haymow and name in haymow.__all__ and value is getattr(haymow, name):
                yield f"{path} = haymow.{name}"
            elif inspect.isclass(value) and is_ours(value):
                yield from describe_class(path, value)
            else:
                yield path + (signature(value) if inspect.isfunction(value) else "")
    for path, kind in UNNAMED.items():
        yield from (f"{path}.{field.name}" for field in dataclasses.fields(kind))
    yield from describe_command("$ haymow", cli)
    flags = re.findall(r'"(--haymow-[\w-]+)"', inspect.getsource(_haymow_pytest))
    yield from (f"$ pytest {flag}" for flag in flags)


def test_the_public_surface_is_what_is_pinned():
    assert list(surface()) == PINNED.read_text("utf-8").splitlines()


def test_a_subpackage_is_there_after_a_bare_import():
    script = "import haymow; print(haymow.formats.openai_chat.encode([haymow.Message.user('Hi')]))"
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output == "[{'role': 'user', 'content': 'Hi'}]\n"


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in surface()), "utf-8")
