"""A call with its result, and what the call was about."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from haymow_guest import (
    Link,
    Message,
    Opaque,
    Part,
    Resource,
    Step,
    Text,
    ToolCall,
    ToolResult,
)

_is_file = re.compile(r"(?!\w+://)[^\s'\"@]*[\w-]\.[A-Za-z]\w{0,7}", re.ASCII).fullmatch
_is_path_key = re.compile(r"(?i)(?:file_?)?(?:path|file|filename)").fullmatch
_VIEWER = re.compile(r"(?:^|&& |; )(?:cat|sed|nl|head|tail) ([^&;|]*)")
_RECENT, _SAMPLES = 24, 8  # The calls that are searched for quotes, and the lines taken of each.
_SHORTEST_SOURCE, _SHORTEST_QUOTE, _LONGEST_HABIT = 400, 30, 200  # In characters.


@dataclass(slots=True, eq=False)
class Exchange:
    step: Step
    position: int
    call: ToolCall
    arguments: dict[str, Any]
    file: str
    result: ToolResult | None = None
    result_at: int = -1
    used_at: int = -1  # The position of the latest call that was about its file, or quoted it.
    is_quoted: bool = False

    @property
    def command(self) -> str:
        return str(self.arguments.get("command") or self.arguments.get("cmd") or "")


def exchanges_in(step: Step) -> list[Exchange]:
    found: list[Exchange] = []
    for position, message in step.messages.items():
        for part in message.content:
            if isinstance(part, ToolCall):
                arguments = arguments_of(part)
                found.append(Exchange(step, position, part, arguments, file_in(arguments)))
            elif isinstance(part, ToolResult):
                waiting = [it for it in found if it.result is None]
                # Some agents send no ids, and their results come in order.
                for it in ([it for it in waiting if it.call.id == part.call_id] or waiting)[:1]:
                    it.result, it.result_at = part, position
    return found


def find_uses(exchanges: list[Exchange]) -> None:
    """Set `used_at` and `is_quoted`. A few lines of each recent call show what it copied from."""
    touched = {it.file.rpartition("/")[2]: it.position for it in exchanges if it.file}
    for it in exchanges:
        it.used_at = max(touched.get(it.file.rpartition("/")[2], it.position), it.result_at)
    texts = (
        (it, strings_in(it.arguments) + it.result.text)
        for it in exchanges[-_RECENT * 4 :]
        if it.result
    )
    sources = [(it, text) for it, text in texts if len(text) > _SHORTEST_SOURCE]
    for call in exchanges[-_RECENT:]:
        lines = map(str.strip, strings_in(call.arguments).splitlines())
        long = [line for line in lines if len(line) >= _SHORTEST_QUOTE and " " in line]
        samples = long[:: len(long) // _SAMPLES + 1]
        for it, text in sources if samples else ():
            if it.result_at < call.position and sum(line in text for line in samples) * 4 > len(
                samples
            ):
                it.used_at, it.is_quoted = max(it.used_at, call.position), True


def habits(exchanges: list[Exchange]) -> list[Exchange]:
    """The last run of each short command that was run again, whatever it was piped to."""
    latest = {it.command: it for it in exchanges if 0 < len(it.command) < _LONGEST_HABIT}
    runs = Counter(it.command.partition("|")[0] for it in exchanges)
    found = [it for command, it in latest.items() if runs[command.partition("|")[0]] > 1]
    return sorted(found, key=lambda it: -it.position)


def arguments_of(call: ToolCall) -> dict[str, Any]:
    try:
        return call.args
    except ValueError:
        return {"input": call.arguments}


def file_in(arguments: dict[str, Any]) -> str:
    """The argument that is a file's path, or the path that `cat` or its like is given."""
    for key, value in arguments.items():
        if isinstance(value, str) and len(value) < 400:
            if _is_path_key(key):
                return value
            for word in (value, *" ".join(_VIEWER.findall(value)).split()):
                if _is_file(word):
                    return word
    return ""


def text_of(parts: Iterable[Part]) -> str:
    """What a model reads of some parts, other than calls and reasoning."""
    texts = []
    for part in parts:
        match part:
            case Text():
                texts.append(part.text)
            case ToolResult():
                if not part.text and part.structured:
                    texts.append(json.dumps(part.structured, ensure_ascii=False))
                texts.append(text_of(part.content))
            case Link() if not part.uri.startswith("data:"):
                texts.append(f"{part.name} {part.uri}")
            case Resource():
                texts.append(f"{part.uri}\n{part.text or ''}")
            case Opaque():
                texts += Message.assistant(part).texts()
    return "\n".join(texts).strip()


def strings_in(arguments: Any) -> str:
    """All the text in a call's arguments, without JSON's escapes."""
    found, waiting = [], [arguments]
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):
            found.append(value)
        elif isinstance(value, dict | list):
            waiting += reversed(value.values() if isinstance(value, dict) else value)
    return "\n".join(found)
