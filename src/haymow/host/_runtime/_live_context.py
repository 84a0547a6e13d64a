"""One context in an instance of its own, spoken to in `Message` objects."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from _haymow_wire import calls, marks, placeholders
from _haymow_wire.placeholders import Hidden
from haymow._terminal import printable
from haymow.errors import ContextError, HaymowError, MessageError
from haymow.host._buffers import to_wit
from haymow.host._marks import bare_mark, call_mark, looks_marked, pushed_reply, values_learnt
from haymow.host._runtime._protocol import Instance, renumber
from haymow.host._runtime._reading import LastCall, Reading
from haymow.host._runtime._relays import Report, restore_state, with_state
from haymow.host._runtime._wiring import Wiring
from haymow.messages import Message, Part, Text

T = TypeVar("T")

_log = logging.getLogger("haymow")

# It ends the instructions from the first call on, so that it never breaks the prompt cache.
_ON_PLACEHOLDERS = (
    "A kind and an id in square brackets is a placeholder for a hidden value. Use it wherever you"
    " would use the value, exactly as it is and with its brackets, and the value will be put in."
)
_LOGGED_TEXT = 300


class LiveContext:
    """What a `Context` and a thread's replica are made of. It is safe to share between threads."""

    def __init__(
        self, instance: Instance, wiring: Wiring, redactors: str, *, takes_calls: bool
    ) -> None:
        # A trap poisons every context in an instance, and only dropping the store gives memory
        # back, so each context gets an instance of its own.
        assert wiring.policy is not None
        self._instance, self._wiring, self._policy = instance, wiring, wiring.policy
        self._redactors, self._takes_calls = redactors, takes_calls
        self._handle = instance.new()
        self._lock = threading.RLock()
        self._in_call = False
        self._close_is_due = False
        self._last_call = LastCall()
        self.accepted = 0
        """How many messages of the latest `extend` are known to have gone in, even if it failed."""
        self.logged_as: tuple[str, dict[str, str]] = ("a context", {})
        """What the log calls the conversation, and more fields for its records."""

    @property
    def closed(self) -> bool:
        return self._instance.closed

    def extend(self, messages: list[Message], *, is_history: bool = False) -> None:
        """Push in order. With `is_history`, the next read returns these very objects for the
        messages that are unchanged, which saves decoding them.
        """
        self._call(
            self._extend_marked if looks_marked(messages) else self._extend, messages, is_history
        )

    def _extend(self, handle: Any, messages: list[Message], is_history: bool) -> None:
        self.accepted, version = 0, self._instance.version
        raws = [to_wit(message, version) for message in messages]
        try:
            self._instance.push(handle, raws, messages if is_history else ())
        finally:
            self.accepted = self._instance.accepted

    def _extend_marked(self, handle: Any, messages: list[Message], is_history: bool) -> None:
        """Push runs of the conversation's messages whole, and each mark of a call where it goes."""
        run: dict[int, Message] = {}  # By their indexes in `messages`.

        def push_run() -> None:
            indexes = [*run, len(messages)]
            try:
                self._extend(handle, [*run.values()], is_history and len(run) == len(messages))
            except (ContextError, MessageError) as error:
                renumber(error, indexes)
                raise
            finally:
                self.accepted = indexes[self.accepted]
                run.clear()

        for index, message in enumerate(messages):
            if not message.labels:
                run[index] = message
            elif (mark := calls.mark_in(message.labels)) is not None:
                if self._takes_calls or isinstance(mark, calls.Instructions | calls.Definitions):
                    if run:
                        push_run()
                    self.accepted = index
                    self._push_mark(handle, message, mark, index)
                self._last_call = self._last_call.after(mark)
            elif any(label.startswith(marks.REPLY) for label in message.labels):
                reply = pushed_reply(message, self._redactors)
                if reply.labels == message.labels and (learnt := values_learnt(message)):
                    if run:
                        push_run()
                    self._tell_hidden(learnt)
                run[index] = reply
            elif not message.labels[0].startswith((marks.CALL, marks.KEY, marks.SECRET)):
                run[index] = message
        if run:
            push_run()
        self.accepted = len(messages)

    def _push_mark(self, handle: Any, message: Message, mark: calls.CallMark, index: int) -> None:
        """Instructions and tools pass the filters. Other marks go straight to the policy."""
        is_first = isinstance(mark, calls.Instructions) and not mark.number
        try:
            if is_first or isinstance(mark, calls.Definitions):
                # The old ones go first, so that none stays if a filter drops the new.
                self._policy.tell(call_mark(mark))
            elif not isinstance(mark, calls.Instructions):
                self._policy.tell(message)
            if is_first and self._redactors:
                message = _with_line(message, _ON_PLACEHOLDERS)
            if message.content:
                self._instance.push(handle, [to_wit(message, self._instance.version)])
        except ContextError as error:
            error.accepted = index
            raise

    def read(self) -> Reading:
        reading, edits = self._call(self._read)
        for edit in edits:
            self._log_edit(edit)
        return reading

    def messages(self) -> list[Message]:
        return self.read().view

    def _read(self, handle: Any) -> tuple[Reading, list[Report]]:
        view, policy = self._instance.read(handle), self._policy
        mark, problem = policy.size or (None, "")
        size = mark if isinstance(mark, calls.Size) else None
        hidden = tuple(relay.values for _, relay in sorted(self._wiring.hidden.items()))
        edits, policy.new_edits = policy.new_edits, []
        return Reading(view, self._last_call, size, problem, hidden), edits

    def _log_edit(self, edit: Report) -> None:
        assert isinstance(edit.mark, calls.Edit)
        (subject, fields), name = self.logged_as, self._policy.name
        before, after, what = edit.mark.before, edit.mark.after, printable(edit.text[:_LOGGED_TEXT])
        _log.info(
            "%s edited the view of %s from %d to %d tokens (%s).",
            *(name, subject, before, after, what),
            extra={
                "edit": {**fields, "policy": name, "before": before, "after": after, "what": what}
            },
        )

    def skip_edits(self) -> None:
        """Log none of the edits so far, which only repeat those of an earlier instance."""
        self._policy.skip_edits()

    def know_hidden(self, hidden: Sequence[Mapping[str, Hidden]]) -> None:
        """Tell each redactor what it has hidden in another context of the same conversation."""
        self._call(lambda _handle: self._tell_hidden([list(it.values()) for it in hidden]))

    def _tell_hidden(self, hidden: Sequence[list[Hidden]]) -> None:
        for depth, values in zip(sorted(self._wiring.redactors), hidden, strict=False):
            if values:
                self._wiring.hidden[depth].add(values)
                self._wiring.redactors[depth].tell(bare_mark(placeholders.label_of(values)))

    def save(self, limit: int) -> bytes:
        """The stack's state, which only a guest can make sense of. Raises `NoCheckpointError`."""
        return self._call(lambda _handle: with_state(self._last_call, self._instance.save(limit)))

    def restore(self, saved: bytes) -> None:
        """For a new context. After `NoCheckpointError`, discard it."""

        def take(state: Any) -> None:
            self._last_call = LastCall(*state)

        self._call(lambda _handle: self._instance.restore(restore_state(saved, take)))

    def _call(self, method: Callable[..., T], *arguments: object) -> T:
        with self._lock:
            if self._in_call:
                raise HaymowError(
                    f"A signal or log handler used a context of {self._instance.name} in the middle"
                    " of a call to it. There, it can only be closed."
                )
            try:
                self._in_call = True
                return method(self._handle, *arguments)
            finally:
                self._in_call = False
                if self._close_is_due or self._instance.closed or self._policy.closed:
                    self._instance.close()

    def close(self) -> None:
        """Run the component's destructor, and free the context even if that raises `TrapError`."""
        with self._lock:
            self._close_is_due = True
            # A signal handler can get here during a call, which then frees it on its way out.
            if not self._in_call and not self._instance.closed:
                self._call(self._destroy)

    def _destroy(self, handle: object) -> None:
        self._instance.drop(handle)
        self._instance.finish()

    def discard(self) -> None:
        """Free the context without running the component."""
        with self._lock:
            self._close_is_due = True
            if not self._in_call:
                self._instance.close()


def _with_line(message: Message, line: str) -> Message:
    *others, last = message.content or (Text(text=""),)
    ending: list[Part]
    if isinstance(last, Text):
        ending = [last.model_copy(update={"text": f"{last.text}\n\n{line}" if last.text else line})]
    else:
        ending = [last, Text(text=line)]
    return message.model_copy(update={"content": [*others, *ending]})
