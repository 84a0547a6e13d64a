"""Marks: the labels on what a host and a component tell each other. See docs/internals/marks.md.

A label is the one place in a message that a filter's `rewrite` never touches, and that neither a
user's text nor a tool's result can reach.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

VARIABLE, VERSION = "HAYMOW_QUESTIONS", "1"

# The host's limits. Sizes are the UTF-8 bytes of a text.
MAX_QUESTION_BYTES = 256 << 10
MAX_ANSWER_BYTES = 64 << 10

QUESTION, ANSWER = "haymow:question:", "haymow:answer:"
REF = "haymow:ref:"  # on a message that `recall` reads through the filters
CALL = "haymow:call:"  # on what a policy is told of model calls, and on its reports
HIDDEN = "haymow:hidden:"  # on a filter's list of the values that it has hidden
REPLY = "haymow:reply:"  # on a reply as the model wrote it, in which a filter hides nothing
STEPS = "haymow:steps:"  # on what a policy is told of tokens, and of where it may cut
FIND = "haymow:find:"  # on the texts that a filter is to search, and on its answer
KEY, SECRET = "haymow:key:", "haymow:secret:"  # on stored rows that no component is pushed
_KINDS = (QUESTION, ANSWER, REF, CALL, HIDDEN, REPLY, STEPS, FIND, KEY, SECRET)

_ID = "[!-~]{1,128}"
_QUESTION = re.compile(f"{QUESTION}{VERSION}:([1-9][0-9]{{0,8}}):({_ID})")
_ANSWER = re.compile(f"{ANSWER}{VERSION}:({_ID})")


class QuestionMark(NamedTuple):
    id: str
    max_bytes: int


def question_mark(id: str, max_bytes: int) -> str:
    if not re.fullmatch(_ID, id):
        raise ValueError(
            f"A question's id is 1 to 128 printable ASCII characters with no space, not {id!r}."
        )
    if not 0 < max_bytes <= MAX_ANSWER_BYTES:
        raise ValueError(f"max_bytes must be from 1 to {MAX_ANSWER_BYTES}, not {max_bytes}.")
    return f"{QUESTION}{VERSION}:{max_bytes:d}:{id}"


def answer_mark(id: str) -> str:
    return f"{ANSWER}{VERSION}:{id}"


def question_in(labels: Iterable[str]) -> QuestionMark | None:
    found = next(filter(None, map(_QUESTION.fullmatch, labels)), None)
    return QuestionMark(found[2], int(found[1])) if found else None


def answer_in(labels: Iterable[str]) -> str | None:
    """The id of the question that a message answers."""
    found = next(filter(None, map(_ANSWER.fullmatch, labels)), None)
    return found[1] if found else None


def is_mark(label: str) -> bool:
    """In any version, so that a host hides even what it cannot answer."""
    return label.startswith(_KINDS)


def escape(label: str) -> str:
    """A caller's label, spelled so that it is no mark."""
    return f"\\{label}" if is_mark(label.lstrip("\\")) else label


def unescape(label: str) -> str:
    return label.removeprefix("\\") if is_mark(label.lstrip("\\")) else label
