"""Finds IP addresses, except those that identify no machine, such as loopback and netmasks."""

import re
from collections.abc import Iterator
from ipaddress import ip_address

_CANDIDATE = re.compile(
    r"""
    [0-9fF] (?<![0-9A-Za-z].) (?<![0-9]\..)
    (?: \d{0,2} (?:\.\d{1,3}){3}
      # IPv6 in use starts with 2, 3 or f, which keeps out slices, times and C++.
      | (?<=[23fF]) [0-9A-Fa-f]{3} (?::{1,2}[0-9A-Fa-f]{1,4}){1,7} (?:::)?
    ) (?![0-9A-Za-z]|\.\d)
    """,
    re.VERBOSE | re.ASCII,
)
_BEFORE_VERSION = re.compile(r"(?:version\W{0,4}|[=~<>]=|Chrome/|Edg/)\Z", re.IGNORECASE)


def find_ips(text: str) -> Iterator[tuple[int, int]]:
    for found in _CANDIDATE.finditer(text):
        start, end = found.span()
        try:
            address = ip_address(found[0])
        except ValueError:
            continue
        is_common = address.is_loopback or address.is_unspecified or found[0].startswith("255.")
        if not is_common and not _BEFORE_VERSION.search(text, max(start - 12, 0), start):
            yield start, end
