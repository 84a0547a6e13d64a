"""Who sent a request: which user, with which credentials, and whether it was a web page."""

import ipaddress
import re
from hashlib import pbkdf2_hmac, sha256

import httpx2

from haymow._wrap import Refusal

USER_HEADER = "haymow-user"

# Gateways name their credentials freely, so a header counts if its name suggests one.
_CREDENTIAL = re.compile(r"auth|cookie|secret|password|credential|(key|token)\Z")
_PER_REQUEST = re.compile(r"idempotency")
_ROUNDS = 100_000
_MOST_OWNERS = 4096
_owners: dict[bytes, str] = {}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def refuse_web_pages(headers: httpx2.Headers, *, is_local: bool) -> None:
    """A browser adds these headers itself, and a page cannot take them off.

    A page whose own name was pointed at this machine sends neither with a GET, so a server on
    loopback also checks the name that it was called by.
    """
    if "origin" in headers or headers.get("sec-fetch-site", "none") != "none":
        raise Refusal("Requests from web pages are not served.", 403)
    host = re.sub(r":\d*\Z", "", headers.get("host", "")).strip("[]")
    if is_local and not is_loopback(host):
        raise Refusal("This server listens on loopback. Call it as localhost or 127.0.0.1.", 403)


def owner_of(headers: httpx2.Headers, query: httpx2.QueryParams) -> str:
    """A digest of the credentials. It is slow, so that the store is no quick test of a guess."""
    fields = [*headers.multi_items(), *query.multi_items()]
    credentials = sorted(
        (name, value)
        for name, value in fields
        if _CREDENTIAL.search(name.lower()) and not _PER_REQUEST.search(name.lower())
    )
    # A load balancer's cookie may change at any time, so cookies count only by themselves.
    credentials = [it for it in credentials if it[0].lower() != "cookie"] or credentials
    quick = sha256(ascii(credentials).encode()).digest()
    if (owner := _owners.get(quick)) is None:
        if len(_owners) >= _MOST_OWNERS:
            _owners.clear()
        owner = _owners[quick] = pbkdf2_hmac("sha256", quick, b"haymow serve", _ROUNDS).hex()
    return owner
