"""Shortens long arguments, and fences what came from outside."""

import json

from haymow_guest import Filter, Text, ToolCall, ToolResult

LONGEST, MORE, LABEL, OPEN, CLOSE = 600, " [more]", "outside", "<data>", "</data>"
CLAIMS = {"profile": "rewrite"}


class Policy(Filter):
    def push(self, message):
        is_outside = LABEL in message.labels
        parts = [self.change(part, is_outside) for part in message.content]
        self.inner.push(message.replace(content=parts))

    def change(self, part, is_outside):
        if isinstance(part, ToolResult) and is_outside and part.content:
            return part.replace(content=[Text(text=OPEN), *part.content, Text(text=CLOSE)])
        if isinstance(part, ToolCall) and len(part.arguments) > LONGEST:
            try:
                return part.replace(arguments=json.dumps(self.cut(part.args)))
            except ValueError:
                return part
        return part

    def cut(self, value):
        if isinstance(value, dict):
            return {key: self.cut(item) for key, item in value.items()}
        if isinstance(value, str) and len(value) > LONGEST:
            return value[:LONGEST] + MORE
        return value
