"""Keeps the instructions, the first request and the last turns, and works them out on each read."""

from haymow_guest import Context

TURNS = 3
CLAIMS = {"profile": "subsequence"}


class Policy(Context):
    def __init__(self):
        self.kept, self.starts = [], []

    def push(self, message):
        follows_user = bool(self.kept) and self.kept[-1].role == "user"
        if message.role == "user" and not follows_user:
            self.starts.append(len(self.kept))
        self.kept.append(message)

    def messages(self):
        if len(self.starts) <= TURNS:
            return self.kept
        first, cut = self.starts[0], self.starts[-TURNS]
        later = [it for it in self.kept[first + 1 : cut] if it.role == "system"]
        return self.kept[: first + 1] + later + self.kept[cut:]
