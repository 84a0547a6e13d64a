"""Contexts leave nothing behind, however they end. Each test has a process to itself."""

import os
import subprocess
import sys
import textwrap

import pytest

from support.built import ROOT
from support.timing import ROOMY, SOON

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="needs POSIX")]


@pytest.mark.parametrize(
    ("source", "count", "ending"),
    [
        ("'in-memory'", 1000, "context.close()"),
        ("guests.moody()", 10_000, "context.close()"),
        ("guests.moody()", 2000, "del context"),
        ("guests.moody()", 2000, "with suppress(haymow.TrapError): context.push(user('#'))"),
    ],
    ids=["python", "closed", "collected", "trapped"],
)
def test_contexts_leave_nothing_behind(python, tmp_path, source, count, ending):
    script = f"""
        import gc, os, psutil, threading, time
        from contextlib import suppress
        component, user, process = haymow.load({source}), haymow.Message.user, psutil.Process()
        gc.disable()

        def usage(count):
            for _ in range(count):
                context = component.context()
                context.push(user("Hi"))
                context.messages()
                {ending}
            descriptors = process.num_fds()
            gc.collect()
            while threading.active_count() > 1:
                time.sleep(0.05)
            return descriptors, process.num_threads(), process.memory_info().rss

        before = usage(200)
        gc.enable()
        after = usage({count})
        print(after[0] - before[0], after[1] - before[1], os.listdir(os.environ["TMPDIR"]))
        print(after[2] - before[2])"""
    result = python(script, env={**os.environ, "TMPDIR": str(tmp_path)})
    assert result.stdout.startswith("0 0 []\n"), result
    assert int(result.stdout.split()[-1]) < 3 << 20


def test_the_interpreter_exits_cleanly_with_contexts_open(python, misdeeds):
    script = """
        import atexit, threading, time
        printing = haymow.load(sys.argv[1], env={"CONSTRUCTOR": "print('x'); time.sleep(0.01)"})
        kept = [printing.context() for _ in range(3)]
        atexit.register(kept[0].close)
        hanging = haymow.load(guests.moody()).context()
        threading.Thread(target=hanging.push, args=[haymow.Message.user("~")], daemon=True).start()
        time.sleep(0.1)"""
    result = python(script, misdeeds)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_the_interpreter_exits_cleanly_when_an_older_module_holds_a_context(python):
    script = """
        import json, threading, time
        json.context = haymow.load([guests.passing_on(), "in-memory"]).context()
        json.context.messages()
        # Python empties the modules that this keeps alive, the newest first.
        modules = list(sys.modules.values())
        threading.Thread(target=lambda _: time.sleep(99), args=[modules], daemon=True).start()"""
    result = python(script)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("deed", "timeout"),
    [("while True: pass", ROOMY), ("while True: time.monotonic()", ROOMY), ("time.sleep(99)", 60)],
)
def test_ctrl_c_takes_effect_by_the_timeout(python, misdeeds, deed, timeout):
    script = """
        import os, signal
        from haymow.host._sandbox import own_time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        limits = haymow.Limits(timeout=float(sys.argv[3]))
        context = haymow.load(sys.argv[1], env={"PUSH": sys.argv[2]}, limits=limits).context()
        during_a_call(lambda: os.kill(os.getpid(), signal.SIGINT))
        began = own_time()
        try:
            context.push(haymow.Message.user("Hi"))
        except KeyboardInterrupt:
            print(own_time() - began)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler"""
    result = python(script, misdeeds, deed, timeout)
    assert (result.returncode, result.stderr) == (0, "")
    assert float(result.stdout) < SOON


def test_any_signals_handler_can_close_the_context_and_exit(python, misdeeds):
    script = """
        import os, signal
        env, limits = {"PUSH": "while True: time.monotonic()"}, haymow.Limits(timeout=ROOMY)
        context = haymow.load(sys.argv[1], env=env, limits=limits).context()
        signal.signal(signal.SIGHUP, lambda *_: (context.close(), sys.exit(3)))
        during_a_call(lambda: os.kill(os.getpid(), signal.SIGHUP))
        context.push(haymow.Message.user("Hi"))"""
    result = python(script, misdeeds)
    assert (result.returncode, result.stderr) == (3, "")


def test_a_handler_that_raises_loses_no_other_signal(python):
    script = """
        import os, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, handler := lambda *_: print("terminated"))
        context = haymow.load(guests.moody(), limits=haymow.Limits(timeout=ROOMY)).context()
        during_a_call(lambda: [os.kill(os.getpid(), n) for n in (signal.SIGINT, signal.SIGTERM)])
        try:
            context.push(haymow.Message.user("~"))
        except KeyboardInterrupt:
            print(signal.getsignal(signal.SIGTERM) is handler)"""
    assert python(script).stdout == "terminated\nTrue\n"


@pytest.mark.parametrize("opening", ["component.context()", "threads.create()"])
def test_a_handler_that_calls_in_again_gets_an_error_and_no_deadlock(python, opening):
    script = f"""
        import os, signal
        component = haymow.load(guests.moody(), limits=haymow.Limits(timeout=ROOMY))
        threads = haymow.Threads(":memory:", component=component)
        target = {opening}
        signal.signal(signal.SIGALRM, lambda *_: target.messages())
        target.messages()
        during_a_call(lambda: os.kill(os.getpid(), signal.SIGALRM))
        target.push(haymow.Message.user("~"))"""
    assert "in the middle of a call" in python(script).stderr.splitlines()[-1]


def test_a_context_works_at_exit_where_python_starts_no_thread(python):
    script = """
        import atexit, threading

        def refuse(thread):
            raise RuntimeError("can't create new thread at interpreter shutdown")

        component, threading.Thread.start = haymow.load(guests.keeper()), refuse
        atexit.register(lambda: print(component.context().messages()))"""
    assert python(script).stdout == "[]\n"


def test_a_child_forked_during_a_call_has_its_signal_handlers(python):
    script = """
        import os, signal
        signal.signal(signal.SIGTERM, handler := lambda *_: None)

        def fork():
            if not (child := os.fork()):
                os._exit(signal.getsignal(signal.SIGTERM) is not handler)
            print(os.waitpid(child, 0)[1])

        context = haymow.load(guests.moody(), limits=haymow.Limits(timeout=ROOMY)).context()
        during_a_call(fork)
        context.push(haymow.Message.user("~"))"""
    assert python(script).stdout == "0\n"


@pytest.mark.parametrize(
    ("resource", "limit", "cause"),
    [("RLIMIT_NOFILE", 40, "ulimit -n"), ("RLIMIT_AS", 64 << 30, "ulimit -v")],
)
def test_running_out_of_the_hosts_resources_says_which(python, resource, limit, cause):
    script = f"""
        import resource
        component, kept = haymow.load(guests.keeper()), []
        resource.setrlimit(resource.{resource}, ({limit}, {limit}))
        try:
            while len(kept) < 100:
                kept.append(component.context())
        except haymow.HaymowError as error:
            print(error)
        kept.clear()
        print(component.context().messages())"""
    result = python(script)
    assert cause in result.stdout, result
    assert result.stdout.endswith("[]\n")


def test_contexts_are_not_held_to_half_the_soft_limit_on_descriptors(python):
    script = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 1024))
        component = haymow.load(guests.keeper())
        kept = [component.context() for _ in range(100)]
        print(len([open(sys.executable, "rb") for _ in range(50)]))"""
    assert python(script).stdout == "50\n"


def test_a_context_used_at_exit_leaves_the_programs_own_files_alone(tmp_path):
    script = """
        import atexit, os

        @atexit.register  # First, so that it runs after every other handler.
        def save():
            files = [open(f"{sys.argv[1]}/{n}", "w+b", buffering=0) for n in range(8)]
            for file in files:
                file.write(b"hay")
            context.push(haymow.Message.user("Hi"))
            print({os.fstat(file.fileno()).st_size for file in files})

        from support import guests
        context = haymow.load(guests.keeper()).context()"""
    command = [sys.executable, "-c", "import sys, haymow" + textwrap.dedent(script), tmp_path]
    assert subprocess.check_output(command, cwd=ROOT / "tests", text=True) == "{3}\n"
