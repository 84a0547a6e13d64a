"""Building a Go project: wit-bindgen writes the bindings, and jco makes Go's module a component."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from haymow._atomic import write_atomically
from haymow.authoring._describing import FoundSettings
from haymow.authoring._manifest import Manifest
from haymow.authoring._toolchains._inputs import read_inputs
from haymow.authoring._toolchains._javascript import INSTALL_NODE
from haymow.authoring._toolchains._programs import Program, not_on_path, require
from haymow.authoring._toolchains._rust import INSTALL_RUST
from haymow.authoring._trees import read_tree, write_tree
from haymow.errors import LoadError

# This is the last version that writes its runtime into the project, where the template's realloc.go
# extends it.
_WIT_BINDGEN = "0.50.0"
# It runs for a moment, so --debug spares the time that optimising it would take.
_INSTALL_WIT_BINDGEN = (
    f"Run `cargo install wit-bindgen-cli --version {_WIT_BINDGEN} --locked --debug"
    " --no-default-features --features go`."
)
_INSTALL_JCO = "Run `npm install --global @bytecodealliance/jco@1.42.0`."
_INSTALL_GO = "Install Go 1.25 or newer from https://go.dev/dl, or with `conda install go`."

_BINDINGS = "bindings"
_NO_INPUT = re.compile(rf"README\.md|.*_test\.go|{_BINDINGS}/(\w+/)?wit_\w+\.go")
_MODULE = re.compile(r'^module\s+"?([^\s"]+)', re.MULTILINE)
_WIT_PACKAGE = re.compile(r"^\s*package\s+([^\s@;]+)(@[^\s;]+)?", re.MULTILINE)
_IMPORTS = re.compile(r'(?:^\t"[^"\n]+"\n)+', re.MULTILINE)
_REPLACEMENT = re.compile(r'=>\s*(?:"([^"]+)"|([./]\S*))')


class GoBuild:
    """Reads everything that goes into the component, and compiles it when asked."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self.inputs = read_inputs(manifest, lambda name: not _NO_INPUT.fullmatch(name), _replaced)

    def settings(self) -> FoundSettings:
        """Return no settings: Go source is not scanned, so the manifest must declare them."""
        return FoundSettings({}, is_complete=False)

    def compile(self) -> bytes:
        folder, world = self._manifest.folder, self._manifest.world
        write_bindings(self._manifest)
        go, jco = Program("go", folder), Program("jco", folder)
        with tempfile.TemporaryDirectory(prefix="haymow-build-") as stage:
            core, typed, output = (Path(stage, f"{name}.wasm") for name in ("core", "typed", "out"))
            go.run(
                *("build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-o", core),
                # The bindings allocate before Go has started, through a private function of Go's.
                *("-ldflags=-checklinkname=0 -w", f"-tags={'filter' if world == 'filter' else ''}"),
                f"./{_BINDINGS}",
                GOOS="wasip1",
                GOARCH="wasm",
            )
            write_tree(Path(stage, "wit"), _one_world(read_tree(folder / "wit", "*.wit"), world))
            jco.run("embed", core, "--wit", Path(stage, "wit"), "--output", typed)
            try:
                jco.run("new", typed, "--wasi-reactor", "--output", output)
            except LoadError as error:
                if "clock_set_paused" not in str(error):
                    raise
                raise LoadError(f"Building {folder} needs a newer jco. {_INSTALL_JCO}") from None
            return output.read_bytes()


def write_bindings(manifest: Manifest) -> None:
    """Generate the Go bindings inside the project, where the policy's own tests can import them."""
    folder = manifest.folder
    missing = _missing_tools(folder)
    # Go's own tests need only the bindings, so those are written even if jco is missing.
    if not any(name.startswith("wit-bindgen") for name in missing):
        _generate(manifest)
    require(folder, missing)


def _missing_tools(folder: Path) -> dict[str, str]:
    """Each comes after the program that installs it, if that is missing too."""
    missing = not_on_path({"go": _INSTALL_GO})
    if not (generator := not_on_path({"wit-bindgen": _INSTALL_WIT_BINDGEN})):
        version = Program("wit-bindgen", folder).run("--version").strip()
        if _WIT_BINDGEN not in version.split():
            generator = {
                f"wit-bindgen {_WIT_BINDGEN} (the PATH has {version})": _INSTALL_WIT_BINDGEN
            }
    if generator:
        missing |= not_on_path({"cargo": INSTALL_RUST}) | generator
    if jco := not_on_path({"jco": _INSTALL_JCO}):
        missing |= not_on_path({"npm": INSTALL_NODE}) | jco
    return missing


def _generate(manifest: Manifest) -> None:
    folder = manifest.folder
    if not (module := _MODULE.search(_go_mod(folder))):
        raise LoadError(f"{folder / 'go.mod'} names no module. Add a line `module PATH`.")
    with tempfile.TemporaryDirectory(prefix="haymow-build-") as stage:
        Program("wit-bindgen", folder).run(
            "go", "wit", "--world", manifest.world, "--out-dir", stage
        )
        files = read_tree(Path(stage), "*.go")
    for name, source in files.items():
        path, text = folder / _BINDINGS / name, _fit(name, source.decode(), module[1]).encode()
        try:
            if not path.is_file() or path.read_bytes() != text:
                write_atomically(path, text)
        except OSError as error:
            raise LoadError(f"{path} cannot be written: {error.strerror}.") from None


def _fit(name: str, source: str, module: str) -> str:
    """Adapt a generated file to the project.

    wit-bindgen writes a Go module of its own, which compiles only to WebAssembly. This fixes the
    import paths, and limits all but the type packages to wasip1, so that `go test` works.
    """
    source = source.replace('"wit_component/', f'"{module}/{_BINDINGS}/')
    # Sort the imports again, as gofmt would.
    source = _IMPORTS.sub(lambda lines: "".join(sorted(lines[0].splitlines(True))), source)
    source = source.replace("//go:wasmexport cabi_realloc\n", "")  # realloc.go wraps it.
    header = "// Code generated by haymow build. DO NOT EDIT.\n\n"
    is_portable = name.partition("/")[0].endswith("_types")
    return header + ("" if is_portable else "//go:build wasip1\n\n") + source


def _one_world(wit: dict[str, bytes], world: str) -> dict[str, bytes]:
    """Wrap the WIT in a package that has only `world`, because jco ignores --world-name."""
    own = b"\n".join(text for name, text in wit.items() if "/" not in name).decode()
    # wit-bindgen accepted this WIT, so it names a package.
    name, version = _WIT_PACKAGE.findall(own)[0]
    files = {path if "/" in path else f"deps/project/{path}": wit[path] for path in wit}
    chosen = f"package haymow:build; world chosen {{ include {name}/{world}{version}; }}"
    return files | {"chosen.wit": chosen.encode()}


def _go_mod(folder: Path) -> str:
    path = folder / "go.mod"
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""


def _replaced(folder: Path) -> Iterator[str]:
    return (quoted or bare for quoted, bare in _REPLACEMENT.findall(_go_mod(folder)))
