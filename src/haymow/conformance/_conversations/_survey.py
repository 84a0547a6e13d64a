"""Takes a component through the conversations that most checks share, and judges every view."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from time import thread_time

from haymow.conformance._contract import BreachError, TooLargeError, UnprovokedError
from haymow.conformance._conversations._batches import Batch, Kind
from haymow.conformance._conversations._dialogue import Dialogue, RefusalError, Rule, converse
from haymow.conformance._conversations._logs import batches_of
from haymow.conformance._conversations._shrinking import shortest
from haymow.conformance._conversations._views import History, View, trace
from haymow.conformance._conversations._writing import Feature, Ids, Writer
from haymow.conformance._samples import prose
from haymow.conformance._trial import CheckRun
from haymow.errors import LimitError
from haymow.messages import Message

# A policy that keeps everything is taken this far: past 10,000 messages and 2 million tokens.
_MOST_MESSAGES, _MOST_SIZE = 10_500, 9_000_000
_MEAN_SIZE = 1000  # less than that of a message, once the conversation is long
_MOST_FOR_A_CLAIM, _CHARACTERS_TO_A_TOKEN = 40_000_000, 4
# One that evicts gets at least this many full messages, and this many times what its view holds.
_LEAST_MESSAGES, _OVERFLOW = 600, 3
_GROWTH = 1.4
_LONGEST_RESULT = 12_000
_CLOSE_BATCHES = 90
# A stretch is read after every batch, unless its views would hold more messages than this in all.
_MESSAGES_JUDGED, _LEAST_READS = 30_000, 6
_STRETCH_SECONDS = 15  # of CPU time, after which a slow component's stretch ends


@dataclass
class Failure:
    """The first breach of some kind, and the conversation up to there."""

    breach: BreachError
    batches: list[Batch]
    rule: Rule | None = None
    log: str = ""  # The name of the author's own conversation, if it is one.

    def shrunk(self, run: CheckRun) -> BreachError:
        # Some policies act only when they are read.
        plays = [partial(self._play, run, reads=it) for it in (1, _CLOSE_BATCHES)]
        return shortest(run, self.batches, self.breach, *plays, log=self.log)

    def _play(self, run: CheckRun, batches: Sequence[Batch], reads: int) -> None:
        with converse(run) as dialogue:
            view = dialogue.play(batches, reads)
            if self.rule:
                self.rule(view)


class _Settled(Exception):
    """Every check that was asked for has failed, so going on would show nothing."""


class Survey:
    """`failures` is by the keys of `rules`. `wanted` are those of the checks that will be run."""

    def __init__(self, run: CheckRun, rules: Mapping[str, Rule], wanted: Collection[str]) -> None:
        self.failures: dict[str, Failure] = {}
        self.crash: Failure | None = None
        self.refusal: Failure | None = None
        self.declined: list[Feature] = []
        self.logs: dict[str, list[Batch]] = {}  # The author's own, as far as they were accepted.
        self.featured: list[list[Batch]] = []  # A short conversation for each feature it takes.
        self.batches: list[Batch] = []  # The long conversation.
        # How many of those it took until the view had lost a request, and until it had changed.
        self.evicts_within = self.changes_within = 0
        self.has_changed = False  # Whether any view differed from what was pushed.
        self.peak_count = self.peak_size = 0
        self.room = 0  # The largest view that ended in a request. Others may be overfull.
        self.cut_short = ""  # Why the long conversation did not go as far as it should have.
        self.obstacle: UnprovokedError | None = None  # What kept even short ones from being played.
        self._run, self._rules, self._wanted = run, rules, set(wanted)
        self._slowest = 0.0
        self._is_measured = False
        self._log = ""
        parts: list[Callable[[], None]] = [
            self._short_conversations,
            self._long_conversation,
            self._changing_instructions,
            partial(self._other_ids, "reused"),
            partial(self._other_ids, "none"),
            *(partial(self._own_conversation, *log) for log in run.logs),
        ]
        with suppress(_Settled):
            for part in parts:
                if not (self.crash or self.refusal or self.obstacle):
                    self._attempt(part)

    @property
    def acts_within(self) -> int:
        """How many batches it takes to see the component at work. 0 if no number does."""
        return self.evicts_within or self.changes_within

    def writer(self, ids: Ids = "unique") -> Writer:
        """For a conversation that the component has no cause to refuse."""
        features = [feature for feature in Feature if feature not in self.declined]
        # Under a claim, several results fit, and some must go.
        longest = min(self._run.claims.max_tokens or _LONGEST_RESULT, _LONGEST_RESULT)
        return Writer(self._run.seed, features, longest, ids)

    def _attempt(self, part: Callable[[], None]) -> None:
        try:
            part()
        except UnprovokedError as obstacle:
            self.obstacle = obstacle
        except BreachError as crash:  # in the constructor
            self.crash = self.crash or Failure(crash, [])
        finally:
            self._run.renew_deadline()

    @contextmanager
    def _conversation(self) -> Iterator[Dialogue]:
        dialogue = None
        try:
            with converse(self._run) as dialogue:
                yield dialogue
        except BreachError as breach:
            if dialogue is None:
                raise
            failure = Failure(breach, dialogue.offered.copy(), None, self._log)
            if isinstance(breach, RefusalError):
                self.refusal = self.refusal or failure
            else:
                self.crash = self.crash or failure

    def _short_conversations(self) -> None:
        for has_instructions in (True, False):
            writer = Writer(self._run.seed + has_instructions)
            with self._conversation() as dialogue:
                dialogue.push([writer.instructions()] * has_instructions)
                self._one_by_one(dialogue, islice(writer.turns(), 30))
        for number, feature in enumerate(Feature, 2):
            if self.crash or self.refusal:
                return
            writer = Writer(self._run.seed + number)
            with self._conversation() as dialogue:
                dialogue.push([writer.instructions()])
                try:
                    self._one_by_one(dialogue, writer.turn_with(feature))
                except (RefusalError, TooLargeError):
                    if feature is Feature.CUT_ARGUMENTS:  # Any model sends them, sooner or later.
                        raise
                    self.declined.append(feature)
                else:
                    self.featured.append(dialogue.history.batches.copy())
                    self._one_by_one(dialogue, islice(writer.turns(), 8))

    def _long_conversation(self) -> None:
        writer = self.writer()
        with self._conversation() as dialogue:
            history, self.batches = dialogue.history, dialogue.history.batches
            dialogue.push([writer.instructions()])
            turns = writer.turns()
            self._one_by_one(dialogue, _whole_turns(turns, _CLOSE_BATCHES))
            with self._as_far_as_it_goes():
                self._grow(dialogue, turns, partial(self._has_overflowed, dialogue))
                self._closely(dialogue, list(_whole_turns(turns, _CLOSE_BATCHES)))
                self._closely(dialogue, self._endless_turn(writer))
                self._closely(dialogue, list(_whole_turns(turns, _CLOSE_BATCHES // 4)))
                # Many more of these fit a budget, which says nothing of how to fill it with others.
                self._is_measured = bool(self.evicts_within)
                self._grow(dialogue, writer.chat(), lambda: history.count >= _MOST_MESSAGES)

    @contextmanager
    def _as_far_as_it_goes(self) -> Iterator[None]:
        """To be slow or large at this length is no fault of policy. To hang all at once is."""
        try:
            yield
        except LimitError as error:
            if error.limit == "timeout" and self._slowest < self._run.limits.timeout / 50:
                raise
            self.cut_short = f"It reached its {error.limit} limit there."
        except UnprovokedError:
            self.cut_short = "It is too slow to go further."

    def _has_overflowed(self, dialogue: Dialogue) -> bool:
        history = dialogue.history
        if self.evicts_within:
            return (
                history.count >= max(_LEAST_MESSAGES, _OVERFLOW * self.peak_count)
                or history.size >= _MOST_SIZE
            )
        claimed = 2 * _CHARACTERS_TO_A_TOKEN * (self._run.claims.max_tokens or 0)
        enough = max(_MOST_SIZE, min(claimed, _MOST_FOR_A_CLAIM))
        return history.size >= enough or history.count >= enough // _MEAN_SIZE

    def _endless_turn(self, writer: Writer) -> list[Batch]:
        """More work on one request than any view so far could hold."""
        batches, count, size = [writer.request()], 0, 0
        most_count, most_size = (self.peak_count, self.peak_size) if self.evicts_within else (0, 0)
        for batch in iter(writer.any_round, None):
            batches.append(batch)
            count, size = count + len(batch.messages), size + batch.size
            if count > _GROWTH * most_count + _CLOSE_BATCHES and size > _GROWTH * most_size:
                break
            if count > 2 * _MOST_MESSAGES:
                break
        return [*batches, writer.answer()]

    def _changing_instructions(self) -> None:
        """Instructions that are long, apart from the tools and added to, and an abandoned call."""
        writer = self.writer()
        long = min(writer.longest // 2, 1500)
        few, more = (Message.system(writer.tools(count)) for count in (2, 3))
        with self._conversation() as dialogue, suppress(RefusalError), self._as_far_as_it_goes():
            size = max(long, min(writer.longest, self.room // 4))
            prompt = writer.instructions(prose(size), with_tools=False)
            dialogue.push([prompt, writer.batch(Kind.INSTRUCTIONS, few)])
            self._one_by_one(dialogue, [writer.request(prose(long * 3 // 5))])
            dialogue.push([writer.batch(Kind.INSTRUCTIONS, more), writer.answer()])
            for text in ("From now on, be brief.", "Today is 3 June.", "Today is 4 June."):
                dialogue.push([writer.instructions(text, with_tools=False)])
                self._one_by_one(dialogue, [writer.request(), writer.answer()])
            if Feature.UNANSWERED_CALL not in self.declined:
                self._one_by_one(dialogue, writer.turn_with(Feature.UNANSWERED_CALL))
            self._until_it_acts(dialogue, writer)

    def _other_ids(self, ids: Ids) -> None:
        writer = self.writer(ids)
        with self._conversation() as dialogue, self._as_far_as_it_goes():
            dialogue.push([writer.instructions()] * (ids == "reused"))  # Not every agent has any.
            self._one_by_one(dialogue, _whole_turns(writer.turns(), _CLOSE_BATCHES // 6))
            self._until_it_acts(dialogue, writer)

    def _until_it_acts(self, dialogue: Dialogue, writer: Writer) -> None:
        length = min(self.acts_within * 3 // 2, _LEAST_MESSAGES) + _CLOSE_BATCHES // 3
        self._closely(dialogue, list(islice(writer.turns(), length)), reads=2 * _LEAST_READS)

    def _own_conversation(self, name: str, messages: list[Message]) -> None:
        batches, rules = batches_of(messages), self._rules
        self._log, self._rules = name, _kept_by(batches, rules)
        # It may refuse what it declined in the short conversations.
        excused = [TooLargeError, RefusalError] if self.declined else [TooLargeError]
        try:
            with self._conversation() as dialogue, suppress(*excused):
                self.logs[name] = dialogue.history.batches
                self._one_by_one(dialogue, batches)
        finally:
            self._log, self._rules = "", rules

    def _one_by_one(self, dialogue: Dialogue, batches: Iterable[Batch]) -> None:
        for batch in batches:
            self._advance(dialogue, [batch])

    def _closely(self, dialogue: Dialogue, batches: list[Batch], reads: int | None = None) -> None:
        reads = reads or max(min(_MESSAGES_JUDGED // (self.peak_count + 1), 120), _LEAST_READS)
        stride, began = -(-len(batches) // reads), thread_time()
        for start in range(0, len(batches), stride):
            self._advance(dialogue, batches[start : start + stride])
            self._keep_time(began)

    def _grow(
        self, dialogue: Dialogue, batches: Iterator[Batch], is_far: Callable[[], bool]
    ) -> None:
        began = thread_time()
        while not is_far():
            length = min(int(len(self.batches) * (_GROWTH - 1)), _MOST_MESSAGES // 10)
            *most, answer = _whole_turns(batches, length)
            self._advance(dialogue, most)
            dialogue.push([answer])
            self._keep_time(began)

    def _keep_time(self, began: float) -> None:
        is_slow = self._slowest > self._run.limits.timeout / 3
        if is_slow or thread_time() > began + _STRETCH_SECONDS:
            raise UnprovokedError

    def _advance(self, dialogue: Dialogue, batches: list[Batch]) -> None:
        dialogue.push(batches)
        if self._log and (not dialogue.history.request or batches[-1].kind is Kind.INSTRUCTIONS):
            return  # No model is called there.
        view = dialogue.read()
        self._slowest = max(self._slowest, dialogue.read_seconds)
        self.has_changed = self.has_changed or not view.is_lossless
        if dialogue.history.batches is self.batches and not self._is_measured:
            self._measure(view)
        for key, rule in self._rules.items():
            if key not in self.failures:
                try:
                    rule(view)
                except BreachError as breach:
                    self.failures[key] = Failure(breach, dialogue.offered.copy(), rule, self._log)
        if self._wanted <= self.failures.keys():
            raise _Settled

    def _measure(self, view: View) -> None:
        size = view.history.size if view.is_lossless else sum([it.size for it in view.shown])
        if view.newest.kind is Kind.REQUEST:
            self.room = max(self.room, size)
        if view.is_lossless:
            self.peak_count, self.peak_size = view.history.count, size
            return
        self.changes_within = self.changes_within or len(self.batches)
        self.peak_count = max(self.peak_count, len(view.shown))
        self.peak_size = max(self.peak_size, size)
        requests = sum([shown.message.role == "user" for shown in view.shown])
        if not self.evicts_within and requests < 0.9 * view.history.turns:
            self.evicts_within = len(self.batches)


def _kept_by(batches: list[Batch], rules: Mapping[str, Rule]) -> dict[str, Rule]:
    """A log may be no valid request itself, which is no fault of the policy's."""
    history, kept = History(), dict(rules)
    for batch in batches:
        history.add(batch)
    as_it_is = View.of([trace(it, history) for batch in batches for it in batch.messages], history)
    for key in rules.keys() & {"request.valid", "view.order"} if history.request else ():
        try:
            rules[key](as_it_is)
        except BreachError:
            del kept[key]
    return kept


def _whole_turns(batches: Iterator[Batch], least: int) -> Iterator[Batch]:
    for count, batch in enumerate(batches, 1):
        yield batch
        if count >= least and batch.kind is Kind.ANSWER:
            return
