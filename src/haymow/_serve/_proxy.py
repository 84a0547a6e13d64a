"""The ASGI application, which hands each request to the transport that `wrap` uses."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any
from urllib.parse import unquote

import httpx2

from haymow._offload import offload
from haymow._serve._callers import USER_HEADER, is_loopback, owner_of, refuse_web_pages
from haymow._wrap import Refusal, wrap_transport
from haymow.threads import Finder, Threads

_log = logging.getLogger("haymow.serve")

Scope = Mapping[str, Any]
Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[dict[str, Any]], Awaitable[None]]
Headers = list[tuple[bytes, bytes]]

_HEALTH = "/haymow/health"
_LARGEST_BODY = 64 << 20
_BODY_SECONDS = 60
# How many requests pass the policy at once. In a burst, more would only use up its time limit.
_AT_ONCE = 4
_SILENT_SECONDS = 600
_TIMEOUT = httpx2.Timeout(_SILENT_SECONDS, connect=10).as_dict()
_OF_ONE_HOP = {
    *("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect"),
    *("proxy-authorization", "proxy-authenticate", "proxy-connection"),
}
# httpx2 sets the first two. Without the third, the upstream sends what can be read here.
_NOT_SENT_UP = {"host", "content-length", "accept-encoding", USER_HEADER}


def upstream_url(text: str) -> httpx2.URL:
    try:
        url = httpx2.URL(text)
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query:
        raise ValueError(
            "--upstream must be an address such as https://api.openai.com, with no credentials "
            "and no query. Each client sends its own."
        )
    return url


class Proxy:
    """It closes `threads` at shutdown. `host` is the address that the server listens on."""

    def __init__(self, upstream: str, threads: Threads, host: str) -> None:
        self._upstream, self._threads = upstream_url(upstream), threads
        self._is_local = is_loopback(host)
        self._gate = asyncio.Semaphore(_AT_ONCE)
        # A bare transport keeps no cookies, follows no redirect, uses no proxy and logs no address.
        self._transport = httpx2.AsyncHTTPTransport(limits=httpx2.Limits(max_connections=None))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._live(receive, send)
        try:
            headers = httpx2.Headers(scope["headers"])
            refuse_web_pages(headers, is_local=self._is_local)
            if scope["path"] == _HEALTH:
                return await _send_whole(send, 200, {"content-type": "text/plain"}, b"ok\n")
            request = self._request(scope, headers, await _read_body(headers, receive))
            # A client that hangs up ends the call upstream too, and no reply is stored.
            await _until_disconnect(self._relay(request, headers, send), receive)
        except Refusal as refusal:
            await _send_whole(send, refusal.status, refusal.headers, refusal.body)

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await self._transport.aclose()
        await offload(self._threads.close)
        await send({"type": "lifespan.shutdown.complete"})

    def _request(self, scope: Scope, headers: httpx2.Headers, body: bytes) -> httpx2.Request:
        if headers.get("upgrade", "").lower() == "websocket":
            raise Refusal("A WebSocket would bypass the policy. Use plain HTTP.")
        path, query = scope["raw_path"], scope["query_string"]
        steps = unquote(path.decode("latin-1")).replace("\\", "/").split("/")
        if steps[0] or {".", ".."}.intersection(steps):
            raise Refusal("The path must begin with a slash, and have no . or .. in it.")
        target = self._upstream.raw_path.rstrip(b"/") + path + (query and b"?" + query)
        try:
            url = self._upstream.copy_with(raw_path=target)
        except (httpx2.InvalidURL, UnicodeError):
            raise Refusal("The request's path is not a valid one.") from None
        return httpx2.Request(
            scope["method"],
            url,
            headers=_end_to_end(headers, _NOT_SENT_UP),
            content=body,
            extensions={"timeout": _TIMEOUT},
        )

    async def _relay(self, request: httpx2.Request, headers: httpx2.Headers, send: Send) -> None:
        owner = await offload(owner_of, headers, request.url.params)
        try:
            finder = Finder(self._threads, headers.get(USER_HEADER, ""), owner)
        except ValueError as error:
            raise Refusal(f"The header Haymow-User is too long. {error}") from None
        transport = wrap_transport(self._transport, finder, self._gate)
        try:
            response = await transport.handle_async_request(request)
        except httpx2.RequestError as error:
            status = 504 if isinstance(error, httpx2.TimeoutException) else 502
            cause = f"The upstream did not answer ({type(error).__name__})."
            _log.warning(cause)
            raise Refusal(cause, status, "haymow_upstream") from None
        try:
            if response.has_redirect_location and request.content:
                raise Refusal(
                    "The upstream answered with a redirect, which would take the request around "
                    "the policy. Give --upstream the address that it redirects to."
                )
            await _send_response(response, send)
        finally:
            await response.aclose()


async def _read_body(headers: httpx2.Headers, receive: Receive) -> bytes:
    body = bytearray()
    stated = headers.get("content-length", "")
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            while max(len(body), int(stated) if stated.isdecimal() else 0) <= _LARGEST_BODY:
                message = await receive()
                if message["type"] == "http.disconnect":
                    raise Refusal("The request broke off.")
                body += message.get("body", b"")
                if not message.get("more_body") and len(body) <= _LARGEST_BODY:
                    return bytes(body)
    except TimeoutError:
        raise Refusal(f"The request's body took more than {_BODY_SECONDS} s.", 408) from None
    raise Refusal(f"The request's body is larger than {_LARGEST_BODY >> 20} MiB.", 413)


async def _until_disconnect(work: Awaitable[None], receive: Receive) -> None:
    working, gone = asyncio.ensure_future(work), asyncio.ensure_future(receive())
    try:
        await asyncio.wait([working, gone], return_when=asyncio.FIRST_COMPLETED)
    finally:
        working.cancel()
        gone.cancel()
        await asyncio.wait([working, gone])
    if not working.cancelled():
        working.result()


async def _send_response(response: httpx2.Response, send: Send) -> None:
    headers = _end_to_end(response.headers, ())
    await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
    try:
        async for chunk in response.aiter_raw():
            async with asyncio.timeout(_SILENT_SECONDS):
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
    except (httpx2.RequestError, TimeoutError) as error:
        # With no last message the server drops the connection, so the client sees the break too.
        _log.warning("A response broke off (%s).", type(error).__name__)
    else:
        await send({"type": "http.response.body"})


async def _send_whole(send: Send, status: int, headers: Mapping[str, str], body: bytes) -> None:
    raw = httpx2.Headers(headers).raw
    await send({"type": "http.response.start", "status": status, "headers": raw})
    await send({"type": "http.response.body", "body": body})


def _end_to_end(headers: httpx2.Headers, others: Iterable[str]) -> Headers:
    named = (name.strip().lower() for name in headers.get("connection", "").split(","))
    dropped = {*_OF_ONE_HOP, *named, *others}
    return [it for it in headers.raw if it[0].decode("latin-1").lower() not in dropped]
