"""One request of a LangChain agent as a `Call`.

Values are put back by a callback, which sees whichever model other middleware chooses. It comes
before the others, so streams, later middleware and structured output all get the real values.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from haymow._extras import needs_extra
from haymow._frameworks.langchain import decode, decode_tools, encode, encode_tools, usage
from haymow.adapters import Run, offload
from haymow.host import Call
from haymow.messages import Message

with needs_extra("langchain"):
    from langchain.agents.middleware import ModelRequest, ModelResponse
    from langchain_core.callbacks import BaseCallbackHandler
    from langchain_core.messages import AIMessage, BaseMessage
    from langchain_core.runnables.config import var_child_runnable_config
    from langgraph.config import get_config

    from haymow.adapters._langchain_output import Output


class Attempt(BaseCallbackHandler):
    """One try at a request. Send `request` within `watching`, and give the response to `finish`."""

    run_inline = raise_error = True

    def __init__(self, run: Run, call: Call, given: ModelRequest[Any]) -> None:
        self._run, self.call = run, call
        count = len(instructions_of(given))
        self._output = Output(given, call.tools)
        self.request = self._output.put_in(_with_caching(given)).override(
            system_message=encode(call.messages[:1])[0] if count else None,
            messages=encode(call.messages[count:]),
            tools=encode_tools(call.tools, given.tools),
        )
        self._revealers = defaultdict[object, Any](call.revealer)
        self._streamed: dict[UUID, Any] = {}
        self._text_blocks: dict[UUID, dict[str, Any]] = {}
        self._written: list[Message] = []

    @contextmanager
    def watching(self) -> Iterator[None]:
        config = get_config()
        manager: Any = config["callbacks"].copy()  # type: ignore[union-attr]
        manager.handlers = [self, *manager.handlers]
        manager.inheritable_handlers = [self, *manager.inheritable_handlers]
        token = var_child_runnable_config.set({**config, "callbacks": manager})
        try:
            with self._run.calling_out():
                yield
        finally:
            var_child_runnable_config.reset(token)

    def finish(self, response: ModelResponse[Any]) -> None:
        for reply in response.result[:1]:
            if isinstance(reply, AIMessage):
                self._run.reply(self.call, self._written or self._reveal(reply), usage(reply))

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], **details: Any
    ) -> Any:
        if added := self._added(messages, details):
            self._check(added)

    def _added(self, prompts: list[list[BaseMessage]], details: dict[str, Any]) -> list[str]:
        """Return the texts and the tools that later middleware has added to the request."""
        sent = {it.text for it in [self.request.system_message, *self.request.messages] if it}
        texts = [it.text for prompt in prompts for it in prompt if it.text and it.text not in sent]
        options = details.get("invocation_params") or {}
        tools = decode_tools(options.get("tools") or ())
        names = {it.name for it in self.call.tools} | self._output.unchanged_names
        added = [it.model_dump() for it in tools if it.name not in names]
        added += self._output.to_check(options)
        return texts + [json.dumps(it, ensure_ascii=False) for it in added]

    def _check(self, added: list[str]) -> None:
        """Refuse text that later middleware has added, if the filters would have changed it."""
        filtered = self._run.call(instructions=list(map(Message.system, added)), messages=[])
        if not all(text in it.text for text, it in zip(added, filtered.messages, strict=False)):
            raise ValueError(
                "Middleware that is listed after HaymowMiddleware has added to the request, or "
                "changed its model, so that it holds what the component would hide. Nothing was "
                "sent. List it before HaymowMiddleware."
            )

    def on_llm_new_token(self, *_: Any, run_id: UUID, chunk: Any = None, **_details: Any) -> None:
        if chunk is None:
            return
        message, revealer = chunk.message, self._revealers[run_id]
        as_written = message.model_copy(deep=True)
        self._streamed.setdefault(run_id, []).append(as_written)
        is_last = message.chunk_position == "last"
        if isinstance(message.content, str) and run_id not in self._text_blocks:
            message.content = revealer.feed(message.content) + (revealer.flush() if is_last else "")
            return
        blocks = message.content if isinstance(message.content, list) else []
        for block in filter(_is_text, blocks):
            block["text"] = revealer.feed(block["text"])
            self._text_blocks[run_id] = {"type": "text", "index": block.get("index", 0)}
        if (is_last or not all(map(_is_text, blocks))) and (rest := revealer.flush()):
            message.content = [{**self._text_blocks[run_id], "text": rest}, *blocks]

    def on_stream_event(self, event: Any, *, run_id: UUID, **_: Any) -> None:
        """This is how `stream_events(version="v3")` streams. A block's end has its whole text."""
        delta, block = event.get("delta") or {}, event.get("content") or {}
        if delta.get("type") == "text-delta":
            text = self._revealers[run_id, event["index"]].feed(delta["text"])
            event["delta"] = {**delta, "text": text}
        elif event["event"] == "content-block-finish" and _is_text(block):
            event["content"] = {**block, "text": "".join(self.call.reveal([block["text"]]))}

    def on_llm_end(self, response: Any, *, run_id: UUID, **_: Any) -> None:
        reply = getattr(response.generations[0][0], "message", None)
        if isinstance(reply, AIMessage):
            if chunks := self._streamed.pop(run_id, None):
                reply.content = (chunks[0] + chunks[1:]).content
            self._written = self._reveal(reply)

    def _reveal(self, reply: AIMessage) -> list[Message]:
        """Put values back in a reply, and return it as the model wrote it."""
        written = decode([reply])
        if (revealed := self.call.revealed(written)) != written:
            [shown] = encode(revealed)
            reply.content, reply.tool_calls = shown.content, shown.tool_calls
            reply.invalid_tool_calls = shown.invalid_tool_calls
            for stale in "tool_calls", "function_call", "parsed":
                reply.additional_kwargs.pop(stale, None)
        return written


class AsyncAttempt(Attempt):
    async def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], **details: Any
    ) -> None:
        if added := self._added(messages, details):
            await offload(self._check, added)


def instructions_of(request: ModelRequest[Any]) -> list[Message]:
    given = request.system_message
    return decode([given.model_copy(update={"id": None})]) if given and given.content else []


def _with_caching(request: ModelRequest[Any]) -> ModelRequest[Any]:
    """Turn on the prompt cache of Claude, if nothing has set it."""
    model: Any = request.model
    is_claude = [it.__module__.startswith("langchain_anthropic") for it in type(model).mro()]
    if not any(is_claude) or "cache_control" in {**model.model_kwargs, **request.model_settings}:
        return request
    cache = {"cache_control": {"type": "ephemeral"}}
    if not is_claude[0]:  # A subclass, such as Bedrock's, may take it only from the request.
        return request.override(model_settings=request.model_settings | cache)
    # It goes on the model, since later middleware may choose another, which would refuse it.
    return request.override(
        model=model.model_copy(update={"model_kwargs": model.model_kwargs | cache})
    )


def _is_text(block: object) -> bool:
    return isinstance(block, dict) and block.get("type") == "text" and "text" in block
