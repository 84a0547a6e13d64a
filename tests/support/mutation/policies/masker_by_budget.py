"""Clears read results, and evicts once that is not enough."""

from haymow_guest import Context, Steps, ToolResult, estimate_tokens, shorten

BUDGET, NOTE, LARGEST = 6000, "[cleared]", 350
CLAIMS = {"profile": "rewrite"}


class Policy(Context):
    def __init__(self):
        self.steps, self.unread, self.read = Steps(), [], []

    def push(self, message):
        if message.role == "assistant":
            self.read += self.unread
            self.unread = []
        if message.results:
            parts = [shorten(part, LARGEST) for part in message.content]
            self.unread.append(self.steps.add(message.replace(content=parts)))
        else:
            self.steps.add(message)
        while self.steps.tokens > BUDGET and self.read:
            at = self.read.pop(0)
            if at in self.steps.view:
                self.steps.replace(at, self.cleared(self.steps.view[at]))
        while self.steps.tokens > BUDGET and self.steps.evict():
            pass

    def cleared(self, message):
        parts = [
            ToolResult(call_id=it.call_id, content=NOTE, is_error=it.is_error)
            for it in message.results
        ]
        smaller = message.replace(content=parts)
        return smaller if estimate_tokens(smaller) < estimate_tokens(message) else message

    def messages(self):
        return self.steps.messages()
