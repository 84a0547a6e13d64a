"""`haymow register` and `haymow list`."""

import click

from haymow._loading import read
from haymow._terminal import printable
from haymow.authoring import (
    parse_package,
    register_package,
    registered,
    registry_folder,
)
from haymow.errors import LoadError
from haymow.host import examine


@click.command()
@click.option(
    "--bin", "source", required=True, metavar="FILE", help="The component, or its project's folder."
)
@click.option("--package", required=True, metavar="NAMESPACE:NAME@VERSION", help="Its name.")
@click.option("--force", is_flag=True, help="Replace a different file of that name.")
def register(source: str, package: str, force: bool) -> None:
    """Put a component in Hayride's registry, and print its path.

    The registry is in ~/.hayride, or %APPDATA%\\.hayride on Windows. HAYRIDE_DIR moves it, for
    haymow only.
    """
    name = parse_package(package)
    binary = read(source)
    if problem := examine(binary.data, binary.name).problem:
        raise LoadError(problem)
    written = register_package(name, bytes(binary.data), force=force)
    click.echo(f"Registered {name}." if written else f"{name} is already registered.", err=True)
    for caveat in name.hayride_caveats():
        click.echo(printable(caveat), err=True)
    click.echo(printable(str(name.path)))


@click.command(name="list")
def list_registered() -> None:
    """List what is in Hayride's registry."""
    packages = registered()
    if not packages:
        click.echo(printable(f"Nothing is registered in {registry_folder()}."), err=True)
    width = max((len(str(package)) for package in packages), default=0)
    for package in packages:
        click.echo(printable(f"{package!s:{width}}  {package.path}").replace("\n", "\\n"))
