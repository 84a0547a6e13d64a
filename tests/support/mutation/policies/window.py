"""Evicts whole steps, oldest first, to stay within a budget."""

from haymow_guest import Context, estimate_tokens

BUDGET = 4000
CLAIMS = {"profile": "subsequence", "max_tokens": BUDGET}


class Policy(Context):
    def __init__(self):
        self.steps, self.tokens, self.request = [], 0, []

    def push(self, message):
        if self.steps and self.continues(self.steps[-1][-1], message):
            self.steps[-1].append(message)
        else:
            self.steps.append([message])
        if message.role == "user":
            self.request = self.steps[-1]
        self.tokens += estimate_tokens(message)
        at = 0
        while self.tokens > BUDGET and at < len(self.steps) - 1:
            step = self.steps[at]
            if step[0].role == "system" or step is self.request:
                at += 1
            else:
                self.tokens -= estimate_tokens(self.steps.pop(at))

    def continues(self, last, message):
        return bool(message.results) or last.role == message.role == "assistant"

    def messages(self):
        return [message for step in self.steps for message in step]
