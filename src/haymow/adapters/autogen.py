"""A thread as the model context of an AutoGen agent. AutoGen is archived, so this is kept small."""

# The context and its client are two halves of one adapter.
# ruff: noqa: SLF001

import asyncio
import re
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from itertools import takewhile
from typing import Any, NoReturn

from haymow._extras import needs_extra
from haymow._frameworks.autogen import decode, decode_tools, encode, encode_output, encode_tools
from haymow.adapters import Run, offload
from haymow.host import Call
from haymow.messages import Message, Role, Usage
from haymow.threads import AsyncThread, Thread

with needs_extra("autogen"):
    from autogen_core.model_context import ChatCompletionContext, ChatCompletionContextState
    from autogen_core.models import AssistantMessage, CreateResult, LLMMessage, SystemMessage

__all__ = ["HaymowContext"]

# AutoGen does not say when a run stops. So the lock is freed when the run's task ends, or after
# this many seconds between two hooks, or in a tool.
_IDLE, _LONGEST_TOOL = 5, 300
_PLACEHOLDER = re.compile(r"\[[a-z_]+-[0-9a-f]{12}\]")
_NEEDS_CLIENT = (
    "This agent has a HaymowContext without its client, so its instructions would go unfiltered "
    "and its tools would get placeholders. Give it model_client=context.client(your_client)."
)


class HaymowContext(ChatCompletionContext):
    """A `ChatCompletionContext` that keeps its messages in a thread. Give each agent its own.

        context = HaymowContext(thread)
        AssistantAgent("helper", model_client=context.client(client), model_context=context)

    A run waits up to `wait` seconds for another on the same thread, and then raises `BusyError`.
    """

    def __init__(self, thread: Thread | AsyncThread, *, wait: float = 30.0) -> None:
        super().__init__()
        self._thread, self._wait, self._run = thread, wait, Run(thread, wait=wait)
        self._task: asyncio.Task[Any] | None = None  # That of the run which is under way.
        self._has_client = self._has_replied = self._has_new_input = False
        self._held: list[Message] = []  # A task's messages, while they may be history.
        self._since_reset: list[Message] | None = None
        self._shown: list[LLMMessage] = []
        self._uses_of_client = 0

    def client(self, client: Any) -> Any:
        """Wrap the agent's `ChatCompletionClient`, so that whole requests pass the component."""
        self._has_client = True
        return _Client(self, client)

    async def add_message(self, message: LLMMessage) -> None:
        [new] = await offload(decode, [message])
        if not self._has_replied and any(_PLACEHOLDER.search(it.arguments) for it in new.calls):
            raise ValueError(_NEEDS_CLIENT)
        self._has_replied = False
        if not self._has_client:
            await offload(self._store, Run(self._thread), [new])
            return
        await self._begin(is_input=_is_input(new))
        try:
            await offload(self._add, new)
        except BaseException:
            await self._end()
            raise
        if new.role is Role.ASSISTANT and not new.calls:
            await self._end()
        else:
            self._run.end(after=_LONGEST_TOOL if new.calls else _IDLE)

    async def get_messages(self) -> list[LLMMessage]:
        """The component's view."""
        await self._settle()
        self._shown = await offload(lambda: encode(self._view()))
        return _View(self._shown, lambda: self._uses_of_client)

    async def clear(self) -> None:
        """Show the model only what comes next, as a reset asks. The thread keeps its history."""
        await self._settle()
        self._since_reset = []

    async def save_state(self) -> Mapping[str, Any]:
        """The conversation, unfiltered, in the shape that AutoGen's own contexts load."""
        await self._settle()
        messages = await offload(self._kept)
        return await offload(lambda: _dump(self._history() if messages is None else messages))

    async def load_state(self, state: Mapping[str, Any]) -> None:
        """Go on from a saved conversation. The thread gains what it lacks, and loses nothing."""
        if "messages" not in state:  # AutoGen would read it as an empty history.
            raise ValueError(
                'This state has no "messages", so it is not what a context\'s save_state() '
                "returned. Load an agent's state with the agent's own load_state()."
            )
        await self._settle()
        await offload(self._load, decode(ChatCompletionContextState.model_validate(state).messages))

    def _to_config(self) -> NoReturn:
        raise NotImplementedError(
            "A HaymowContext holds an open thread, which a component config cannot describe. "
            "Build the agent in code, and use save_state() to move its messages."
        )

    async def _begin(self, *, is_input: bool = False) -> None:
        if is_input and self._task is None:  # The thread may have been deleted and begun again.
            self._run, self._has_new_input = Run(self._thread, wait=self._wait), False
        await self._run.abegin()
        if (task := asyncio.current_task()) and task is not self._task:
            self._forget_task()
            self._task = task
            task.add_done_callback(self._abandon)

    async def _settle(self) -> None:
        if self._held:
            await self._begin()
            try:
                await offload(self._store_held)
            finally:
                self._run.end(after=_IDLE)

    def _abandon(self, _task: object) -> None:
        self._task = None
        self._run.end(after=0)

    def _forget_task(self) -> None:
        if self._task:
            self._task.remove_done_callback(self._abandon)
        self._task = None

    async def _end(self) -> None:
        self._forget_task()
        await self._run.aend()

    def _add(self, message: Message) -> None:
        """An agent passes on a task one message at a time, and the first may be history."""
        words = message.model_copy(update={"extra": {}})
        may_be_history = self._since_reset is None and not (
            self._has_new_input or self._run.is_nested
        )
        if _is_input(message) and may_be_history and (self._held or self._is_known(words)):
            self._held.append(message)
        else:
            self._store_held()
            self._store(self._run, [message])
            self._has_new_input = message.role is Role.USER

    def _is_known(self, message: Message) -> bool:
        return self._run.has(message) or self._run.has(_as_answer(message))

    def _store_held(self) -> None:
        """Each of a task's messages comes as a user's. Those in the agent's name are answers."""
        held, self._held = self._held, []
        last_round = self._run.last_round() if len(held) > 1 else []
        names = {"assistant", *(_source(it) for it in last_round if it.role is Role.ASSISTANT)}
        read = [_as_answer(it) if _source(it) in names else it for it in held[:-1]] + held[-1:]
        unseen = set(map(id, self._run.unseen(read)))
        # Front ends call any agent "assistant", but so may a team, whose members are not this one.
        pairs = [pair for pair in zip(held, read, strict=True) if id(pair[1]) in unseen]
        if pairs:
            self._run.store([it if _source(it) == "assistant" else own for it, own in pairs])

    def _store(self, run: Run, messages: list[Message]) -> None:
        run.store(messages)
        if run.is_nested or self._since_reset is not None:
            self._since_reset = [*(self._since_reset or ()), *messages]

    def _history(self) -> list[Message]:
        return self._run.thread.history()

    def _view(self) -> list[Message]:
        if (kept := self._kept()) is None:
            return self._run.thread.messages()
        # A redactor adds its note to the first instruction, which is cut off here with it.
        return self._run.call(instructions="-", messages=kept).messages[1:]

    def _kept(self) -> list[Message] | None:
        """The messages since a reset, less those that were cleared or erased from the thread."""
        if self._since_reset and not self._run.is_nested:
            stored = set().union(*map(_words, self._history()))
            self._since_reset = [it for it in self._since_reset if _words(it) <= stored]
        return self._since_reset

    def _load(self, loaded: list[Message]) -> None:
        run, stored = Run(self._thread), _dump(self._history())["messages"]
        goes_on = _dump(loaded[: len(stored)])["messages"] == stored
        run.store(loaded[len(stored) :] if goes_on else run.unseen(loaded))
        self._since_reset = None if goes_on else loaded

    async def _call(
        self, messages: Sequence[LLMMessage], tools: Sequence[Any], output: Any
    ) -> Call:
        await self._begin()
        start = len(messages) - len(self._shown)
        is_view = bool(self._shown) and list(messages[max(start, 0) :]) == self._shown
        given = messages[:start] if is_view else messages
        instructions = list(takewhile(lambda it: isinstance(it, SystemMessage), given))
        is_view = is_view and len(instructions) == start
        return await offload(
            lambda: self._run.call(
                instructions=decode(instructions),
                tools=decode_tools(tools, output),
                messages=self._since_reset if is_view else decode(messages[len(instructions) :]),
            )
        )

    def _reply(self, call: Call, result: CreateResult) -> CreateResult:
        written = AssistantMessage(content=result.content, thought=result.thought, source="")
        counted = result.usage
        usage = Usage(counted.prompt_tokens, output_tokens=counted.completion_tokens)
        [shown] = encode(self._run.reply(call, decode([written]), usage))
        self._has_replied = True
        self._run.end(after=_IDLE)
        return result.model_copy(update={"content": shown.content, "thought": shown.thought})  # type: ignore[union-attr]


class _View(list[LLMMessage]):
    """A program may read it. An agent adds it to its instructions, and gets a `_Request`."""

    def __init__(self, messages: list[LLMMessage], uses: Callable[[], int]) -> None:
        super().__init__(messages)
        self._uses = uses

    def __radd__(self, instructions: list[LLMMessage]) -> Any:
        before = self._uses()
        return _Request([*instructions, *self], lambda: self._uses() > before)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class _Request(Sequence[LLMMessage]):
    """Unfiltered instructions, which cannot be read until the agent has used the wrapped client."""

    def __init__(self, messages: list[LLMMessage], is_open: Callable[[], bool]) -> None:
        self._messages, self._is_open = messages, is_open

    def __len__(self) -> int:
        return len(self._messages)

    def __getitem__(self, at: Any) -> Any:
        if not self._is_open():
            raise ValueError(_NEEDS_CLIENT)
        return self._messages[at]

    def __add__(self, more: list[LLMMessage]) -> "_Request":
        return _Request(self._messages + more, self._is_open)


class _Client:
    """A `ChatCompletionClient`, whose other members are those of the one that it wraps."""

    def __init__(self, context: HaymowContext, client: Any) -> None:
        self._context, self._client = context, client

    def __getattr__(self, name: str) -> Any:
        self._context._uses_of_client += 1  # An agent reads `model_info` first.
        return getattr(self._client, name)

    async def create(self, messages: Sequence[LLMMessage], **options: Any) -> Any:
        [result] = [it async for it in self._ask(messages, is_streamed=False, **options)]
        return result

    def create_stream(
        self, messages: Sequence[LLMMessage], **options: Any
    ) -> AsyncGenerator[str | CreateResult]:
        return self._ask(messages, is_streamed=True, **options)

    async def _ask(
        self, messages: Sequence[LLMMessage], is_streamed: bool, tools: Any = (), **options: Any
    ) -> AsyncGenerator[str | CreateResult]:
        context, output = self._context, options.get("json_output")
        context._uses_of_client += 1
        try:
            call = await context._call(list(messages), tools, output)
            while True:
                request, revealer = await offload(encode, call.messages), call.revealer()
                options["tools"] = encode_tools(call.tools, tools)
                if isinstance(output, type):
                    options["json_output"] = encode_output(call.tools, output)
                try:
                    if not is_streamed:
                        result = await self._client.create(request, **options)
                        break
                    async for result in self._client.create_stream(request, **options):
                        text = (
                            revealer.feed(result) if isinstance(result, str) else revealer.flush()
                        )
                        if text:
                            yield text
                    break
                except Exception as error:
                    call = await offload(context._run.retry, call, error)
            reply = context._reply(call, result)
        except BaseException:
            await context._end()
            raise
        yield reply


def _is_input(message: Message) -> bool:
    return message.role in (Role.USER, Role.SYSTEM)


def _source(message: Message) -> object:
    return message.extra.get("autogen", {}).get("source") or "user"


def _words(message: Message) -> set[str]:
    texts = [message.text, *(it.arguments for it in message.calls)]
    return {"".join(it.split()) for it in texts + [it.text for it in message.results]} - {""}


def _as_answer(message: Message) -> Message:
    return message.model_copy(update={"role": Role.ASSISTANT})


def _dump(messages: list[Message]) -> dict[str, Any]:
    return ChatCompletionContextState(messages=encode(messages)).model_dump()
