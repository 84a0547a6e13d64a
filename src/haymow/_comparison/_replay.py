"""Taking one policy through one conversation, a request at a time."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from haymow._comparison._recording import Call, Measured, Recording, Reveal, definitions, unpaired
from haymow._conversion import EncodeReport, Extras, Rules, arrange
from haymow._metering import shared_opening
from haymow.errors import ContextError, MessageError, TrapError
from haymow.host import Call as LiveCall, Component, Context, RevealRules, stage_of
from haymow.messages import Message


class View(NamedTuple):
    """A whole request: the tools, the instructions, and what a policy kept of the history."""

    messages: Sequence[Message]
    reveal: Reveal = str


# Yields its view before each of a recording's calls.
Policy = Callable[[Recording], Iterator[View]]

# The clock stands still at this time in a conversation that has none.
_ANY_TIME = 1e9
# Only the repairs that every provider needs are measured.
_ANY_PROVIDER = Rules(Extras(""))


class Request(NamedTuple):
    """What a policy would have sent for one call."""

    call: Call
    view: list[Measured]
    tokens: int
    cached: int
    lacking_names: list[str]
    lacking_lines: list[str]
    has_task: bool
    """It is True before the task is given, when there is none to lose."""
    was_repaired: bool


def keep_everything(recording: Recording) -> Iterator[Request]:
    """Yield the baseline's requests. They share one growing view, so that the time is linear."""
    head: list[Measured] = []
    view: list[Measured] = []
    tokens = 0
    for call in recording.calls:
        cached = tokens
        if call.head is not head:
            last, view, head = view, call.head + view[len(head) :], call.head
            cached, tokens = _shared_opening(view, last), sum(it.tokens for it in view)
        new = recording.history[call.new.start : call.new.stop]
        view += new
        tokens += sum(it.tokens for it in new)
        yield Request(call, view, tokens, 0 if call.is_after_pause else cached, [], [], True, False)


def component_policy(name: str, component: Component) -> Policy:
    def views(recording: Recording) -> Iterator[View]:
        transcript, at, replied = recording.transcript, 0, 0
        now = next((call.time for call in recording.calls if call.time), _ANY_TIME)
        try:
            with Context(stage_of(component), None, RevealRules(None), lambda: now) as context:
                for recorded in recording.calls:
                    for at in recorded.new[replied:]:
                        context.push(transcript.messages[at])
                    at, now = recorded.start, recorded.time or now
                    call = context.call(instructions=recorded.instructions, tools=recorded.tools)
                    yield View([*definitions(call.tools), *call.messages], partial(_revealed, call))
                    # A recorded reply has real values where the model would have written their
                    # placeholders, so it goes through the filters like any other message. The
                    # recorded usage is left out, as it is that of another request.
                    for at in range(recorded.start, recorded.end):
                        context.push(transcript.messages[at])
                    call.finish([])
                    replied = recorded.end - recorded.start
        except (ContextError, TrapError, MessageError) as error:
            error.args = (f"The policy {name} failed at {transcript.where(at)}: {error}",)
            raise

    return views


def _revealed(call: LiveCall, text: str) -> str:
    return "".join(call.reveal([text]))


def replay(policy: Policy, recording: Recording) -> Iterator[Request]:
    last_view: list[Measured] = []
    last_sent: list[Measured] = []
    last_messages: Sequence[Message] = ()
    for call, (messages, reveal) in zip(recording.calls, policy(recording), strict=True):
        # A context returns the same objects for unchanged messages. Looking them up by identity
        # avoids hashing them, which would take most of the time.
        known = dict(zip(map(id, last_messages), last_view, strict=True))
        view = [known.get(id(it)) or recording.measure(it, reveal) for it in messages]
        is_broken = not recording.unpaired.issuperset(unpaired(view))
        sent = [recording.measure(it, reveal) for it in _repaired(messages)] if is_broken else view
        yield Request(
            call,
            view,
            tokens=sum(message.tokens for message in sent),
            cached=0 if call.is_after_pause else _shared_opening(sent, last_sent),
            lacking_names=[n for n in call.names if not any(n in m.names for m in reversed(sent))],
            lacking_lines=[n for n in call.lines if not any(n in m.lines for m in reversed(sent))],
            has_task=not call.needs_task or any(message.has_task for message in sent),
            was_repaired=is_broken,
        )
        last_messages, last_view, last_sent = list(messages), view, sent


def _repaired(view: Sequence[Message]) -> Iterator[Message]:
    """Yield the view with its calls and results paired, as `encode` would send it."""
    for entry in arrange(view, _ANY_PROVIDER, EncodeReport("")):
        yield Message(role=entry.role, content=entry.parts)


def _shared_opening(request: list[Measured], last: list[Measured]) -> int:
    count = shared_opening((it.as_sent for it in request), (it.as_sent for it in last))
    return sum(message.tokens for message in request[:count])
