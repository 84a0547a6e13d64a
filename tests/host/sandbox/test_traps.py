"""Which traps are put down to the memory limit."""

import pytest
from wasmtime import wat2wasm

import haymow
from haymow import LimitError, Limits, Message, TrapError
from haymow.host._sandbox._traps import explain
from support import guests

LAST_LOCAL = "(local $pages i32)"


def trap_in(*frames, cause):
    lines = [f"  {n}: 0x1 - <unknown>!{frame}" for n, frame in enumerate(frames)]
    head = "error while executing at wasm backtrace:"
    return Exception("\n".join([head, *lines, "", "Caused by:", f"    wasm trap: {cause}"]))


@pytest.mark.parametrize(
    ("instructions", "cause"),
    [
        ("(drop (call $own-error (i32.const 0)))", "cannot leave component instance"),
        ("(drop (i32.load (i32.const -4)))", "out of bounds"),
    ],
)
def test_a_bug_in_the_allocator_is_a_crash_with_its_cause(instructions, cause):
    text = guests.keeper_text().replace(LAST_LOCAL, LAST_LOCAL + instructions)
    with pytest.raises(TrapError, match=f"crashed in .*{cause}") as caught:
        haymow.load(bytes(wat2wasm(text))).context().push(Message.user("Hi"))
    assert not isinstance(caught.value, LimitError)


@pytest.mark.parametrize(
    ("frames", "is_limit"),
    [
        (["fd_write", "runtime.printstring", "runtime.__mheap_.grow"], True),
        (["fd_write", "std::alloc::rust_oom", "cabi_realloc"], True),
        (["clock_time_get", "runtime.nanotime", "runtime.__mheap_.grow", "cabi_realloc"], False),
    ],
)
def test_an_allocator_that_may_not_print_its_complaint_is_still_understood(frames, is_limit):
    trap = trap_in(*frames, cause="cannot leave component instance")
    assert isinstance(explain(trap, "it", "push", Limits(), ""), LimitError) == is_limit


def test_gos_complaint_is_found_above_its_goroutines():
    trap = trap_in("runtime.abort", cause="wasm `unreachable` instruction executed")
    stderr = "fatal error: out of memory\n" + "runtime.gopark()\n" * 100
    assert isinstance(explain(trap, "it", "push", Limits(), stderr), LimitError)
