"""Building with a language's own compiler, which the author has installed."""

from haymow.authoring._toolchains._go import GoBuild, write_bindings
from haymow.authoring._toolchains._javascript import JavaScriptBuild
from haymow.authoring._toolchains._rust import RustBuild

__all__ = ["GoBuild", "JavaScriptBuild", "RustBuild", "write_bindings"]
