"""A pytest item for each check. `_haymow_pytest` loads this only when it is asked for."""

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from haymow._loading import split_stack
from haymow.conformance._checks import CHECKS
from haymow.conformance._contract import Check, Outcome
from haymow.conformance._reporting import is_fatal
from haymow.conformance._suite import Suite
from haymow.errors import LoadError


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(Plugin(config), "haymow-conformance")


def _pairs(config: pytest.Config, option: str, form: str) -> dict[str, str]:
    found = {}
    for pair in config.getoption(f"haymow_{option}") or ():
        name, equals, value = pair.partition("=")
        if not name or not equals:
            raise pytest.UsageError(f"--haymow-{option}: {pair!r} is not of the form {form}.")
        found[name] = value
    return found


class Plugin:
    def __init__(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", "haymow: a conformance check of a context component")
        env, waive = _pairs(config, "env", "NAME=VALUE"), _pairs(config, "waive", "CHECK=REASON")
        self._sources = list(dict.fromkeys(config.getoption("haymow_component")))
        inner = [it for word in config.getoption("haymow_inner") or () for it in split_stack(word)]
        sandbox = not config.getoption("haymow_no_sandbox")
        same = ("profile", "strict", "seed", "max_tokens", "never_contains", "conversations")
        self._options = {name: config.getoption(f"haymow_{name}") for name in same}
        self._options |= {"env": env, "inner": inner or None, "sandbox": sandbox, "waive": waive}

    # This hook runs first, so that -k and -m can select the items that it adds.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        for source in self._sources:
            checks = Checks.from_parent(session, name=source, nodeid=source, options=self._options)
            items += session.genitems(checks)
        return (yield)


class Checks(pytest.Collector):
    def __init__(self, *, options: dict[str, Any], **node: Any) -> None:
        super().__init__(**node)
        self._options = options

    def collect(self) -> Iterator[pytest.Item]:
        try:
            suite = Suite(split_stack(self.name), **self._options)
        except (LoadError, ValueError, OSError) as error:
            raise self.CollectError(str(error)) from None
        for check in CHECKS:
            yield CheckItem.from_parent(self, name=check.id, suite=suite, check=check)


class CheckItem(pytest.Item):
    def __init__(self, *, suite: Suite, check: Check, **node: Any) -> None:
        super().__init__(**node)
        self._suite, self.check = suite, check
        self.add_marker("haymow")

    def runtest(self) -> None:
        # If -k deselects the check that reports a link failure, run that one so the run still
        # fails.
        selected = self._selected()
        added = [check for check in self._suite.plan(selected) if check not in selected]
        result = self._suite.perform(added[0] if added else self.check)
        if is_fatal(result, strict=self._suite.strict):
            pytest.fail(str(result), pytrace=False)
        if result.outcome is Outcome.FAILED:
            why = f"waived ({result.waiver})" if result.waiver else "SHOULD not met"
            pytest.xfail(f"{why}: {result.message}")
        if result.outcome is not Outcome.PASSED:
            pytest.skip(f"{self.name} {result.outcome}: {result.message}")

    def _selected(self) -> list[Check]:
        siblings = (item for item in self.session.items if item.parent is self.parent)
        return [item.check for item in siblings if isinstance(item, CheckItem)]

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.config.rootpath / self._suite.name, 0, f"{self.check.level} {self.name}"
