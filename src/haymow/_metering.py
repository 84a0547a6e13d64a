"""How large a request is, and how much of it a provider's prompt cache could reuse."""

import json
from collections.abc import Iterable

import haymow_guest
from haymow.messages import Message, compact


def as_guest(message: Message) -> haymow_guest.Message:
    return haymow_guest.Message.from_json(json.dumps(compact(message)))


def estimate(message: Message) -> int:
    """Estimate a message's tokens as a policy does, so the number compares with its budget."""
    return haymow_guest.estimate_tokens(as_guest(message))


def shared_opening(request: Iterable[object], last: Iterable[object]) -> int:
    """Count the equal items at the start of two requests, which a prompt cache could reuse."""
    count = 0
    for now, before in zip(request, last, strict=False):
        if now is not before and now != before:
            break
        count += 1
    return count
