"""Every kind of message that the types allow. Under `rewrite` these find crashes alone."""

from collections.abc import Callable
from contextlib import suppress

from _haymow_wire import WitValue
from haymow.conformance._checks._procedure import Procedure
from haymow.conformance._contract import (
    BreachError,
    Check,
    Level,
    SkippedError,
    TooLargeError,
    UnprovokedError,
)
from haymow.conformance._samples import Samples
from haymow.conformance._trial import CheckRun

_MANY = 10  # With fewer, a shared instance saves little.


def _count_handled(run: CheckRun, raws: list[WitValue]) -> int:
    """How many in a row one instance accepts and shows rightly, each in a context of its own."""
    count = 0
    with suppress(BreachError, TooLargeError), run.trial() as trial:
        for raw in raws:
            if trial.offer(context := trial.new(), raw):
                break
            trial.verify(context)
            count += 1
    return count


def _push_each(run: CheckRun, raws: list[WitValue]) -> str | None:
    """From the first doubt on, each gets an instance to itself, which makes a smallest example."""
    refused = unsent = 0
    for raw in raws[_count_handled(run, raws) if len(raws) > _MANY else 0 :]:
        try:
            refused += not _is_accepted(run, raw)
        except TooLargeError:
            unsent += 1
    remarks = [
        f"It refused {refused} of {len(raws)} messages." * bool(refused),
        f"The limits kept {unsent} of {len(raws)} from being sent." * bool(unsent),
    ]
    remark = " ".join(filter(None, remarks))
    if refused + unsent == len(raws):
        raise UnprovokedError(remark)
    return remark or None


def _is_accepted(run: CheckRun, raw: WitValue) -> bool:
    """A component may want a result only after a call, so try each point of a conversation."""
    with run.trial() as trial:
        context = trial.new()
        upcoming = run.samples.conversation()
        while (refusal := trial.offer(context, raw)) and upcoming:
            trial.offer(context, upcoming.pop(0))
        if not refusal:
            trial.verify(context)
    return not refusal


def _kind(
    id: str, make: Callable[[Samples], list[WitValue]], what: str, why: str, level: Level = "MUST"
) -> Procedure:
    def perform(run: CheckRun) -> str | None:
        if not (raws := make(run.samples)):
            raise SkippedError(f"There are no such messages at {run.samples.version}.")
        return _push_each(run, raws)

    return Procedure(Check(f"content.{id}", level, "agents", f"It handles {what}", why), perform)


roles = _kind(
    "roles",
    Samples.roles,
    "every role, `unknown` included, and from 0.0.63 with either `final`.",
    "A role that changes makes a model take a tool's words for the user's.",
)
parts = _kind(
    "parts",
    Samples.parts,
    "every case of every variant, every field, and pairs with a repeated key.",
    "A component that copies messages into types of its own easily leaves one out.",
)
empty = _kind(
    "empty",
    Samples.empties,
    "empty strings and lists, and a message with no parts.",
    "Models send empty answers, and tools take no arguments.",
)
unicode = _kind(
    "unicode",
    Samples.texts,
    "NUL, and astral and combining characters, in every string.",
    "C strings end at NUL, UTF-16 splits astral characters, and libraries trim and normalise.",
)
bom = _kind(
    "bom",
    lambda samples: [samples.user("\ufeffa")],
    "a byte order mark, U+FEFF, at the start of a string.",
    "Files that tools read may start with one. componentize-js strips it before a guest sees it.",
    "SHOULD",
)
binary = _kind(
    "bytes",
    Samples.blobs,
    "all 256 byte values, from 0.0.61.",
    "An image that passes through a string is ruined.",
)
large = _kind(
    "large",
    Samples.large,
    "a text of 4 MiB, a blob of 1 MiB, and 1,000 parts.",
    "Tools return whole files, and fixed buffers overflow.",
)
