import importlib.util
import os
from uuid import uuid4

import pytest

from haymow.threads import Threads
from support.postgres import Server, find_programs
from support.processes import processes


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


@pytest.fixture
def start():
    """Starts a function in a new process, and returns the process and a pipe from it."""
    with Threads(":memory:") as threads:
        threads.create().messages()  # So that no child has to compile the component.
    started = []

    def start(target, *arguments):
        ours, theirs = processes.Pipe(duplex=False)
        process = processes.Process(target=target, args=(*arguments, theirs))
        process.start()
        theirs.close()
        started.append(process)
        return process, ours

    yield start
    for process in started:
        process.kill()
        process.join()
