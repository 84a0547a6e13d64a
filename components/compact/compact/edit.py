"""One edit: it gives up what is worth least, until the view is well below the budget."""

import math

from compact import kept
from compact.draft import Draft
from compact.note import Note
from compact.pieces import Piece
from compact.plan import CEILING, Plan, make_plan
from compact.settings import Settings
from compact.usage import Usage
from haymow_guest import Reasoning, Role, Step, Steps, ToolResult

STEPS_AFTER_EVICTION = 0.4  # of `Plan.steps`, so that the next edits need not evict
HALF_AGE = 8  # A piece that was last used so many messages ago is worth half.
SIZE_PENALTY = 0.25  # So is one that is 16 times as large.
JUST_USED = 3  # in messages. An agent often reads one more file before it edits the last.
UNANSWERED = 2  # in steps. A longer run of users' messages is history that was loaded.


class Edit:
    def __init__(
        self, steps: Steps, note: Note, usage: Usage, settings: Settings, response: int
    ) -> None:
        self.steps, self.note, self.usage, self.settings = steps, note, usage, settings
        steps.drop_thinking()
        steps.evict(set(steps))  # Only outdated copies of instructions go, and free their room.
        self.draft = Draft(steps, note)
        self.newest = max(steps.view, default=-1)
        requests = [at for at, message in steps.view.items() if kept.is_request(message)]
        self.requests = {*requests[:1], *requests[-1:]} - self.draft.fixed
        self.staying = self.unread_steps(max([response, *requests[-1:]]))
        self.staying |= self.unanswered_steps()
        self.unread = {at for step in self.staying for at in step.messages} - self.draft.fixed
        self.last_reply = self.reply_before(requests[-1]) if requests else None
        if settings.keep_thinking and requests:
            self.staying |= self.opening_thinking(requests[-1])

    def run(self) -> None:
        steps, draft, most = self.steps, self.draft, self.settings.max_tokens
        recent = self.newest - self.usage.read_to
        self.usage.read(draft.pieces, steps.view)
        if steps.compaction:
            self.evict_before(min(steps.compaction.messages))
        plan = self.plan(recent)

        is_enough = self.clear_only(plan)
        if not is_enough:
            self.clear_and_evict(plan)
        self.limit_bytes()
        self.last_resort()
        self.note.check_place(steps)
        if not is_enough or draft.evicted or steps.tokens + self.note.tokens > most:
            room = min(plan.note, most - steps.tokens)
            self.note.write(steps, self.usage.names, draft.names_shown(), room, plan.usual_note)

    def plan(self, recent: int) -> Plan:
        free, draft = self.fit_what_stays(), self.draft
        bulk = self.bulk()
        in_use = [
            size
            for piece, size in bulk.items()
            if piece is self.last_reply
            or (piece.call and piece.files and self.newest - piece.last_used <= JUST_USED)
        ]
        return make_plan(
            self.settings,
            free=free,
            held=draft.tokens_at(draft.fixed | self.requests | self.unread),
            favoured=sum(size for piece, size in bulk.items() if self.is_kept(piece)),
            in_use=max(in_use, default=0),
            recent=recent,
        )

    def unread_steps(self, since: int) -> set[Step]:
        """The model has yet to read the newest message, and the results of its latest calls."""
        return {
            step
            for step in self.steps
            if any(
                at == self.newest or (at >= since and it.calls) for at, it in step.messages.items()
            )
        }

    def unanswered_steps(self) -> set[Step]:
        """What came just before the latest request, with no response between, as far as it fits.

        A document is often sent ahead of its question, and a tool's image in a user's message.
        """
        draft, found = self.draft, set[Step]()
        held = {at for step in self.staying for at in step.messages} | self.requests
        room = (self.settings.max_tokens - draft.tokens_at(draft.fixed)) * CEILING
        room -= draft.tokens_at(held - draft.fixed)
        for step in reversed(list(self.steps)):
            if not step.messages or step.messages.keys() <= draft.fixed:
                continue
            if step.messages[max(step.messages)].role is Role.ASSISTANT or len(found) == UNANSWERED:
                break
            if step not in self.staying:
                room -= draft.tokens_at(step.messages.keys() - held)
                found |= {step} if room >= 0 else set()
            if room < 0 or any(it.role is Role.ASSISTANT for it in step.messages.values()):
                break
        return found

    def reply_before(self, request: int) -> Piece | None:
        """What a new request most likely refers to, as in "change the third paragraph"."""
        earlier = [it for it in self.draft.pieces if it.position < request]
        if not earlier or earlier[-1].part or self.newest - request > JUST_USED:
            return None
        return earlier[-1] if self.steps.view[earlier[-1].position].role is Role.ASSISTANT else None

    def opening_thinking(self, request: int) -> set[Step]:
        """With it in view, the note has a place in the turn that leaves thinking at its start."""
        for step in self.steps:
            for at, message in step.messages.items():
                if at > request and message.role is Role.ASSISTANT:
                    return {step for part in message.content if isinstance(part, Reasoning)}
        return set()

    def evict_before(self, position: int) -> None:
        """A provider's compaction stands for these, so they need no note."""
        later = {step for step in self.steps if max(step.messages, default=-1) >= position}
        while self.draft.evict(later, is_noted=False):
            self.note.check_place(self.steps)

    def fit_what_stays(self) -> int:
        """Shorten kept requests and unread results that leave no room. Returns the free tokens."""
        draft, old_requests = self.draft, self.requests - self.unread
        room = max(self.settings.max_tokens - draft.tokens_at(draft.fixed), 0)
        draft.squeeze(old_requests, room // 2)
        if draft.tokens_at(self.requests | self.unread) > room * (1 + CEILING) / 2:
            self.share(self.requests | self.unread, int(room * CEILING))
        return max(room - draft.tokens_at(old_requests), 1)

    def share(self, positions: set[int], room: int) -> None:
        """However many results there are, the requests may have half of the room."""
        draft, others = self.draft, positions - self.requests
        draft.squeeze(self.requests, max(room // 2, room - draft.tokens_at(others)))
        draft.squeeze(others, room - draft.tokens_at(self.requests))

    def bulk(self) -> dict[Piece, int]:
        spared = self.requests | self.unread
        pieces = [piece for piece in self.draft.pieces if piece.position not in spared]
        return {piece: saving for piece in pieces if (saving := self.draft.saving(piece))}

    def clear_only(self, plan: Plan) -> bool:
        """Make room without evicting, if that can be done.

        Then the note, and the steps that earlier edits cleared, stay as they are and stay cached.
        """
        steps, draft, note = self.steps, self.draft, self.note
        bulk = {piece: size for piece, size in self.bulk().items() if not piece.was_cleared}
        lean = steps.tokens + note.tokens - plan.held - sum(bulk.values()) + plan.excerpts
        reserved = plan.favoured + self.quoted_file_size(bulk, plan.target - plan.note - plan.held)
        if lean > min(plan.note + plan.steps, plan.target - plan.held - reserved):
            return False
        self.clear_all_but(bulk, plan.target - plan.held - lean, plan)
        results = {
            entry: it for it, entry in draft.cleared.items() if entry.result_at == it.position
        }
        room = min(plan.excerpts, plan.target - steps.tokens - note.tokens)
        excerpts = note.excerpts([*results], self.usage.names, draft.names_shown(), room)
        for entry, excerpt in excerpts.items():
            draft.add_excerpt(results[entry], excerpt)
        return steps.tokens + note.tokens <= plan.target

    def clear_and_evict(self, plan: Plan) -> None:
        steps, draft, bulk = self.steps, self.draft, self.bulk()
        target = plan.target - plan.note
        room, older = target - plan.held, max(steps.tokens - plan.held, 1)
        lean = older - sum(bulk.values())
        # Steps get the share of the room that they have of the view: in a chat, all of it.
        share = max(plan.steps * STEPS_AFTER_EVICTION, room * lean / older)
        reserved = plan.favoured + self.quoted_file_size(bulk, room)
        for_steps = int(max(min(lean, share, room - reserved), 0))
        whole = self.clear_all_but(bulk, room - for_steps, plan)

        commands = {piece.text: piece.step for piece in draft.pieces if piece.is_repeat}
        wanted = min(target, plan.held + for_steps + sum(bulk[piece] for piece in whole))
        self.evict_to(wanted, {piece.step for piece in whole} | set(commands.values()))
        self.evict_to(target, {piece.step for piece in whole})
        for piece in reversed(whole):
            if steps.tokens > target:
                draft.clear(piece)
        self.evict_to(target, {piece.step for piece in whole if draft.is_whole(piece)})
        self.evict_to(target, set())

    def quoted_file_size(self, bulk: dict[Piece, int], room: int) -> int:
        """A file that the agent has lately quoted is worth more than the steps around it."""
        sizes = [
            size
            for piece, size in bulk.items()
            if piece.call and piece.files and piece.is_quoted and not piece.was_cleared
            if self.newest - piece.last_used <= HALF_AGE
        ]
        return max((size for size in sizes if size <= room), default=0)

    def evict_to(self, tokens: int, spared: set[Step]) -> None:
        keep = self.staying | spared
        while self.steps.tokens > tokens and self.draft.evict(keep):
            pass

    def clear_all_but(self, bulk: dict[Piece, int], room: int, plan: Plan) -> list[Piece]:
        """Keep the pieces that are worth most and fit the room, best first. Clear the others."""
        worth = {piece: self.worth(piece, size / plan.free) for piece, size in bulk.items()}
        covered = set().union(*(it.lines for it in self.draft.pieces if it.position in self.unread))
        whole = []
        for piece in sorted(bulk, key=worth.__getitem__, reverse=True):
            is_kept, value = worth[piece]
            is_copy = len(piece.lines - covered) < len(piece.lines) / 4
            is_wanted = is_kept or (value >= plan.least_worth and not is_copy)
            if is_wanted and not piece.was_cleared and bulk[piece] <= room:
                room -= bulk[piece]
                covered |= piece.lines
                whole.append(piece)
            else:
                self.draft.clear(piece)
        return whole

    def is_kept(self, piece: Piece) -> bool:
        is_result = isinstance(piece.part, ToolResult) and not piece.was_cleared
        return is_result and piece.tool in self.settings.keep_tools

    def worth(self, piece: Piece, share: float) -> tuple[bool, float]:
        """Whether it is of KEEP_TOOLS, and the chance that it is quoted against its size."""
        if self.is_kept(piece):
            return True, piece.position
        if piece is self.last_reply:
            return False, math.inf
        recency = HALF_AGE / (HALF_AGE + self.newest - piece.last_used)
        return False, self.usage.chance_of_quote(piece) * recency / share**SIZE_PENALTY

    def limit_bytes(self) -> None:
        """A photo costs few tokens, so a view can fill the host's memory before its budget."""
        steps, draft, most = self.steps, self.draft, self.settings.max_bytes
        if steps.bytes <= most:
            return
        for piece in self.bulk():
            if steps.bytes > most // 2:
                draft.clear(piece)
        while steps.bytes > most and draft.evict(self.staying):
            pass
        for piece in draft.pieces:
            if steps.bytes > most and draft.saving(piece):
                draft.clear(piece)

    def last_resort(self) -> None:
        steps, draft, most = self.steps, self.draft, self.settings.max_tokens
        while steps.tokens > most and draft.evict(set()):
            pass
        if steps.tokens > most:
            room = int((most - draft.tokens_at(draft.fixed)) * CEILING)
            self.share(steps.view.keys() - draft.fixed, room)
