import gc
import os
import random
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

os.environ["PYDANTIC_AI_NO_VERSION_CHECK"] = "1"
os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"

settings.register_profile(
    "haymow",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("haymow")


def pytest_collection_finish():
    """Spare the collector the imported frameworks, which would take a tenth of the tests' time."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(10_000)


@pytest.fixture(autouse=True)
def seeded_placeholders():
    """A placeholder's digits move its estimated tokens, and so where an edit falls."""
    with mock.patch("haymow.host._runtime._wiring.urandom", random.Random(0).randbytes):
        yield
