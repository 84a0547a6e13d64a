"""A Python project's source, and what can be learned from it without running it."""

from haymow.authoring._source._files import PythonSource, sdk_files, without_nul
from haymow.authoring._source._mistakes import first_mistake
from haymow.authoring._source._settings import find_settings, settings_in

__all__ = [
    "PythonSource",
    "find_settings",
    "first_mistake",
    "sdk_files",
    "settings_in",
    "without_nul",
]
