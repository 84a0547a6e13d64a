"""Putting hidden values back in a reply: in its text, and in the arguments that may have them."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import Any
from urllib.parse import quote as quote_url

from _haymow_wire import placeholders
from _haymow_wire.placeholders import (
    DIGITS,
    KIND,
    PLACEHOLDER,
    REVEALED_BY_DEFAULT,
    Hidden,
    is_distinctive,
)
from haymow._terminal import printable
from haymow.errors import WithheldError
from haymow.host._marks import ERASED
from haymow.messages import Message, Opaque, Part, Role, Text, Tool, ToolCall

Reveal = Mapping[str, Iterable[str]]

_ANY_TOOL, _TEXT = "*", "<text>"
_USUAL_KINDS = {*REVEALED_BY_DEFAULT, "card", "secret", "iban", "hidden"}
# A placeholder in a tool's arguments: whole and perhaps in quotes; as a model may respell it, in a
# URL, in capitals or without its brackets; or short, unless it is an index as in `stack[ip-1]`.
_IN_ARGUMENTS = re.compile(
    rf"""(?P<quote>"?)(?P<whole>\[{KIND}-[0-9a-f]{{{DIGITS}}}\])(?P=quote)
    | (?i:(?P<opens>\[|%5B)?(?<![a-z_]{{2}})(?P<kind>{KIND})-(?P<hash>[0-9a-f]{{6,20}})
      (?:\]|%5D|\b))
    | (?<![\w\])])(?P<short>\[{KIND}-[0-9a-f]{{1,5}}\])""",
    re.VERBOSE,
)
_BARE_HASH = re.compile(rf"(?<![\w-])[0-9a-f]{{{DIGITS}}}(?![\w-])")
_JSON_STRING = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*:)?', re.DOTALL)
_OPEN_END = re.compile(rf"\[([a-z_]*)(-[0-9a-f]{{0,{DIGITS}}})?\Z")
_LONGEST = 24 + DIGITS + 3


class RevealRules:
    """Which kinds of values each tool, and the text of a reply, may have."""

    def __init__(self, reveal: Reveal | None) -> None:
        if not isinstance(reveal, Mapping | None):
            raise TypeError(
                f'reveal must be a dict such as {{"charge": ["card"]}}, not {reveal!r}.'
            )
        self._kinds = {_ANY_TOOL: frozenset(REVEALED_BY_DEFAULT)}
        for name, kinds in (reveal or {}).items():
            self._kinds[name] = frozenset([kinds] if isinstance(kinds, str) else kinds)
            for kind in self._kinds[name]:
                placeholders.check_kind(kind)
        self.for_text = self._kinds.get(_TEXT, frozenset()).union(REVEALED_BY_DEFAULT)

    def for_tool(self, name: str) -> frozenset[str]:
        own = self._kinds.get(name) if name != _TEXT else None
        return self._kinds[_ANY_TOOL].union(own or ())


class Revealer:
    """Puts values back in one stream of text. Give it each chunk, and `flush` it at the end."""

    def __init__(self, put_back: Callable[[str], str], kinds: Iterable[str]) -> None:
        self._put_back, self._kinds, self._held = put_back, tuple(kinds), ""

    def feed(self, chunk: str) -> str:
        """The text that is ready. What may be the start of a placeholder is held back."""
        text, self._held = self._held + chunk, ""
        if found := _OPEN_END.search(text, max(len(text) - _LONGEST, 0)):
            kind, is_whole = found[1], found[2] is not None
            if kind in self._kinds if is_whole else any(it.startswith(kind) for it in self._kinds):
                text, self._held = text[: found.start()], found[0]
        return self._put_back(text)

    def flush(self) -> str:
        held, self._held = self._held, ""
        return held


class HiddenValues:
    """What the placeholders of one request stand for. There is a layer for each redactor."""

    def __init__(
        self,
        layers: Sequence[Mapping[str, Hidden]],
        rules: RevealRules,
        sent: Sequence[Message],
        tools: Sequence[Tool],
        is_lost: Callable[[str], bool],
    ) -> None:
        self._is_lost = cache(is_lost)
        self._layers, self._rules, self._sent, self._tools = layers, rules, sent, tools

    def revealer(self) -> Revealer:
        return Revealer(self._text, self._rules.for_text if self._layers else ())

    def message(self, message: Message) -> Message:
        """Thinking is left as it is, since it may be signed. Raises `WithheldError`."""
        parts = list(map(self._part, message.content))
        if all(new is old for new, old in zip(parts, message.content, strict=False)):
            return message
        return message.model_copy(update={"content": parts})

    def hidden_again(self, message: Message) -> Message:
        """Put placeholders for any values in a reply, as when a caller has revealed it already."""
        said = [it for it in message.content if isinstance(it, Text | ToolCall)]
        text = "\n".join(it.text if isinstance(it, Text) else it.arguments for it in said)
        names = {
            spelling: name
            for layer in self._layers
            for name, hidden in list(layer.items())
            if is_distinctive(hidden.value)
            for spelling in {hidden.value, _in_json(hidden.value)}
            if spelling in text and spelling not in self._all_sent
        }
        if not names:
            return message
        values = re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))))
        parts = [
            _rewritten(it, lambda text: values.sub(lambda found: names[found[0]], text))
            if isinstance(it, Text | ToolCall)
            else it
            for it in message.content
        ]
        return message.model_copy(update={"content": parts})

    def used_in(
        self, message: Message, *, beyond: Sequence[Mapping[str, Hidden]]
    ) -> list[dict[str, Hidden]]:
        """For each layer, the values of a message's placeholders that `beyond` lacks."""
        names = dict.fromkeys(PLACEHOLDER.findall(message.model_dump_json()))
        return [
            {name: layer[name] for name in names if name in layer and name not in known}
            for layer, known in zip(self._layers, beyond, strict=True)
        ]

    def _part(self, part: Part) -> Part:
        new: dict[str, Any] = {}
        if isinstance(part, Text):
            new = {"text": self._text(part.text)}
        elif isinstance(part, ToolCall):
            new = {"arguments": self._arguments(part.arguments, part.name)}
        elif isinstance(part, Opaque):
            new = {"extra": {key: self._item(item) for key, item in part.extra.items()}}
        is_same = all(getattr(part, name) == value for name, value in new.items())
        return part if is_same else part.model_copy(update=new)

    def _item(self, item: Any) -> Any:
        """A provider's own kind of call that the client runs, as of a shell, has a `call_id`."""
        if not (isinstance(item, Mapping) and item.get("call_id")):
            return item
        name = item.get("name") or str(item.get("type", "")).removesuffix("_call")
        return json.loads(self._arguments(json.dumps(item), str(name)))

    def _find(self, name: str, depth: int) -> tuple[Hidden | None, int]:
        """Look among the outermost `depth` layers. A value can hold only outer placeholders."""
        for at in reversed(range(depth)):
            if hidden := self._layers[at].get(name):
                return hidden, at
        return None, 0

    def _text(self, text: str, depth: int | None = None) -> str:
        def value(found: re.Match[str]) -> str:
            hidden, at = self._find(found[0], len(self._layers) if depth is None else depth)
            is_shown = hidden and hidden.kind in self._rules.for_text
            return self._text(hidden.value, at) if hidden and is_shown else found[0]

        return PLACEHOLDER.sub(value, text) if "[" in text else text

    def _arguments(self, text: str, tool: str) -> str:
        """Work string by string, so that JSON stays valid and keeps its layout."""
        if ERASED in text and self._is_lost(ERASED):
            raise _erased(tool)
        if not self._layers:
            return text
        if not text.lstrip().startswith("{"):  # A tool that takes free text.
            return self._argument(text, tool)
        pieces, end, key = [], 0, ""
        for found in _JSON_STRING.finditer(text):
            pieces.append(self._argument(text[end : found.start()], tool))
            pieces += (self._json_string(found[1], tool, None if found[2] else key), found[2] or "")
            end, key = found.end(), found[1][1:-1] if found[2] else key
        return "".join([*pieces, self._argument(text[end:], tool)])

    def _json_string(self, token: str, tool: str, key: str | None) -> str:
        """`key` is the one that it stands under, or None if it is a key itself."""
        text = token[1:-1]
        with suppress(ValueError):
            text = json.loads(token, strict=False)
        if (revealed := self._argument(text, tool)) == text:
            return token
        hidden, _ = self._find(text, len(self._layers))
        if hidden and hidden.is_number and key is not None and not self._wants_text(tool, key):
            return revealed
        return json.dumps(revealed, ensure_ascii=False)

    def _wants_text(self, tool: str, key: str) -> bool:
        match next((it.input_schema for it in self._tools if it.name == tool), None):
            case {"properties": {**properties}} if isinstance(own := properties.get(key), Mapping):
                return own.get("type") == "string"
        return False

    def _argument(self, text: str, tool: str, depth: int | None = None) -> str:
        def value(found: re.Match[str]) -> str:
            name = found["whole"] or found["short"] or f"[{found['kind']}-{found['hash']}]".lower()
            hidden, at = self._find(name, len(self._layers) if depth is None else depth)
            if hidden is None:
                if depth is None and self._is_broken(name, is_exact=found[0] == name):
                    raise _broken(tool, name, name[1:].partition("-")[0])
                return found[0]
            if hidden.kind not in self._rules.for_tool(tool):
                raise _withheld(tool, hidden.kind)
            # A number's placeholder was given quotes so that the JSON around it stayed valid.
            quote = "" if hidden.is_number else found["quote"] or ""
            text = self._argument(hidden.value, tool, at)
            return quote_url(text, safe="") if found[0][0] == "%" else quote + text + quote

        if depth is None:
            self._refuse_bare_hashes(text, tool)
        return _IN_ARGUMENTS.sub(value, text) if "-" in text else text

    def _refuse_bare_hashes(self, text: str, tool: str) -> None:
        """Small models copy only a placeholder's hash. It is not put back, since a filter could
        then change any such id by naming a placeholder after it.
        """
        for digits in _BARE_HASH.findall(text):
            kind = self._kinds_by_hash.get(digits)
            if kind and digits not in self._hashes_of_others:
                raise _broken(tool, digits, kind)

    @cached_property
    def _hashes_of_others(self) -> set[str]:
        return set(_BARE_HASH.findall(self._written_by_others))

    @cached_property
    def _kinds_by_hash(self) -> dict[str, str]:
        return {
            name[-DIGITS - 1 : -1]: hidden.kind
            for layer in self._layers
            for name, hidden in list(layer.items())
        }

    def _is_broken(self, name: str, *, is_exact: bool) -> bool:
        """Whether what stands for nothing is meant as a placeholder, and is not someone's text."""
        names = [it for layer in self._layers for it in list(layer)]
        kind, _, digits = name[1:-1].partition("-")
        if len(digits) > 5 and any(it.startswith(name[:-1]) for it in names):
            return True
        is_ours = kind in _USUAL_KINDS or any(it.startswith(f"[{kind}-") for it in names)
        is_made_up = is_exact and name not in self._written_by_others
        return is_ours and (is_made_up or self._is_lost(name))

    @cached_property
    def _all_sent(self) -> str:
        return "".join(it.model_dump_json() for it in self._sent)

    @cached_property
    def _written_by_others(self) -> str:
        others = [it for it in self._sent if it.role is not Role.ASSISTANT]
        return "".join(it.model_dump_json() for it in (*others, *self._tools))


def _in_json(value: str) -> str:
    return value if value.isascii() and value.isalnum() else json.dumps(value)[1:-1]


def _rewritten(part: Part, change: Callable[[str], str]) -> Part:
    """With the SDK's walker, which keeps a call's arguments JSON. It is seldom needed."""
    import haymow_guest

    message = haymow_guest.Message.from_json(Message.assistant(part).model_dump_json())
    return Message.model_validate_json(message.rewrite(change).to_json()).content[0]


def _broken(tool: str, name: str, kind: str) -> WithheldError:
    return WithheldError(
        f"The model's call of {printable(tool)} holds {name}, which stands for no value in this"
        " conversation: it was made up or miscopied, comes from another conversation, or its value"
        " was erased. No reveal setting can fill it in. No tool has run. Call the model again.",
        tool=tool,
        kind=kind,
    )


def _erased(tool: str) -> WithheldError:
    return WithheldError(
        f"The model's call of {printable(tool)} holds {ERASED}, in the place of a text that was"
        " erased from this conversation. No tool has run. If it needs that text, give it again.",
        tool=tool,
        kind="erased",
    )


def _withheld(tool: str, kind: str) -> WithheldError:
    setting = json.dumps({tool: [kind]})
    return WithheldError(
        f"The model's call of {printable(tool)} holds a hidden {kind}, which that tool may not"
        f" have. No tool has run. If it needs the value, pass reveal={setting}.",
        tool=tool,
        kind=kind,
    )
