"""Telling what is new in a run's input from history that a client has sent again."""

from bisect import bisect_right
from collections import deque
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from itertools import takewhile

from haymow._runs._fingerprints import Fingerprint, fingerprints, name_of, said
from haymow.messages import Message, Role

# A reply is filed under this many of its turn's user messages. Tools and middleware add such
# messages, and a client sends back only the one that it wrote.
_QUESTIONS_PER_TURN = 8


class Index:
    """The hashes of a thread's messages, in order. It holds none of their content.

    A reply is also filed under each question of its turn. "Done." is old only as the answer to the
    same question, and a question is old only if a reply that is old follows it.
    """

    def __init__(self) -> None:
        self._names: set[int] = set()
        self._places: dict[int, list[int]] = {}
        self._count = 0
        self._questions: deque[int] = deque(maxlen=_QUESTIONS_PER_TURN)
        self._turn_is_over = False
        self._last_reply: set[int] = set()
        self._last_reply_place = -1
        self._unanswered: list[Hashable] = []
        self._open_calls: set[str] = set()
        self._last_instructions: set[int | None] = set()
        self._last_role: Role | None = None

    def extend(self, messages: Iterable[Message]) -> None:
        for message in messages:
            self._add(message)

    def has(self, name: Hashable | None) -> bool:
        """Whether a message with this `name_of` is stored."""
        return name is not None and hash(name) in self._names

    def has_said(self, message: Message) -> bool:
        """Whether a message with this role, text and media is stored."""
        return said(message) in self._places

    def longest_repeat(self, given: Sequence[Message]) -> int:
        """How many of the first messages the thread has in a row, by their `said`."""
        count, places = 0, None
        for message in given:
            found = set(self._places.get(said(message) or 0, ()))
            places = found if places is None else found & {place + 1 for place in places}
            if not places:
                break
            count += 1
        return count

    def new_in(self, given: Sequence[Message], *, follows_reply: bool = False) -> list[int]:
        """The positions in `given` of the messages that the thread lacks.

        `follows_reply` says that they came after a reply that is stored, as known by its name.
        """
        end = self._end_of_old(given)
        known: Container[int | None] = self._places
        if not end:
            # With no history in the input, an instruction is old only if it is among the latest.
            # "The user is on page A" is new again after "The user is on page B".
            end = sum(1 for _ in takewhile(_is_instruction, given[:-1]))
            known = self._last_instructions
        new = [at for at in range(end) if _is_instruction(given[at])]
        new = [at for at in new if said(given[at]) not in known]
        asked = list(map(_as_sent, given[end:]))
        retried = _overlap(self._unanswered, asked)
        # Without history before it, a repeat of an unanswered message may be deliberate.
        has_history = follows_reply or any(map(_is_reply, given[:end]))
        if not has_history and (retried == len(asked) or self._last_reply):
            retried = 0
        return [*new, *range(end + retried, len(given))]

    def _add(self, message: Message) -> None:
        if (name := name_of(message)) is not None:
            self._names.add(hash(name))
        prints = list(fingerprints(message))
        if not prints:
            return
        is_reply = _is_reply(message)
        for hashes in prints:
            keys = set(hashes)
            if is_reply:
                keys.update(hash((asked, one)) for asked in self._questions for one in hashes)
                self._last_reply, self._last_reply_place = keys, self._count
            for key in keys:
                self._places.setdefault(key, []).append(self._count)
            self._count += 1
        if is_reply:
            self._unanswered.clear()
            self._open_calls.update(call.id for call in message.calls)
            self._open_calls.difference_update(result.call_id for result in message.results)
            self._turn_is_over = _is_answer(message)
        else:
            self._unanswered.append(_as_sent(message))
            self._add_input(message.role, prints[0][0])
        self._last_role = message.role

    def _add_input(self, role: Role, text: int) -> None:
        if role is Role.SYSTEM:
            if self._last_role is not Role.SYSTEM:
                self._last_instructions.clear()
            self._last_instructions.add(text)
        elif role is Role.USER:
            if self._turn_is_over:
                self._questions.clear()
            self._questions.append(text)
            self._turn_is_over = False

    def _end_of_old(self, given: Sequence[Message]) -> int:
        """How many messages at the start of `given` are history. The last of them is a reply."""
        end, place = self._follow(given)
        if place != self._last_reply_place:
            # The two histories differ, as after a summary or an erasure. If the client's
            # holds the thread's latest answer, everything before that answer is history too.
            for at, prints, has_question in _under_questions(given):
                is_latest = prints and not self._last_reply.isdisjoint(prints[-1])
                if is_latest and has_question and _is_answer(given[at]):
                    end = max(end, at + 1)
        results = given[end].results if end < len(given) else []
        if end and any(result.call_id not in self._open_calls for result in results):
            # A result follows whose call is not open in the thread. That call only resembled a
            # stored one, so its whole turn is new.
            while end and not _is_answer(given[end - 1]):
                end -= 1
        return end

    def _follow(self, given: Sequence[Message]) -> tuple[int, int | None]:
        """Find the messages in the thread, in order but with gaps, until one is not there.

        Return the position after the last reply found, and that reply's place in the thread.
        """
        found: tuple[int, int | None] = 0, None
        place = -1
        for at, prints, has_question in _under_questions(given):
            if any(result.call_id in self._open_calls for result in given[at].results):
                break
            for hashes in prints:
                places = [p for one in hashes if (p := self._next_place(one, place)) is not None]
                if not places:
                    return found
                place = min(places)
            if not (prints and _is_reply(given[at])):
                continue
            # A reply with no question before it counts only if it is the thread's first message,
            # such as a greeting, or its latest reply.
            if has_question or place == 0 or not self._last_reply.isdisjoint(prints[-1]):
                found = at + 1, place
        return found

    def _next_place(self, key: int, after: int) -> int | None:
        places = self._places.get(key, ())
        at = bisect_right(places, after)
        return places[at] if at < len(places) else None


def _under_questions(given: Sequence[Message]) -> Iterator[tuple[int, list[Fingerprint], bool]]:
    """Yield each message's position, its hashes as an index files them, and if a question is known.

    Instructions are left out, since clients move and change theirs.
    """
    question = None
    for at, message in enumerate(given):
        if _is_instruction(message):
            continue
        prints = list(fingerprints(message))
        if not _is_reply(message):
            question = prints[0][0] if prints and message.role is Role.USER else question
        elif question is not None:
            prints = [tuple(hash((question, one)) for one in hashes) for hashes in prints]
        yield at, prints, question is not None


def _as_sent(message: Message) -> Hashable:
    """Return what a retry must repeat: the content, the sender and the labels."""
    return said(message), message.principal, message.labels


def _overlap(before: list[Hashable], after: list[Hashable]) -> int:
    """The length of the longest end of `before` with which `after` begins."""
    sizes = range(min(len(before), len(after)), 0, -1)
    return next((n for n in sizes if before[-n] == after[0] and before[-n:] == after[:n]), 0)


def _is_instruction(message: Message) -> bool:
    return message.role is Role.SYSTEM


def _is_reply(message: Message) -> bool:
    return message.role is Role.ASSISTANT or bool(message.results)


def _is_answer(message: Message) -> bool:
    return message.role is Role.ASSISTANT and bool(message.text) and not message.calls
