"""A recorded conversation: where the model was called, and what it needed each time."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from _haymow_wire.quirks import QUIRKS
from haymow._comparison._text import arguments_of, lines_in, names_in, text_of
from haymow._comparison._tokenizers import Tokenizer, parts_without_text
from haymow._transcripts import Comparable, Transcript
from haymow.messages import Message, Reasoning, Role

_START_OF_TASK = 200


class Measured(Comparable):
    """A message, measured once however many requests hold it."""

    def __init__(self, message: Message, tokenizer: Tokenizer, task: str) -> None:
        super().__init__(message)
        self.text = text_of(message)
        self.tokens = tokenizer.tokens(message, self.text)
        self.has_task = task in self.text
        self.as_sent = (self.text, *parts_without_text(message.content))
        """What has to be the same for a prompt cache to hit."""
        self.call_ids = [call.id for call in message.calls]
        self.result_ids = [result.call_id for result in message.results]
        self.is_assistants = message.role is Role.ASSISTANT

    @cached_property
    def names(self) -> frozenset[str]:
        return names_in(self.text)

    @cached_property
    def lines(self) -> frozenset[str]:
        return lines_in(self.text)


class Call(NamedTuple):
    """One call of the model, whose response is the messages from `start` up to `end`."""

    start: int
    end: int
    names: frozenset[str]
    """The names in the response's tool calls that occur earlier in the conversation."""
    lines: frozenset[str]


class Recording:
    def __init__(self, transcript: Transcript, tokenizer: Tokenizer) -> None:
        self.transcript = transcript
        self._tokenizer = tokenizer
        self._measured: dict[Message, Measured] = {}
        prompts = (m for m in transcript.messages if m.role is Role.USER and not m.results)
        self._task = next((message.text for message in prompts), "")[:_START_OF_TASK]
        self.history = list(map(self.measure, transcript.messages))
        self.calls = list(self._find_calls())
        self.unpaired = set(unpaired(self.history))
        """The calls and results that the recording left unpaired. No policy is blamed."""

    def measure(self, message: Message) -> Measured:
        if (found := self._measured.get(message)) is None:
            found = self._measured[message] = Measured(message, self._tokenizer, self._task)
        return found

    def _find_calls(self) -> Iterator[Call]:
        messages = self.transcript.messages
        names: set[str] = set()
        lines: set[str] = set()
        seen = 0
        for start, end in _responses(self.transcript):
            for earlier in self.history[seen:start]:
                names |= earlier.names
                lines |= earlier.lines
            seen = start
            used = "\n".join(map(arguments_of, messages[start:end]))
            yield Call(start, end, names_in(used) & names, lines_in(used) & lines)


def unpaired(request: Iterable[Measured]) -> Iterator[tuple[str, str]]:
    """Yield each result that has no call before it, and each call that no result follows."""
    waiting: list[str] = []
    for message in request:
        for id in message.result_ids:
            if id in waiting:
                waiting.remove(id)
            else:
                yield "result", id
        if message.call_ids:
            waiting += message.call_ids
        elif waiting and not message.result_ids and not message.is_assistants:
            yield from (("call", id) for id in waiting)
            waiting = []
    yield from (("call", id) for id in waiting)


def _responses(transcript: Transcript) -> Iterator[tuple[int, int]]:
    messages, start = transcript.messages, 0
    for end, message in enumerate(messages, 1):
        if message.role is not Role.ASSISTANT:
            start = end
        elif end == len(messages) or not _continues(message, messages[end], transcript.format):
            yield start, end
            start = end


def _continues(before: Message, after: Message, format: str) -> bool:
    """Whether two messages belong to one response of the model."""
    if after.role is not Role.ASSISTANT:
        return False
    sources = {
        source
        for message in (before, after)
        for holder in (message, *message.content)
        for source in holder.extra
    }
    if any(
        q.splits_replies and (key in sources or q.module == format) for key, q in QUIRKS.items()
    ):
        return True
    # `decode` puts `$separate` on a message that is a new response, though it follows a call.
    is_separate = any(isinstance(it, dict) and it.get("$separate") for it in after.extra.values())
    is_thought = bool(before.content) and all(isinstance(p, Reasoning) for p in before.content)
    return (is_thought or bool(before.calls)) and not is_separate
