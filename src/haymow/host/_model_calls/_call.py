"""The object that sees a whole request, and its reply."""

from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, overload

from _haymow_wire import calls
from haymow._terminal import printable
from haymow.errors import ContextError, HaymowError
from haymow.host._marks import call_mark, escaped, shown, stored_reply, unmarked
from haymow.host._model_calls._request import Request
from haymow.host._model_calls._revealing import HiddenValues, Revealer, RevealRules
from haymow.host._model_calls._spans import CallSpan
from haymow.host._runtime import LastCall, Reading, Stage
from haymow.messages import Message, MessageLike, Role, Tool, Tools, Usage, as_messages

Reply = Message | Iterable[MessageLike]

_MOST_REFUSALS = 8
_LARGEST_COUNT = 10**12
_LONGEST_MODEL = 200


class Conversation(Protocol):
    """A context or a thread, for the length of one call. It remembers where it was last read."""

    stage: Stage
    rules: RevealRules
    id: str | None

    def secret(self) -> str:
        """What its placeholders follow from."""

    def read(self, request: Request | None) -> Reading:
        """Put the request in force, have any questions answered, and read."""

    def is_lost(self, stand_in: str) -> bool:
        """Whether a placeholder, or `[erased]`, took the place of a value that it does not have."""

    def refuse(self, mark: calls.Refused) -> None: ...

    def finish(self, replies: list[Message], end: calls.End) -> None:
        """Store both in one write. `end` lacks the fields that only a store needs."""


@dataclass(frozen=True)
class _Plan:
    conversation: Conversation
    request: Request
    reshaped: list[Message] | None
    refusals: tuple[calls.Refused, ...] = ()


class Call:
    """One call of a model. Send `messages` and `tools`, and give the reply to `finish`.

    `tokens` is what the provider is expected to count, or None if the policy does not say.
    """

    def __init__(self, plan: _Plan) -> None:
        self._plan, self._span, self._is_over = plan, CallSpan(), False
        conversation = plan.conversation
        reading = own = conversation.read(plan.request if plan.reshaped is None else None)
        if plan.reshaped is not None:
            reading = _read_apart(plan, own)
        self._own_values = own.hidden
        if reading.problem:
            cause = printable(reading.problem)
            raise _failure(
                conversation.stage, f"cannot make this request. {cause}", reading.problem
            )
        instructions, self.tools = _instructions_and_tools(reading.view, plan)
        self.messages = instructions + shown(reading.view)
        self.tokens = reading.size.tokens if reading.size else None
        self._size = reading.size or calls.Size()
        self._hidden = HiddenValues(
            reading.hidden, conversation.rules, [*self.messages], self.tools, conversation.is_lost
        )

    def finish(self, reply: Reply, *, usage: Usage | None = None) -> list[Message]:
        """Store the reply and a record of the call. Return the reply with hidden values put back.

        Raises `WithheldError`, and stores nothing, if a tool would get a value that it may not.
        """
        self._check_open()
        if not isinstance(usage, Usage | None):
            raise TypeError(
                f"usage must be a haymow.Usage, not a {type(usage).__name__}. Get one with your"
                " format's usage(response)."
            )
        stage, written = self._plan.conversation.stage, escaped(_as_reply(reply))
        rows = revealed = list(map(self._hidden.message, written))
        if redactors := stage.redactors_identity:
            rows = list(map(partial(self._row, redactors), written, revealed))
        counted = usage or Usage(0)
        end = calls.End(
            time=self._plan.request.now(),
            estimate=self._size.estimate,
            input_tokens=_count(counted.input_tokens),
            cached_tokens=_count(counted.cached_tokens),
            output_tokens=_count(counted.output_tokens),
            edits=self._size.edits,
            stack=stage.view_identity,
            model=str(counted.model or "")[:_LONGEST_MODEL],
        )
        self._plan.conversation.finish(rows, end)
        self._end("finished", end if usage else None)
        return shown(revealed)

    def _row(self, redactors: str, written: Message, revealed: Message) -> Message:
        """Only the model's own words are spared the redactors, and only if they hold no value."""
        if written.role is not Role.ASSISTANT:
            return revealed
        written = self._hidden.hidden_again(written)
        learnt = (
            self._hidden.used_in(written, beyond=self._own_values) if self._plan.reshaped else []
        )
        return stored_reply(written, revealed, redactors, learnt)

    def too_long(self) -> "Call":
        """The provider refused this call for its size. Return a smaller one.

        Raises `ContextError` once there is none, so a loop that retries comes to an end.
        """
        self._check_open()
        plan, stage = self._plan, self._plan.conversation.stage
        self._end("too long", None)
        if self.tokens is None:
            raise _failure(stage, "knows nothing of calls, so it cannot make a smaller request.")
        if len(plan.refusals) < _MOST_REFUSALS:
            refusal = calls.Refused(plan.request.now(), self._size.estimate)
            if plan.reshaped is None:
                plan.conversation.refuse(refusal)
            smaller = Call(replace(plan, refusals=(*plan.refusals, refusal)))
            if smaller._size.estimate < self._size.estimate:
                return smaller
        raise _failure(
            stage,
            f"can make no smaller request than this one of about {self.tokens:,} tokens, which was"
            " refused as too long. Send fewer instructions and tools, ask for a shorter reply, or"
            " use a model with a larger context.",
        )

    @overload
    def reveal(self, chunks: AsyncIterable[str]) -> AsyncIterator[str]: ...
    @overload
    def reveal(self, chunks: Iterable[str]) -> Iterator[str]: ...
    def reveal(self, chunks: Iterable[str] | AsyncIterable[str]) -> Any:
        """A reply's streamed text, with hidden values put back."""
        if isinstance(chunks, AsyncIterable):
            return _arevealing(chunks, self.revealer())
        return _revealing(chunks, self.revealer())

    def revealer(self) -> Revealer:
        """`reveal`, for text that is handed to you one event at a time."""
        return self._hidden.revealer()

    def revealed(self, reply: Reply) -> list[Message]:
        """What `finish` would return or raise. It stores nothing."""
        return list(map(self._hidden.message, _as_reply(reply)))

    def _check_open(self) -> None:
        if self._is_over:
            raise HaymowError(
                "This call is over: it was finished, or too_long() replaced it. Make a new one."
            )

    def _end(self, outcome: str, counted: calls.End | None) -> None:
        self._is_over, conversation = True, self._plan.conversation
        self._span.end(
            {
                "gen_ai.conversation.id": conversation.id,
                "gen_ai.response.model": (counted and counted.model) or None,
                "haymow.outcome": outcome,
                "haymow.stack": conversation.stage.view_identity,
                "haymow.messages": len(self.messages),
                "haymow.tools": len(self.tools),
                "haymow.edits": self._size.edits,
                "haymow.expected_tokens": self.tokens,
                # Not under `gen_ai.usage`, where they would be added to the client's own span's.
                "haymow.input_tokens": counted.input_tokens if counted else None,
                "haymow.cached_tokens": counted.cached_tokens if counted else None,
                "haymow.output_tokens": counted.output_tokens if counted else None,
            }
        )


class AsyncCall:
    """A `Call` whose `finish` and `too_long` are awaited."""

    def __init__(self, call: Call, run: Callable[[Callable[[], Any]], Awaitable[Any]]) -> None:
        self._call, self._run = call, run
        self.messages, self.tools, self.tokens = call.messages, call.tools, call.tokens
        self.reveal, self.revealer, self.revealed = call.reveal, call.revealer, call.revealed

    async def finish(self, reply: Reply, *, usage: Usage | None = None) -> list[Message]:
        revealed: list[Message] = await self._run(partial(self._call.finish, reply, usage=usage))
        return revealed

    async def too_long(self) -> "AsyncCall":
        return AsyncCall(await self._run(self._call.too_long), self._run)


def begin_call(
    conversation: Conversation, request: Request, messages: Iterable[MessageLike] | None
) -> Call:
    reshaped = None if messages is None else escaped(as_messages(messages))
    return Call(_Plan(conversation, request, reshaped))


def _read_apart(plan: _Plan, own: Reading) -> Reading:
    """Pass a request that something else has shaped through a new instance of the same stack."""
    conversation = plan.conversation
    last = own.last_call
    counted = calls.End(last.time, last.estimate, last.input_tokens, stack="-", model=last.model)
    context = conversation.stage.open(conversation.secret())
    try:
        context.know_hidden(own.hidden)
        context.extend([*plan.request.opening(LastCall()), call_mark(counted)])
        context.extend([*(plan.reshaped or ()), *map(call_mark, plan.refusals)])
        context.skip_edits()
        reading = context.read()
        if reading.problem:  # As in `read_for`, the policy may yet make room.
            context.extend([call_mark(calls.Begin(last.time))])
            context.skip_edits()
            reading = context.read()
    finally:
        context.discard()
    edits = own.size.edits if own.size else 0
    return reading._replace(size=reading.size and reading.size._replace(edits=edits))


def _instructions_and_tools(view: list[Message], plan: _Plan) -> tuple[list[Message], list[Tool]]:
    """As they have come out of the filters."""
    instructions: dict[int, Message] = {}
    definitions: Message | None = None
    for message in view:
        mark = calls.mark_in(message.labels) if message.labels and message.content else None
        if isinstance(mark, calls.Instructions):
            instructions[mark.number] = unmarked(message)
        elif isinstance(mark, calls.Definitions):
            definitions = message
    lacks_instructions = len(instructions) < len(plan.request.instructions)
    if lacks_instructions or (plan.request.tools and definitions is None):
        stage = plan.conversation.stage
        raise ContextError(
            f"A filter of {stage.stack_name} dropped the call's"
            f" {'instructions' if lacks_instructions else 'tools'}, or their labels. It may change"
            " such a message, and must pass it on.",
            component=stage.name,
        )
    parts = definitions.content if definitions else ()
    tools = [tool for part in parts if isinstance(part, Tools) for tool in part.tools]
    tools = list(map(plan.request.credentials.returned_to, tools))
    return [instructions[number] for number in sorted(instructions)], tools


def _failure(stage: Stage, text: str, data: str = "") -> ContextError:
    name = stage.stack[-1].name
    return ContextError(f"{name} {text}", data=data, component=name)


def _as_reply(reply: Reply) -> list[Message]:
    return [reply] if isinstance(reply, Message) else as_messages(reply)


def _count(value: object) -> int:
    """A count that cannot be one is stored as unknown, since the reply matters more."""
    return int(value) if isinstance(value, int | float) and 0 < value < _LARGEST_COUNT else 0


def _revealing(chunks: Iterable[str], revealer: Revealer) -> Iterator[str]:
    yield from filter(None, map(revealer.feed, chunks))
    if rest := revealer.flush():
        yield rest


async def _arevealing(chunks: AsyncIterable[str], revealer: Revealer) -> AsyncIterator[str]:
    async for chunk in chunks:
        if text := revealer.feed(chunk):
            yield text
    if rest := revealer.flush():
        yield rest
