"""Counts its messages, in the place that the setting PLACE names, and shows the last."""

import itertools
import random

from haymow_guest import Context, Message, setting

NOTHING = object()
MARKS = ["#"]
count = 0
OPTIONS = {"checkpoints": True}  # So that the build guesses the wrong world at first.


class Tally(Context, **OPTIONS):
    def __init__(self):
        self.place = setting("PLACE", default="object")
        self.count, self.last, self.unset, self.marks = 0, None, NOTHING, MARKS
        if self.place == "generator":
            self.numbers = (number for number in itertools.count(1))
        if self.place == "random":
            random.seed(0)

    def push(self, message):
        global count
        self.last = message
        if self.place == "global":
            self.count = count = count + 1
        elif self.place == "generator":
            self.count = next(self.numbers)
        elif self.place == "random":
            self.count = random.random()
        else:
            self.count += 1

    def messages(self):
        kept_identity = self.unset is NOTHING and self.marks is MARKS
        return [Message.system(f"{self.count} {kept_identity}"), self.last]
