import importlib.util
import os
from uuid import uuid4

import pytest

from haymow.threads import Threads
from support.postgres import Server, find_programs


@pytest.fixture(scope="session")
def server():
    programs = find_programs()
    if programs is None or importlib.util.find_spec("psycopg") is None:
        reason = "PostgreSQL's server, or the postgres extra, is not installed"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    server = Server(programs)
    yield server
    server.remove()


@pytest.fixture
def database(server):
    """The name of a new, empty database."""
    import psycopg

    name = f"test_{uuid4().hex}"
    with psycopg.connect(server.url("postgres"), autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    yield name
    with psycopg.connect(server.url("postgres"), autocommit=True) as admin:
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def url(server, database):
    return server.url(database)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "agent.db"


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def location(request):
    return str(request.getfixturevalue("path" if request.param == "sqlite" else "url"))


@pytest.fixture
def threads(path):
    with Threads(path) as threads:
        yield threads
