"""Reading and writing WebAssembly binaries, and the interface's types in `wit`.

None of it needs wasmtime, so both the host and the build use it.
"""

from haymow._wasm._binary import (
    HEADER_SIZE,
    Binary,
    MalformedError,
    Reader,
    encode_name,
    encode_number,
    encode_section,
    sections,
)
from haymow._wasm._delta import apply_delta, make_delta
from haymow._wasm._immortals import immortalise
from haymow._wasm._sections import Section, SectionEntry, Sort, entries, entry_count
from haymow._wasm._splitting import Split, split
from haymow._wasm._survey import COMPONENT_HEADER, Survey, survey

__all__ = [
    "COMPONENT_HEADER",
    "HEADER_SIZE",
    "Binary",
    "MalformedError",
    "Reader",
    "Section",
    "SectionEntry",
    "Sort",
    "Split",
    "Survey",
    "apply_delta",
    "encode_name",
    "encode_number",
    "encode_section",
    "entries",
    "entry_count",
    "immortalise",
    "make_delta",
    "sections",
    "split",
    "survey",
]
