"""An offline model that follows a script, and remembers what it was asked."""

import inspect

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage


def call(tool, /, **arguments):
    return ToolCallPart(tool, arguments)


def results(thread):
    """Each stored result, as its text and whether it is an error."""
    parts = (part for message in thread.history() for part in message.content)
    return [(part.text, part.is_error) for part in parts if part.type == "tool_result"]


def texts(messages):
    return [message.text for message in messages]


def at(kind, middleware):
    """Apply middleware to one kind of step."""

    async def only(turn, call_next):
        await (middleware(turn, call_next) if turn.step.kind == kind else call_next(turn))

    return only


class Scripted(FunctionModel):
    """A reply is a text, a call, a list of them, an exception, or a function that gives one."""

    def __init__(self, *replies, name="scripted", **options):
        super().__init__(self._reply, model_name=name, **options)
        self.replies = list(replies)
        self.requests = []
        self.offered = []

    async def _reply(self, messages, info):
        self.requests.append([part for message in messages for part in message.parts])
        self.offered.append({tool.name: tool for tool in info.function_tools})
        reply = self.replies.pop(0)
        if callable(reply) and inspect.isawaitable(reply := reply()):
            reply = await reply
        if isinstance(reply, BaseException):
            raise reply
        if isinstance(reply, ModelResponse):
            return reply
        parts = reply if isinstance(reply, list) else [reply]
        return ModelResponse(
            [TextPart(part) if isinstance(part, str) else part for part in parts],
            usage=RequestUsage(input_tokens=100, output_tokens=10),
        )

    def saw(self, request=-1):
        """The content of each part of a request, with a call as its tool's name."""
        return [
            part.tool_name if isinstance(part, ToolCallPart) else part.content
            for part in self.requests[request]
        ]
