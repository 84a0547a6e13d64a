"""Fuzz targets for the code that reads a stranger's bytes. Only a result or our error may come out.

`make fuzz` runs them under atheris, and `host/test_fuzz.py` gives them a short seeded run.
"""

import struct
import sys
import tempfile
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path

if __name__ == "__main__":
    import atheris

with (
    atheris.instrument_imports(["haymow", "haymow_guest"])
    if __name__ == "__main__"
    else nullcontext()
):
    from haymow import Blob, LoadError, Message, Tool, ToolCall, ToolResult, Tools
    from haymow._wasm._binary import MalformedError
    from haymow._wasm._survey import survey
    from haymow._wasm.wit import message_type
    from haymow.host._bridge._caller import NEW
    from haymow.host._bridge._wrapping import wrapping
    from haymow.host._buffers._flat import BadBufferError, OverBudgetError, Source, writer
    from haymow.host._buffers._messages import to_messages, to_wit
    from haymow.host._calls._bridged import View
    from support import guests

_VERSIONS = ("0.0.60", "0.0.65")


def read_binary(data):
    with suppress(LoadError, MalformedError):  # After the second, wasmtime gets to judge it.
        wrapping(data, survey(data, "it"))


def read_buffer(data):
    """The first byte picks the version, and the next two say where the runs start."""
    if len(data) < 3:
        return
    version, runs_at = _VERSIONS[data[0] % 2], int.from_bytes(data[1:3], "little")
    last = View([Message.user("old")] * 3, [1000] * 3)
    source = Source(data[3:], 0, 1 << 20)
    # The sandbox turns these two into TrapError and LimitError.
    with suppress(BadBufferError, OverBudgetError):
        convert = partial(to_messages, version=version)
        view = last.following(source, runs_at, message_type(version), convert)
        assert all(isinstance(message, Message) for message in view.items)


def _buffer(version, message):
    type_ = message_type(version)
    buffer = bytearray(type_.size)
    writer(type_)(buffer, 0, 0, to_wit(message, version))
    head = struct.pack("<BH", _VERSIONS.index(version), len(buffer))
    return head + buffer + struct.pack("<4I", 0, 2, NEW, 1) + buffer[: type_.size]


_MESSAGES = [
    Message.user("Hi", Blob(data=b"png", mime_type="image/png"), labels=["a"]),
    Message.assistant(ToolCall(id="c", name="f", arguments='{"n":  [1], "s": "\\u0040"}')),
    Message.tool(ToolResult(call_id="c", content=["a", Blob(data=b"b")], structured={"n": 1})),
    Message.system(Tools(tools=[Tool(name="f", input_schema={"x": 1, "properties": {"a": {}}})])),
]
SEEDS = {
    read_binary: [guests.keeper(), guests.passing_on()],
    read_buffer: [_buffer(version, message) for version in _VERSIONS for message in _MESSAGES],
}

if __name__ == "__main__":
    target = globals()[sys.argv[1]]
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS[target]):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([sys.argv[0], corpus, *sys.argv[2:]], target)
        atheris.Fuzz()
