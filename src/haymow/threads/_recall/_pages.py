"""What `recall` answers: a page of one message, or of a search's hits."""

import re
from collections.abc import Callable

from haymow.host import Component, stage_of
from haymow.threads._recall._filtered import Recalled
from haymow.threads._recall._search import search
from haymow_guest import estimate_tokens

MOST_TOKENS = 2000
_AROUND_A_RESULT = 24  # tokens of the message that carries it
_MOST_CHARACTERS_PER_TOKEN = 8
_CONTEXT = 100  # characters on each side of a hit
_REF = re.compile(r"\W*(?:ref\W*)?m?([0-9]{1,12})\W*", re.IGNORECASE)


def page_tokens(component: Component) -> int:
    """Few enough that the policy shows a page whole, if its settings are named as `compact`'s."""
    env, most = stage_of(component).stack[-1].grants.env, MOST_TOKENS
    for name, share in (("MAX_TOKENS", 4), ("MAX_RESULT_TOKENS", 1)):
        try:
            most = min(most, int(env[name]) // share - _AROUND_A_RESULT)
        except (KeyError, ValueError):
            continue
    return most


def look_up(texts: dict[str, Recalled], ref: str, query: str, offset: int, tokens: int) -> str:
    """A mistake is answered in words, which the model can act on. None repeats the arguments."""
    if offset < 0:
        return "offset cannot be negative."
    if ref.strip():
        found = _REF.fullmatch(ref)
        if not found or (ref := f"m{int(found[1])}") not in texts:
            refs = list(texts)
            known = f"Refs run from {refs[0]} to {refs[-1]}." if refs else "There is none."
            return f"No message has that ref. {known}"
        if not query.strip():
            return _page(ref, texts[ref], offset, tokens)
        return _hits({ref: texts[ref]}, query, offset, tokens)
    if not query.strip():
        return "Give a ref, such as m12, to read a message, or a query to search them all."
    return _hits({ref: it for ref, it in texts.items() if it.searchable}, query, offset, tokens)


def _page(ref: str, message: Recalled, offset: int, tokens: int) -> str:
    text = message.text
    if offset and offset >= len(text):
        return f"That is past the end: {ref} has {len(text)} characters."

    def page(length: int) -> str:
        end = offset + length
        more = f"\n[Go on with offset={end}]" if end < len(text) else ""
        return f"[{ref} {message.role}, {offset} to {end} of {len(text)}]\n{text[offset:end]}{more}"

    left = len(text) - offset
    length = _most_that_fit(page, min(left, max(tokens, 1) * _MOST_CHARACTERS_PER_TOKEN), tokens)
    if length < left:  # Half a word or a number misleads.
        shown = text[offset : offset + length]
        length = next((at + 1 for c in "\n ," if (at := shown.rfind(c)) > length * 0.8), length)
    return page(length)


def _hits(texts: dict[str, Recalled], query: str, offset: int, tokens: int) -> str:
    hits = search({ref: it.text for ref, it in texts.items()}, query, reach=_CONTEXT)
    if not hits:
        return "Nothing matches. Try other words."
    if offset >= len(hits):
        return f"That is past the end: there are {len(hits)} hits."

    def page(count: int, context: int = _CONTEXT) -> str:
        lines = [f"[Hits {offset + 1} to {offset + count} of {len(hits)}]"]
        for ref, at, end in hits[offset : offset + count]:
            start, (role, text, _) = max(at - context, 0), texts[ref]
            excerpt = " ".join(text[start : min(end, at + context) + context].split())
            lines.append(f"{ref} {role}, offset {start}: {excerpt}")
        more = [f"[Go on with offset={offset + count}]"] * (offset + count < len(hits))
        return "\n".join(lines + more)

    count = _most_that_fit(page, min(len(hits) - offset, 20), tokens)
    return page(count, _most_that_fit(lambda context: page(count, context), _CONTEXT, tokens))


def _most_that_fit(make: Callable[[int], str], count: int, tokens: int) -> int:
    """At least one, so that paging always gets on."""
    while count > 1 and (size := estimate_tokens(make(count))) > tokens:
        count = max(min(count * tokens // size, count - 1), 1)
    return count
