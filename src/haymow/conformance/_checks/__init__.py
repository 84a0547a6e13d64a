"""Every check, in the order in which they run. docs/reference/contract.md is held to this list."""

from haymow.conformance._checks import (
    agents,
    content,
    contexts,
    cost,
    errors,
    history,
    interface,
    memory,
    stateful,
)

PROCEDURES = (
    history.new,
    history.conversation,
    history.order,
    history.duplicates,
    history.long,
    content.roles,
    content.parts,
    content.final,
    content.empty,
    content.unicode,
    content.bom,
    content.binary,
    content.large,
    errors.methods,
    errors.state,
    contexts.interleaved,
    contexts.dropped,
    *agents.PROCEDURES,
    memory.reads,
    memory.dropped,
    cost.push,
    cost.read,
    stateful.calls,
)

CHECKS = (*interface.CHECKS, *(procedure.check for procedure in PROCEDURES))
# These need a binary, or a limit on memory.
NEED_SANDBOX = (*interface.CHECKS, memory.reads.check, memory.dropped.check)
# These only ever warn: a sliding window is sound, and is cheapest where a provider has no cache.
ADVISORY = (agents.cache.reuse.check,)
