"""The list of commands, and the one place where errors become sentences and exit codes."""

import errno
import importlib
import logging
import sys
from typing import Any

import click

from haymow.cli._exit import FAILED, MISUSED, fail
from haymow.errors import (
    ConflictError,
    ContextError,
    HaymowError,
    TrapError,
)

# Each module is imported only when its command is wanted, so that `run` starts quickly.
_COMMANDS = {
    "run": "_run:run",
    "compare": "_compare:compare",
    "inspect": "_inspect:inspect",
    "new": "_authoring:new",
    "build": "_authoring:build",
    "test": "_test:test",
    "register": "_registry:register",
    "list": "_registry:list_registered",
    "push": "_oci:push",
    "pull": "_oci:pull",
    "serve": "_serve:serve",
    "threads": "_threads:threads",
    "cache": "_cache:cache",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, _, name = _COMMANDS[cmd_name].partition(":")
        command: click.Command = getattr(importlib.import_module(f"haymow.cli.{module}"), name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (ContextError, TrapError, ConflictError) as error:
            fail(str(error), FAILED)
        except HaymowError as error:
            fail(str(error), MISUSED)
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise  # click ends quietly when the reader has gone.
            where = f"{error.filename}: " if error.filename else ""
            fail(f"{where}{error.strerror or error}.", MISUSED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="haymow")
@click.pass_context
def cli(ctx: click.Context) -> None:
    """Run, build and test WebAssembly context components."""
    # The conformance report quotes a guest's output beside the check that caused it.
    is_quiet = ctx.invoked_subcommand == "test"
    logging.getLogger("haymow.guest").setLevel(logging.WARNING if is_quiet else logging.INFO)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            # Data is UTF-8 whatever the locale; a terminal gets what it can show.
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
