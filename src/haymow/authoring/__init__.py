"""Making, building and registering components. Users reach it through the command line and `load`.

The package's build hook uses it too, so it imports only what `[build-system]` requires.
"""

from haymow.authoring._describing import describe
from haymow.authoring._manifest import read_manifest
from haymow.authoring._project import Project, build_folder
from haymow.authoring._registry import (
    find_registered,
    parse_package,
    register_package,
    registered,
    registry_folder,
)
from haymow.authoring._scaffold import LANGUAGES, TEMPLATES, create_project
from haymow.authoring._source import PythonSource, find_settings, settings_in, without_nul
from haymow.authoring._toolchains import write_bindings
from haymow.authoring._wit import NEWEST

__all__ = [
    "LANGUAGES",
    "NEWEST",
    "TEMPLATES",
    "Project",
    "PythonSource",
    "build_folder",
    "create_project",
    "describe",
    "find_registered",
    "find_settings",
    "parse_package",
    "read_manifest",
    "register_package",
    "registered",
    "registry_folder",
    "settings_in",
    "without_nul",
    "write_bindings",
]
