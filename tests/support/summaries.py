"""A scripted summariser, a conversation that outgrows its budget, and policies that ask."""

import re
from functools import cache

import haymow
import haymow_guest as guest
from haymow import Message

FACT = "the gate sticks unless you lift it"
ADDRESS = "ada@example.com"


class Summariser:
    """Repeats `FACT` if it was told it, so the fact lasts only if each summary gets the last."""

    def __init__(self, during=lambda: None):
        self.requests = []
        self.during = during

    def __call__(self, messages):
        self.requests.append(messages)
        self.during()
        text = messages[-1].text
        refs = re.findall(r"^m\d+", text, re.MULTILINE)
        return f"Summary to {refs[-1]}." + f" Remember: {FACT}." * (FACT in text)


@cache
def stack(*filters, tokens=1000, **settings):
    env = {"MAX_TOKENS": str(tokens), **settings}
    return haymow.load([*filters, "compact"], env=env, sandbox=False)


def turn(n):
    said = f"By the way, {FACT}. I am {ADDRESS}." if n == 2 else f"How is field {n}?"
    return [Message.user(said), Message.assistant(f"Field {n}: " + "it is drying well. " * 12)]


def chat(context, turns):
    """Play the turns as an agent does, with a read before each reply. Returns those views."""
    views = []
    for question, reply in map(turn, turns):
        context.push(question)
        views.append(context.messages())
        context.push(reply)
    return views


def fill(context, turns=range(1, 30)):
    """Push with no read, so that a question is waiting."""
    pushed = [message for n in turns for message in turn(n)]
    context.extend(pushed)
    return pushed


def text_of(messages):
    return "\n".join(message.text for message in messages)


class Titled(guest.Context):
    """Asks once for a title, and shows it first."""

    def __init__(self):
        self.kept, self.title = [], None

    def push(self, message):
        if answer := guest.Answer.of(message):
            self.title = answer
        else:
            self.kept.append(message)

    def messages(self):
        if self.title:
            title = guest.Message.system(self.title.text or "Untitled", labels=self.title.labels)
            return [title, *self.kept]
        return self.kept + guest.ask("title", self.kept[:1], max_bytes=100)
