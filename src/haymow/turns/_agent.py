"""`Agent`, which holds a model, its tools and its middleware, and runs turns with them."""

import asyncio
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

from opentelemetry import trace
from pydantic_ai.models import Model, infer_model

from haymow._runs import AnyThread, Run
from haymow.errors import MessageError
from haymow.messages import Message, MessageLike, as_message, as_messages
from haymow.threads import AsyncThread, Thread
from haymow.turns._loop import AgentSettings, Loop
from haymow.turns._prices import Price, Prices
from haymow.turns._provenance import in_event_loop
from haymow.turns._tools import FunctionTool, WorkspaceTool, tool, tool_definition
from haymow.turns._turn import Middleware, Turn
from haymow.workspaces import Handler, Instance, definition_of, thread_as_opened

_Input: TypeAlias = str | MessageLike | Sequence[MessageLike] | None


class Agent:
    """Answers on a thread or a workspace's instance. It holds no conversation, so share it.

    `model` is a pydantic-ai model or its name. The first of `middleware` is the outermost.
    `principal` is who it acts for when a message names nobody. `prices` maps a model's name to
    `{"input_mtok": ..., "output_mtok": ...}`, in dollars for a million tokens. One turn may take
    `max_rounds` replies of the model and `timeout` seconds; None means no timeout.
    """

    def __init__(
        self,
        model: Model | str,
        *,
        name: str | None = None,
        instructions: str | None = None,
        tools: Iterable[Callable[..., Any]] = (),
        middleware: Iterable[Middleware] = (),
        principal: str | None = None,
        prices: Mapping[str, Price] | None = None,
        max_rounds: int = 10,
        timeout: float | None = 600.0,
        tracer_provider: trace.TracerProvider | None = None,
    ) -> None:
        if not isinstance(model, Model | str):
            raise TypeError(f"model must be a pydantic-ai model or its name, not {model!r}.")
        if not isinstance(max_rounds, int) or max_rounds < 1:
            raise ValueError(f"max_rounds must be a whole number, 1 or more, not {max_rounds!r}.")
        if not (timeout is None or (isinstance(timeout, int | float) and timeout > 0)):
            raise ValueError(f"timeout must be seconds above 0, or None, not {timeout!r}.")
        texts = {"name": name, "instructions": instructions, "principal": principal}
        for option, text in texts.items():
            if not (text is None or isinstance(text, str)):
                raise TypeError(f"{option} must be a string, not {type(text).__name__}.")
        for option, several in {"tools": tools, "middleware": middleware}.items():
            if not isinstance(several, Iterable):
                raise TypeError(f"{option} must be a list of functions, not {several!r}.")
        middleware = tuple(middleware)
        for each in middleware:
            if not callable(each):
                raise TypeError(f"Middleware is an async function(turn, call_next), not {each!r}.")
        self._tools = _by_name(t if isinstance(t, FunctionTool) else tool(t) for t in tools)
        self._settings = AgentSettings(
            name=name,
            instructions=instructions,
            middleware=middleware,
            principal=principal,
            prices=Prices(prices or {}),
            max_rounds=max_rounds,
            timeout=timeout,
            model=infer_model(model),
            tracer=trace.get_tracer("haymow", tracer_provider=tracer_provider),
        )

    async def run(
        self,
        target: AnyThread | Instance[Any, Any],
        input: _Input = None,
        *,
        principal: str | None = None,
        on_chunk: Callable[[str], object] | None = None,
    ) -> Turn:
        """Store the input as sent by `principal`, and call the model and tools until it answers.

        Without an input, it goes on from where the history ends. `on_chunk`, sync or async, is
        given the model's text as it comes. It first waits for any other run on the same
        thread, in any process.
        """
        if not isinstance(target, Thread | AsyncThread | Instance):
            raise TypeError(
                f"An agent runs on a Thread or a workspace's instance, not {target!r}. "
                "Get one from threads.open(...) or workspace.open(...)."
            )
        if not (on_chunk is None or callable(on_chunk)):
            raise TypeError(f"on_chunk must be a function, not {on_chunk!r}.")
        tools = self._tools
        if isinstance(target, Instance):
            workspace = definition_of(target)
            handlers = [*workspace.actions.values(), *workspace.outputs.values()]
            tools = _by_name([*tools.values(), *map(_workspace_tool, handlers)])
        messages = _as_input(input, principal)
        thread = await thread_as_opened(target) if isinstance(target, Instance) else target
        async with Run(thread, wait=math.inf) as run:
            if run.is_nested:
                raise RuntimeError(
                    f"A turn on {thread.id!r} started another on the same thread, which would wait "
                    "for it. Run the inner agent on a thread of its own, as turn.thread.fork() is."
                )
            with run.calling_out():
                return await Loop(self._settings, run, target, tools, on_chunk).run(messages)

    def run_sync(
        self,
        target: AnyThread | Instance[Any, Any],
        input: _Input = None,
        *,
        principal: str | None = None,
        on_chunk: Callable[[str], object] | None = None,
    ) -> Turn:
        """Run a turn as `run` does, from code that has no event loop."""
        if in_event_loop():
            raise RuntimeError("run_sync() would block the running event loop. Await run() here.")

        async def run() -> Turn:
            # The model's connections die with this event loop, so it is opened and closed here.
            async with self._settings.model:
                return await self.run(target, input, principal=principal, on_chunk=on_chunk)

        # With a factory, the runner leaves the caller's current event loop as it is.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(run())


@lru_cache(maxsize=1024)  # A schema takes milliseconds to build.
def _workspace_tool(handler: Handler) -> FunctionTool:
    return WorkspaceTool(handler.function, handler.name, handler.labels)


def _by_name(tools: Iterable[FunctionTool]) -> dict[str, FunctionTool]:
    named: dict[str, FunctionTool] = {}
    for each in tools:
        if each.name in named:
            raise ValueError(
                f"Two tools or actions are named {each.name!r}. Pass one another name as name=."
            )
        tool_definition(each)  # A tool with no schema fails now, before anything is stored.
        named[each.name] = each
    return named


def _as_input(input: _Input, principal: str | None) -> list[Message]:
    if input is None:
        messages = []
    elif isinstance(input, str):
        messages = [Message.user(input)]
    elif isinstance(input, Message | Mapping):
        messages = [as_message(input)]
    elif isinstance(input, list | tuple):
        messages = as_messages(input)
    else:
        raise MessageError(
            f"An input is a string, a Message or a list of messages, not {type(input).__name__}. "
            "Wrap parts in Message.user(...)."
        )
    if principal is None:
        return messages
    if not messages:
        raise ValueError(
            "principal says who sent the input, and there is none. A resumed turn acts for the "
            "sender of the stored message: pass principal to instance.send() instead."
        )
    return [message.model_copy(update={"principal": principal}) for message in messages]
