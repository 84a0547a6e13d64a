"""One edit: it picks the steps that stay, and the others become lines of the note."""

from collections import Counter
from collections.abc import Iterable, Iterator

from _haymow_wire.refs import ref_at
from compact import kept, names, notices
from compact.entries import entry_for_call, entry_for_words
from compact.exchanges import Exchange, exchanges_in, find_uses, habits, strings_in, text_of
from compact.note import Note
from compact.settings import Settings
from haymow_guest import (
    Blob,
    Link,
    Message,
    Part,
    Reasoning,
    Resource,
    Role,
    Step,
    Steps,
    Text,
    ToolResult,
    estimate_tokens,
    has_fixed_shape,
    shorten,
)

# These are shares of the free tokens: what the instructions, pins and kept requests leave.
# All that an edit keeps is billed again, so it keeps less when edits are frequent. In each pair,
# the first value is for edits in quick succession, and the second for edits `SLOW` messages apart.
SLOW = 80
TARGET = (0.3, 0.5)
NOTE = (0.06, 0.17)
SMALL_NOTE, SMALL = 0.3, 1200  # A small budget gives the note this share, up to so many tokens.
LARGEST_NOTE = 16_000
CEILING = 0.8  # What is unread, and the work in hand, can stretch the target this far.
IN_HAND = 0.3  # The most for to-do lists, skills and loaded tools.
UPDATES = 8  # The most calls that stay for having changed a to-do list since it was written.
LATEST = 0.03  # The latest steps have this much before any older one is weighed.
SMALL_REPLY = 0.005  # A reply of this size stays in view with its request.

LINE = 60  # The tokens that are set aside in the note for each step that may go.
BULKY = 100  # In tokens. A smaller result stays or goes with its call.
HALF_AGE = 40  # What was last used so many messages ago is worth half.
OF_OTHER = 0.05  # The worth of a call that is about no file, beside one that is.
LEAST_CHANCE = 0.015  # A call that is worth less gives way to the latest talk.
JUST_USED = 3  # In messages. An agent often reads one more file before it edits the last.
JUST_QUOTED = 8  # The same for a file that it has been copying from.
HABITS = 4  # The commands that stay, with their results cleared, since they are often run.
UNANSWERED = 2  # In steps. A longer run of users' messages is history that was loaded.
MOST_NOTED = 500  # The calls, and the messages, that one edit notes. No note has room for more.


class Edit:
    def __init__(
        self, steps: Steps, note: Note, settings: Settings, response: int, edited_at: int
    ) -> None:
        self.steps, self.note, self.settings, self.edited_at = steps, note, settings, edited_at
        steps.drop_thinking()
        steps.evict(set(steps))  # Only outdated copies of instructions go, and free their room.
        self.before = view = dict(steps.view)
        self.order = [step for step in steps if step.messages]
        self.step_at = {at: step for step in self.order for at in step.messages}
        self.exchanges = {step: exchanges_in(step) for step in self.order}
        self.newest = max(view, default=-1)
        self.fixed = {at for at, message in view.items() if kept.kind_of_fixed(message)}
        requests = [at for at, message in view.items() if kept.is_request(message)]
        self.task = kept.latest_task({at: view[at] for at in requests})
        self.requests = self.requests_in_force(requests) - self.fixed
        self.turn_of, self.outcomes = self.turns(requests)
        self.latest = requests[-1] if requests else -1
        self.unread = self.unread_positions(max(response, self.latest)) - self.fixed
        self.staying = {self.step_at[at] for at in self.fixed | self.requests | self.unread}
        self.cleared: set[Exchange] = set()  # The results that go, though their steps stay.
        self.savings: dict[Exchange, int] = {}
        self.room = 0.0

    def run(self) -> None:
        steps, most = self.steps, self.settings.max_tokens
        free = self.fit_what_stays()
        usual_note = self.choose(free)
        for exchange in self.cleared:
            self.clear(exchange)
        steps.evict_all(self.staying)
        self.last_resort()
        shown = self.take_notes()
        room = min(usual_note, (most - steps.tokens) // 2)
        if target := self.settings.compact_to:
            room = min(room, target - steps.tokens) if steps.tokens < target else room // 2
        self.note.write(steps, shown, max(room, 0), usual_note)
        self.note.names.end_edit()

    def report(self) -> str:
        """What has changed, for the host's log."""
        view = self.steps.view
        gone = [at for at in self.before if at not in view]
        cut = [at for at, it in self.before.items() if view.get(at, it) is not it]
        return "; ".join(
            f"messages {fate}: {len(places):,}, from {ref_at(places[0])} to {ref_at(places[-1])}"
            for fate, places in (("evicted", gone), ("shortened", cut))
            if places
        )

    # What must stay.

    def requests_in_force(self, requests: list[int]) -> set[int]:
        """The first and the latest, and the tasks behind a preamble or a bare "yes"."""
        first = next((at for at in requests if not kept.is_preamble(self.before[at])), None)
        return {at for at in (*requests[:1], first, *self.task, *requests[-1:]) if at is not None}

    def turns(self, requests: list[int]) -> tuple[dict[int, int], dict[int, int]]:
        """The request that each message follows, and the model's last message about each."""
        turn_of, outcomes, request, openers = {}, {}, -1, set(requests)
        for at, message in self.before.items():
            request = turn_of[at] = at if at in openers else request
            if message.role is Role.ASSISTANT and request not in requests[-1:]:
                outcomes[request] = at
        return turn_of, outcomes

    def unread_positions(self, since: int) -> set[int]:
        """The newest message, the latest results, and a document sent ahead of its question."""
        view = self.before
        latest = {
            self.step_at[at] for at in view if at == self.newest or (at >= since and view[at].calls)
        }
        unread = {at for step in latest for at in step.messages}
        room = (self.settings.max_tokens - self.tokens_at(self.fixed)) * CEILING
        room -= self.tokens_at((unread | self.requests) - self.fixed)
        others = [it for it in self.order if not it.messages.keys() <= self.fixed]
        for step in reversed(others[-UNANSWERED - len(latest) :]):
            roles = [it.role for it in step.messages.values()]
            room -= self.tokens_at(step.messages.keys() - unread - self.requests)
            if roles[-1] is Role.ASSISTANT or room < 0:
                break
            unread.update(step.messages)
            if Role.ASSISTANT in roles:
                break
        return unread

    def fit_what_stays(self) -> int:
        """Shorten kept requests and unread results that leave no room. Returns the free tokens."""
        old_requests = self.requests - self.unread
        room = max(self.settings.max_tokens - self.tokens_at(self.fixed), 0)
        self.squeeze(old_requests, room // 2)
        if self.tokens_at(self.requests | self.unread) > room * (1 + CEILING) / 2:
            self.share(self.requests | self.unread, int(room * CEILING))
        return max(room - self.tokens_at(old_requests), 1)

    # What else stays.

    def choose(self, free: int) -> int:
        """Fill the room with steps, the most needed first. Returns the tokens for the note."""
        most, pace = self.settings.max_tokens, min((self.newest - self.edited_at) / SLOW, 1)
        share, for_note = (low + (high - low) * pace for low, high in (TARGET, NOTE))
        note = int(min(max(free * for_note, min(free * SMALL_NOTE, SMALL)), LARGEST_NOTE))
        held = sum(map(self.size, self.staying))
        target = self.settings.compact_to or most - free * (1 - max(share, note / free + 0.15))
        ceiling = self.settings.compact_to or most - free * (1 - CEILING)
        if self.settings.compact_to:
            note = min(note, max(int(target - held) // 2, (most - held) // 3 * (held >= target)))
        # A provider's compaction stands for all that came before it.
        since = min(self.steps.compaction.messages) if self.steps.compaction else 0
        older = [
            it for it in self.order[::-1] if it not in self.staying and max(it.messages) >= since
        ]
        ranked = self.ranked(older)
        reserved = min(note, self.note.tokens + LINE * (len(older) + 1))

        self.room = allowed = min(free * IN_HAND, ceiling - held)
        for step in self.in_hand(older):
            self.keep(step, self.exchanges[step])
        held += int(allowed - self.room)
        self.room = allowed = ceiling - held - reserved
        for step, whole in self.favoured(older, ranked):
            self.keep(step, whole)
        held += int(allowed - self.room)
        rest = max(target - held - reserved, min(free * LATEST * 2, self.room))
        self.room = allowed = min(free * LATEST, rest)
        all(self.keep(step) for step in older)
        self.room += rest - allowed
        for exchange in ranked:
            self.keep(exchange.step, [exchange])
        all(self.keep(step) for step in older)
        return max(note, 0)

    def in_hand(self, older: list[Step]) -> Iterator[Step]:
        """The latest to-do list, skills, loaded tools, and the plan that a bare "yes" agreed to."""
        staying = (it for step in self.staying for it in self.exchanges[step])
        seen = {kept.work_in_hand(it) for it in staying if not kept.is_update(it)}
        updates: list[Step] = []
        for step in older:
            calls = [it for it in self.exchanges[step] if kept.work_in_hand(it) not in seen]
            if any(map(kept.is_update, calls)):
                updates.append(step)
            works = {kept.work_in_hand(it) for it in calls if not kept.is_update(it)} - {None}
            seen |= works
            if works or any(map(kept.loads_tools, step.messages.values())):
                yield step
            # Some harnesses send a skill's text as a user's message, after the call's result.
            after = max(step.messages) + 1
            if (
                any(str(it).startswith("skill") for it in works)
                and self.turn_of.get(after) == after
            ):
                yield self.step_at[after]
        if self.latest >= 0 and self.latest not in self.task[:1]:
            yield from self.reply_before_latest()
        yield from updates[:UPDATES]
        if self.settings.keep_thinking:  # Older models want a turn to open with its thinking.
            later = (
                at for at, it in self.before.items() if at > self.latest and it.role == "assistant"
            )
            if (at := next(later, None)) and isinstance(
                [*self.before[at].content, None][0], Reasoning
            ):
                self.staying.add(self.step_at[at])

    def reply_before_latest(self) -> list[Step]:
        reply = self.before.get(self.latest - 1)
        return [self.step_at[self.latest - 1]] if reply and reply.role is Role.ASSISTANT else []

    def favoured(
        self, older: list[Step], ranked: list[Exchange]
    ) -> Iterator[tuple[Step, list[Exchange]]]:
        """KEEP_TOOLS, the reply that a request may refer to, the file in use, usual commands."""
        for step in older:
            calls = self.exchanges[step]
            if named := [it for it in calls if it.call.name in self.settings.keep_tools]:
                yield step, named
        if self.newest - self.latest <= JUST_USED:
            yield from ((step, []) for step in self.reply_before_latest())
        in_use = [
            it
            for it in ranked
            if it.file and self.newest - it.used_at <= (JUST_QUOTED if it.is_quoted else JUST_USED)
        ]
        in_use.sort(key=lambda it: -self.bulk(it) / (HALF_AGE + self.newest - it.position))
        room = self.room
        for it in in_use:
            if self.room == room:  # Only the first that fits.
                yield it.step, [it]
        commands = habits([it for step in self.order for it in self.exchanges[step]])
        yield from ((it.step, []) for it in commands[:HABITS] if it.step in older)

    def ranked(self, older: list[Step]) -> list[Exchange]:
        """The calls, by the chance that the agent will quote them."""
        everything = [it for step in self.order for it in self.exchanges[step]]
        find_uses(everything)
        later: dict[tuple[str, str], int] = {}
        chances, candidates, changes = dict[Exchange, float](), set(older), Counter[str]()
        for it in reversed(everything):
            if not self.is_superseded(it, later) and it.step in candidates:
                chance = 1.0 if it.file or it.is_quoted else OF_OTHER
                if it.file and not self.saving(it) and not it.is_quoted:
                    changes[it.file] += 1  # Later changes overwrite the earlier.
                    chance /= changes[it.file]
                chances[it] = chance * HALF_AGE / (HALF_AGE + self.newest - it.used_at)
        likely = (it for it, chance in chances.items() if chance >= LEAST_CHANCE)
        return sorted(likely, key=lambda it: -chances[it])

    def is_superseded(self, it: Exchange, later: dict[tuple[str, str], int]) -> bool:
        """Whether a later screenshot or read of the file follows. `later` has their sizes."""
        if not it.result or it.result.is_error:
            return False
        if any(isinstance(part, Blob) for part in it.result.content):
            keys, size = [("", it.file)], 1
        elif it.file:  # The same read again, or one of the whole file.
            keys = [(it.call.name, str(it.arguments)), (it.call.name, it.file)]
            size = len(it.result.text)
        else:
            return False
        # A much shorter result says only that the file is unchanged, or gone.
        if any(later.get(key, 0) * 2 > size > 0 for key in keys):
            return size == 1 or self.saving(it) > 0
        later[keys[-1] if len(it.arguments) == 1 else keys[0]] = size
        return False

    def keep(self, step: Step, whole: Iterable[Exchange] = ()) -> bool:
        """Let a step stay if it fits, and clear its bulky results that are not in `whole`."""
        if step in self.staying:
            wanted = self.cleared.intersection(whole)
            size, added, cleared = sum(map(self.saving, wanted)), [], set()
        else:
            wanted = set()
            cleared = {it for it in self.exchanges[step] if it not in whole and self.saving(it)}
            added = [step, *self.companions(step)]
            size = sum(map(self.size, added)) - sum(map(self.saving, cleared))
        if size > self.room:
            return False
        self.room -= size
        self.staying.update(added)
        self.cleared -= wanted
        self.cleared |= cleared
        return True

    def companions(self, step: Step) -> set[Step]:
        """A step needs its turn's request, which would look unanswered without its reply."""
        request = self.turn_of[min(step.messages)]
        found = {self.step_at.get(request, step)}
        reply = self.step_at.get(self.outcomes.get(request, -1))
        if reply and reply.tokens <= self.settings.max_tokens * SMALL_REPLY:
            found.add(reply)
        return found - self.staying - {step}

    def size(self, step: Step) -> int:
        """Its tokens, or its share of the limit on bytes or on images if that is greater."""
        share = max(step.bytes / self.settings.max_bytes, step.images / self.steps.max_images)
        return max(step.tokens, int(share * self.settings.max_tokens))

    def bulk(self, it: Exchange) -> int:
        """About the size of the file that a call read or wrote."""
        return self.saving(it) or len(it.call.arguments) // 4

    def saving(self, it: Exchange) -> int:
        """The part of its step's size that clearing a result would free."""
        if it not in self.savings:
            self.savings[it] = 0
            if it.result and it.result_at not in self.fixed and it.step.tokens > BULKY:
                tokens = estimate_tokens(Message.tool(it.result))
                if tokens > BULKY and not has_fixed_shape(it.result):
                    self.savings[it] = (tokens - 16) * self.size(it.step) // it.step.tokens
        return self.savings[it]

    # Changing the view.

    def clear(self, it: Exchange) -> None:
        assert it.result
        message, notice = self.steps.view[it.result_at], notices.cleared(it.result_at)
        short = shorten(it.result, 0, note=notice)
        parts = [short if part is it.result else part for part in message.content]
        self.steps.replace(it.result_at, message.replace(content=parts))

    def tokens_at(self, positions: Iterable[int]) -> int:
        view = self.steps.view
        return estimate_tokens([view[at] for at in positions if at in view])

    def share(self, positions: set[int], room: int) -> None:
        """However many results there are, the requests may have half of the room."""
        others = positions - self.requests
        self.squeeze(self.requests, max(room // 2, room - self.tokens_at(others)))
        self.squeeze(others, room - self.tokens_at(self.requests))

    def squeeze(self, positions: set[int], room: int) -> None:
        """Shorten messages that must stay, the largest most."""
        view = self.steps.view
        sizes = {at: estimate_tokens(view[at]) for at in sorted(positions & view.keys())}
        # Messages with many calls go first, since tools' names cannot be cut to fit a share.
        order = sorted(sizes, key=lambda at: (len(view[at].calls) < 8, sizes[at]))
        for done, at in enumerate(order):
            if sizes[at] > (share := max(room, 0) // (len(sizes) - done)):
                short = notices.shortened_message(view[at], share, at, notices.shortened(at))
                self.steps.replace(at, short)
                sizes[at] = estimate_tokens(short)
            room -= sizes[at]

    def last_resort(self) -> None:
        """What a provider's rules have kept in view can still be too much."""
        steps, most = self.steps, self.settings.max_tokens
        needed = {self.step_at[at] for at in self.requests | self.unread}
        for keep in (needed, set()):
            while steps.tokens > most and steps.evict(keep):
                pass
        if steps.tokens > most:
            room = int((most - self.tokens_at(self.fixed)) * CEILING)
            self.share(steps.view.keys() - self.fixed, room)
        for at in sorted(steps.view.keys() - self.fixed):
            has_many = steps.images > steps.max_images and at not in self.unread
            if has_many or steps.bytes > self.settings.max_bytes:
                steps.replace(at, without_files(steps.view[at], notices.cleared(at)))

    def take_notes(self) -> set[str]:
        """Tell the note and the summary of all that has gone. Returns the names that have not."""
        view, note, shown = self.steps.view, self.note, set[str]()
        calls = [it for step in self.order for it in self.exchanges[step]]
        texts = [(it.position, strings_in(it.arguments), names.SAID) for it in calls]
        for at, message in self.before.items():
            weight = names.RETURNED if message.role is Role.TOOL else names.SAID
            texts += [
                (at, text_of([it]), weight) for it in message.content if it.type != "tool_call"
            ]
        for at, text, weight in sorted(texts, reverse=True):
            if at > self.edited_at:
                note.names.learn(text, weight)
            if view.get(at) is self.before[at]:
                shown.update(note.names.of(text))

        since = min(self.steps.compaction.messages) if self.steps.compaction else 0
        gone = [at for at in self.before if at not in view and at >= since]
        entries = {(it.position, it.result_at, it.head): it for it in note.entries}
        for it in calls[::-1]:
            is_gone = it in self.cleared or it.position not in view
            if is_gone and it.position >= since and len(entries) < len(note.entries) + MOST_NOTED:
                labels = (label for at in it.step.messages for label in self.before[at].labels)
                entry = entry_for_call(it, tuple(labels), note.names)
                if it.result and it.result.text == notices.cleared(it.result_at):
                    entry.details = [detail for detail in entry.details if not detail.is_returned]
                entries.setdefault((entry.position, entry.result_at, entry.head), entry)
        spoken = [at for at in gone if not self.before[at].calls and self.before[at].role != "tool"]
        for at in sorted({*spoken[-MOST_NOTED:], *gone[-MOST_NOTED:], *gone[:8]}):
            if words := entry_for_words(at, self.before[at], note.names):
                entries[at, at, words.head] = words
        note.entries = [entries[key] for key in sorted(entries)]
        requests = {at: request for request, at in self.outcomes.items() if request in view}
        for entry in note.entries:
            if entry.position in requests and self.is_first_outcome(requests[entry.position]):
                entry.request = requests[entry.position]
        changed = [at for at, it in self.before.items() if view.get(at) is not it]
        last = max((at for at in changed if at not in self.unread), default=-1)
        note.summary.add({at: it for at, it in self.before.items() if since <= at <= last}, calls)
        return shown

    def is_first_outcome(self, request: int) -> bool:
        """Once a request's own turn has gone, what follows it in the view is another's."""
        return all(entry.request != request for entry in self.note.entries)


def without_files(message: Message, notice: str) -> Message:
    def cleared(part: Part) -> Part:
        if isinstance(part, ToolResult):
            return (
                part
                if all(it.type == "text" for it in part.content)
                else shorten(part, 0, note=notice)
            )
        is_file = isinstance(part, Blob | Link | Resource)
        return Text(text=notice) if is_file else part

    parts = tuple(map(cleared, message.content))
    return message if parts == message.content else message.replace(content=parts)
