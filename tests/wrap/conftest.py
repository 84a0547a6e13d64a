from contextlib import ExitStack
from functools import cache

import httpx2
import pytest

import haymow
from support.upstream import running_upstream


@cache
def load(policy, **env):
    return haymow.load(policy, env=env, sandbox=False)


@pytest.fixture
def upstream():
    with running_upstream() as server:
        yield server


@pytest.fixture
def open_threads(tmp_path):
    with ExitStack() as stack:

        def open_threads(policy=("redact", "compact"), *, reveal=None, model=None, **env):
            component = load(policy, **env)
            threads = haymow.Threads(
                tmp_path / "agent.db", component=component, reveal=reveal, model=model
            )
            return stack.enter_context(threads)

        yield open_threads


@pytest.fixture
def threads(open_threads):
    return open_threads()


@pytest.fixture
def http(upstream, threads):
    with haymow.wrap(httpx2.Client(base_url=upstream.url), threads) as client:
        yield client
