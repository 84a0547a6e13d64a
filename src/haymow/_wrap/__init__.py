"""A policy between any client and its provider, at the HTTP request."""

from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, TypeVar

from haymow._extras import needs_extra
from haymow._wrap._exchange import Refusal as Refusal
from haymow.threads import AsyncThreads, Finder, Threads

if TYPE_CHECKING:
    import httpx2

__all__ = ["wrap"]

_Client = TypeVar("_Client")


def wrap(client: _Client, threads: Threads | AsyncThreads, *, scope: str = "") -> _Client:
    """Return a client of the same type, whose conversations go through the threads' component.

    It takes a client of openai, anthropic or google-genai, or an httpx2 client, sync or async. The
    client keeps its own history, and each request is stored in the thread of `scope` that it
    continues. The client that was passed in is unchanged, and the two share their connections.
    """
    with needs_extra("serve"):
        from haymow._wrap._clients import wrapped

    result: _Client = wrapped(client, Finder(threads, scope))
    return result


def wrap_transport(
    inner: "httpx2.AsyncBaseTransport", finder: Finder, gate: AbstractAsyncContextManager[None]
) -> "httpx2.AsyncBaseTransport":
    """For `serve`. httpx2 is optional, so it is imported only here."""
    from haymow._wrap._transports import AsyncTransport

    return AsyncTransport(inner, finder, gate)
