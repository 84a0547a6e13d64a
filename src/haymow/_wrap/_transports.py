"""Carrying an exchange over httpx2, sync and async. The decisions are all in `Exchange`."""

from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, nullcontext

import httpx2

from haymow._offload import offload
from haymow._wrap._exchange import Exchange, Refusal, refusing
from haymow._wrap._routes import may_carry_conversation, route_of
from haymow._wrap._streams import Relay
from haymow.threads import Finder

# These describe a body as it crossed one connection, and the body is decoded or changed here.
_OF_THE_BODY = ("content-length", "content-encoding", "transfer-encoding")


class Transport(httpx2.BaseTransport):
    def __init__(self, inner: httpx2.BaseTransport, finder: Finder) -> None:
        self._inner, self._finder = inner, finder

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        if not may_carry_conversation(request.method, request.url.path, request.headers):
            return self._inner.handle_request(request)
        request.read()
        try:
            if (exchange := _begin(request, self._finder)) is None:
                return self._inner.handle_request(request)
            while True:
                response = self._inner.handle_request(_outgoing(request, exchange))
                if exchange.is_stream(response.status_code, response.headers):
                    stream = _Stream(response, Relay(exchange))
                    return _incoming(response, exchange, stream)
                try:
                    response.read()
                finally:
                    response.close()
                if (body := exchange.receive(response.status_code, response.content)) is not None:
                    return _incoming(response, exchange, body)
        except Refusal as refusal:
            return _refused(refusal)

    def close(self) -> None:
        self._inner.close()


class AsyncTransport(httpx2.AsyncBaseTransport):
    """A request passes the policy within `gate`, which may limit how many do so at once."""

    def __init__(
        self,
        inner: httpx2.AsyncBaseTransport,
        finder: Finder,
        gate: AbstractAsyncContextManager[None] | None = None,
    ) -> None:
        self._inner, self._finder, self._gate = inner, finder, gate or nullcontext()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if not may_carry_conversation(request.method, request.url.path, request.headers):
            return await self._inner.handle_async_request(request)
        await request.aread()
        try:
            async with self._gate:
                exchange = await offload(_begin, request, self._finder)
            if exchange is None:
                return await self._inner.handle_async_request(request)
            while True:
                response = await self._inner.handle_async_request(_outgoing(request, exchange))
                if exchange.is_stream(response.status_code, response.headers):
                    stream = _AsyncStream(response, Relay(exchange))
                    return _incoming(response, exchange, stream)
                try:
                    await response.aread()
                finally:
                    await response.aclose()
                body = await offload(exchange.receive, response.status_code, response.content)
                if body is not None:
                    return _incoming(response, exchange, body)
        except Refusal as refusal:
            return _refused(refusal)

    async def aclose(self) -> None:
        await self._inner.aclose()


class _Stream(httpx2.SyncByteStream):
    def __init__(self, response: httpx2.Response, relay: Relay) -> None:
        self._response, self._relay = response, relay

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._response.iter_bytes():
            if ready := self._relay.feed(chunk):
                yield ready
            if self._relay.is_due:
                yield self._relay.finish()
        yield self._relay.finish()

    def close(self) -> None:
        self._response.close()


class _AsyncStream(httpx2.AsyncByteStream):
    def __init__(self, response: httpx2.Response, relay: Relay) -> None:
        self._response, self._relay = response, relay

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._response.aiter_bytes():
            if ready := self._relay.feed(chunk):
                yield ready
            if self._relay.is_due:
                yield await offload(self._relay.finish)
        yield await offload(self._relay.finish)

    async def aclose(self) -> None:
        await self._response.aclose()


def _begin(request: httpx2.Request, finder: Finder) -> Exchange | None:
    with refusing():
        url = request.url
        route = route_of(url.path, url.params.get("alt"), request.headers, request.content)
        return route and Exchange(route, request.content, finder)


def _outgoing(request: httpx2.Request, exchange: Exchange) -> httpx2.Request:
    return httpx2.Request(
        request.method,
        request.url,
        headers=_without_body_headers(request.headers),
        content=exchange.outgoing,
        extensions=request.extensions,
    )


def _incoming(
    response: httpx2.Response, exchange: Exchange, body: bytes | _Stream | _AsyncStream
) -> httpx2.Response:
    headers = _without_body_headers(response.headers)
    if exchange.thread_id:
        headers.append((b"Haymow-Thread", exchange.thread_id.encode()))
    status, extensions = response.status_code, response.extensions
    if isinstance(body, bytes):
        headers.append((b"Content-Length", b"%d" % len(body)))
    stream = httpx2.ByteStream(body) if isinstance(body, bytes) else body
    return httpx2.Response(status, headers=headers, stream=stream, extensions=extensions)


def _without_body_headers(headers: httpx2.Headers) -> list[tuple[bytes, bytes]]:
    return [it for it in headers.raw if it[0].decode("latin-1").lower() not in _OF_THE_BODY]


def _refused(refusal: Refusal) -> httpx2.Response:
    stream = httpx2.ByteStream(refusal.body)
    return httpx2.Response(refusal.status, headers=refusal.headers, stream=stream)
