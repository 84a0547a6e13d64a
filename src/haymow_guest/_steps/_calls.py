"""Matching results to their calls, those of a provider's own tools included."""

from collections.abc import Iterator
from dataclasses import dataclass

from haymow_guest._message import Message, Role
from haymow_guest._parts import Opaque, ToolCall, ToolResult
from haymow_guest._providers import Item, items, kind

# Where a provider's own item names the one that it answers.
_ANSWERS = ("tool_use_id", "tool_call_id", "approval_request_id", "call_id")
_HOSTED_CALLS = ("_tool_use", "server_tool_call", "builtin-tool-call")
_HOSTED_RESULTS = ("_result", "_output", "-return")


@dataclass(slots=True, eq=False)
class Call:
    id: str
    name: str
    position: int
    answered: bool = False


class Calls:
    """The calls that a later message may answer."""

    def __init__(self) -> None:
        self._by_id: dict[str, Call] = {}
        self._round: dict[Call, None] = {}  # the unanswered calls of the model's latest response
        self._asked_at = -2

    def match(self, message: Message, position: int) -> tuple[list[Call], list[Call]]:
        """Return the calls that a message makes, and the earlier ones that it belongs with."""
        made: list[Call] = []
        found: list[Call | None] = []
        for part in message.content:
            if isinstance(part, ToolCall):
                found += self._callers(part)
                made.append(self._ask(Call(part.id, part.name, position)))
            elif isinstance(part, ToolResult):
                found.append(self._answer(part.call_id, part.name))
            elif isinstance(part, Opaque):
                for item in items(part):
                    found.append(self._answer_item(item, message.role))
                    if message.role is Role.ASSISTANT and (call := self._ask_item(item, position)):
                        made.append(call)
        if message.role is Role.TOOL and not any(found) and not message.results:
            found.append(self._answer("", ""))  # A bare text answers what the model asked last.
        return made, [call for call in found if call]

    def forget(self, calls: list[Call]) -> None:
        for call in calls:
            if self._by_id.get(call.id) is call:
                del self._by_id[call.id]
            self._round.pop(call, None)

    def _ask(self, call: Call) -> Call:
        if call.position > self._asked_at + 1:
            self._round.clear()
        self._asked_at = call.position
        self._round[call] = None
        if call.id:
            self._by_id[call.id] = call
        return call

    def _ask_item(self, item: Item, position: int) -> Call | None:
        name = kind(item)
        if name.endswith(_HOSTED_RESULTS):
            return None
        hosted = name.endswith(_HOSTED_CALLS)
        id = item.get("id" if hosted or name.endswith("_request") else "call_id")
        id = id or item.get("tool_call_id")
        if not isinstance(id, str) or not id:
            return None
        call = Call(id, "", position)
        if not hosted:
            return self._ask(call)
        self._by_id[id] = call  # Only the provider answers it, and always by id.
        return call

    def _answer(self, id: str, name: str) -> Call | None:
        """Find a result's call by id. Hayride's own agents send none: theirs come in order."""
        call = self._by_id.get(id)
        if call is None:
            possible = [call for call in self._round if not (call.id and id)]
            named = (call for call in possible if call.name == name)
            call = next(named, possible[0] if possible else None)
        if call:
            call.answered = True
            self._round.pop(call, None)
        return call

    def _answer_item(self, item: Item, role: Role) -> Call | None:
        if role is not Role.ASSISTANT:
            keys: tuple[str, ...] = (*_ANSWERS, "id")
        else:
            keys = _ANSWERS if kind(item).endswith(_HOSTED_RESULTS) else ("approval_request_id",)
        for id in map(item.get, keys):
            if isinstance(id, str) and id in self._by_id:
                return self._answer(id, "")
        return None

    def _callers(self, call: ToolCall) -> Iterator[Call | None]:
        """Code that a provider runs can call the client's tools."""
        for item in items(call):
            if isinstance(caller := item.get("caller"), dict):
                yield self._by_id.get(str(caller.get("tool_id") or caller.get("caller_id")))
