"""The one place where wasmtime's failures, which are only text, become haymow's errors."""

import re

from wasmtime import ExitTrap

from haymow._terminal import printable, size_text
from haymow.errors import LimitError, TrapError
from haymow.host._bridge import ARENA_FULL
from haymow.host._buffers import OverBudgetError
from haymow.host._grants import Limits
from haymow.host._sandbox._callbacks import OutOfTimeError

_LINES_SHOWN = 40

_HOST_EXHAUSTED = re.compile(r"mmap failed|Cannot allocate memory|os error 12\b")
_REFUSED = re.compile(
    r"exceeds (memory|table) limits|resource limit exceeded|fuel allocated for hostcalls"
    r"|handle limit exceeded|resource table has no free keys|GC heap out of memory"
)
# Running out of memory traps like any crash, so it is recognised by what the guest printed.
_STARVED = re.compile(r"MemoryError|memory allocation of|[Oo]ut of memory|OutOfMemory")
# Go prints this line and then every goroutine, so it is searched for in all of the output.
_GO_STARVED = re.compile(r"^fatal error: out of memory", re.MULTILINE)
# A guest cannot print while the host is allocating in it. Then only the function names in the
# backtrace show that it ran out of memory.
_COMPLAINING = re.compile(
    rf"{ARENA_FULL}|alloc_error|rust_oom|runtime\.print\w+\n.*runtime\.\S*mheap\S*\.grow"
)


class HostExhaustedError(LimitError):
    """This process ran out of memory, through no fault of the component."""


def cause_of(error: Exception) -> str:
    """The reasons in one of wasmtime's errors, on one line, without its backtrace."""
    head, _, causes = str(error).partition("Caused by:")
    lines = [re.sub(r"^\d+: ", "", line.strip()) for line in causes.splitlines()]
    if "wasm backtrace" not in head:
        lines.insert(0, " ".join(head.split()))
    return printable(": ".join(filter(None, lines)))[:500]


def explain(error: Exception, name: str, doing: str, limits: Limits, stderr: str) -> TrapError:
    cause = cause_of(error)
    printed = "\n".join(stderr.rstrip().split("\n")[-_LINES_SHOWN:])
    ending = f"\nThe end of what it printed:\n{printed}" if printed else ""

    if isinstance(error, OutOfTimeError):
        return LimitError(
            f"{name} took more than {limits.timeout:g} s in {doing}, so its context is closed."
            f" If it needs longer, raise Limits(timeout=...).{ending}",
            limit="timeout",
            stderr=stderr,
        )
    if _HOST_EXHAUSTED.search(cause):
        return HostExhaustedError(
            f"This process has no address space or memory mappings left for {name}: each context"
            " reserves about 8 GiB of addresses. Close some contexts, or raise `ulimit -v` or"
            f" vm.max_map_count. ({cause})",
            limit="memory",
        )
    if (
        isinstance(error, OverBudgetError)
        or _REFUSED.search(cause)
        or _STARVED.search(printed)
        or _GO_STARVED.search(stderr)
        or _COMPLAINING.search(str(error))
        # An allocator that is out of memory executes `unreachable` and prints nothing. Any other
        # trap in it is a bug.
        or ("cabi_realloc" in str(error) and "`unreachable`" in cause)
    ):
        return LimitError(
            f"{name} needed more than its share of the {size_text(limits.memory)} memory limit in"
            f" {doing}, so its context is closed. If it needs more, raise Limits(memory=...)."
            + ending,
            limit="memory",
            stderr=stderr,
        )
    if isinstance(error, ExitTrap):
        cause = f"it called exit with status {error.code}"
    return TrapError(
        f"{name} crashed in {doing} ({cause}), so its context is closed.{ending}", stderr=stderr
    )
