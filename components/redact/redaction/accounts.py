"""Card numbers and IBANs. Each must have an issuer's prefix, its length, and a right checksum."""

import re
from collections.abc import Iterator

# The look-behinds follow the first digit, so that the search can skip to the next one quickly.
# They keep out the middle of a hash, a decimal fraction and a UUID. Matches may overlap.
_CARD = re.compile(
    r"""
    [2-68] (?<![0-9A-Za-z].) (?<![0-9]\..)
    (?=(?P<rest> [0-9]{12,18}+ (?:\.0(?![0-9]))?+ (?!\.[0-9])
      | (?<![0-9a-fA-F]{4}-.) [0-9]{3} (?P<sep>[-.]) [0-9]{4,6}+ (?:(?P=sep)[0-9]{1,5}+){1,3}+
      | [0-9]{3} \ {1,2} [0-9]{4,6}+ (?:\ {1,2}[0-9]{1,5}+(?![A-Za-z])){1,3}+
      | [0-9]{3} (?:\+[0-9]{4}){3}
    ) (?![0-9A-Za-z]))
    """,
    re.VERBOSE,
)
# Every card starts with two groups of four digits, which are far quicker to rule out.
_SHAPES = bytes.maketrans(b"123456789-.+", b"000000000   ")
_TWO_GROUPS = re.compile(b"0000 {0,2}0000")
_DIGITS = re.compile(r"[0-9]+")
_GROUPINGS = ([4, 4, 4, 4], [4, 4, 4, 4, 3], [4, 6, 5], [4, 6, 4], [4, 4, 4, 3], [4, 4, 4, 2])
_TABLE_ROW = re.compile(r"(?:[0-9]{4} ){3}")
_MORE_OF_ROW = re.compile(r"(?: [0-9]{4}\b){3,4}")
_ISSUERS = [
    (re.compile(prefix), lengths)
    for prefix, lengths in (
        ("4", (13, 16, 19)),  # Visa
        ("5[1-5]|222[1-9]|22[3-9]|2[3-6]|27[01]|2720", (16,)),  # Mastercard
        ("3[47]", (15,)),  # American Express
        ("30[0-5]|3[689]", (14, 16)),  # Diners Club
        ("35|220[0-4]|6[0245]", (16, 17, 18, 19)),  # JCB, Mir, Discover, UnionPay
        ("5[0678]|6[37]|8[12]", (16,)),  # Maestro, Elo, RuPay
    )
]
_DOUBLED = str.maketrans("0123456789", "0246813579")

_IBAN_START = re.compile(r"(?<![0-9A-Za-z])[A-Za-z]{2}[0-9]{2}(?=[ -]?[0-9A-Za-z]{4})")
_IBAN_COUNTRIES = {
    15: "NO",
    16: "BE",
    18: "DK FI FK FO GL NL SD",
    19: "MK SI",
    20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "LY PT ST",
    26: "IS TR",
    27: "BI DJ FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU YE",
    31: "MT SC",
    32: "LC",
    33: "RU",
}
_IBAN_REST = {
    country: re.compile(rf"(?:[ -]?[0-9A-Za-z]){{{length - 4}}}(?![0-9A-Za-z])")
    for length, countries in _IBAN_COUNTRIES.items()
    for country in countries.split()
}


def find_cards(text: str) -> Iterator[tuple[int, int]]:
    shape = text.encode("ascii", "replace").translate(_SHAPES)
    if b"0000" not in shape or not (first := _TWO_GROUPS.search(shape)):
        return
    end = 0
    for found in _CARD.finditer(text, first.start()):
        start = found.start()
        # Skip the middle of a row of four-digit numbers, where some four would pass by chance.
        if start < end or (start - 15 >= end and _TABLE_ROW.match(text, start - 15, start)):
            continue
        for stop, digits in _readings(text, start, found.end("rest"), whole=bool(found["sep"])):
            if _is_card(digits) and not _row_goes_on(text, stop):
                end = stop
                yield start, end
                break


def _readings(text: str, start: int, end: int, *, whole: bool) -> Iterator[tuple[int, str]]:
    """Yield each possible end of the number with its digits, since a date or code may follow it."""
    groups = list(_DIGITS.finditer(text, start, end))
    sizes = [len(group[0]) for group in groups]
    if sizes[0] > 4:
        yield end, groups[0][0]
    for grouping in _GROUPINGS:
        if grouping == (sizes if whole else sizes[: len(grouping)]):
            used = groups[: len(grouping)]
            yield used[-1].end(), "".join(group[0] for group in used)


def _row_goes_on(text: str, at: int) -> bool:
    """Return whether three or more four-digit groups follow that are not another card."""
    row = _MORE_OF_ROW.match(text, at)
    return row is not None and not _is_card(row[0].replace(" ", ""))


def _is_card(digits: str) -> bool:
    luhn = digits[::-2] + digits[-2::-2].translate(_DOUBLED)
    return (sum(luhn.encode()) - ord("0") * len(luhn)) % 10 == 0 and any(
        len(digits) in lengths and prefix.match(digits) for prefix, lengths in _ISSUERS
    )


def find_ibans(text: str) -> Iterator[tuple[int, int]]:
    for found in _IBAN_START.finditer(text):
        pattern = _IBAN_REST.get(found[0][:2].upper())
        if pattern and (rest := pattern.match(text, found.end())):
            account = rest[0].replace(" ", "").replace("-", "")
            if int("".join(str(int(it, 36)) for it in account + found[0])) % 97 == 1:
                yield found.start(), rest.end()
