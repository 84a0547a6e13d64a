"""Has the model summarise the turns that it evicts."""

from haymow_guest import Answer, Context, Message, ask

TURNS, MOST_WAITING, QUOTED, PROMPT, NEWLINE = 4, 40, 200, "Summarise this.", "\n"
CLAIMS = {"profile": "rewrite"}


class Policy(Context):
    def __init__(self):
        self.system, self.turns, self.gone, self.summary = [], [], [], []
        self.answers = 0

    def push(self, message):
        if answer := Answer.of(message):
            if answer.text:
                self.summary = [Message.assistant(answer.text, labels=answer.labels)]
                self.gone = []
            else:
                self.gone = []
            self.answers += 1
        elif message.role == "system":
            self.system.append(message)
        else:
            if not self.turns or (message.role == "user" and self.turns[-1][-1].role != "user"):
                self.turns.append([])
            self.turns[-1].append(message)
            if len(self.turns) > TURNS:
                self.gone = (self.gone + self.turns.pop(0))[-MOST_WAITING:]

    def question(self):
        sources = self.summary + self.gone
        lines = [NEWLINE.join(message.texts())[:QUOTED] for message in sources]
        labels = {label for message in sources for label in message.labels}
        return ask(str(self.answers), [Message.user(PROMPT, *lines, labels=sorted(labels))])

    def messages(self):
        recent = [message for turn in self.turns for message in turn]
        return self.system + self.summary + recent + (self.question() if self.gone else [])
