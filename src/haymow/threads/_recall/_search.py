"""Finding a query in texts: as a phrase if it is there, or else where its rarest words meet."""

import re
from itertools import groupby, islice
from typing import NamedTuple

MOST_HITS = 1000
_MOST_WORDS = 16
_LONGEST_WORD = 200


class Hit(NamedTuple):
    ref: str
    start: int
    end: int


def search(texts: dict[str, str], query: str, *, reach: int) -> list[Hit]:
    """Case is ignored. Matches within `reach` characters are one hit."""
    words = [word[:_LONGEST_WORD] for word in query.split()[:_MOST_WORDS]]
    if phrase := _find(texts, r"\s+".join(map(re.escape, words))):
        return [near[0] for near in _clusters(phrase, reach)]
    word_of: dict[Hit, str] = {}
    worth: dict[str, float] = {}
    for word in dict.fromkeys(word.strip("\"'.,;:?!()").lower() for word in words):
        if word and (hits := _find(texts, re.escape(word))):
            word_of |= dict.fromkeys(hits, word)
            worth[word] = 1 / len(hits)
    order = {ref: index for index, ref in enumerate(texts)}
    clusters = _clusters(sorted(word_of, key=lambda hit: (order[hit.ref], hit.start)), reach)
    clusters.sort(key=lambda near: -sum(worth[it] for it in sorted({word_of[at] for at in near})))
    return [near[0]._replace(end=near[-1].end) for near in clusters[:MOST_HITS]]


def _find(texts: dict[str, str], pattern: str) -> list[Hit]:
    finditer = re.compile(pattern, re.IGNORECASE).finditer
    hits = (Hit(ref, *found.span()) for ref, text in texts.items() for found in finditer(text))
    return list(islice(hits, MOST_HITS))


def _clusters(hits: list[Hit], reach: int) -> list[list[Hit]]:
    clusters: list[list[Hit]] = []
    for _, in_one_text in groupby(hits, key=lambda hit: hit.ref):
        clusters.append([next(in_one_text)])
        for hit in in_one_text:  # noqa: B031
            if hit.end - clusters[-1][0].start <= reach:
                clusters[-1].append(hit)
            else:
                clusters.append([hit])
    return clusters
