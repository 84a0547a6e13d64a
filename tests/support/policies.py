"""The built-in policies as plain Python, and messages between the host's classes and the SDK's."""

import os
import re
import sys
from unittest import mock

import haymow
import haymow_guest as guest
from support.built import ROOT

sys.path += [str(ROOT / "components" / name) for name in ("compact", "window")]

from compact.policy import Compact
from window import Window

__all__ = ["Compact", "Window", "started", "to_guest", "to_host"]


def started(policy, messages=(), **settings):
    with mock.patch.dict(os.environ, {name: str(value) for name, value in settings.items()}):
        instance = policy()
    for message in messages:
        instance.push(message)
    return instance


def to_guest(messages):
    return [guest.Message.from_json(message.model_dump_json()) for message in messages]


def to_host(messages):
    return [haymow.Message.model_validate_json(message.to_json()) for message in messages]


def numbered(text):
    """The text with its placeholders numbered as they come, since their hashes are random."""
    names = {}

    def number(found):
        own = names.setdefault(found[1], {})
        return f"[{found[1]}-{own.setdefault(found[2], len(own) + 1)}]"

    return re.sub(r"\[([a-z]+)-([0-9a-f]{12})\]", number, text)
