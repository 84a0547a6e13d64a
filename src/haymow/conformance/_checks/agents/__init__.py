"""The checks that run an agent's conversations, with the envelope, as a host sends them.

A rule for every view is a function under `@rule`. A check that needs contexts of its own is a
function under `@check`, which can replay `surveyed(run).batches` through `converse` and `require`,
as the one in `replays` does.
"""

from haymow.conformance._checks._procedure import procedures_in
from haymow.conformance._checks.agents import (
    cache,
    calls,
    changes,
    checkpoints,
    claims,
    handling,
    questions,
    replays,
    request,
    trust,
    view,
)

PROCEDURES = procedures_in(
    handling, view, changes, replays, request, trust, cache, claims, calls, questions, checkpoints
)
