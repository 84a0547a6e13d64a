"""`haymow cache`: the native code that is kept between runs."""

import click

from haymow._terminal import printable, size_text
from haymow.host import cache_entries, cache_folder, why_untrusted


@click.group()
def cache() -> None:
    """Show or empty the cache of compiled components. HAYMOW_CACHE_DIR moves it."""


@cache.command()
def info() -> None:
    """Show where the cache is, and how large."""
    folder, entries = cache_folder(), cache_entries()
    click.echo(f"folder   {printable(str(folder))}")
    click.echo(f"entries  {len(entries)}")
    click.echo(f"size     {size_text(sum(status.st_size for status in entries.values()))}")
    if reason := why_untrusted(folder):
        click.echo(f"unused   {printable(reason)}")


@cache.command()
def clear() -> None:
    """Delete the compiled code. Each component is compiled again when it is next loaded."""
    freed = 0
    for path, status in cache_entries().items():
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            click.echo(f"Kept {path.name}: {error.strerror}.", err=True)
        else:
            freed += status.st_size
    click.echo(f"Freed {size_text(freed)}.", err=True)
