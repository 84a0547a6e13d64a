"""Copying each kind of client, with the policy in front of its own HTTP client.

No SDK has a public way to get that HTTP client, and a new one would lose the user's proxy and
certificates. So this reads the attributes that tests/test_private_apis.py lists.
"""

from typing import Any, NoReturn

import httpx2

from haymow._wrap._transports import AsyncTransport, Transport
from haymow.errors import HaymowError
from haymow.threads import Finder

# A WebSocket goes around the HTTP client. OpenAI's SDK shows this address as it fails to connect.
_NO_WEBSOCKETS = "refused://haymow/a-websocket-would-bypass-the-policy"
# What the new HTTP client takes over. Proxies, certificates and hooks stay with the one that sends.
_SETTINGS = (
    *("auth", "params", "headers", "cookies", "timeout"),
    *("follow_redirects", "max_redirects", "base_url"),
)


def wrapped(client: Any, finder: Finder) -> Any:
    packages = {kind.__module__.partition(".")[0] for kind in type(client).__mro__}
    if isinstance(client, httpx2.Client | httpx2.AsyncClient):
        return _http(client, finder, client)
    if packages & {"openai", "anthropic"} and hasattr(client, "with_options"):
        options = {"http_client": _http(client._client, finder, client)}
        if "openai" in packages:
            return client.with_options(**options, websocket_base_url=_NO_WEBSOCKETS)
        return client.with_options(**options)
    if "google" in packages and hasattr(client, "aio"):
        return _google(client, finder)
    raise TypeError(
        "wrap takes a client of openai, anthropic or httpx2, or a google.genai.Client, and not "
        f"{type(client).__module__}.{type(client).__name__}. Wrap the client that it uses, or "
        "point it at `haymow serve`."
    )


def _http(inner: Any, finder: Finder, owner: object) -> httpx2.Client | httpx2.AsyncClient:
    if not isinstance(inner, httpx2.Client | httpx2.AsyncClient):
        raise TypeError(
            f"This client sends its requests with {type(inner).__module__}.{type(inner).__name__}, "
            "and wrap needs httpx2. Upgrade its SDK or give it an httpx2 client, or point it at "
            "`haymow serve`."
        )
    settings = {name: getattr(inner, name) for name in _SETTINGS}
    if isinstance(inner, httpx2.Client):
        return httpx2.Client(transport=Transport(_Sender(inner, owner), finder), **settings)
    transport = AsyncTransport(_AsyncSender(inner, owner), finder)
    return httpx2.AsyncClient(transport=transport, **settings)


class _Sender(httpx2.BaseTransport):
    """A client as a transport. It keeps `owner` alive, which would close it when collected."""

    def __init__(self, client: httpx2.Client, owner: object) -> None:
        self._client, self._owner = client, owner

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        return self._client.send(request, stream=True, auth=httpx2.Auth(), follow_redirects=False)

    def close(self) -> None:
        self._client.close()


class _AsyncSender(httpx2.AsyncBaseTransport):
    def __init__(self, client: httpx2.AsyncClient, owner: object) -> None:
        self._client, self._owner = client, owner

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        return await self._client.send(
            request, stream=True, auth=httpx2.Auth(), follow_redirects=False
        )

    async def aclose(self) -> None:
        await self._client.aclose()


def _google(client: Any, finder: Finder) -> Any:
    """Google's client has no way to copy it, so this makes another from its settings."""
    api = client._api_client
    clients = {
        "httpx_client": _http(api._httpx_client, finder, client),
        "httpx_async_client": _http(api._async_httpx_client, finder, client),
        "aiohttp_client": None,
    }
    settings = {"vertexai": client.vertexai, "api_key": api.api_key}
    if client.vertexai:
        settings |= {"project": api.project, "location": api.location}
        settings["credentials"] = api._credentials
    copy = type(client)(**settings, http_options=api._http_options.model_copy(update=clients))
    copy.aio.live.connect = _refuse_websocket
    return copy


def _refuse_websocket(*_args: object, **_kwargs: object) -> NoReturn:
    raise HaymowError(
        "The Live API uses a WebSocket, which would bypass the policy. To allow that, use the "
        "client that is not wrapped."
    )
