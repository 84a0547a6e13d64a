"""Reading the conversations of files, folders, streams and lists, one at a time."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from haymow._conversion import plain
from haymow._transcripts._forks import inherited
from haymow._transcripts._json_values import JsonReader
from haymow._transcripts._layout import MOST_IN_VAIN, Conversation, conversations_in, numbered
from haymow._transcripts._reading import Transcript, decode
from haymow._transcripts._size import within_limit
from haymow._transcripts._spelling import respell
from haymow.errors import MessageError
from haymow.messages import Message, as_messages

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj")

Skip = Callable[[str], None]


def read_stream(
    file: IO[bytes],
    name: str,
    format: str | None = None,
    *,
    skip: Skip | None = None,
    expect_one: bool = False,
    path: Path | None = None,
) -> Iterator[Transcript]:
    """Yield a stream's conversations. A `MessageError` names the place and the cause.

    With `skip`, a bad conversation's error is passed to it, and reading goes on.
    With `expect_one`, the whole stream is held to the limit before any of it is parsed.
    A fork's start is looked for near the stream's `path`.
    """
    with ExitStack() as stack:
        with _naming(name):
            reader = JsonReader(stack.enter_context(within_limit(file)) if expect_one else file)
        found, in_vain = conversations_in(reader), 0
        while True:
            with _naming(name):
                conversation = next(found, None)
            if conversation is None:
                return
            title = f"{name}, {conversation.place}" if conversation.place else name
            if (in_vain := in_vain + 1) > MOST_IN_VAIN:
                raise MessageError(
                    f"{title}: the {MOST_IN_VAIN:,} conversations before this one are empty or "
                    "cannot be read, so the rest was not tried."
                )
            try:
                with _naming(title):
                    base = inherited(conversation.items, path)
                    transcript = decode(conversation, title, format, base)
            except MessageError as error:
                if skip is None:
                    raise
                skip(str(error))
            else:
                in_vain = 0 if transcript.messages else in_vain
                yield transcript


def read_path(
    path: str | os.PathLike[str], format: str | None = None, *, skip: Skip, expect_one: bool = False
) -> Iterator[Transcript]:
    """Yield the conversations of a file or a folder. In a folder, errors are passed to `skip`."""
    name = os.fsdecode(path)
    if not os.path.isdir(path):
        with open(path, "rb") as file:
            yield from read_stream(file, name, format, expect_one=expect_one, path=Path(name))
        return
    is_empty = True
    for found in _files_in(name, skip):
        try:
            with open(found, "rb") as file:
                for transcript in read_stream(file, str(found), format, skip=skip, path=found):
                    is_empty = False
                    yield transcript
        except MessageError as error:
            skip(str(error))
        except OSError as error:
            skip(f"{found}: {error.strerror}.")
    if is_empty:
        raise MessageError(
            f"{name}: this folder has no transcript that can be read. "
            f"Those that are tried end in {', '.join(_SUFFIXES)}."
        )


def read_messages(values: Sequence[Any], name: str) -> Transcript:
    """Take a list of `Message`, or of what a file could hold."""
    with _naming(name):
        if isinstance(values, list | tuple) and not any(isinstance(v, Message) for v in values):
            items = numbered(map(respell, plain(values)))
            return decode(Conversation("", {}, items), name, None, inherited(items, None))
        messages = as_messages(values)
    return Transcript(messages, name, [place for place, _ in numbered(messages)])


def _files_in(folder: str, skip: Skip) -> Iterator[Path]:
    walk = os.walk(folder, onerror=lambda error: skip(f"{error.filename}: {error.strerror}."))
    for parent, folders, names in walk:
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            path = Path(parent, name)
            if name.lower().endswith(_SUFFIXES) and not name.startswith(".") and path.is_file():
                yield path


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except MessageError as error:
        joint = ", " if re.match(r"(line|item|message) \d", str(error)) else ": "
        raise MessageError(f"{name}{joint}{error}") from None
    except MemoryError:
        raise MessageError(f"{name}: there is too little memory to read it. Split it up.") from None
