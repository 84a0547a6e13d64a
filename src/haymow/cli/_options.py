"""The flags of every command that runs a component."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click

from haymow._loading import load, split_stack
from haymow.host import Component, Limits, Mount

_DEFAULTS = Limits()
_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}


@dataclass(frozen=True)
class Settings:
    """What the flags said about how to run a component."""

    env: dict[str, str]
    mounts: dict[str, Mount]
    limits: Limits
    sha256: str | None
    inner: tuple[str, ...] | None
    inner_env: dict[str, str]
    sandbox: bool = True

    def keywords(self) -> dict[str, Any]:
        """The arguments for `load`, with the inner component loaded."""
        inner = None
        if self.inner:
            stack = stack_named(*self.inner)
            inner = load(stack, env=self.inner_env, limits=self.limits, sandbox=self.sandbox)
        digests = None if self.sha256 is None else self.sha256.split(",")
        return {
            "env": self.env,
            "mounts": self.mounts,
            "limits": self.limits,
            "sha256": digests,
            "inner": inner,
            "sandbox": self.sandbox,
        }

    def load(self, source: str) -> Component:
        return load(stack_named(source), **self.keywords())


def stack_named(*words: str) -> list[str]:
    """The sources in words such as `a,b,c`."""
    return [name for word in words for name in split_stack(word)]


def variables(_ctx: object, _param: object, values: tuple[str, ...]) -> dict[str, str]:
    found = {}
    for value in values:
        name, equals, text = value.partition("=")
        if not name or not equals:
            raise click.BadParameter(f"{value!r} is not of the form NAME=VALUE.")
        found[name] = text
    return found


def _mounts(_ctx: object, _param: object, values: tuple[str, ...]) -> dict[str, Mount]:
    mounts = {}
    for value in values:
        found = re.fullmatch(r"(/[^=]*)=(.+?)(:rw|:ro)?", value, re.DOTALL)
        if not found:
            raise click.BadParameter(f"{value!r} is not of the form /GUEST=FOLDER[:rw].")
        mounts[found[1]] = Mount(found[2], writable=found[3] == ":rw")
    return mounts


def _size(_ctx: object, _param: object, value: str) -> int:
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *(?:([kmg])i?)?b?", value.strip().lower())
    if not found:
        raise click.BadParameter(f"{value!r} is not a size such as 256MiB.")
    return int(float(found[1]) * _UNITS[found[2] or ""])


_OPTIONS = [
    click.option(
        "--env",
        multiple=True,
        callback=variables,
        metavar="NAME=VALUE",
        help="A setting for the component. Repeatable.",
    ),
    click.option(
        "--mount",
        "mounts",
        multiple=True,
        callback=_mounts,
        metavar="/GUEST=FOLDER[:rw]",
        help="Show it a folder, read-only without :rw. Repeatable.",
    ),
    click.option(
        "--inner",
        multiple=True,
        callback=lambda _ctx, _param, values: values or None,
        metavar="COMPONENT",
        help="The component behind a filter. Repeat it to stack several, in order.",
    ),
    click.option(
        "--inner-env",
        multiple=True,
        callback=variables,
        metavar="NAME=VALUE",
        help="A setting for the inner component. Repeatable.",
    ),
    click.option(
        "--sha256",
        metavar="HEX",
        help="Refuse a component with another digest. For a stack: HEX,HEX.",
    ),
    click.option(
        "--no-sandbox",
        is_flag=True,
        help="Run Python source that you trust in this process: no build, and no limits.",
    ),
    click.option(
        "--timeout",
        type=float,
        default=_DEFAULTS.timeout,
        show_default=True,
        metavar="SECONDS",
        help="The component's time for one call.",
    ),
    click.option(
        "--memory",
        default=f"{_DEFAULTS.memory >> 20}MiB",
        show_default=True,
        callback=_size,
        metavar="SIZE",
        help="The memory of one context.",
    ),
    click.option(
        "--message-size",
        default=f"{_DEFAULTS.message_size >> 20}MiB",
        show_default=True,
        callback=_size,
        metavar="SIZE",
        help="The largest message.",
    ),
]


def component_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags, and hand them to the command as one `settings` argument."""

    @functools.wraps(command)
    def collect(**values: Any) -> None:
        try:
            limits = Limits(
                **{name: values.pop(name) for name in ("timeout", "memory", "message_size")}
            )
        except ValueError as error:
            raise click.UsageError(str(error)) from None
        chosen = {n: values.pop(n) for n in ("env", "mounts", "sha256", "inner", "inner_env")}
        if chosen["inner_env"] and not chosen["inner"]:
            raise click.UsageError("--inner-env needs --inner.")
        settings = Settings(limits=limits, sandbox=not values.pop("no_sandbox"), **chosen)
        command(settings=settings, **values)

    for option in reversed(_OPTIONS):
        option(collect)
    return collect
