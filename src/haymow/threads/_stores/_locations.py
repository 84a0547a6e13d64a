"""From a path or a URL to the store that it names."""

import os
import re

from haymow.errors import StoreError
from haymow.threads._stores._sql import SqlStore

_URL = re.compile(r"\s*([A-Za-z][\w+.-]+)://")

# Taken for a path, these would put a password in an error, or a server's threads in a local file.
_CONNECTION_STRING = re.compile(
    r"""
    \w\w://                                       # a URL in quotes, or behind jdbc:
    | (^|[\s;?&"'])(password|dbname|host)\s*=     # keywords
    | ^(?![a-z]:[/\\])[^/\\]*:.*@                 # user:password@host, but not C:/me@work
    | [:/]/.*:.*@                                 # a URL that has lost a character
    """,
    re.VERBOSE | re.IGNORECASE,
)


def open_store(location: str | os.PathLike[str], *, create: bool = True) -> SqlStore:
    """Without `create`, no store is made, and an old one is not migrated until it is written."""
    # No error here repeats the location, since it may hold a password.
    text = os.fsdecode(location)
    url = _URL.match(text)
    if url and url[1] in ("postgresql", "postgres"):
        try:
            from haymow.threads._stores._postgres import PostgresStore
        except ImportError as error:
            raise StoreError(
                "A PostgreSQL store needs psycopg: pip install 'haymow[postgres]'."
            ) from error
        return PostgresStore(text.strip(), create=create)
    if url or not text or "\0" in text or _CONNECTION_STRING.search(text):
        raise StoreError(
            f"{f'A {url[1]}:// URL' if url else 'This'} names no store. Give the path of an SQLite "
            'file, ":memory:", or a postgresql:// URL as a string.'
        )
    from haymow.threads._stores._sqlite import SQLiteStore

    return SQLiteStore(text, create=create)
