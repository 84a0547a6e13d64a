"""Programs that only some tests need. Without one a test skips, except in CI."""

import os
import shutil

import pytest


def need(program: str) -> str:
    found = shutil.which(program)
    require(found is not None, f"{program} is not installed")
    return found


def require(is_there: bool, reason: str) -> None:
    if not is_there:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"{reason}: see .ci/toolchains")
