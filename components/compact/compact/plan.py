"""How an edit divides the budget. The shares are of the free tokens, and were measured."""

from typing import NamedTuple

from compact.settings import Settings

# An edit breaks the prompt cache, so all that it keeps is billed again, and it keeps less when
# edits are frequent. In each pair, the first value is for edits in quick succession and the second
# for edits `SLOW` or more messages apart. Values in between are interpolated.
SLOW = 80
TARGET = (0.3, 0.47)
NOTE = (0.06, 0.18)
LEAST_WORTH = (0.3, 0.1)

SMALL_NOTE, SMALL = 0.25, 1200  # A small budget gives the note this share, up to so many tokens.
BESIDE_NOTE = 0.17  # the least that is left for whole messages
BESIDE_UNREAD = 0.2  # what may stay beside results that the model has yet to read
CEILING = 0.8  # the most that such results take, or stretch the target to
STEPS = 0.1
EXCERPTS = 0.5  # of the note's tokens


class Plan(NamedTuple):
    free: int  # what the instructions, pins and kept requests leave of the budget
    held: int  # those, and what the model has yet to read
    favoured: int  # the results of KEEP_TOOLS, as far as they fit
    target: int  # the view after the edit
    note: int
    usual_note: int  # what the note would get if nothing large were in the way
    excerpts: int  # what is left in the results that are cleared
    steps: int  # what cleared steps may grow to beside the note, before the oldest are evicted
    least_worth: float  # A piece that is worth less is cleared even if there is room for it.


def make_plan(
    settings: Settings, *, free: int, held: int, favoured: int, in_use: int, recent: int
) -> Plan:
    """`in_use` is the size of a file or reply at hand. `recent` counts messages since an edit."""

    def by_pace(pair: tuple[float, float]) -> float:
        return pair[0] + (pair[1] - pair[0]) * min(recent / SLOW, 1)

    most = settings.max_tokens
    usual_note = int(max(free * by_pace(NOTE), min(free * SMALL_NOTE, SMALL)))
    if target := settings.compact_to:
        note = min(usual_note, (target - held) // 2 if held < target else (most - held) // 3)
    else:
        usual = most - free + max(free * by_pace(TARGET), usual_note + free * BESIDE_NOTE)
        stretched = held + free * BESIDE_UNREAD + (favoured and favoured + usual_note)
        ceiling = most - free * (1 - CEILING)
        if (with_it := held + usual_note + free * STEPS / 2 + in_use) <= ceiling:
            stretched = max(stretched, with_it)
        target = int(max(usual, min(stretched, ceiling)))
        note = min(usual_note, max(target - held, (most - held) // 3))
    note = max(note, 0)
    return Plan(
        free=free,
        held=held,
        favoured=max(min(favoured, target - held - note), 0),
        target=target,
        note=note,
        usual_note=usual_note,
        excerpts=int(note * EXCERPTS),
        steps=int(free * STEPS),
        least_worth=by_pace(LEAST_WORTH),
    )
