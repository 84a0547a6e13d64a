"""How a command ends when it fails."""

import re
from typing import NoReturn

import click

from haymow._terminal import printable

FAILED, MISUSED = 1, 2
_LIMIT = re.compile(r"Limits\((\w+)=\.\.\.\)")


def fail(message: str, status: int) -> NoReturn:
    # The library's advice names its arguments, and here those are flags.
    message = _LIMIT.sub(lambda found: "--" + found[1].replace("_", "-"), message)
    click.echo(f"Error: {printable(message)}", err=True)
    raise SystemExit(status)
