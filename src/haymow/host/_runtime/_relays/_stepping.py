"""The relay in front of a policy that asks for `steps`."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from _haymow_wire import WitValue, calls, marks, marks_on
from haymow._wasm.description import Description
from haymow.errors import ContextError, MessageError, TrapError
from haymow.host._budget import host_budget
from haymow.host._buffers import footprint
from haymow.host._grants import Grants
from haymow.host._runtime._protocol import Convert, Instance
from haymow.host._runtime._relays._guide import Guide, step_mark
from haymow.host._runtime._relays._passing import Handle, Relay, restore_state, with_state
from haymow.host._runtime._relays._snapshots import revive, snapshot
from haymow_guest import Budget, InProcess, Message, estimate_tokens

_UNBOUNDED = 10**9  # The budget of a policy that claims none.


class StepsRelay(Relay):
    """Follows each message with its marks, and keeps the `Budget` on the policy's behalf."""

    def __init__(
        self,
        start: Callable[[Convert], Instance],
        convert: Convert,
        description: Description,
        grants: Grants,
    ) -> None:
        self._convert, self._reports = convert, calls.VARIABLE in grants.env
        super().__init__(start(self._convert_and_weigh if self._reports else convert))
        self._sdk = InProcess(self.version, grants.env, None)
        self._claim = _claimed_budget(description, grants.env)
        self._guides: dict[Handle, Guide] = {}
        self._memory = host_budget(grants.limits)
        self._held = 0  # The guides hold at most so many bytes.

    def new(self) -> Handle:
        tokens, is_set = self._claim
        handle = super().new()
        self._guides[handle] = Guide(Budget(tokens, whole_request=is_set))
        return handle

    def push(self, handle: Handle, raws: Sequence[WitValue], read_as: Sequence[Any] = ()) -> None:
        self.push_each(raws, lambda raw: self._push_one(handle, raw))

    def _push_one(self, handle: Handle, raw: WitValue) -> None:
        labels = marks_on(raw, self.version)
        if any(label.startswith(marks.STEPS) for label in labels):
            raise MessageError("Only the host may push a mark of steps.")
        self._make_room(footprint(raw))
        if not any(label.startswith(marks.CALL) for label in labels):
            self.instance.push(handle.own, [raw])
        if any(label.startswith(marks.ANSWER) for label in labels):
            self._order(handle, [step_mark([("skip",)])])
        elif told := self._sdk.run(self._guides[handle].follow, self._sdk.message_of(raw)):
            self._order(handle, told)

    def _order(self, handle: Handle, messages: list[Message]) -> None:
        try:
            self.instance.push(handle.own, self._sdk.raws_of(messages))
        except (ContextError, MessageError) as error:
            self.close()  # Its view no longer follows from the journal.
            raise TrapError(
                f"{self.name} asks for steps, and so must take all that the host adds to a message."
                f" It did not, so its context is closed. {error}"
            ) from None

    def _make_room(self, size: int) -> None:
        """Measure the guides only when all that was pushed since the last time might not fit."""
        if self._held + size > self._memory:
            self._held = sum(len(json.dumps(snapshot(it))) for it in self._guides.values())
            if self._held + size > self._memory:
                raise MessageError(
                    f"The messages that {self.name} cannot evict take too much memory."
                    " Raise its limit."
                )
        self._held += size

    def _convert_and_weigh(self, raws: list[WitValue]) -> list[Any]:
        tokens = [estimate_tokens(self._sdk.message_of(raw)) for raw in raws]
        return list(zip(self._convert(raws), tokens, strict=True))

    def read(self, handle: Handle) -> list[Any]:
        view = self.instance.read(handle.own)
        if not self._reports:
            return view
        estimate = sum(tokens for _, tokens in view)
        reports = self._sdk.run(self._guides[handle].budget.report, estimate)
        return [*(it for it, _ in view), *self._convert(self._sdk.raws_of(reports))]

    def save(self, limit: int = 1 << 32) -> bytes:
        behind = self.instance.save(limit)
        [guide] = self._guides.values()
        return with_state([self._held, snapshot(guide)], behind)

    def restore(self, saved: bytes) -> None:
        def take(state: Any) -> None:
            [guide] = self._guides.values()
            self._held = int(state[0])
            revive(guide, state[1])

        self.instance.restore(restore_state(saved, take))

    def drop(self, handle: Handle) -> None:
        del self._guides[handle]
        super().drop(handle)

    def close(self) -> None:
        self._guides.clear()
        super().close()


def _claimed_budget(description: Description, env: dict[str, str]) -> tuple[int, bool]:
    """Its claim's tokens, and whether they bound the whole request. A default does not."""
    most = description.claims.max_tokens
    if isinstance(most, int):
        return most, True
    setting = description.settings.get(most or "")
    given = env.get(most or "")
    with suppress(ValueError):  # The policy refuses a bad setting itself.
        if (tokens := int(given or (setting and setting.default) or 0)) > 0:
            return min(tokens, _UNBOUNDED), bool(given)
    return _UNBOUNDED, False
