"""One request to a model, streamed or not."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any
from uuid import uuid4

from pydantic_ai import UnexpectedModelBehavior
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.messages import (
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
)
from pydantic_ai.models import Model, ModelRequestParameters

from haymow._frameworks.pydantic_ai import decode, encode, usage, with_caching
from haymow._offload import offload
from haymow.messages import Message, Part, ToolCall, Usage


async def ask(
    model: Model,
    messages: Sequence[Message],
    parameters: ModelRequestParameters,
    on_text: Callable[[str], Awaitable[None]] | None,
    on_spent: Callable[[ModelResponse], None],
) -> tuple[Message, Usage | None]:
    """Return the model's reply. `on_spent` gets the response even if its stream broke off."""
    # `prepare_messages` fits a history to the provider. A direct request does not call it.
    request = await offload(lambda: model.prepare_messages(encode(messages), parameters))
    # This call already has a span. With a second, its tokens would be counted twice.
    options: dict[str, Any] = {
        "model_settings": with_caching(model, None),
        "model_request_parameters": parameters,
        "instrument": False,
    }
    if on_text is None:
        on_spent(response := await model_request(model, request, **options))
    else:
        async with model_request_stream(model, request, **options) as stream:
            try:
                async for event in stream:
                    if text := _text_of(event):
                        await on_text(text)
            finally:
                on_spent(response := stream.get())
    if flaw := _flaw(response):
        raise UnexpectedModelBehavior(
            f"The reply of {model.model_name} {flaw}, so it was not stored. "
            "Run the agent without an input to ask again."
        )
    return with_call_ids(decode([response])[0]), usage(response)


def _flaw(response: ModelResponse) -> str | None:
    if response.state != "complete":
        return f"is {response.state}"
    stopped = response.finish_reason in ("length", "content_filter", "error")
    if stopped and not (response.text or response.tool_calls or response.files):
        return f"was stopped with no answer (finish reason: {response.finish_reason})"
    return None


def _text_of(event: object) -> str:
    match event:
        case PartStartEvent(part=TextPart(content=text)):
            return text
        case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
            return text
    return ""


def with_call_ids(reply: Message) -> Message:
    """Give each call a unique id, so that a resumed turn can tell which calls were answered."""
    taken = {""}
    parts: list[Part] = []
    for part in reply.content:
        if isinstance(part, ToolCall):
            if part.id in taken:
                part = part.model_copy(update={"id": f"call_{uuid4().hex}"})
            taken.add(part.id)
        parts.append(part)
    return reply if tuple(parts) == reply.content else reply.model_copy(update={"content": parts})
