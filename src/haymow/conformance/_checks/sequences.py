"""Scripts of calls on several contexts in one instance, as Hayride's host may make them.

Each is held only to what `Trial.verify` asks of every view.
"""

from collections.abc import Iterator
from random import Random
from typing import Any

from haymow._wasm.wit import ROLE, Bool, Bytes, Enum, List, Record, String, Type, Variant
from haymow.conformance._checks._procedure import check
from haymow.conformance._contract import BreachError, RecordedCall, UnprovokedError
from haymow.conformance._notation import counted
from haymow.conformance._samples import AWKWARD_TEXTS, Samples
from haymow.conformance._scripts import play, reduced
from haymow.conformance._trial import CheckRun

_SEQUENCES, _MOVES = 40, 16
_PIECES = (*AWKWARD_TEXTS, "null", "true", "1.0", "[]", "text", "ada@example.com")


def _taking_turns(run: CheckRun, moves: str) -> None:
    """A letter pushes into that context, which is made if need be, and its capital drops it."""
    script, names = [], list[str]()
    for number, move in enumerate(moves):
        if (name := move.lower()) not in names:
            names.append(name)
            script += [RecordedCall(name, "new"), *(RecordedCall(it, "messages") for it in names)]
        chat = run.samples.chat(2 * number, 2 * number + 1 + number % 5, f"owner-{name}")
        script += [RecordedCall(name, "push", chat) if move == name else RecordedCall(name, "drop")]
        script += [RecordedCall(it, "messages") for it in names]
    if not play(run, script):
        raise UnprovokedError("It accepted no message.")


@check(
    "contexts.interleaved",
    "MUST",
    "Contexts in one instance neither see nor change each other.",
    "State in a global variable shows one user's conversation to another.",
)
def interleaved(run: CheckRun) -> None:
    _taking_turns(run, "abab" + "cab" * 6)


@check(
    "contexts.dropped",
    "MUST",
    "Dropping a context affects no other, present or later.",
    "A destructor that frees too much, or a reused handle, corrupts other conversations.",
    basis="WIT",
)
def dropped(run: CheckRun) -> None:
    _taking_turns(run, "abAcbCdbBedEfdDgfFG")


def random_value(type_: Type, chance: Random) -> Any:
    """A short value, which can have any case, byte or character but a leading byte order mark."""
    length = range(chance.randrange(4))
    match type_:
        case Bool():
            return chance.random() < 0.5
        case Enum():
            return chance.choice(type_.cases)
        case String():
            points = (chance.randrange(128), chance.randrange(0x10000, 0x110000))
            return "".join([chance.choice([*_PIECES, *map(chr, points)]) for _ in length])
        case Bytes():
            return chance.randbytes(len(length))
        case List():
            return tuple(random_value(type_.item, chance) for _ in length)
        case Record():
            return tuple(random_value(member, chance) for member in type_.members)
    assert isinstance(type_, Variant)
    case, payload = chance.choice(list(type_.cases.items()))
    return case, random_value(payload, chance) if payload else None


def _random_script(samples: Samples, chance: Random) -> Iterator[RecordedCall]:
    # Arbitrary messages would seldom look like a conversation.
    pushed, living = samples.conversation()[: chance.randrange(6)], ["0"]
    yield from (RecordedCall("0", "new"), RecordedCall("0", "push", tuple(pushed)))
    parts = [("none", None), *map(samples.text, ("", "a", "b"))]
    for number in range(1, _MOVES):
        name, move = chance.choice(living), chance.random()
        if move < 0.1:
            living.append(str(number))
            yield RecordedCall(living[-1], "new")
        elif move < 0.2 and len(living) > 1:
            living.remove(name)
            yield RecordedCall(name, "drop")
        for _ in range(chance.randrange(4)):
            content = chance.choices(parts, k=chance.randrange(4))
            small = samples.message(chance.choice(ROLE.cases), *content)
            pushed += [chance.choice([small, random_value(samples.type, chance), *pushed[-1:]])]
            yield RecordedCall(name, "push", pushed[-1:])
        if chance.random() < 0.7:
            yield RecordedCall(chance.choice([name, *living]), "messages")


@check(
    "random.calls",
    "MUST",
    "It keeps to its profile through random calls.",
    "Some faults need a combination that no fixed script has.",
)
def calls(run: CheckRun) -> str:
    chance = Random(run.seed)
    scripts = [list(_random_script(run.samples, chance)) for _ in range(_SEQUENCES)]
    try:
        if not sum([play(run, script) for script in scripts]):
            raise UnprovokedError("It accepted no message.")
        return f"{counted(sum(map(len, scripts)), 'call')}."
    except BreachError as error:
        breach = error  # Reducing in this block would chain it to the policy's own traceback.
    raise reduced(run, breach, values=True)
