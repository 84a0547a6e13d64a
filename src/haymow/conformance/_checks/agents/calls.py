"""Model calls, as `Context.call` makes them: the whole request, and putting hidden values back."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise, takewhile

from _haymow_wire.placeholders import PLACEHOLDER
from haymow.conformance._checks._procedure import check
from haymow.conformance._checks.agents._rules import all_of, completed, unbroken
from haymow.conformance._checks.agents.replays import far_enough_to_act
from haymow.conformance._contract import BreachError, SkippedError, UnprovokedError
from haymow.conformance._conversations import (
    Batch,
    History,
    Kind,
    RefusalError,
    Rule,
    Shown,
    View,
    Writer,
    converse,
    require,
    reveals,
    text_in,
    trace,
)
from haymow.conformance._notation import show_message
from haymow.conformance._samples import prose
from haymow.conformance._trial import CheckRun
from haymow.errors import ContextError
from haymow.host import Call, Context
from haymow.messages import Message, Role, Text, Tool, ToolCall, ToolResult, Tools, Usage

_FIRST_CALLS, _LAST_CALLS = 10, 40  # The batches in between are only pushed.
_LEAST_REPORTED = 0.8  # of the request's estimate
_LEAST_BUDGET = 1000  # A smaller one may leave no room beside the instructions.
_NAMES = ("ada", "bob", "cy", "dora", "ed", "fay", "gus", "hal", "ivo", "jun", "kim", "lev")
_SLOT = re.compile(r"[Aa]sk (.+?) and ")
# Several people's values, of the kinds that redactors usually hide.
_VALUES = (
    *("ada@example.com", "bob@example.org", "Ada@Example.com", "ada@example.com.au"),
    *("+1 202 555 0100", "+1 202 555 0101", "4111 1111 1111 1111", "5555 5555 5555 4444"),
)


class _Caller:
    """An agent's loop around one context."""

    def __init__(self, run: CheckRun, context: Context) -> None:
        self._context, self._history = context, History(run.claims.max_tokens)
        self._instructions: list[Message] = []
        self._tools: list[Tool] = []
        self._traced: dict[int, Shown] = {}  # By `id`. Each keeps its message alive.
        self._open: tuple[Call, int] | None = None

    def take(self, batch: Batch) -> None:
        self._history.add(batch)
        messages = list(batch.messages)
        if batch.kind is Kind.INSTRUCTIONS:
            parts = [origin.part for origin in batch.origins]
            self._instructions += [Message.system(it) for it in parts if type(it) is Text]
            self._tools += [tool for it in parts if type(it) is Tools for tool in it.tools]
            return
        reply = list(takewhile(lambda it: it.role is Role.ASSISTANT, messages))
        if self._open and reply:
            self._open[0].finish(reply, usage=Usage(self._open[1]))
            del messages[: len(reply)]
        self._open = None
        self._context.extend(messages)

    def call(self) -> tuple[Call, View]:
        call = self._context.call(instructions=self._instructions, tools=self._tools)
        view = self.view_of(call)
        self._open = call, view.tokens
        return call, view

    def view_of(self, call: Call) -> View:
        messages = [Message.system(Tools(tools=call.tools))] * bool(call.tools) + call.messages
        shown = [self._traced.get(id(it)) or trace(it, self._history) for it in messages]
        self._traced = {id(it.message): it for it in shown}
        return View.of(shown, self._history)


def _play(run: CheckRun, holds: Rule, batches: Sequence[Batch]) -> None:
    due = [batch for batch in batches if batch.kind in (Kind.REQUEST, Kind.ROUND)]
    chosen = {*due[:_FIRST_CALLS], *due[-_LAST_CALLS:]}
    with run.context() as context:
        caller = _Caller(run, context)
        for batch in batches:
            run.check_deadline()
            caller.take(batch)
            if batch not in chosen:
                continue
            call, view = caller.call()
            holds(view)
            if call.tokens is not None and call.tokens < _LEAST_REPORTED * view.tokens:
                problem = f"It reports {call.tokens:,} tokens for a request of {view.tokens:,}."
                raise BreachError(problem)
            if batch is due[-1]:
                with suppress(ContextError):  # It may have no smaller request.
                    smaller = caller.view_of(call.too_long())
                    all_of(run, *{"request.valid"}.intersection(unbroken(run)))(smaller)
                return


@check(
    "calls.request",
    "MUST",
    "A model call's whole request keeps the MUSTs, and its size is reported rightly.",
    "A call's instructions and tools pass the filters, and count towards the budget.",
)
def request(run: CheckRun) -> None:
    if not (run.stage.takes_calls or run.stage.inner):
        raise SkippedError("It is no filter, and does not ask to be told of calls.")
    if run.stage.takes_calls and (run.claims.max_tokens or _LEAST_BUDGET) < _LEAST_BUDGET:
        raise UnprovokedError(f"Test it with a budget of {_LEAST_BUDGET:,} tokens or more.")
    ids = [id for id in unbroken(run) if id != "claims.tokens" or run.claims.covers_calls]
    opening, *rest = far_enough_to_act(run)
    # These take enough of a budget for it to show if they are not counted.
    more = Message.system(prose(completed(run).writer().longest // 2))
    batches = [opening, Writer(run.seed).batch(Kind.INSTRUCTIONS, more), *rest]
    require(run, batches, partial(_play, run, all_of(run, *ids)))


def _as_shown(run: CheckRun, text: str) -> str:
    with run.context() as context, suppress(ContextError):  # It may refuse such values.
        context.push(Message.user(text))
        return context.call().messages[-1].text
    return text


def _round_trip(run: CheckRun, text: str, kinds: list[str]) -> None:
    """The model repeats a request, in its words and to a tool, which returns it once more."""
    request = Message.user(text)
    calls = [f"a.push({show_message(request)})", f"call = a.call(instructions={text!a})"]
    with run.context({"*": kinds, "<text>": kinds}) as context:
        context.push(request)
        call = context.call(instructions=text, tools=[Tool(name="send", description=text)])
        shown = call.messages[-1].text
        sent = ToolCall(id="call_1", name="send", arguments=json.dumps({"text": shown}))
        [reply] = call.finish(Message.assistant(shown, sent))
        calls.append(f"call.finish({show_message(Message.assistant(shown, sent))})")
        for back in (reply.text, reply.calls[0].args["text"]):
            lines = zip(text.splitlines(), shown.splitlines(), back.splitlines(), strict=False)
            for was, hidden, now in lines:
                if PLACEHOLDER.search(hidden) and now != was:
                    problem = "A placeholder in the model's reply was not put back as it was."
                    raise BreachError(problem, [f"- {was!a}", f"+ {now!a}"], calls)
        context.push(Message.tool(ToolResult(call_id="call_1", name="send", content=text)))
        later = context.call(instructions=text, tools=[Tool(name="send", description=text)])
        calls += ["a.push(the same text, as the call's result)", "a.call(...)"]
        hidden_values = [it for it in re.findall("(.+) is the next", text) if it not in shown]
        for message in [*later.messages, Message.system(Tools(tools=later.tools))]:
            if leaked := [value for value in hidden_values if reveals(message, value)]:
                problem = f"It hid {leaked[0]!a} in a request, and the next call has it."
                raise BreachError(problem, [f"+ {show_message(message)}"], calls)


def _require_one_value_each(run: CheckRun, batches: Sequence[Batch]) -> bool:
    """Return whether it hid any. A mask such as [email] stands for all alike, and says so."""
    seen: dict[str, str] = {}  # What was shown in the place of each address.
    with converse(run) as dialogue, suppress(RefusalError):
        for batch in batches:
            dialogue.push([batch])
            view = dialogue.read()
            for origin in batch.origins:
                parts = (part for it in view.holding(origin) for part in it.message.content)
                shown = _SLOT.findall(" ".join(map(text_in, parts)))
                for value, mask in zip(_SLOT.findall(text_in(origin.part)), shown, strict=False):
                    is_steady = seen.setdefault(value, mask) == mask
                    is_shared = [*seen.values()].count(mask) > 1
                    is_an_id = len({*seen.values()}) > 1 or any(map(str.isdigit, mask))
                    if is_an_id and is_shared:
                        raise view.lacks(
                            f"One placeholder stands for two values: {mask!a}.", origin
                        )
                    if not is_steady:
                        raise view.lacks(f"One value has two placeholders: {value!a}.", origin)
    return any(value != mask for value, mask in seen.items())


def _several_people(writer: Writer) -> list[Batch]:
    addresses = [f"{name}@{name[::-1]}.example.com" for name in _NAMES]
    texts = [f"Ask {first} and ask {second} and wait." for first, second in pairwise(addresses)]
    batches = [writer.instructions()]
    for asked, found in zip(texts[::2], reversed(texts), strict=False):
        batches += writer.request(asked), writer.round(text=found), writer.answer()
    return batches


@check(
    "calls.values",
    "MUST",
    "A placeholder stands for one value, is put back as it, and keeps it hidden.",
    "Otherwise the model mixes people up, or a tool gets a placeholder or another person's value.",
)
def values(run: CheckRun) -> None:
    batches = _several_people(completed(run).writer())
    hides = require(run, batches, partial(_require_one_value_each, run))
    if not any(stage.is_redactor for stage in run.stage.stack):
        if not hides:
            raise SkippedError("It hides no address, and tells the host of no hidden value.")
        return
    listed = dict.fromkeys([*run.claims.never_contains, *_VALUES])
    text = "".join(f"{value} is the next one.\n" for value in listed)
    shown = _as_shown(run, text)
    found = [it[0] for it in PLACEHOLDER.finditer(shown)]
    if torn := re.search(f"[a-z]+{PLACEHOLDER.pattern}|{PLACEHOLDER.pattern}[a-z]+", shown):
        raise BreachError(f"A placeholder hides only a part of a word: {torn[0]!a}.")
    if not found:
        raise UnprovokedError("It hid nothing. Name a value that it hides with --never-contains.")
    _round_trip(run, text, sorted({it[1:].rpartition("-")[0] for it in found}))
