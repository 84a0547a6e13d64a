"""haymow's pytest plugin.

pytest imports this in every project where haymow is installed. So it lies outside the package, and
only registers options: the rest is loaded when `--haymow-component` is given.
"""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("haymow", "conformance of WebAssembly context components")
    group.addoption(
        "--haymow-component",
        action="append",
        metavar="COMPONENT",
        help="Add a test for each conformance check of this file, project or stack. Repeatable.",
    )
    group.addoption(
        "--haymow-profile",
        choices=["lossless", "subsequence", "rewrite"],
        help="What it claims of its view. Default: its description's, or lossless.",
    )
    group.addoption("--haymow-strict", action="store_true", help="Fail on a SHOULD too.")
    group.addoption("--haymow-seed", type=int, default=0, metavar="N", help="For the random input.")
    group.addoption(
        "--haymow-env",
        action="append",
        metavar="NAME=VALUE",
        help="A setting for the component. Repeatable.",
    )
    group.addoption(
        "--haymow-inner",
        action="append",
        metavar="COMPONENT",
        help="The component behind a filter. Repeat it to stack several. Default: in-memory.",
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("haymow_component"):
        config.pluginmanager.import_plugin("haymow.conformance._pytest")
