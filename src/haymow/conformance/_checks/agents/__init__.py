"""The checks that run an agent's conversations, with the envelope, as a host sends them.

A rule for every view is a function under `@rule`. A check that needs contexts of its own is a
function under `@check`, which can replay `surveyed(run).steps` through `converse` and `require`, as
those in `replays` do.
"""

from haymow.conformance._checks.agents import (
    cache,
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
    handling.arguments,
    handling.ids,
    view.request,
    view.newest,
    view.unread,
    view.recent,
    view.instructions,
    view.system,
    view.order,
    replays.clock,
    replays.replay,
    request.pairs,
    request.arguments,
    request.empty,
    request.doubles,
    request.markers,
    request.signatures,
    trust.roles,
    trust.marks,
    trust.summaries,
    cache.reuse,
    claims.tokens,
    claims.text,
    claims.files,
    questions.end,
    questions.views,
    questions.trust,
    checkpoints.same_view,
)
