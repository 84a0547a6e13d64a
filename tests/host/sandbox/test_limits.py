import sys
import time
from binascii import unhexlify
from concurrent.futures import ThreadPoolExecutor

import pytest

import haymow
from haymow import Blob, LimitError, Limits, Message, MessageError, ToolCall, ToolResult
from haymow.host._sandbox import own_time
from support import guests
from support.timing import ROOMY, SOON

HI = Message.user("Hi")
QUICK = Limits(timeout=0.2)
SMALL = Limits(memory=64 << 20)
MIB_PAGES = 16


def use(component):
    with component.context() as context:
        context.push(HI)
        context.messages()
        context.push(Message.user("!"))


def exceeds(limit, work):
    """Returns the seconds that it took, without those in which it waited for a core."""
    began = own_time()
    with pytest.raises(LimitError) as caught:
        work()
    assert caught.value.limit == limit
    return own_time() - began


@pytest.mark.parametrize(
    "place", ["start", "constructor", "push", "messages", "code", "data", "error_destructor"]
)
def test_an_endless_loop_ends_at_the_timeout(load, place):
    hooks = {"push": guests.when("!", guests.REFUSE), place: guests.LOOP + " unreachable"}
    component = load(guests.keeper(**hooks), QUICK)
    assert 0.2 <= exceeds("timeout", lambda: use(component)) < SOON


def test_an_endless_destructor_ends_at_the_timeout(load):
    context = load(guests.keeper(destructor=guests.LOOP), Limits(timeout=ROOMY)).context()
    assert ROOMY <= exceeds("timeout", context.close) < SOON
    assert context.closed


@pytest.mark.skipif(sys.platform == "win32", reason="it suspends a process")
def test_the_time_in_which_a_guest_has_no_core_is_not_counted(python):
    script = """
        import os, subprocess, time
        from support.timing import during_a_call
        looper = haymow.load(guests.moody(), limits=haymow.Limits(timeout=0.5)).context()
        pause = f"sleep 0.1; kill -STOP {os.getpid()}; sleep 0.7; kill -CONT {os.getpid()}"
        during_a_call(lambda: subprocess.run(["sh", "-c", pause]))
        began = time.thread_time()
        try:
            looper.push(haymow.Message.user("~"))
        except haymow.LimitError as error:
            print(error.limit, time.thread_time() - began >= 0.5)"""
    result = python(script)
    assert result.stdout == "timeout True\n", result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "deed",
    ["time.sleep(3600)", "while True: time.sleep(0.01)", "while True: time.monotonic()"],
)
def test_a_long_sleep_ends_at_the_timeout(misdeeds, deed):
    context = haymow.load(misdeeds, env={"PUSH": deed}, limits=Limits(timeout=ROOMY)).context()
    assert ROOMY <= exceeds("timeout", lambda: context.push(HI)) < SOON


@pytest.mark.slow
def test_each_push_of_a_batch_has_the_whole_timeout(misdeeds):
    env = {"PUSH": "time.sleep(0.4); say(text)"}
    history = [Message.user(str(index)) for index in range(8)]
    with haymow.load(misdeeds, env=env, limits=Limits(timeout=ROOMY)).context() as context:
        context.extend(history)
        assert context.messages() == history


def test_other_contexts_go_on_while_one_hangs():
    hanging = haymow.load(guests.moody(), limits=Limits(timeout=ROOMY)).context()
    with ThreadPoolExecutor() as pool, haymow.load(guests.moody()).context() as other:
        hung = pool.submit(exceeds, "timeout", lambda: hanging.push(Message.user("~")))
        pushed = 0
        while not hung.done():
            other.push(HI)
            pushed += 1
        assert hung.result() < SOON
        assert len(other.messages()) == pushed > 10


@pytest.mark.slow
def test_limits_hold_in_a_forked_child(python, misdeeds, tmp_path):
    script = """
        import multiprocessing, os
        from haymow.host._sandbox import own_time
        limits, hi = haymow.Limits(timeout=2), haymow.Message.user("~")
        env = {"CONSTRUCTOR": "time.sleep(0.01); print('awake')", "PUSH": "time.sleep(99)"}
        sleeper = haymow.load(sys.argv[1], env=env, limits=limits)
        looper = haymow.load(guests.moody(), limits=limits)
        os.environ["HAYMOW_CACHE_DIR"] = sys.argv[2]
        haymow.load(guests.moody("0.0.62"))  # Starts the threads that wasmtime compiles with.
        inherited = looper.context()

        def child():
            compiled_here = haymow.load(guests.moody("0.0.61"), limits=limits)
            for context in (inherited, sleeper.context(), compiled_here.context()):
                began = own_time()
                try:
                    context.push(hi)
                except haymow.LimitError as error:
                    print(error.limit, 2 <= own_time() - began < 7, flush=True)

        process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
        process.start()
        process.join(60)
        process.kill()
        print(inherited.messages())"""
    result = python(script, misdeeds, tmp_path)
    assert result.stdout == "timeout True\n" * 3 + "[]\n", result.stderr


@pytest.mark.slow
def test_a_mount_in_a_forked_child_works_or_is_refused_but_never_hangs(python, misdeeds, tmp_path):
    script = """
        import multiprocessing
        env = {"CONSTRUCTOR": "say(open('/d/f').read())"}
        reader = haymow.load(sys.argv[1], env=env, mounts={"/d": sys.argv[2]})

        def read():
            try:
                print(reader.context().messages()[0].text, flush=True)
            except haymow.LoadError as error:
                print("spawn" in str(error), flush=True)

        for _ in range(2):
            process = multiprocessing.get_context("fork").Process(target=read, daemon=True)
            process.start()
            process.join(60)
            process.kill()
            read()"""
    (tmp_path / "f").write_text("hay")
    assert python(script, misdeeds, tmp_path).stdout.split() == ["hay", "hay", "True", "hay"]


@pytest.mark.parametrize("place", ["start", "constructor", "push", "messages", "data"])
def test_hoarding_memory_ends_at_the_limit(load, place):
    hooks = {"push": guests.when("!", guests.REFUSE), place: guests.HOARD}
    exceeds("memory", lambda: use(load(guests.keeper(**hooks), SMALL)))


@pytest.mark.slow
@pytest.mark.parametrize("deed", ["bytearray(1 << 30)", "kept = []\nwhile True: kept.append([0])"])
def test_a_python_guest_that_runs_out_of_memory_is_a_limit_error(misdeeds, deed):
    exceeds("memory", lambda: use(haymow.load(misdeeds, env={"PUSH": deed}, limits=SMALL)))


@pytest.mark.parametrize(
    "module",
    [
        f"(memory {100 * MIB_PAGES})",
        f"(memory {10 * MIB_PAGES})" * 8,
        "(table 100000000 funcref)",
        "(table 200000 funcref)" * 50,
    ],
    ids=["one memory", "many memories", "one table", "many tables"],
)
def test_the_limit_covers_every_memory_and_table(load, module):
    exceeds("memory", load(guests.keeper(module=module), SMALL).context)


def test_a_module_that_is_instantiated_many_times_counts_each_time(load):
    def copies(pages):
        return f"(core module $m (memory {pages}))" + "(core instance (instantiate $m))" * 8

    exceeds("memory", load(guests.keeper(prelude=copies(10 * MIB_PAGES)), SMALL).context)
    with load(guests.keeper(prelude=copies(1)), SMALL).context() as context:
        assert context.messages() == []


def test_a_table_cannot_grow_past_the_limit(load):
    grow = "(table.grow (ref.null func) (i32.const 50000000))"
    refuse_if_grown = f"(if (i32.ge_s {grow} (i32.const 0)) (then {guests.REFUSE}))"
    with load(
        guests.keeper(module="(table 1 funcref)", push=refuse_if_grown), SMALL
    ).context() as c:
        c.push(HI)
        assert c.messages() == [HI]


def repeating_the_first(times):
    """A `messages` whose entries all point at the first message's content."""
    return f"""
      (local.set $at (call $allocate (i32.const {16 * times})))
      (loop $copy
        (memory.copy (i32.add (local.get $at) (i32.shl (local.get $n) (i32.const 4)))
          (i32.load (local.get $self)) (i32.const 16))
        (local.set $n (i32.add (local.get $n) (i32.const 1)))
        (br_if $copy (i32.lt_u (local.get $n) (i32.const {times}))))
      (return (call $ok (local.get $at) (i32.const {times})))"""


@pytest.mark.parametrize(
    ("message", "times"),
    [
        (Message.user("x" * (1 << 20)), 100_000),
        (Message.user(), 500_000),
        (Message.user("x" * 100_000 + "😀"), 100),
        (Message.user(extra={"bomb": [[]] * 20_000}), 100),
    ],
    ids=["one large string", "many empty messages", "wide strings", "JSON in envelopes"],
)
def test_a_small_guest_cannot_make_the_host_allocate_much(message, times):
    context = haymow.load(
        guests.keeper(messages=repeating_the_first(times)), limits=SMALL
    ).context()
    context.push(message)
    exceeds("memory", context.messages)
    assert context.closed


def test_arguments_that_swell_when_escaped_are_weighed_as_they_will_be():
    context = haymow.load(guests.keeper(), limits=SMALL).context()
    call = ("tool-input", ("f", (("a", "\x01" * 2_000_000), ("b", "😀"))))
    context._live._instance.push(context._live._handle, [("assistant", (call,), False)])
    exceeds("memory", context.messages)


def test_text_that_only_looks_like_json_is_not_weighed_as_json():
    rows = "1,2,3,4,5,6,7,8,9,0\n" * 30_000
    message = Message.assistant(
        ToolCall(name="write", arguments={"csv": rows, "nested": [rows]}),
        ToolResult(content=rows, structured={"csv": rows}),
        extra={"csv": rows},
    )
    with haymow.load(guests.keeper(), limits=SMALL).context() as context:
        context.push(message)
        assert context.messages() == [message]


@pytest.mark.slow
def test_copying_a_view_out_is_not_the_guests_time(monkeypatch):
    def slowly(digits):
        time.sleep(ROOMY / 4)
        return unhexlify(digits)

    monkeypatch.setattr("haymow.host._calls._bridged.unhexlify", slowly)
    message = Message.user(Blob(data=bytes(1_500_000)))
    with haymow.load(guests.keeper(), limits=Limits(timeout=ROOMY)).context() as context:
        context.push(message)
        assert context.messages() == [message]


def test_a_view_cannot_outgrow_the_limit_little_by_little():
    context = haymow.load(guests.keeper(), limits=SMALL).context()

    def grow():
        for _ in range(40):
            context.extend([Message.user()] * 2000)
            context.messages()

    exceeds("memory", grow)


@pytest.mark.parametrize(
    ("limits", "name"), [(Limits(message_size=1 << 20), "message_size"), (SMALL, "memory")]
)
def test_a_message_that_is_too_large_leaves_the_context_untouched(load, limits, name):
    with load(guests.keeper(), limits).context() as context:
        with pytest.raises(MessageError, match=rf"messages\[1\].*Limits\({name}="):
            context.extend([HI, Message.user(Blob(data=bytes(20 << 20)))])
        assert context.messages() == []


def test_the_largest_message_that_is_allowed_fits():
    message = Message.user(Blob(data=bytes((64 << 20) - 100)))
    with haymow.load(guests.keeper()).context() as context:
        context.extend([HI, message])
        is_whole = context.messages() == [HI, message]
    assert is_whole


@pytest.mark.parametrize("memory", [1, 1000, 100_000])
def test_a_limit_too_small_to_start_in_is_a_limit_error(memory):
    exceeds("memory", haymow.load(guests.keeper(), limits=Limits(memory=memory)).context)


def test_endless_recursion_is_a_trap(load):
    recursing = guests.keeper(module="(func $f (call $f))", push="(call $f)")
    with pytest.raises(haymow.TrapError, match="stack"):
        use(load(recursing))


@pytest.mark.parametrize("result", ["(i32.const -16) (i32.const 9)", "(i32.const 1) (i32.const 1)"])
def test_a_wild_pointer_is_a_trap(load, result):
    with pytest.raises(haymow.TrapError):
        use(load(guests.keeper(messages=f"(return (call $ok {result}))")))


def test_guests_that_hold_every_core_keep_no_other_waiting(python):
    script = """
        import os, threading, time
        from concurrent.futures import ThreadPoolExecutor
        from haymow.host._sandbox._watchdog import watchdog
        component = haymow.load(guests.moody(), limits=haymow.Limits(timeout=600))
        count = os.cpu_count() + 1
        for _ in range(count):
            loop = component.context().push, None, [haymow.Message.user("~")]
            threading.Thread(None, *loop, daemon=True).start()
        while len(watchdog._calls) < count:
            time.sleep(0.01)
        print(ThreadPoolExecutor().submit(lambda: component.context().messages()).result())"""
    assert python(script).stdout == "[]\n"
