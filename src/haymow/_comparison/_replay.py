"""Taking one policy through one conversation, a request at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from haymow._comparison._recording import Call, Measured, Recording, unpaired
from haymow._conversion import EncodeReport, Extras, Rules, arrange
from haymow._metering import shared_opening
from haymow.errors import ContextError, MessageError, TrapError
from haymow.host import Component
from haymow.messages import Message

# Yields its view before each of a recording's calls.
Policy = Callable[[Recording], Iterator[Sequence[Message]]]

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
    was_repaired: bool


def keep_everything(recording: Recording) -> Iterator[Request]:
    """Yield the baseline's requests. Each extends the last, so this avoids `replay`'s rescans."""
    tokens, has_task, sent = 0, False, 0
    for call in recording.calls:
        cached, new = tokens, recording.history[sent : call.start]
        tokens += sum(message.tokens for message in new)
        has_task = has_task or any(message.has_task for message in new)
        sent = call.start
        yield Request(call, recording.history[:sent], tokens, cached, [], [], has_task, False)


def component_policy(name: str, component: Component) -> Policy:
    def views(recording: Recording) -> Iterator[Sequence[Message]]:
        transcript, pushed, at = recording.transcript, 0, 0
        try:
            with component.context() as context:
                for call in recording.calls:
                    for at in range(pushed, call.start):
                        context.push(transcript.messages[at])
                    pushed = at = call.start
                    yield context.messages()
        except (ContextError, TrapError, MessageError) as error:
            error.args = (f"The policy {name} failed at {transcript.where(at)}: {error}",)
            raise

    return views


def replay(policy: Policy, recording: Recording) -> Iterator[Request]:
    last_view: list[Measured] = []
    last_sent: list[Measured] = []
    last_messages: Sequence[Message] = ()
    for call, messages in zip(recording.calls, policy(recording), strict=True):
        # A context returns the same objects for unchanged messages. Looking them up by identity
        # avoids hashing them, which would take most of the time.
        known = dict(zip(map(id, last_messages), last_view, strict=True))
        view = [known.get(id(message)) or recording.measure(message) for message in messages]
        is_broken = not recording.unpaired.issuperset(unpaired(view))
        sent = list(map(recording.measure, _repaired(messages))) if is_broken else view
        yield Request(
            call,
            view,
            tokens=sum(message.tokens for message in sent),
            cached=_shared_opening(sent, last_sent),
            lacking_names=[n for n in call.names if not any(n in m.names for m in reversed(sent))],
            lacking_lines=[n for n in call.lines if not any(n in m.lines for m in reversed(sent))],
            has_task=any(message.has_task for message in sent),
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
