"""What can be learned about a component without compiling it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count

from _haymow_wire import VERSIONS
from haymow._terminal import printable
from haymow._wasm._binary import HEADER_SIZE, MOST_ITEMS, MalformedError, sections
from haymow._wasm._sections import CoreSection, Section, Sort, entries, entry_count
from haymow._wasm.wit import CHECKPOINT_INTERFACE, INTERFACE
from haymow.errors import LoadError

_MAGIC = b"\0asm"
_MODULE_HEADER = _MAGIC + b"\x01\x00\x00\x00"
COMPONENT_HEADER = _MAGIC + b"\x0d\x00\x01\x00"
_MAX_NESTING = 32


@dataclass(frozen=True)
class Survey:
    """A component's imports, exports and resources.

    `memories` and `tables` count definitions, so they are too low if a module is instantiated
    twice.
    """

    name: str
    imports: dict[str, int]
    exports: tuple[str, ...]
    memories: int
    tables: int
    throws: bool  # Whether it defines a tag, which every exception needs.

    @property
    def has_checkpoints(self) -> bool:
        return CHECKPOINT_INTERFACE in self.exports

    def without_checkpoints(self) -> "Survey":
        others = tuple(name for name in self.exports if name != CHECKPOINT_INTERFACE)
        return replace(self, exports=others)

    def version(self) -> str:
        """The interface version that it exports."""
        exported = _versions(self.exports)
        if not exported:
            others = printable(", ".join(self.exports[:5])) or "nothing"
            raise LoadError(
                f"{self.name} does not export {INTERFACE}: it exports {others}."
                " Build it for a world that exports that interface."
            )
        return self._supported(exported, "exports")

    def inner_version(self) -> str | None:
        """The interface version that it imports, if it is a filter."""
        imported = _versions(tuple(self.imports))
        return self._supported(imported, "imports") if imported else None

    def _supported(self, versions: list[str], verb: str) -> str:
        if supported := [version for version in versions if version in VERSIONS]:
            return max(supported, key=VERSIONS.index)
        stated = f"at version {printable(versions[0])}" if versions[0] else "without a version"
        raise LoadError(
            f"{self.name} {verb} {INTERFACE} {stated}, and haymow runs {VERSIONS[0]} to"
            f" {VERSIONS[-1]}. Build it against one of those."
        )


def _versions(names: tuple[str, ...]) -> list[str]:
    split = (name.partition("@") for name in names)
    return [version for interface, _, version in split if interface == INTERFACE]


def survey(binary: bytes | memoryview, name: str) -> Survey:
    """Read a component's outline. Raises `LoadError` if the bytes are not a component."""
    _check_header(binary, name)
    imports: dict[str, int] = {}
    exports: list[str] = []
    listed = 0
    try:
        for section, body in sections(binary):
            if section in (Section.IMPORT, Section.EXPORT, Section.ALIAS):
                listed += entry_count(body)
            if listed > MOST_ITEMS:
                raise MalformedError(f"it has more than {MOST_ITEMS:,} imports and exports")
            if section == Section.IMPORT:
                imports.update((entry.name, entry.sort) for entry in entries(section, body))
            elif section == Section.EXPORT:
                exports += (e.name for e in entries(section, body) if e.sort != Sort.TYPE)
        defined = _definitions(binary, 0, count())
    except MalformedError as error:
        raise LoadError(
            f"{name} is cut off or damaged: {error}. Build or download it again."
        ) from None
    memories, tables = defined[CoreSection.MEMORY], defined[CoreSection.TABLE]
    return Survey(name, imports, tuple(exports), memories, tables, defined[CoreSection.TAG] > 0)


def _check_header(binary: bytes | memoryview, name: str) -> None:
    head = bytes(binary[:64])
    if head.startswith(COMPONENT_HEADER):
        return
    if not head:
        problem = "is empty. Build or download it again."
    elif head.startswith(_MODULE_HEADER):
        problem = (
            "is a core WebAssembly module, not a component. Build it with `-target wasip2`,"
            " or wrap it with `wasm-tools component new`."
        )
    elif len(head) < HEADER_SIZE and _MAGIC.startswith(head[:4]):
        problem = "is cut off within its header. Build or download it again."
    elif head.startswith(_MAGIC):
        problem = "uses another version of the component binary format. Build it again."
    elif head.startswith(b"version https://git-lfs"):
        problem = "is a Git LFS pointer, not the component itself. Run `git lfs pull`."
    else:
        problem = "is not a WebAssembly binary. Give the .wasm file that the build made."
    raise LoadError(f"{name} {problem}")


def _definitions(component: bytes | memoryview, depth: int, counter: Iterator[int]) -> Counter[int]:
    if depth > _MAX_NESTING:
        raise MalformedError("its components are nested too deeply")
    defined: Counter[int] = Counter()
    for section, body in sections(component, counter):
        if section == Section.COMPONENT:
            defined += _definitions(body, depth + 1, counter)
        elif section == Section.MODULE:
            for core_section, core_body in sections(body, counter):
                if core_section in (CoreSection.MEMORY, CoreSection.TABLE, CoreSection.TAG):
                    defined[core_section] += entry_count(core_body)
    return defined
