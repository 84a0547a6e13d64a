"""One request on its thread: storing what is new, the call, and storing the reply.

It takes no lock. Each step checks that the history is still the request's own, and whoever loses
a race goes on in a fork.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from _haymow_wire import marks
from _haymow_wire.placeholders import PLACEHOLDER
from haymow.errors import ConflictError, HaymowError, ThreadNotFoundError
from haymow.host import ERASED, Call, Reading, Request, bare_mark, begin_call, escaped, shown
from haymow.messages import Message, Part, Tool, Usage
from haymow.threads._format import decode_message
from haymow.threads._journal import Cursor, EncodedMessages, Page
from haymow.threads._model_calls import ThreadConversation, expect_at
from haymow.threads._requests._erased import without_erased, without_erased_elsewhere
from haymow.threads._requests._finding import Finder, Match
from haymow.threads._requests._stored import Stored, part_digest, read_stored, without_rows
from haymow.threads._requests._turns import Piece, Turn, aside_kind, turns_of, with_call_ids
from haymow.threads._rows import is_answer_row
from haymow.threads._thread import Thread, has_model, marked_view, parts_of

_TRIES = 200


class _OvertakenError(ConflictError):
    """Another request has written to the thread."""


class _Conversation(ThreadConversation):
    """A conversation that reads and writes only while the history is the one at `revision`."""

    def __init__(
        self,
        thread: Thread,
        revision: int,
        keys: Callable[[list[Message]], list[Message]],
        finder: Finder,
        is_erased: bool,
    ) -> None:
        super().__init__(*parts_of(thread))
        self._revision, self._keys = revision, keys
        self._finder, self._is_erased = finder, is_erased

    def is_lost(self, stand_in: str) -> bool:
        """A client that summarises its history takes a reply's placeholders to a new thread.

        Their values are not fetched, since anyone in the scope could then use a reply's card.
        """
        return self._is_erased if stand_in == ERASED else self._finder.has_handed_out(stand_in)

    def read(self, request: Request | None) -> Reading:
        reading = super().read(request)
        _expect_revision(self._revision, self._journal.read())
        self._hidden = reading.hidden
        return reading

    def _append_reply(self, rows: list[Message], cursor: Cursor) -> None:
        def expect(page: Page) -> None:
            _expect_revision(self._revision, page)
            expect_at(cursor, page)

        reply = shown(rows)
        names = dict.fromkeys(name for it in reply for name in PLACEHOLDER.findall(it.text))
        left = [name for name in names if any(name in layer for layer in self._hidden)]
        handed_out = [bare_mark(self._finder.key(self._finder.of_placeholder(it))) for it in left]
        batch = EncodedMessages([*rows, *self._keys(reply), *handed_out])
        with self._lend() as replica:
            replica.append(self._journal, batch, expect)


def _expect_revision(revision: int, page: Page) -> None:
    if not page.history_revision <= revision <= page.revision:
        raise _OvertakenError


class ThreadRequest:
    """Making one stores the request's new messages, and begins its `call`.

    `is_continued` says that the request extends an earlier call, with nothing more removed.
    """

    thread: Thread
    call: Call

    def __init__(
        self,
        finder: Finder,
        pieces: Sequence[Piece],
        instructions: Sequence[Message],
        tools: Sequence[Tool],
    ) -> None:
        self._finder, self._request, sent = finder, Request(instructions, tools), turns_of(pieces)
        for _ in range(_TRIES):
            with suppress(_OvertakenError, ThreadNotFoundError):
                match = finder.find(sent)
                self._pieces = without_erased_elsewhere(finder, match, pieces, sent)
                self._has_erased = self._pieces is not pieces
                self._sent = turns_of(self._pieces) if self._has_erased else sent
                self._store_new(match)
                self.call = self._begin()
                return
        raise _contended()

    @property
    def is_erased(self) -> bool:
        return self._stored.is_erased

    def is_left_out(self, part: Part) -> bool:
        """Whether this is a part of a reply that the client did not give back."""
        left_out = self._stored.left_out
        return bool(left_out and aside_kind(part) and part_digest(part) in left_out)

    def too_long(self) -> None:
        """Replace `call` with a smaller one."""
        try:
            self.call = self.call.too_long()
        except _OvertakenError:
            self._move_to_fork()

    def finish(self, reply: list[Message], usage: Usage | None) -> None:
        for _ in range(_TRIES):
            with suppress(_OvertakenError):
                self.call.finish(reply, usage=usage)
                return
            self._move_to_fork()
        raise _contended()

    def _store_new(self, match: Match | None) -> None:
        threads, scope = self._finder.threads, self._finder.scope
        if match is None:
            self.thread, match = threads.create(scope=scope), Match("", Stored(), 0, 0)
        else:
            self.thread = threads.open(match.id, scope=scope)
            if self._needs_own_ids(match):
                match = match._replace(kept=match.kept - 1, known=match.known - 1)
        is_new = match.needs_fork or not match.id
        if match.needs_fork:
            self.thread = self._fork(self.thread, match.stored, match.kept)
        journal, lend, *_ = parts_of(self.thread)
        stored = read_stored(journal) if is_new else match.stored
        if is_new and _outline(stored.turns) != _outline(match.stored.turns[: match.kept]):
            raise _OvertakenError
        self._is_trimmed = match.is_trimmed
        self.is_continued = any(it.is_reply for it in stored.turns) and (
            not match.is_trimmed or self._finder.extends_trimmed(match, self._sent)
        )
        revision = stored.revision
        if rows := self._new_rows(stored, match.known):
            try:
                with lend() as replica:
                    expect = partial(_expect_revision, revision)
                    revision = replica.append(journal, EncodedMessages(rows), expect)
            except HaymowError as error:
                if is_new and not isinstance(error, _OvertakenError):
                    threads.delete(self.thread.id, scope=scope)
                raise
            stored = read_stored(journal)
        if stored.revision != revision:
            raise _OvertakenError
        self._stored, self._revision = stored, revision

    def _needs_own_ids(self, match: Match) -> bool:
        """Whether only ids that the client gave the last reply's calls tie the results to them."""
        if not match.known or all(match.stored.turns[match.kept - 1].call_ids):
            return False
        reply = self._sent[match.known - 1]
        ids = [it.call_id for piece in self._pieces[reply.end :] for it in piece.message.results]
        ids = [id for id in ids if id and id in reply.call_ids]
        return ids != list(reply.call_ids[: len(ids)])

    def _new_rows(self, stored: Stored, known: int) -> list[Message]:
        sent, rows = self._sent, list[Message]()
        chain = self._finder.chain(sent, known)
        pairs = zip(_last_call_ids(sent[:known]), _last_call_ids(stored.turns), strict=False)
        ids = {theirs: ours for theirs, ours in pairs if theirs and theirs != ours}
        for at in range(known, len(sent)):
            ids = {} if sent[at].is_reply else ids
            pieces = self._pieces[sent[at - 1].end if at else 0 : sent[at].end]
            rows += escaped([with_call_ids(piece.message, ids) for piece in pieces])
            if at == known and known and sent[at - 1].is_reply:
                rows += without_rows(stored.turns[-1], sent[at - 1])
            if sent[at].is_reply or at in (0, len(sent) - 1):
                # A digest of the whole request would cover the text that was erased.
                digest = b"" if stored.is_erased or self._has_erased else chain[at - known]
                rows.append(bare_mark(self._finder.key(digest)))
        return rows

    def _reply_keys(self, reply: list[Message]) -> list[Message]:
        finder, sent, is_erased = self._finder, self._sent, self._stored.is_erased
        # A reply that goes on from a prefill is one turn with it.
        before = len(sent) - 1 if sent and sent[-1].is_reply else len(sent)
        prefill = self._pieces[sent[before - 1].end if before else 0 :]
        turns = turns_of([*prefill, *map(Piece.of, reply)])
        if not (turns and before) or (is_erased and prefill):
            return []
        last = self._stored.turns[before - len(sent) - 1]
        digests = [finder.pair(last, turns[0])]
        if not (is_erased or self._is_trimmed):
            digests.append(finder.chain([*sent[:before], *turns], before)[-1])
        return [bare_mark(finder.key(digest)) for digest in digests]

    def _begin(self) -> Call:
        conversation = _Conversation(
            self.thread, self._revision, self._reply_keys, self._finder, self.is_erased
        )
        own = None
        if self._is_trimmed:
            whole = Match(self.thread.id, self._stored, len(self._stored.turns), len(self._sent))
            own = [it.message for it in without_erased(self._finder, self._pieces, whole)]
        return begin_call(conversation, self._request, own)

    def _fork(self, source: Thread, stored: Stored, turns: int) -> Thread:
        fork = source.fork(upto=stored.messages_in(turns))
        rows = _answers_for(fork, source) if has_model(fork) else []
        if any(turn.text for turn in stored.turns[:turns]):
            # The row that says that a text was erased may lie beyond what was copied.
            rows.append(bare_mark(self._finder.key(b"")))
        if rows:
            journal, lend, *_ = parts_of(fork)
            with lend() as replica:
                replica.append(journal, EncodedMessages(rows), lambda _page: None)
        return fork

    def _move_to_fork(self) -> None:
        """Go on in a copy of the thread as this request left it, with the same placeholders."""
        source, turns = self.thread, self._stored.turns
        for _ in range(_TRIES):
            if parts_of(source)[0].read().header.epoch != self._stored.epoch:
                raise ConflictError(f"Messages were removed from {source} during this call.")
            self.thread = self._fork(source, self._stored, len(turns))
            stored = read_stored(parts_of(self.thread)[0])
            if _outline(stored.turns) == _outline(turns):
                with suppress(_OvertakenError):
                    self._revision = stored.revision
                    self.call = self._begin()
                    self._stored = stored
                    return
        raise _contended()


def _answers_for(fork: Thread, source: Thread) -> list[Message]:
    """The source's answers to questions that are open in the fork, which came after the cut.

    Without them, a client that forks on every turn would have each summary made again and again.
    """
    asked = {mark.id for it in marked_view(fork) if (mark := marks.question_in(it.labels))}
    rows = map(decode_message, filter(is_answer_row, parts_of(source)[0].rows())) if asked else ()
    return [row for row in rows if marks.answer_in(row.labels) in asked]


def _last_call_ids(turns: Sequence[Turn]) -> tuple[str, ...]:
    return next((turn.call_ids for turn in reversed(turns) if turn.is_reply), ())


def _outline(turns: Sequence[Turn]) -> list[bytes]:
    return [turn.digest for turn in turns]


def _contended() -> ConflictError:
    return ConflictError("Other requests kept writing to this conversation's thread. Try again.")
