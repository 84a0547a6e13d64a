"""`haymow push` and `haymow pull`."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import click

from haymow._loading import read
from haymow._terminal import printable
from haymow.authoring import parse_package, register_package
from haymow.cli._exit import MISUSED, fail
from haymow.errors import LoadError
from haymow.host import examine

_insecure = click.option(
    "--insecure", is_flag=True, help="Use plain HTTP, for a registry without TLS."
)


@click.command()
@click.argument("source", metavar="FILE")
@click.argument("reference")
@_insecure
def push(source: str, reference: str, insecure: bool) -> None:
    """Upload a component to an OCI registry, and print the reference to pin.

    FILE may be a project's folder. REFERENCE is HOST/REPOSITORY:TAG. The login is the one that
    `docker login` stored.
    """
    with _extra():
        from haymow import _oci
    target = _oci.parse_reference(reference)
    binary = read(source)
    _check(bytes(binary.data), binary.name)
    pinned = _oci.push(bytes(binary.data), binary.name, target, insecure=insecure)
    click.echo(printable(f"Pushed {binary.name} to {target}."), err=True)
    click.echo(pinned)


@click.command()
@click.argument("reference")
@click.option(
    "--package", required=True, metavar="NAMESPACE:NAME@VERSION", help="The name to register."
)
@click.option("--force", is_flag=True, help="Replace a different file of that name.")
@_insecure
def pull(reference: str, package: str, force: bool, insecure: bool) -> None:
    """Download a component, verify and register it, and print the reference to pin.

    REFERENCE is HOST/REPOSITORY:TAG or HOST/REPOSITORY@sha256:DIGEST. The login is the one that
    `docker login` stored.
    """
    with _extra():
        from haymow import _oci
    source, name = _oci.parse_reference(reference), parse_package(package)
    binary, pinned = _oci.pull(source, insecure=insecure)
    _check(binary, str(source))
    written = register_package(name, binary, force=force)
    done = f"Registered {name}" if written else f"{name} is already registered"
    click.echo(printable(f"{done}, in {name.path}"), err=True)
    for caveat in name.hayride_caveats():
        click.echo(printable(caveat), err=True)
    digest = hashlib.sha256(binary).hexdigest()
    click.echo(f'To pin the file itself: haymow.load("{name}", sha256="{digest}")', err=True)
    click.echo(pinned)


def _check(binary: bytes, name: str) -> None:
    if problem := examine(binary, name).problem:
        raise LoadError(problem)


@contextmanager
def _extra() -> Iterator[None]:
    """Report a missing `oci` extra. It is imported late, so `haymow --help` works without it."""
    try:
        yield
    except ImportError as error:
        fail(str(error), MISUSED)
