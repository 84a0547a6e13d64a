"""Which requests go through the policy, which are refused, and which pass untouched."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from haymow._wrap._protocols import Anthropic, Chat, Gemini, Json, Protocol, Responses
from haymow.errors import HaymowError, MessageError

_SERVED: tuple[tuple[str, type[Protocol], bool], ...] = (
    (r"/chat/completions", Chat, False),
    (r"/responses", Responses, False),
    (r"/responses/input_tokens", Responses, True),
    (r"/messages/count_tokens|/anthropic/models/count-tokens:rawpredict", Anthropic, True),
    (r"/messages|/anthropic/models/[^/]+:(stream)?rawpredict", Anthropic, False),
    (r":(stream)?generatecontent", Gemini, False),
    (r":counttokens", Gemini, True),
)
_AT_THE_PROVIDER = "it keeps the conversation at the provider, where the policy cannot reach it"
_REFUSED = {
    r"/responses/compact": "its result would hold placeholders that nobody can put back",
    r"/batches|:(async)?batchgeneratecontent|/batchpredictionjobs": (
        "a batch's conversations would bypass the policy"
    ),
    r"(?<!/chat)/completions|/v1/complete": "a bare prompt has no messages for the policy to read",
    r"/conversations(/[^/]+/items)?|/threads(/runs|/[^/]+/(messages|runs))?|/submit_tool_outputs"
    r"|/interactions|/cachedcontents|/(agents|chatkit)/sessions(/[^/]+/\w+)?"
    r"|/sessions/[^/]+/events": _AT_THE_PROVIDER,
    r"/realtime(/\w+)?": "a realtime session would bypass the policy",
}
_SERVED_PATHS = [(re.compile(rf"({it[0]})/*\Z", re.I), it[1], it[2]) for it in _SERVED]
_REFUSED_PATHS = [(re.compile(rf"({path})/*\Z", re.I), why) for path, why in _REFUSED.items()]
_UPLOAD = re.compile(r"multipart/|(image|audio|video)/|application/(octet-stream|pdf)", re.I)
_BATCH_FILE = re.compile(rb'name="purpose"\r\n(?:[^\r\n]+\r\n)*\r\nbatch\r\n')


class RefusedError(HaymowError):
    """The request cannot go through the policy."""


class Route(NamedTuple):
    """`only_counts` is for the routes that count a request's tokens, which store nothing."""

    protocol: Protocol
    only_counts: bool


def may_carry_conversation(method: str, path: str, headers: Mapping[str, str]) -> bool:
    """Whether the body has to be read. A large upload is not."""
    if method not in ("POST", "PUT", "PATCH") and "content-type" not in headers:
        return False
    if not _UPLOAD.match(headers.get("content-type", "")) or path.endswith("/files"):
        return True
    is_served = any(it[0].search(path) for it in _SERVED_PATHS)
    return is_served or any(it[0].search(path) for it in _REFUSED_PATHS)


def route_of(path: str, alt: str | None, headers: Mapping[str, str], body: bytes) -> Route | None:
    """None for a request that carries no conversation. `alt` is that parameter of its query."""
    if not body:
        return None
    for pattern, cause in _REFUSED_PATHS:
        if pattern.search(path):
            raise _refused(path, cause)
    if headers.get("content-encoding", "identity") != "identity":
        raise _refused(path, "its body is compressed. Turn the client's request compression off")
    for pattern, protocol, only_counts in _SERVED_PATHS:
        if not pattern.search(path):
            continue
        if headers.get("authorization", "").startswith("AWS4-"):
            raise _refused(path, "its body is signed, and so cannot be changed. Use an API key")
        if path.lower().endswith(":streamgeneratecontent") and alt != "sse":
            raise _refused(path, "Gemini's streams are read only as events. Add ?alt=sse")
        return Route(protocol(path, _parsed(body)), only_counts)
    if _UPLOAD.match(headers.get("content-type", "")):
        if _BATCH_FILE.search(body):
            raise _refused(path, "a batch's conversations would bypass the policy")
        return None
    try:
        has_conversation = _has_conversation(json.loads(body))
    except ValueError:
        return None
    if has_conversation:
        raise _refused(path, "it carries a conversation, and is no route that haymow can read")
    return None


def _parsed(body: bytes) -> Json:
    try:
        parsed = json.loads(body)
    except ValueError as error:
        raise MessageError(f"The request's body is not JSON ({error}).") from None
    if not isinstance(parsed, dict):
        raise MessageError("The request's body must be a JSON object.")
    return parsed


def _has_conversation(value: Any) -> bool:
    """Whether there is a list of messages anywhere in this JSON."""
    if isinstance(value, dict):
        return any(map(_has_conversation, value.values()))
    return isinstance(value, list) and any(
        (isinstance(it, dict) and "role" in it and not it.keys().isdisjoint({"content", "parts"}))
        or _has_conversation(it)
        for it in value
    )


def _refused(path: str, cause: str) -> RefusedError:
    return RefusedError(f"A request to {path} is not sent, because {cause}.")
