"""A pydantic-ai model whose replies have hidden values put back, streamed or not."""

import dataclasses
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from haymow._extras import needs_extra
from haymow._frameworks.pydantic_ai import decode, usage
from haymow.adapters import Run
from haymow.errors import WithheldError
from haymow.host import Call
from haymow.messages import Message, ToolCall

with needs_extra("pydantic-ai"):
    from pydantic_ai import messages as ai
    from pydantic_ai.models import Model
    from pydantic_ai.models.wrapper import WrapperModel

_HALF_A_PLACEHOLDER = re.compile(r"\[[a-z_]+(-[0-9a-f]*)?\Z")


class RevealingModel(WrapperModel):
    def __init__(self, model: Model, run: Run, call: Call) -> None:
        super().__init__(model)
        self._run, self._call = run, call
        self._written: list[tuple[Any, Any]] = []

    async def request(self, messages: list[Any], *args: Any, **options: Any) -> ai.ModelResponse:
        response = await self.wrapped.request(self._as_written(messages), *args, **options)
        return self._take(response)

    @asynccontextmanager
    async def request_stream(
        self, messages: list[Any], *args: Any, **options: Any
    ) -> AsyncGenerator[Any]:
        request = self._as_written(messages)
        async with self.wrapped.request_stream(request, *args, **options) as stream:
            yield _RevealingStream(stream, self._call)
            self._take(stream.get())

    def _take(self, response: ai.ModelResponse) -> ai.ModelResponse:
        self._run.reply(self._call, decode([response]), usage(response))
        parts = [_revealed(self._call, part) for part in response.parts]
        self._written += zip(parts, response.parts, strict=True)
        return dataclasses.replace(response, parts=parts)

    def _as_written(self, messages: list[Any]) -> list[Any]:
        """A reply that the provider paused is sent back to it, and must not have the values."""
        if not (self._written and isinstance(last := messages[-1], ai.ModelResponse)):
            return messages
        parts = [next((own for it, own in self._written if it == p), p) for p in last.parts]
        return [*messages[:-1], dataclasses.replace(last, parts=parts)]


class _RevealingStream:
    """A `StreamedResponse`, whose other members are those of the one that it wraps."""

    def __init__(self, stream: Any, call: Call) -> None:
        vars(self).update(stream=stream, call=call, events=_revealed_events(stream, call))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self.stream, name, value)

    def __aiter__(self) -> Any:
        return self.events

    def get(self) -> Any:
        response, parts = self.stream.get(), []
        is_streaming = response.state == "incomplete"
        for part in response.parts:
            is_growing = is_streaming and part is response.parts[-1]
            try:
                parts.append((_revealed_so_far if is_growing else _revealed)(self.call, part))
            except WithheldError:  # The events raise it. Till then, an output needs its call.
                if is_streaming:
                    parts.append(dataclasses.replace(part, args=None))
        return dataclasses.replace(response, parts=parts)


async def _revealed_events(stream: Any, call: Call) -> AsyncIterator[Any]:
    revealer = call.revealer()
    async for event in stream:
        match event:
            case ai.PartStartEvent(part=ai.TextPart() as part):
                part = dataclasses.replace(part, content=revealer.feed(part.content))
                yield dataclasses.replace(event, part=part)
            case ai.PartDeltaEvent(delta=ai.TextPartDelta() as delta):
                text = revealer.feed(delta.content_delta)
                yield dataclasses.replace(
                    event, delta=dataclasses.replace(delta, content_delta=text)
                )
            case ai.PartEndEvent():
                if rest := revealer.flush():
                    yield ai.PartDeltaEvent(index=event.index, delta=ai.TextPartDelta(rest))
                yield dataclasses.replace(event, part=_revealed(call, event.part))
            case _:
                yield event


def _revealed_so_far(call: Call, part: Any) -> Any:
    """Hold back half a placeholder. `stream_text` adds the events' text to that of a snapshot."""
    if isinstance(part, ai.TextPart):
        return dataclasses.replace(part, content=call.revealer().feed(part.content))
    if isinstance(part, ai.ToolCallPart) and isinstance(part.args, str):
        part = dataclasses.replace(part, args=_HALF_A_PLACEHOLDER.sub("", part.args))
    return _revealed(call, part)


def _revealed(call: Call, part: Any) -> Any:
    if isinstance(part, ai.TextPart):
        text = "".join(call.reveal([part.content]))
        return part if text == part.content else dataclasses.replace(part, content=text)
    if isinstance(part, ai.ToolCallPart) and part.args:
        written = ToolCall(name=part.tool_name, arguments=part.args_as_json_str())
        [shown] = call.revealed(Message.assistant(written))[0].calls
        if shown != written:
            revealed = dataclasses.replace(part, args=shown.arguments)
            is_text = isinstance(part.args, str)
            return revealed if is_text else dataclasses.replace(part, args=revealed.args_as_dict())
    return part
