"""Clears the long results of all but the last rounds."""

from haymow_guest import Context, Message, ToolResult

ROUNDS, SHORT, NOTE = 2, 200, "[cleared]"
CLAIMS = {"profile": "rewrite"}


class Policy(Context):
    def __init__(self):
        self.kept, self.rounds = [], []

    def push(self, message):
        if message.results:
            if not self.kept or not self.kept[-1].results:
                self.rounds.append([])
            self.rounds[-1].append(len(self.kept))
        self.kept.append(message)
        while len(self.rounds) > ROUNDS:
            for at in self.rounds.pop(0):
                old = self.kept[at]
                parts = [self.mask(part) for part in old.content]
                self.kept[at] = Message(
                    role=old.role, content=parts, labels=old.labels, principal=old.principal
                )

    def mask(self, part):
        if not isinstance(part, ToolResult) or len(part.text) <= SHORT:
            return part
        return ToolResult(
            call_id=part.call_id, name=part.name, content=NOTE, is_error=part.is_error
        )

    def messages(self):
        return self.kept
