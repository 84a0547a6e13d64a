"""A call's instructions and tools, as the marked messages that put them in force."""

import time
from collections.abc import Callable, Iterable
from hashlib import sha256

from _haymow_wire import calls
from haymow.errors import ConflictError, MessageError
from haymow.host._marks import call_mark, escaped
from haymow.host._model_calls._credentials import Credentials
from haymow.host._runtime import LastCall, Reading
from haymow.messages import Message, MessageLike, Role, Tool, Tools, as_messages

Instructions = str | Message | Iterable[MessageLike] | None
Clock = Callable[[], float]  # Seconds since 1970.

# A call that follows the last more closely than this does not store its time until it ends, which
# saves a write. No provider's cache expires so soon.
_PAUSE_SECONDS = 60
_TRIES = 32

# An agent passes the same objects with every call, and they are frozen, so each is encoded once.
_digests: dict[int, tuple[Tool, bytes]] = {}
_MOST_DIGESTS = 4096


class Request:
    def __init__(
        self, instructions: Instructions, tools: Iterable[Tool], clock: Clock | None = None
    ) -> None:
        self._clock = clock
        if isinstance(instructions, str):
            instructions = [Message.system(instructions)] if instructions else []
        elif isinstance(instructions, Message):
            instructions = [instructions]
        self.instructions = escaped(as_messages(instructions or ()))
        if any(message.role is not Role.SYSTEM for message in self.instructions):
            raise MessageError("instructions must be a string, or system messages.")
        self.instructions = [message for message in self.instructions if message.content]
        self.tools = list(tools or ())
        if not all(isinstance(tool, Tool) for tool in self.tools):
            raise MessageError(
                "tools must be a list of haymow.Tool. To read a provider's definitions, use its"
                " format's decode_tools."
            )
        self.credentials = Credentials()
        self.tools = list(map(self.credentials.taken_from, self.tools))
        self._instructions_digest = _digest(
            it.model_dump_json().encode() for it in self.instructions
        )
        self._tools_digest = _digest(map(_tool_digest, self.tools))

    def now(self) -> int:
        return int((self._clock or time.time)())

    def opening(self, last: LastCall) -> list[Message]:
        """What a context must be pushed before this call. Usually that is nothing."""
        rows, now = [], self.now()
        if last.instructions != self._instructions_digest:
            for number, message in enumerate(self.instructions or [Message.system()]):
                mark = calls.Instructions(number, "" if number else self._instructions_digest)
                labels = [*message.labels, calls.label_of(mark)]
                rows.append(message.model_copy(update={"labels": labels}))
        if last.tools != self._tools_digest:
            content = [Tools(tools=self.tools)] if self.tools else []
            label = calls.label_of(calls.Definitions(self._tools_digest))
            rows.append(Message.system(*content, labels=[label]))
        if rows or now - last.time >= _PAUSE_SECONDS:
            rows.append(call_mark(calls.Begin(now)))
        return rows


def read_for(
    request: Request | None, read: Callable[[], Reading], write: Callable[[list[Message]], object]
) -> Reading:
    """Read a conversation with the request's instructions and tools in force."""
    has_begun = False
    for _ in range(_TRIES):
        reading = read()
        if request is None:
            return reading
        rows = request.opening(reading.last_call)
        if reading.problem and not (rows or has_begun):
            # A policy that is told of the call may make room that it would not for a plain read.
            rows = [call_mark(calls.Begin(request.now()))]
        if not rows:
            return reading
        write(rows)
        has_begun = True
    raise ConflictError(
        "Other processes kept changing this thread's instructions or tools. Try again, or have all"
        " its callers take thread.lock()."
    )


def _tool_digest(tool: Tool) -> bytes:
    if (known := _digests.get(id(tool))) is None:
        if len(_digests) >= _MOST_DIGESTS:
            _digests.clear()
        known = _digests[id(tool)] = tool, sha256(tool.model_dump_json().encode()).digest()
    return known[1]


def _digest(pieces: Iterable[bytes]) -> str:
    return sha256(b"".join(pieces)).hexdigest()[:16]
