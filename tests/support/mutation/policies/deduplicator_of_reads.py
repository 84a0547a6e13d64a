"""When a call is made again, puts a note in the place of its older result."""

from haymow_guest import Context

NOTE = "[A later call has replaced this.]"
CLAIMS = {"profile": "rewrite"}


class Policy(Context):
    def __init__(self):
        self.kept, self.waiting, self.latest = [], [], {}

    def push(self, message):
        if message.role == "user":
            self.waiting = []
        self.waiting += message.calls
        self.kept.append(message)
        for index, part in enumerate(message.content):
            if part in message.results:
                self.note(part, len(self.kept) - 1, index)

    def note(self, result, at, index):
        call = next((it for it in self.waiting if it.id == result.call_id), None)
        if call is None:
            return
        self.waiting.remove(call)
        key = call.name, call.arguments
        if key in self.latest:
            self.supersede(*self.latest[key])
        self.latest[key] = at, index

    def supersede(self, at, index):
        parts = list(self.kept[at].content)
        parts[index] = parts[index].replace(content=NOTE, structured=None)
        self.kept[at] = self.kept[at].replace(content=parts)

    def messages(self):
        return self.kept
