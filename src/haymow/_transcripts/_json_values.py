"""Reading JSON or JSON Lines one value at a time, as people save them."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from typing import IO, Any

from haymow._transcripts._size import check_size
from haymow.errors import MessageError

_CHUNK = 1 << 18
# A parse error this near the buffer's end may be only a token that the chunk cut in two.
_LONGEST_TOKEN = 32
# Files that were joined with `cat` have a byte order mark in the middle.
_NOT_BLANK = re.compile(r"[^\s\ufeff]")
# Parsing millions of empty lists takes gigabytes, so a value is refused at so long a run of them.
_LONGEST_HOLLOW = 1 << 16
_HOLLOW = re.compile(r"(?:\s*+[\[\]{},])++\s*+")
# Every transcript has one of these keys. Looking for them is far quicker than parsing.
_KEY_OF_A_TRANSCRIPT = re.compile(
    r'(?i)"(?:role|content|messages?|parts|from|payload|input|call_?id|history|traj)"'
)
_LONGEST_UNCHECKED = 1 << 20
_ADVICE = {
    ("//", "/*", "#"): "Remove the comment.",
    ("```",): "Remove the Markdown fence.",
    ("'", "\u201c"): "Put strings in straight double quotes.",
}


class JsonReader:
    """Reads JSON values from a stream, and buffers little more than the current value."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.bytes_read = 0
        """The caller resets this for each conversation. Reading fails once it passes the limit."""
        head = file.read(_CHUNK)
        decoder = codecs.getincrementaldecoder(json.detect_encoding(head))()
        self._decoder = io.IncrementalNewlineDecoder(decoder, translate=True)
        self._parse = json.JSONDecoder().raw_decode
        self._text, self._at, self._ended = "", 0, False
        self._line, self._column = 1, 1  # The position of `_at` in the file.
        self._is_promising = False  # Whether any of the file so far could be part of a transcript.
        self._append(head)

    @property
    def line(self) -> int:
        return self._line

    def peek(self) -> str:
        """Move to the next character that is not blank, and return it. At the end, return ""."""
        while not (found := _NOT_BLANK.search(self._text, self._at)):
            if self._ended:
                return ""
            self._move_to(len(self._text))
            self._read_more()
        self._move_to(found.start())
        return found[0]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._parse(self._text, self._at)
            except json.JSONDecodeError as error:
                is_open = error.msg.startswith("Unterminated string")
                if self._ended or not (is_open or self._is_near_the_end(error.pos)):
                    raise self._fault(error.msg, error.pos) from None
                tail = len(self._text) - _LONGEST_HOLLOW
                if not is_open and tail > self._at and _HOLLOW.fullmatch(self._text, tail):
                    raise MessageError(
                        f"line {self._line}: this has thousands of empty lists or objects in a "
                        "row, so it is no transcript."
                    ) from None
            except RecursionError:
                raise MessageError(f"line {self._line}: the JSON is nested too deeply.") from None
            except ValueError:
                raise MessageError(f"line {self._line}: a number has too many digits.") from None
            else:
                # Only a number may go on in the next chunk.
                if self._ended or not (
                    isinstance(value, int | float) and self._is_near_the_end(end)
                ):
                    self._move_to(end)
                    return value
            self._read_more()
            while not self._is_promising and len(self._text) > _LONGEST_UNCHECKED:
                if self._ended:
                    raise MessageError(f"line {self._line}: there is no message in this JSON.")
                self._read_more()

    def elements(self) -> Iterator[Any]:
        """Yield the elements of the list whose `[` was peeked at."""
        self._move_to(self._at + 1)
        is_first = True
        while (following := self.peek()) != "]":
            if not is_first:
                if following != ",":
                    raise self._fault("Expecting ',' delimiter", self._at)
                self._move_to(self._at + 1)
                if self.peek() == "]":
                    raise self._invalid(self._at, "Remove the comma before this ].")
            yield self.value()
            is_first = False
        self._move_to(self._at + 1)

    def _is_near_the_end(self, index: int) -> bool:
        return index + _LONGEST_TOKEN > len(self._text)

    def _position(self, index: int) -> tuple[int, int]:
        if lines := self._text.count("\n", self._at, index):
            return self._line + lines, index - self._text.rfind("\n", self._at, index)
        return self._line, self._column + index - self._at

    def _move_to(self, index: int) -> None:
        self._line, self._column = self._position(index)
        self._at = index

    def _read_more(self) -> None:
        room = check_size(self.bytes_read)
        self._text, self._at = self._text[self._at :], 0
        # A large value is parsed again after each read, so the buffer grows eightfold.
        self._append(self.file.read(max(_CHUNK, min(len(self._text) * 7, room))))

    def _append(self, data: bytes) -> None:
        self.bytes_read += len(data)
        self._ended = not data
        checked = max(len(self._text) - _LONGEST_TOKEN, 0)
        try:
            self._text += self._decoder.decode(data, final=self._ended)
        except UnicodeDecodeError as error:
            before = error.object[: error.start].decode(error.encoding, "replace")
            line = self._position(len(self._text))[0] + before.count("\n")
            raise MessageError(
                f"line {line}: this is not {error.encoding.upper()} text. Save the file as JSON in "
                "UTF-8. Unpack a compressed file first, and name a store of threads with --store."
            ) from None
        if not self._is_promising:
            self._is_promising = bool(_KEY_OF_A_TRANSCRIPT.search(self._text, checked))

    def _fault(self, complaint: str, index: int) -> MessageError:
        text, start = self._text, self._at
        if not _NOT_BLANK.search(text, index):
            line = self._position(max(start, len(text.rstrip())))[0]
            return MessageError(f"line {line}: the JSON is cut short.")
        # The parser only notices that a line of JSON Lines is unfinished once it is on the next.
        line_end = text.find("\n", start, index)
        if line_end > start + 1 and text[start] == "{" and text[line_end:index].isspace():
            return MessageError(f"line {self._line}: the JSON is cut short.")
        near = text[index : index + 20].partition("\n")[0] or "the end of the line"
        cause = f"{complaint.removesuffix(' at').removesuffix(' starting')}, at: {near}"
        if near[0] in "]}" and text[start:index].rstrip().endswith(","):
            cause = f"Remove the comma before this {near[0]}."
        for mistake, advice in _ADVICE.items():
            if near.startswith(mistake):
                cause = advice
        return self._invalid(index, cause)

    def _invalid(self, index: int, cause: str) -> MessageError:
        line, column = self._position(index)
        return MessageError(f"line {line}, column {column}: not valid JSON. {cause}")
