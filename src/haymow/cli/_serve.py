"""`haymow serve`."""

import click

from haymow.cli._exit import MISUSED, fail
from haymow.cli._options import stack_named, variables


def _reveal(_ctx: object, _param: object, values: tuple[str, ...]) -> dict[str, list[str]]:
    reveal: dict[str, list[str]] = {}
    for value in values:
        tool, _, kinds = value.partition("=")
        if not (tool and kinds):
            raise click.BadParameter(f"{value!r} is not of the form TOOL=KIND.")
        reveal.setdefault(tool, []).extend(kinds.split(","))
    return reveal


@click.command()
@click.option("--upstream", required=True, metavar="URL", help="The provider's address.")
@click.option(
    "--store",
    required=True,
    envvar="HAYMOW_STORE",
    show_envvar=True,
    metavar="PATH|URL",
    help="An SQLite file or a postgresql:// URL.",
)
@click.option(
    "--policy",
    default="redact,compact",
    show_default=True,
    metavar="COMPONENT",
    help="The component, or a stack of them.",
)
@click.option(
    "--env",
    multiple=True,
    callback=variables,
    metavar="NAME=VALUE",
    help="A setting for the policy. Repeatable.",
)
@click.option(
    "--reveal",
    multiple=True,
    callback=_reveal,
    metavar="TOOL=KIND",
    help="Let a tool's arguments have this kind of hidden value. Repeatable.",
)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8787, show_default=True)
@click.option(
    "--workers",
    type=click.IntRange(1),
    default=1,
    show_default=True,
    help="How many processes serve.",
)
@click.option(
    "--no-sandbox",
    is_flag=True,
    help="Run Python source that you trust in this process: no build, and no limits.",
)
def serve(
    upstream: str,
    store: str,
    policy: str,
    env: dict[str, str],
    reveal: dict[str, list[str]],
    host: str,
    port: int,
    workers: int,
    no_sandbox: bool,
) -> None:
    """Put a policy between any client and its provider.

    Give the client this server's address in place of the provider's.
    """
    try:
        from haymow import _serve

        _serve.serve(
            _serve.Settings(
                upstream=upstream,
                store=store,
                policy=stack_named(policy),
                env=env,
                reveal=reveal,
                sandbox=not no_sandbox,
                host=host,
                port=port,
                workers=workers,
            )
        )
    except (ImportError, ValueError) as error:
        fail(str(error), MISUSED)
