"""Every check, in the order in which they run. docs/reference/contract.md is held to this list."""

from haymow.conformance._checks import (
    agents,
    content,
    cost,
    errors,
    history,
    interface,
    memory,
    sequences,
)
from haymow.conformance._checks._procedure import procedures_in

PROCEDURES = (
    *procedures_in(history, content, errors, sequences),
    *agents.PROCEDURES,
    *procedures_in(memory, cost),
)
CHECKS = (*interface.CHECKS, *(procedure.check for procedure in PROCEDURES))
# These need a binary, or a limit on memory.
NEED_SANDBOX = (*interface.CHECKS, memory.reads.check, memory.dropped.check)
# These only ever warn: a sliding window is sound, and is cheapest where a provider has no cache.
ADVISORY = (agents.cache.reuse.check,)
