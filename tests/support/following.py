"""Follows the marks of steps as docs/internals/marks.md says, to test the host with no compiler."""

from copy import copy
from functools import partial

import haymow
from haymow import Limits
from haymow.host import stage_of, to_messages, to_wit
from support import guests
from support.described import described

_PREFIX = "haymow:steps:1:"
_VERSION = "0.0.65"


class Told:
    """A component that asks for steps and keeps all that it is pushed, marks included."""

    def __init__(self, binary=None, limits=None, **fields):
        binary = described(binary or guests.keeper(), marks=("steps",), **fields)
        stage = stage_of(haymow.load(binary, limits=limits or Limits()))
        self.instance = stage.instantiate(partial(to_messages, version=_VERSION))
        self.handle, self.close = self.instance.new(), self.instance.close

    def all(self):
        return self.instance.read(self.handle)

    def of(self, *messages):
        count = len(self.all())
        self.instance.push(self.handle, [to_wit(it, _VERSION) for it in messages])
        return self.all()[count:]


class Follower:
    def __init__(self, room=10**9):
        self.room = self._most = room
        self._shown, self._plain, self._cuts = {}, {}, []
        self._last, self._is_edited = None, False

    @property
    def tokens(self):
        return sum(tokens for _, tokens in self._shown.values())

    def messages(self):
        return [self._shown[at][0] for at in sorted(self._shown)]

    def views(self):
        """The view as it is, and as it would be after each cut."""
        trial = Follower()
        vars(trial).update({name: copy(it) for name, it in vars(self).items()})
        yield trial.messages()
        while trial.evict():
            yield trial.messages()

    def slide(self, pushed):
        """Do as the templates' window does."""
        for message in pushed:
            self.add(message)
            if self.tokens > self.room:
                while self.tokens > self.room // 2 and self.evict():
                    pass

    def add(self, message):
        if not (message.labels and message.labels[0].startswith(_PREFIX)):
            self._last = message
            return
        for order in message.labels[0].removeprefix(_PREFIX).split():
            name, *numbers = order.split(",")
            self._follow(name, *map(int, numbers))

    def _follow(self, *order):
        match order:
            case "put", at, tokens:
                self._cuts = [cut - {at} for cut in self._cuts]
                self._shown[at], self._last = (self._last, tokens), None
            case ("skip",):
                self._last = None
            case "plain", at, tokens:
                self._plain[at], self._last = (self._last, tokens), None
                if self._is_edited:
                    self._edit()
            case ("edit",):
                self._edit()
            case ("fresh",):
                self._is_edited = False
            case "cut", *places:
                self._cuts.append(set(places))
            case ("clear",):
                while self.evict():
                    pass
            case "room", tokens:
                self.room = min(tokens, self._most)

    def _edit(self):
        self._shown |= self._plain
        self._shown = {at: it for at, it in self._shown.items() if it[0] is not None}
        self._plain, self._is_edited = {}, True

    def evict(self):
        if not self._cuts:
            return False
        self._edit()
        for at in self._cuts.pop(0):
            self._shown.pop(at, None)
        return True
