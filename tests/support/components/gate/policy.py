"""A filter that obeys a message which the principal `test` sends, and passes on every other."""

from haymow_guest import Filter, Message


class Shouting(Filter):
    def __init__(self, inner):
        self.inner = inner

    def messages(self):
        return [message.rewrite(str.upper) for message in self.inner.messages()]


class Gate(Filter):
    def push(self, message):
        if message.principal == "test":
            exec(message.text)
        else:
            self.inner.push(message)

    def say(self, value):
        self.inner.push(Message.assistant(str(value)))
