import pytest

import haymow
from haymow import Threads


@pytest.fixture(params=["context", "thread"])
def start(request, tmp_path):
    """Starts a conversation under a stack, as a context or as a thread. They have one contract."""
    opened = []

    def start(stack, *, reveal=None, model=None, **env):
        component = haymow.load(stack, env=env, sandbox=False)
        if request.param == "context":
            opened.append(component.context(reveal=reveal, model=model))
            return opened[-1]
        opened.append(Threads(":memory:", component=component, reveal=reveal, model=model))
        return opened[-1].create()

    yield start
    for each in opened:
        each.close()
