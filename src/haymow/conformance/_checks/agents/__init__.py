"""The checks that run an agent's conversations, with the envelope, as a host sends them.

A rule for every view is a function under `@rule`. A check that needs contexts of its own is a
function under `@check`, which can replay `surveyed(run).batches` through `converse` and `require`,
as the one in `replays` does.
"""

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

PROCEDURES = (
    handling.messages,
    handling.accepted,
    view.unread,
    changes.changes,
    view.faithful,
    view.order,
    view.instructions,
    view.system,
    view.recent,
    replays.replay,
    request.valid,
    trust.roles,
    trust.labels,
    trust.summaries,
    cache.reuse,
    claims.tokens,
    claims.text,
    calls.request,
    calls.values,
    questions.end,
    questions.views,
    questions.answers,
    checkpoints.same_view,
)
