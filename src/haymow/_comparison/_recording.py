"""A recorded conversation: where the model was called, and what it needed each time."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from _haymow_wire.quirks import QUIRKS
from haymow._comparison._text import arguments_of, lines_in, names_in, text_of
from haymow._comparison._tokenizers import Tokenizer, parts_without_text
from haymow._transcripts import Comparable, RecordedCall, Transcript, without_preamble
from haymow.messages import Message, Reasoning, Role, Text, Tool, Tools

_START_OF_TASK = 200
_SHORTEST_TASK = 12  # In bytes. Anything shorter may be a greeting or a "yes" in any language.
# A greeting, thanks or an agreement has no words but these.
_is_small_talk = re.compile(
    r"(?i)(?:\W*+(?:hi|hello|hey|there|good|morning|afternoon|evening|how|are|you|doing|today"
    r"|thanks?|bye|that|this|it|is|was|s|all|i|me|need(?:ed)?|so|very|much|a|lot|for|the|your?|help"
    r"|yes|yeah|yep|ok|okay|sure|great|fine|perfect|sounds|looks|please|go|ahead|on|and|do|to|way"
    r"|can|plan|proceed|continue)\b)*+\W*+"
).fullmatch

# Puts back the values that a redactor hid in a text, as it would for the model's tool calls.
Reveal = Callable[[str], str]


class Measured(Comparable):
    """A message, measured once however many requests hold it."""

    def __init__(self, message: Message, tokenizer: Tokenizer, task: str, reveal: Reveal) -> None:
        super().__init__(message)
        self.text = text_of(message)
        self.tokens = tokenizer.tokens(message, self.text)
        self._revealed = reveal(self.text)
        self.has_task = task in self._revealed
        self.as_sent = (self.text, *parts_without_text(message.content))
        """What has to be the same for a prompt cache to hit."""
        self.call_ids = [call.id for call in message.calls]
        self.result_ids = [result.call_id for result in message.results]
        self.is_assistants = message.role is Role.ASSISTANT

    @cached_property
    def names(self) -> frozenset[str]:
        return names_in(self._revealed)

    @cached_property
    def lines(self) -> frozenset[str]:
        return lines_in(self._revealed)


class Call(NamedTuple):
    """One call of the model, whose response is the messages from `start` up to `end`."""

    start: int
    end: int
    names: frozenset[str]
    """The names in the response's tool calls that occur earlier in the conversation."""
    lines: frozenset[str]
    new: range
    """The messages that came since the request before. Instructions are not among them."""
    instructions: Sequence[Message]
    tools: Sequence[Tool]
    head: list[Measured]
    """Those two, as they open the request."""
    time: float
    """As recorded, or 0."""
    is_after_pause: bool
    """Whether the cache has expired since the call before."""
    reported_tokens: int
    needs_task: bool
    """Whether the task has been given by now."""


class Recording:
    def __init__(self, transcript: Transcript, tokenizer: Tokenizer, cache_ttl: float) -> None:
        self.transcript = transcript
        self._tokenizer = tokenizer
        self._measured: dict[Message, Measured] = {}
        self._task_at, self._task = _find_task(transcript.messages)
        self.history = list(map(self.measure, transcript.messages))
        self.calls = list(self._find_calls(cache_ttl))
        self.unpaired = set(unpaired(self.history))
        """The calls and results that the recording left unpaired. No policy is blamed."""

    def measure(self, message: Message, reveal: Reveal = str) -> Measured:
        if (found := self._measured.get(message)) is None:
            found = Measured(message, self._tokenizer, self._task, reveal)
            self._measured[message] = found
        return found

    def _find_calls(self, cache_ttl: float) -> Iterator[Call]:
        transcript, messages = self.transcript, self.transcript.messages
        instructions, tools = tuple(messages[: transcript.instructions]), transcript.tools
        head, last_time = self._head(instructions, tools), 0.0
        names: set[str] = set()
        lines: set[str] = set()
        seen = 0
        for start, end in _responses(self.transcript):
            for earlier in self.history[seen:start]:
                names |= earlier.names
                lines |= earlier.lines
            new, seen = range(max(seen, transcript.instructions), start), start
            known = [transcript.calls.get(at, RecordedCall()) for at in range(start, end)]
            if (beside := known[-1].beside) and beside != (instructions, tools):
                instructions, tools = beside
                head = self._head(instructions, tools)
            time = next((it.time for it in known if it.time), 0)
            used = "\n".join(map(arguments_of, messages[start:end]))
            yield Call(
                start,
                end,
                names_in(used) & names,
                lines_in(used) & lines,
                new,
                instructions,
                tools,
                head,
                time,
                is_after_pause=bool(last_time and cache_ttl) and time - last_time > cache_ttl,
                reported_tokens=max(it.input_tokens for it in known),
                needs_task=start > self._task_at,
            )
            last_time = time or last_time

    def _head(self, instructions: Sequence[Message], tools: Sequence[Tool]) -> list[Measured]:
        return list(map(self.measure, [*definitions(tools), *instructions]))


def definitions(tools: Sequence[Tool]) -> list[Message]:
    """The tools as a message. Providers cache them ahead of the instructions."""
    return [Message.system(Tools(tools=tools))] if tools else []


def _find_task(messages: Sequence[Message]) -> tuple[int, str]:
    """The place and the start of the request that set the agent to work.

    That is the first one of substance before its first tool call. Later ones often only answer
    the agent's questions.
    """
    said: list[tuple[int, str]] = []
    asked: list[tuple[int, str]] = []
    for at, message in enumerate(messages):
        if message.calls and asked:
            break
        for part in message.content if message.role is Role.USER and not message.results else ():
            if isinstance(part, Text) and (text := without_preamble(part.text)[:_START_OF_TASK]):
                is_small_talk = _is_small_talk(text)
                (said if is_small_talk else asked).append((at, text))
                if not is_small_talk:
                    break
    substantial = [it for it in asked if len(it[1].encode()) >= _SHORTEST_TASK]
    return (substantial or asked or said or [(len(messages), "")])[0]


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
