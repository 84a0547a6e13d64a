"""One line of the note: what a user asked, what the model said, or a call and how it ended.

An entry is a head and details, each a whole sentence, field or name. The note picks from them.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice
from typing import Any, NamedTuple

from _haymow_wire.refs import ref_at
from compact.dense import mcp_text, records_in
from compact.exchanges import Exchange, strings_in, text_of
from compact.names import Names, names_in
from haymow_guest import Blob, Message, Opaque, Part, Resource, Role, ToolResult

# What a detail is worth to the story. A name is worth its score instead.
REQUEST, REPLY, REMARK, FINDING, FILLER = 14.0, 7.0, 3.5, 1.8, 0.15  # The last two are factors.
FAILURE, VERDICT, SHORT_RESULT, FIELD, FIRST_LINE = 9.0, 6.0, 3.0, 1.0, 1.5
ACTION, LOOK = 3.0, 1.0
# The most characters of a phrase and of an argument, and the most details of each kind.
PHRASE, ARGUMENT = 280, 90
WHOLE_THOUGHT = 60  # In bytes. A shorter sentence is worth less.
MOST_PHRASES, MOST_NAMES, MOST_FIELDS = 24, 200, 200

_SENTENCE_END = re.compile(r"(?<=[^\d\s][.!?])\s+(?=[^a-z])|(?<=[。\uff01\uff1f])|\n")
# The groups are what stays: the text of a code span, and bold text.
_MARKUP = re.compile(
    r"(?sm)```.*?```|`([^`\n]+)`|(?<![\w*)\]])\*\*(?=\w|`)([^*\n]+)(?<![\s(])\*\*(?!\w)"
    r"|^#+ [^\n]{0,30}$|^[ \t]*(?:#+|[-*]|\d+\.) "
)
_CD = re.compile(r"cd (\S{1,200}) && ")
_LEAD_IN = re.compile(r":\s*\n\s*")
_is_finding = re.compile(
    r"\b(?:because|cause[sd]?|issue|problem|bug|found|turns out|instead|but|however|actually|so"
    r"|fail\w*|pass(?:e[sd]|ing)|can(?:no|')t|\w+n't|not|never|must|only|always|revert\w*|total)\b"
).search
_is_filler = re.compile(
    r"(?:(?:now|first|next|ok|okay|good|great),? )?(?:let me|let's|i'll|i will|i need to|now )"
    r"|thank|if you (?:need|have)|please |i apologi|to (?:assist|proceed|help)|i can help"
).match
_FAILURE = re.compile(
    r"(?im)^\W*(?:error|fatal|fail(?:ed|ure)?|panic)\b|\w(?:error|exception):|\berror(?::| \w+\d)"
    r"|\b[1-9]\d* (?:failed|failing|errors?)\b|\bcould not\b|\bnot found\b|no such file"
    r"|permission denied|timed out"
)
_EXIT = re.compile(r"(?i)(?:exit code|exited with code|exit status):? [1-9]")
_VERDICT = re.compile(r"(?im)\b\d+ (?:passed|passing|files? changed)\b|\btests? passed|^ok\b")
_is_looking = re.compile(
    r"(?i)(?:cd \S+ && )?(?:read|get|list|ls|view|find|search|grep|rg|glob|cat|sed -n|head|tail|wc)"
).match
_is_receipt = re.compile(r"(?i)success|(?:the )?file .*(?:updated|created)|wrote").match
_is_code = re.compile(r"[{}=;<>|\t]|\w\(").search
_is_bare = re.compile(r"[\w#$./@+-]*").fullmatch  # Any other text could pass for the note's own.
_LABELS = ("name", "title", "subject", "summary", "login")


class Detail(NamedTuple):
    text: str
    worth: float = 0.0
    name: str = ""  # The name that it is there for, if it has no worth of its own.
    is_returned: bool = False  # Whether it is a tool's data.
    index: int = -1  # A phrase's place in its text, or the number of a field's object.
    key: str | None = None  # A phrase has none.
    owner: str = ""  # What a field is a field of.


@dataclass(slots=True, eq=False)
class Entry:
    position: int
    head: str
    worth: float  # Of the head by itself.
    details: list[Detail]
    labels: tuple[str, ...]
    result_at: int = -1
    file: str = ""
    request: int = -1  # The position of the request whose outcome it is.

    def line(self, chosen: list[Detail]) -> str:
        chosen = [it for it in chosen if it.key != "with" or it.text not in self.head]
        said = _listed([it for it in chosen if not it.is_returned])
        returned = _listed([it for it in chosen if it.is_returned])
        result = returned and f"-> {ref_at(self.result_at)} {returned}"
        return " ".join(filter(None, (ref_at(self.position), self.head, said, result)))


def entry_for_words(position: int, message: Message, names: Names) -> Entry | None:
    """A hosted tool's result and an attached document are not the words of whoever sent them."""
    own: list[Part] = []
    brought: list[Part] = []
    for part in message.content:
        is_brought = isinstance(part, Opaque | Resource) or message.role is Role.TOOL
        if not isinstance(part, ToolResult):
            (brought if is_brought else own).append(part)
    text, details = text_of(own), list[Detail]()
    worth = REQUEST if message.role is Role.USER else REPLY if message.final else REMARK
    if text:
        details += _sentences(text, worth, is_users=message.role is Role.USER)
        details += _names(text, names, "names")
    if data := text_of(brought):
        details += _returned(data, names)
    files = [f"[{_bare(it.mime_type)}]" for it in message.content if isinstance(it, Blob)][:3]
    if not details and not files:
        return None
    head = " ".join([f"{message.role}:", *files])
    return Entry(position, head, REPLY * bool(files), details, message.labels, position)


def entry_for_call(exchange: Exchange, labels: tuple[str, ...], names: Names) -> Entry:
    call, result = exchange.call, exchange.result
    head = f"called {_bare(call.name)}({_arguments(exchange)})"
    is_look = bool(_is_looking(exchange.command or call.name))
    details = _names(strings_in(exchange.arguments), names, "with")
    if result and (text := mcp_text(text_of([result]))):
        is_file = is_look and bool(exchange.file) and len(text) > PHRASE
        is_receipt = bool(exchange.file) and exchange.file in text and _is_receipt(text)
        is_plain = is_file or bool(is_receipt)
        details += _returned(text, names, is_error=result.is_error, only_names=is_plain)
    if (
        is_look and exchange.command
    ):  # A search that finds nothing, or the word "error", is no setback.
        details = [it._replace(worth=min(it.worth, SHORT_RESULT)) for it in details]
    if result and result.is_error:
        head += " failed"
    worth = FAILURE if result and result.is_error else LOOK if is_look else ACTION
    return Entry(exchange.position, head, worth, details, labels, exchange.result_at, exchange.file)


def _sentences(text: str, worth: float, *, is_users: bool) -> Iterator[Detail]:
    """The first sentences say most, and so do those that give a cause or a limit."""
    text = text if len(text) < 8000 else f"{text[:6000]}\n{text[-2000:]}"
    if not is_users:
        text = _MARKUP.sub(lambda found: found[1] or found[2] or "", text)
    # A line that ends in a colon only leads to the next.
    sentences = _SENTENCE_END.split(_LEAD_IN.sub(": ", text))
    found = list(enumerate(filter(None, map(str.strip, sentences))))
    if len(found) > MOST_PHRASES:
        del found[MOST_PHRASES - 4 : -4]
    rank = 0
    for index, sentence in found:
        lower = sentence.lower()
        factor = FINDING if _is_finding(lower) else 1.0
        # "Found it!" has the words of a finding, and says nothing.
        factor *= min(len(sentence.encode()) / WHOLE_THOUGHT, 1) ** (1 if is_users else 2)
        if not is_users and (_is_filler(lower) or sentence[-1] == "?"):
            factor *= FILLER
        elif factor > FILLER * 2:
            factor, rank = factor / (1 + rank / 3), rank + 1
        yield Detail(_cut(sentence, PHRASE), worth * factor, index=index)


def _returned(
    text: str, names: Names, *, is_error: bool = False, only_names: bool = False
) -> list[Detail]:
    if only_names and not is_error:
        return _names(text, names, "has", is_returned=True)
    if text[0] in "{[" and len(text) < 200_000:
        try:
            fields = _fields(json.loads(text), "", 0, count())
            return list(islice(fields, MOST_FIELDS)) or [Detail(text[:20], FIELD, "", True)]
        except (ValueError, RecursionError):
            pass
    ends = text if len(text) < 3000 else f"{text[:1500]}\n{text[-1500:]}"
    lines = {_line_at(ends, 0): FAILURE if is_error else FIRST_LINE}
    if len(text) <= PHRASE // 2:
        lines = {(0, text): FAILURE if is_error or _FAILURE.search(text) else SHORT_RESULT}
        lines[0, text] += VERDICT * bool(_VERDICT.search(text))
    else:
        for found in islice(_EXIT.finditer(ends), 1):
            lines[_line_at(ends, found.start())] = SHORT_RESULT
        for rank, found in enumerate(islice(_FAILURE.finditer(ends), 3)):
            lines[_line_at(ends, found.end() - 1)] = FAILURE / (1 + rank)
        for found in list(_VERDICT.finditer(ends))[-2:]:
            lines[_line_at(ends, found.end() - 1)] = VERDICT
    details = [
        Detail((_ends if is_error else _cut)(line, PHRASE * 2 // 3), worth, "", True, at)
        for (at, line), worth in sorted(lines.items())
    ]
    for rank, it in enumerate(_names(text, names, "has", is_returned=True)):
        # A sentence says what its name is. A line of code or of a listing says little more.
        at, line = _line_at(text, text.find(it.name)) if rank < 8 else (0, "")
        is_sentence = line.count(" ") > 2 and len(line) < PHRASE * 2 // 3 and not _is_code(line)
        details.append(Detail(_cut(line, PHRASE), 0, it.name, True, at) if is_sentence else it)
    return sorted(details, key=lambda it: it.key is not None)


def _names(text: str, names: Names, key: str, *, is_returned: bool = False) -> list[Detail]:
    best = sorted(names.of(text), key=lambda name: -names.scores.get(name, 0))[:MOST_NAMES]
    return [Detail(name, 0, name, is_returned, -1, key) for name in best]


def _fields(
    value: Any, key: str, depth: int, numbers: Iterator[int], owner: str = "", number: int = 0
) -> Iterator[Detail]:
    """JSON's values with their keys. Those of one object stay together, behind its title."""
    if isinstance(value, dict) and (records := records_in(value)):
        value = records
    if isinstance(value, list):
        for item in value:
            yield from _fields(item, key, depth + 1, numbers, owner, number)
    elif isinstance(value, dict):
        label = next((it for it in _LABELS if isinstance(value.get(it), str)), None)
        number, is_id = next(numbers), any(map(str.isdigit, key))
        owner = _bare(_cut(value[label], 60)) if label else "" if is_id else _bare(key)
        if is_id and key not in value.values():
            yield Detail(_bare(key), 0, key, True, number, "", owner)
        for name, item in sorted(value.items(), key=lambda it: isinstance(it[1], dict | list)):
            if name != label or len(value) == 1:
                yield from _fields(item, name[:80], depth + 1, numbers, owner, number)
    elif value not in (None, "") and not key.endswith("_url"):
        text = value if isinstance(value, str) else json.dumps(value)
        name = "" if isinstance(value, float) else next(iter(names_in(text[:PHRASE])), "")
        name = "" if name.islower() and name.replace("_", "").isalpha() else name  # As `one_way`.
        is_outcome = key.lower() in ("error", "status", "state", "message", "conclusion")
        worth = VERDICT / depth if is_outcome else 0 if name else FIELD / max(depth, 1)
        worth *= 1 if value else FILLER  # Most fields that are false or 0 were never set.
        shown = _bare(_cut(text, PHRASE // 2) if " " in text else text[:PHRASE])
        yield Detail(shown, worth, "" if worth else name, True, number, _bare(key), owner)


def _arguments(exchange: Exchange) -> str:
    """The short ones say what a call was about. Of a file's new text, no piece says much."""
    shown, room = list[str](), ARGUMENT * 2
    for key, value in exchange.arguments.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        is_body = isinstance(value, str) and ("\n" in text or len(text) > ARGUMENT)
        is_subject = text in (exchange.file, exchange.command) or len(exchange.arguments) == 1
        if not text or key in ("timeout", "description") or room < 0:
            continue
        if is_body and shown and not is_subject:
            continue
        # The directory goes last, so that a long one does not crowd the command out.
        moved = _CD.match(text)
        text = text[moved.end() :] if moved else text
        text = _cut(text, ARGUMENT if " " in text else PHRASE)
        is_plain = is_subject and isinstance(value, str)
        shown.append(_quoted(text) if is_plain else f"{_bare(key)}={_bare(text)}")
        room -= len(shown[-1])
        if moved:
            shown[-1] += f" in {_bare(moved[1])}"
    return ", ".join(shown)


def _listed(details: list[Detail]) -> str:
    phrases = {it.index: it.text for it in details if it.key is None}
    text, last = "", None
    for index, phrase in sorted(phrases.items()):
        text += phrase if not text else f" {phrase}" if index - 1 in phrases else f" … {phrase}"
    text = text and _quoted(text)
    for it in details:
        if it.key is None:
            continue
        if last and (it.owner, it.key) == (last.owner, last.key):
            text += f", {it.text}"
        elif last and (it.owner, it.index) == (last.owner, last.index):
            text += f", {it.key} {it.text}"
        else:
            text += "; " * bool(text) + f"{it.owner and it.owner + ':'} {it.key} {it.text}".lstrip()
        last = it
    return text


def _line_at(text: str, at: int) -> tuple[int, str]:
    start, end = text.rfind("\n", 0, max(at, 0)) + 1, text.find("\n", at)
    return start, text[start : end if end >= 0 else None]


def _cut(text: str, length: int) -> str:
    """One line, which cannot pass for another of the note's, and which ends with a whole word."""
    text = " ".join(text[: length * 4].split())
    return text if len(text) <= length else text[:length].rsplit(" ", 1)[0] + " …"


def _ends(text: str, length: int) -> str:
    """Like `_cut`. An error often ends with its cause, such as why a user refused the call."""
    text = " ".join(text.split())
    if len(text) <= length:
        return text
    return f"{_cut(text, length // 3)} {text[-length * 2 // 3 :].split(' ', 1)[-1]}"


def _quoted(text: str) -> str:
    return '"' + " ".join(text.replace('"', "'").split()) + '"'


def _bare(text: str) -> str:
    return text if _is_bare(text) else _quoted(text)
