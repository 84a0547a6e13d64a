"""Watching what a thread does with its instances."""

import time

import haymow
from haymow import Limits, Message
from haymow.host import stage_of


def said(*texts):
    return [Message.user(text) for text in texts]


def load(binary, **limits):
    """The component, with a list `made` of the contexts that it has made."""
    component = haymow.load(binary, limits=Limits(**{"memory": 32 << 20, **limits}))
    component.made, stage = [], stage_of(component)
    make = stage.open
    vars(stage)["open"] = lambda *secret: component.made.append(make(*secret)) or component.made[-1]
    return component


def alive(component):
    return sum(not context.closed for context in component.made)


def eventually(condition):
    """Wait for what a background thread or another process will do."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
