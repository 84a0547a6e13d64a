"""A PostgreSQL server for the length of one fixture."""

import os
from contextlib import contextmanager

import pytest

from support.postgres import Server, find_programs


@contextmanager
def postgres_server():
    programs = find_programs()
    if programs is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("PostgreSQL is missing")
    server = Server(programs)
    try:
        yield server
    finally:
        server.remove()
