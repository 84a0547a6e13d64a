import pytest

import haymow
from support.built import built


@pytest.fixture(autouse=True)
def _no_tracing(monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("LANGCHAIN_TRACING_V2", "false")


@pytest.fixture(scope="session")
def redact():
    return haymow.load(built("examples/redact"), inner="window")


@pytest.fixture
def threads():
    with haymow.Threads(":memory:") as threads:
        yield threads


@pytest.fixture
def thread(threads):
    return threads.open("t", create=True)


@pytest.fixture
def redacted(threads, redact):
    return threads.open("t", create=True, component=redact)


@pytest.fixture(scope="session")
def redact_in_process():
    return haymow.load(["redact", "in-memory"], sandbox=False)


@pytest.fixture
def hiding(redact_in_process):
    """Threads whose placeholders are put back."""
    with haymow.Threads(":memory:", component=redact_in_process) as threads:
        yield threads
