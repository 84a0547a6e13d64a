"""What a request's budget leaves for the view, from what the host tells of each model call."""

import os
from zlib import crc32

from _haymow_wire import calls, marks
from haymow_guest._budget._counting import Counter
from haymow_guest._message import Message
from haymow_guest._settings import environment
from haymow_guest._steps import Steps
from haymow_guest._tokens import estimate_tokens

_MARGIN = 0.99
# A conversation needs this many tokens, or a tenth of a small budget. With fewer, a call is refused
# and the view is left as it is, since cutting it down to that would be a loss for good.
_LEAST_ROOM = 256
_AFTER_REFUSAL = 0.8  # The share of a refused request that later ones may take.
_RECENT_CALLS = 8  # The budget holds for each model that served one of so many calls.
_REPORTED_EDITS = 16
# No tokenizer is further from our estimate. A count above this holds something that we were not
# shown, and one below it leaves something out, such as the cached tokens.
_LEAST_COUNT, _MOST_COUNT = 0.4, 2.0


class Budget:
    """Holds a whole request to `tokens`, for a policy that has `calls=True`.

    Show each pushed message to `take`, keep the view's estimate within `room`, and end each view
    with `report`. With `whole_request=False`, instructions and tools come on top of `tokens`.
    """

    def __init__(self, tokens: int, *, whole_request: bool = True) -> None:
        self.tokens = self.room = tokens
        self.idle_seconds = 0
        """After the mark of a call's beginning, the time since the call before. Otherwise 0."""
        self._whole_request = whole_request
        self._instructions: list[tuple[int, int]] = []  # The tokens and checksum of each.
        self._tools = (0, 0)
        self._in_force = (self._instructions, self._tools)
        self._beside = 0  # The estimate of the instructions and tools that are in force.
        self._counters: dict[str, Counter] = {}
        self._believed: list[Counter] = []
        self._recent_models: list[str] = []
        self._model: str | None = None
        self._ceiling: int | None = None  # The most that a request may take since a refusal.
        self._proven_ceiling: int | None = None
        self._is_new_turn = False  # Whether a user has spoken since the last call ended.
        self._problem = ""
        self._time = self._pushes = self._edits = 0
        self._edit_reports: list[Message] = []

    def take(self, message: Message, steps: Steps) -> bool:
        """Whether the message is a mark of a call, and so no part of the conversation.

        A mark may change `room`, and drops the thinking in `steps` if it has made that invalid.
        """
        self._pushes += 1
        self.idle_seconds = 0
        if not any(label.startswith(marks.CALL) for label in message.labels):
            if message.role == "user" and not message.results:
                self._is_new_turn = True
                # A refusal that no smaller request got past was not about size after all.
                self._ceiling = self._proven_ceiling
            if self._time:
                self._divide(steps.pinned_tokens)
            return False
        match calls.mark_in(message.labels):
            case calls.Instructions(number):
                self._instructions = [*self._instructions[:number], _weighed(message)]
            case calls.Definitions():
                self._tools = _weighed(message)
            case calls.Begin(time):
                self._begin(time, steps)
            case calls.End() as end:
                self._end(end)
            case calls.Refused(_, estimate):
                fixed = self._beside + steps.pinned_tokens
                self._ceiling = int(max(estimate * _AFTER_REFUSAL, (estimate + fixed) / 2))
            case calls.Erased():
                steps.drop_thinking()
        self._divide(steps.pinned_tokens)
        return True

    def room_within(self, tokens: int) -> int:
        """What `room` would be under a lower budget, such as the size that an edit aims for."""
        return max(min(self._room_within(tokens), self.room * tokens // self.tokens), 1)

    def note_edit(self, before: int, after: int, what: str) -> None:
        """Have the host log an edit. The sizes are the view's estimates. `what` is no content."""
        self._edits += 1
        edit = calls.Edit(self._pushes, self._counted(before), self._counted(after))
        self._edit_reports = [*self._edit_reports, _marked(edit, what)][-_REPORTED_EDITS:]

    def report(self, estimate: int) -> list[Message]:
        """What to put at the end of a view of this estimate. The host takes it out again."""
        if (environment.get(os.environ) or {}).get(calls.VARIABLE) != marks.VERSION:
            return []
        size = calls.Size(self._beside + estimate, self._counted(estimate), self._edits)
        return [*self._edit_reports, _marked(size, self._problem)]

    def _begin(self, time: int, steps: Steps) -> None:
        self.idle_seconds, self._time = max(time - self._time, 0) if self._time else 0, time
        latest = ([it for it in self._instructions if it[0]], self._tools)
        if latest != self._in_force:
            self._in_force = latest
            self._beside = sum(tokens for tokens, _ in (*self._instructions, self._tools))
            steps.drop_thinking()

    def _end(self, end: calls.End) -> None:
        self._time = end.time
        if end.stack and end.model and end.model != self._model:
            if self._model is not None and end.model not in self._recent_models:
                self._ceiling = None  # That was another model's limit.
            self._model = end.model
        self._proven_ceiling = self._ceiling
        model = self._model or ""
        self._recent_models = [*self._recent_models, model][-_RECENT_CALLS:]
        counters = {it: self._counters[it] for it in self._recent_models if it in self._counters}
        if end.estimate and end.input_tokens >= end.estimate * _LEAST_COUNT:
            pair = (end.estimate, end.input_tokens)
            known = counters.get(model)
            counters[model] = (
                known.updated(*pair, is_new_turn=self._is_new_turn) if known else Counter(*pair)
            )
        self._counters, self._is_new_turn = counters, False

    def _least_room(self) -> int:
        return min(_LEAST_ROOM, self.tokens // 10)

    def _room_within(self, tokens: int) -> int:
        if not self._whole_request:
            return min((self._room_beside(it, tokens) for it in self._believed), default=tokens)
        limits = [it.estimate_within(tokens * _MARGIN) for it in self._believed]
        return min(limits, default=tokens) - self._beside

    def _room_beside(self, counter: Counter, tokens: int) -> int:
        """The room where only the conversation counts, whose share no provider reports.

        The ratio is an average, and lags when the text gets denser. So the latest count bounds the
        room too, but by at most half, since it may hold something that we were not shown.
        """
        by_ratio = tokens / counter.ratio
        rest = counter.overhead + self._beside * counter.ratio
        by_count = counter.estimate_within(tokens + rest) - self._beside
        return int(min(by_ratio, max(by_count, by_ratio / 2)))

    def _is_believed(self, counter: Counter, least: int) -> bool:
        """A refused call brings no count to correct a wrong one, so only sure counts refuse any."""
        is_tokenizer = counter.counted <= counter.estimate * _MOST_COUNT
        if counter.estimate_within(self.tokens * _MARGIN) - self._beside < least:
            return is_tokenizer and counter.is_confirmed
        return is_tokenizer or counter.is_confirmed or counter.counted <= self.tokens

    def _divide(self, pinned: int) -> None:
        least = pinned + self._least_room()
        self._believed = [it for it in self._counters.values() if self._is_believed(it, least)]
        room = self._room_within(self.tokens)
        if room < min(least, self.tokens):
            self._problem = self._explain(pinned)
            return
        if self._ceiling is not None:
            room = min(room, max(self._ceiling - self._beside, least))
        self.room, self._problem = room, ""

    def _explain(self, pinned: int) -> str:
        instructions, tools = self._in_force
        shares = {
            "the instructions": sum(tokens for tokens, _ in instructions),
            "the tools": tools[0],
            "system and pinned messages": pinned,
        }
        total = self._counted(pinned)
        scale = total / max(sum(shares.values()), 1)
        listed = ", ".join(f"{round(n * scale):,} for {name}" for name, n in shares.items() if n)
        return (
            f"The request takes {total:,} tokens before any conversation, and MAX_TOKENS is"
            f" {self.tokens:,}: {listed}. Raise MAX_TOKENS, or send less of these."
        )

    def _counted(self, view: int) -> int:
        """What the provider is expected to count for a request with a view of this estimate."""
        estimate, counter = self._beside + view, self._counters.get(self._model or "")
        return (
            max(counter.tokens(estimate, is_new_turn=self._is_new_turn), 0) if counter else estimate
        )


def _weighed(message: Message) -> tuple[int, int]:
    if not message.content:
        return 0, 0
    return estimate_tokens(message), crc32(message.replace(labels=()).to_json().encode())


def _marked(mark: calls.CallMark, text: str) -> Message:
    return Message.assistant(text, final=False, labels=[calls.label_of(mark)])
