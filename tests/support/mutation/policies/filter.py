"""Drops reasoning, describes images, and cuts the middle out of long results."""

from haymow_guest import Blob, Filter, Reasoning, Text, ToolResult

HEAD, TAIL, CUT, IMAGE = 1500, 500, "\n[shortened]\n", "[an image]"
CLAIMS = {"profile": "rewrite"}


class Policy(Filter):
    def push(self, message):
        parts = [self.tidy(part) for part in message.content if not isinstance(part, Reasoning)]
        if parts or not message.content:
            self.inner.push(message.replace(content=parts))

    def tidy(self, part):
        if isinstance(part, Blob):
            return Text(text=IMAGE)
        if not isinstance(part, ToolResult):
            return part
        return part.replace(content=[self.cut(self.tidy(inner)) for inner in part.content])

    def cut(self, part):
        if isinstance(part, Text) and len(part.text) > HEAD + TAIL:
            return part.replace(text=part.text[:HEAD] + CUT + part.text[-TAIL:])
        return part
