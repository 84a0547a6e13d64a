"""Telling a transcript's format from the fields that only some formats have."""

from collections.abc import Iterator
from typing import Any

from haymow._conversion import Json, Signs
from haymow._transcripts._dialects import Items
from haymow._transcripts._formats import FORMATS, PROVIDERS
from haymow._transcripts._unsupported import refuse_unrecognised
from haymow.errors import MessageError

# The names of the formats that something could be from.
Clue = tuple[str, ...]

# haymow's own comes last, since it fits any plain messages and would hide a provider's signs.
_SIGNS = {name: FORMATS[name].signs for name in (*PROVIDERS, "haymow")}
# What a transcript is read as if nothing decides between the formats that it fits.
_FALLBACKS = ("openai_chat", "haymow")


def _listed(signs: Signs) -> Iterator[tuple[str, str]]:
    yield from (("role", role) for role in signs.roles)
    yield from (("message key", key) for key in signs.message_keys)
    yield from (("message type", kind) for kind in signs.message_types)
    yield from (("block key", key) for key in signs.block_keys)
    yield from (("block type", kind) for kind in signs.block_types)
    yield from (("only key", key) for key in signs.only_keys)
    if signs.content_key:
        yield "content key", signs.content_key
    if signs.null_content:
        yield "content", "null"
    if signs.string_blocks:
        yield "block", "string"


def _shown(message: Json) -> Iterator[tuple[str, str]]:
    """Yield all that could be a sign in a message, in the terms of `_listed`."""
    in_place_of_content = [("content key", key) for key in message if "content" not in message]
    if any(sign in _CLUES for sign in in_place_of_content):
        yield from in_place_of_content  # It settles the format, whatever the role is called.
        return
    yield "message type", str(message.get("type"))
    yield "role", str(message["role"])
    yield from (("message key", key) for key in message)
    content = message.get("content", "")
    if content is None:
        yield "content", "null"
    for block in content if isinstance(content, list) else ():
        if isinstance(block, str):
            yield "block", "string"
        elif isinstance(block, dict):
            if len(block) == 1:
                yield "only key", next(iter(block))
            yield "block type", str(block.get("type"))
            yield from (("block key", key) for key in block)


def _clues_by_sign() -> dict[tuple[str, str], Clue]:
    clues: dict[tuple[str, str], Clue] = {}
    for name, signs in _SIGNS.items():
        for sign in _listed(signs):
            clues[sign] = (*clues.get(sign, ()), name)
    return clues


_CLUES = _clues_by_sign()


class MixedFormatsError(MessageError):
    """Two places in a transcript belong to different formats."""

    def __init__(self, message: str, *, formats: Clue = ()) -> None:
        super().__init__(message)
        self.formats = formats


def recognise(body: dict[str, Any], items: Items) -> str:
    """Name the format of the items, each given with its place, and of the body around them."""
    clues = list(_body_clues(body))
    clues += [(place, clue) for place, item in items for clue in _clues(item)]
    decisive, possible = "", tuple(_SIGNS)
    for place, clue in clues:
        narrowed = tuple(name for name in clue if name in possible)
        if not narrowed:
            raise MixedFormatsError(
                f"{place} looks like {' or '.join(clue)}, but {decisive} looks like "
                f"{' or '.join(possible)}.",
                formats=possible + clue,
            )
        if len(narrowed) < len(possible):
            decisive, possible = place, narrowed
    format = next(name for name in (*_guesses(body, items), *possible) if name in possible)
    signs = _SIGNS[format]
    for place, item in items:
        has_no_role = isinstance(item, dict) and "role" not in item
        if has_no_role and not (signs.is_item(item) or signs.may_be_item(item)):
            refuse_unrecognised(place, item)
    return format


def _body_clues(body: Json) -> Iterator[tuple[str, Clue]]:
    for name, signs in _SIGNS.items():
        if key := signs.telling_key(body):
            yield f'"{key}"', (name,)


def _clues(item: Any) -> Iterator[Clue]:
    if not isinstance(item, dict):
        return
    if "role" in item:
        yield from (_CLUES[sign] for sign in _shown(item) if sign in _CLUES)
    elif clue := tuple(name for name, signs in _SIGNS.items() if signs.is_item(item)):
        yield clue


def _guesses(body: Json, items: Items) -> Iterator[str]:
    """Yield formats for a transcript that fits several, the likeliest first."""
    messages = [item for _, item in items if isinstance(item, dict)]
    yield from (name for name, it in PROVIDERS.items() if it.find_messages(body) is not None)
    yield from (name for name, signs in _SIGNS.items() if signs.is_likely(body, messages))
    yield from _FALLBACKS
