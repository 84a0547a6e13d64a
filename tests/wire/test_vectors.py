"""haymow's own code, held to the published vectors. They fix format 1: add to them, never edit."""

import json
import zlib

import pytest

from _haymow_wire import lift, lower
from haymow import Message
from haymow.host._buffers._messages import to_messages, to_wit
from support.vectors import vectors, wit_message

ENVELOPE = vectors("envelope")


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda c: f"{c['interface']} {c['name']}")


def sides(case):
    message = Message.model_validate_json(json.dumps(case["message"]))
    return message, wit_message(case["wit"], case["interface"]), case["interface"]


@each(ENVELOPE["round_trips"])
def test_a_message_becomes_exactly_this_value(case):
    message, value, version = sides(case)
    assert to_wit(message, version) == value
    assert lower(lift(value, version), version) == value  # The guest SDK's way.


@each(ENVELOPE["round_trips"] + ENVELOPE["changed"])
def test_a_value_becomes_exactly_this_message(case):
    message, value, version = sides(case)
    assert to_messages([value], version) == [message]


def strings_in(value):
    if isinstance(value, tuple):
        return b"".join(map(strings_in, value))
    if isinstance(value, bool):
        value = str(value).lower()
    return b"" if value is None else (value if isinstance(value, bytes) else value.encode()) + b"\0"


@each([case for case in ENVELOPE["round_trips"] if '"parts"' in str(case["envelopes"])])
def test_the_checksums_are_what_the_page_describes(case):
    *parts, _ = sides(case)[1][1]
    entries = json.loads(case["envelopes"][0]["text"])["parts"]
    assert [entry[1] for entry in entries] == [zlib.crc32(strings_in(part)) for part in parts]
