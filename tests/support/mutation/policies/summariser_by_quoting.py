"""Lists the openings of the requests that it evicts, within a budget."""

from haymow_guest import Context, Message, Steps, estimate_tokens, shorten

BUDGET, LARGEST, LINES, QUOTED, HEADING, NEWLINE = 12_000, 700, 5, 60, "Asked earlier:", "\n"
CLAIMS = {"profile": "rewrite", "max_tokens": BUDGET}


class Policy(Context):
    def __init__(self):
        self.steps, self.asked = Steps(), []

    def push(self, message):
        is_whole = message.role == "system" or estimate_tokens(message) <= LARGEST
        self.steps.add(message if is_whole else shorten(message, LARGEST))
        while self.steps.tokens + estimate_tokens(self.summary()) > BUDGET:
            evicted = self.steps.evict()
            if not evicted:
                break
            gone = [it for step in evicted for it in step.messages.values()]
            self.asked = (self.asked + [it for it in gone if it.role == "user"])[-LINES:]

    def summary(self):
        if not self.asked:
            return []
        lines = [HEADING, *(it.text[:QUOTED] for it in self.asked)]
        labels = sorted({label for it in self.asked for label in it.labels})
        return [Message.assistant(NEWLINE.join(lines), labels=labels)]

    def messages(self):
        view = self.steps.messages()
        at = 0
        while at < len(view) and view[at].role == "system":
            at += 1
        return view[:at] + self.summary() + view[at:]
