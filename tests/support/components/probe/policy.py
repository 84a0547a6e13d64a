"""Obeys a message that the principal `test` sends, and encodes every other one afresh."""

from context import MOTTO
from sortedcontainers import SortedList

from haymow_guest import Context, Message, reject, setting


class Probe(Context):
    def __init__(self):
        self.limit = setting("LIMIT", int, default=0, minimum=0)
        self.kept = []

    def push(self, message):
        if message.principal == "test":
            exec(message.text)
        else:
            self.kept.append(message.replace())

    def messages(self):
        return self.kept

    def say(self, value):
        self.kept = [Message.assistant(str(value))]

    def bundled(self):
        from words.late import WORD

        return [MOTTO, WORD, list(SortedList("bca"))]

    def refuse(self, *arguments, **options):
        reject(*arguments, **options)
