"""WebAssembly's exceptions and references run under the limits. What does not run is named."""

import pytest

import haymow
from haymow import LimitError, Limits, LoadError, Message, TrapError
from support import guests

HI = Message.user("Hi")
TAG = "(tag $oops (param i32))"
THROW = "(throw $oops (i32.const 1))"


def catching(body):
    return f"(block $caught (try_table (catch_all $caught) {body}))"


@pytest.mark.parametrize(
    "options",
    [
        {"module": TAG, "push": catching(THROW + guests.TRAP)},
        {"push": catching("")},
        {
            "module": "(table $kept 4 externref)",
            "push": "(table.set $kept (i32.const 1) (ref.null extern))",
        },
    ],
    ids=["throw and catch", "catch only", "externref"],
)
def test_exceptions_and_externref_run(load, options):
    with load(guests.keeper(**options)).context() as context:
        context.push(HI)
        assert context.messages() == [HI]


def test_an_uncaught_exception_is_a_crash(load):
    with pytest.raises(TrapError, match="exception"):
        load(guests.keeper(module=TAG, push=THROW)).context().push(HI)


@pytest.mark.parametrize("body", [THROW, guests.LOOP])
def test_a_guest_cannot_catch_its_timeout(load, body):
    binary = guests.keeper(module=TAG, push=f"(loop $again {catching(body)} (br $again))")
    with pytest.raises(LimitError) as caught:
        load(binary, Limits(timeout=0.2)).context().push(HI)
    assert caught.value.limit == "timeout"


def test_exceptions_that_are_kept_end_at_the_memory_limit(load):
    module = "(tag $link (param exnref)) (global $chain (mut exnref) (ref.null exn))"
    push = """(loop $more
      (global.set $chain (block $caught (result exnref)
        (try_table (catch_all_ref $caught) (throw $link (global.get $chain))) unreachable))
      (br $more))"""
    with pytest.raises(LimitError) as caught:
        load(guests.keeper(module=module, push=push), Limits(memory=16 << 20)).context().push(HI)
    assert caught.value.limit == "memory"


def test_the_heap_of_exceptions_takes_a_share_of_the_limit(load):
    limits, push = Limits(memory=64 << 20), guests.leak(20 << 20)
    load(guests.keeper(push=push), limits).context().push(HI)
    with pytest.raises(LimitError, match="memory"):
        load(guests.keeper(module=TAG, push=push), limits).context().push(HI)


@pytest.mark.parametrize(
    ("module", "feature"),
    [
        ("(type (struct (field i32)))", "garbage-collected types"),
        ("(type (array i8))", "garbage-collected types"),
        ("(global anyref (ref.null any))", "garbage-collected types"),
        ("(func (drop (ref.i31 (i32.const 1))))", "garbage-collected types"),
        ("(tag $t) (func try throw $t catch_all end)", "legacy form"),
        ("(memory 1 (pagesize 1))", "proposed WebAssembly feature"),
        ("(type $f (func)) (type (cont $f))", "proposed WebAssembly feature"),
    ],
)
def test_an_unsupported_feature_is_named_and_not_called_invalid(module, feature):
    with pytest.raises(LoadError, match=f"uses .*{feature}.*, which haymow does not support"):
        haymow.load(guests.keeper(module=module))
