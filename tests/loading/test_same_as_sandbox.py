"""A policy gives the same views and errors with the sandbox and without."""

import re

import pytest
from hypothesis import given, settings, strategies as st

import haymow
from haymow import Message, ToolCall
from support import guests
from support.built import ROOT, built
from support.strategies import messages

pytestmark = pytest.mark.slow

PROBE, GATE = "tests/support/components/probe", "tests/support/components/gate"
HI, BYE = Message.user("Hi"), Message.assistant("Bye")
CALL = Message.assistant(ToolCall(id="c1", name="find", arguments={"n": 1}), labels=["pinned"])
MOODY = guests.moody()
REFUSE_READS = "self.messages = lambda: reject('x')"


def run(code):
    return Message.user(code, principal="test")


def load(stack, env, *, sandbox):
    def source(item):
        if isinstance(item, bytes):
            return haymow.load(item)
        if "/" not in item:
            return item
        return built(item) if sandbox else ROOT / item

    return haymow.load(list(map(source, stack)), env=env, sandbox=sandbox)


def outcome(component, call, *arguments):
    try:
        return call(*arguments)
    except haymow.TrapError as trap:  # Its text has a backtrace, and so differs.
        return type(trap), re.findall(r"(?m)^\w+Error: .*", trap.stderr)
    except haymow.HaymowError as error:
        fields = {name: it for name, it in vars(error).items() if name != "component"}
        text = str(error).replace(component.name, "NAME")
        return type(error), text.replace(getattr(error, "component", "NAME"), "STAGE"), fields


def observe(component, batches):
    """All that a caller can see, of two contexts one after the other."""
    seen = [component.version, component.description]
    for _ in range(2):
        with component.context() as context:
            for batch in batches:
                seen.append(outcome(component, context.extend, batch))
                seen += outcome(component, context.messages), context.closed
    return seen


def after(*codes):
    return [[HI, *map(run, codes), BYE], [CALL]]


# name: (stack, settings, batches, a text that shows that the case did what it is for)
CASES = {
    "a window": (["window"], {"MAX_MESSAGES": "2"}, [[HI, BYE], [HI], [CALL, BYE]], "Bye"),
    "the oldest interface": (["in-memory-0.0.60"], {}, [[HI, CALL]], "pinned"),
    "a refusal": ([PROBE], {}, after("self.refuse('no.')"), "refused messages[1]"),
    "a refusal's code": ([PROBE], {}, [[run("self.refuse('', code='unknown')")]], "(unknown)"),
    "a long reason": ([PROBE], {}, after("self.refuse('€' * 30000 + '\\ud800')"), "€€€"),
    "a broken reason": ([PROBE], {}, after("self.refuse('\\x1b\\ud800')"), "PushError"),
    "a refused read": ([PROBE], {}, after("self.messages = lambda: reject('x')"), "could not give"),
    "a crash": ([PROBE], {}, after("1 / 0"), "ZeroDivisionError"),
    "an exit": ([PROBE], {}, after("raise SystemExit(3)"), "TrapError"),
    "no view": ([PROBE], {}, after("self.messages = lambda: None"), "must return a list"),
    "a view of texts": ([PROBE], {}, after("self.kept.append('x')"), "holds only"),
    "a lazy view": ([PROBE], {}, after("self.messages = lambda it=self.kept: reversed(it)"), "Bye"),
    "a push's result": ([PROBE], {}, after("self.push = lambda message: 1"), "Hi"),
    "a message of its own": ([PROBE], {}, after("self.say('a\\ud800')"), "assistant"),
    "other modules": ([PROBE], {}, after("self.say(self.bundled())"), "['a', 'b', 'c']"),
    "a global": (
        [PROBE],
        {},
        after("import context; context.n = vars(context).get('n', 0) + 1; self.say(context.n)"),
        "'1'",
    ),
    "the process's variables": ([PROBE], {}, after("self.say(self.limit)"), "'0'"),
    "a stack": (
        ["examples/redact", GATE, "window"],
        {"PLACEHOLDER": "@", "MAX_MESSAGES": "2"},
        [[HI, BYE], [Message.user("ada@example.com")], [CALL]],
        "'@'",
    ),
    "the inner's refusal": ([GATE, MOODY], {}, [[HI, Message.user("!")], [HI]], "not today"),
    "the inner's crash": (
        [GATE, MOODY],
        {},
        after("try: self.inner.push(Message.user('#'))\nexcept BaseException: pass"),
        "TrapError",
    ),
    "a wrapped inner": ([GATE, "window"], {}, after("self.inner = Shouting(self.inner)"), "BYE"),
    "a replaced read": (
        [GATE, "window"],
        {},
        after("self.messages = Shouting(self.inner).messages"),
        "BYE",
    ),
    "a patched inner": (
        [GATE, "window"],
        {},
        after("self.inner.messages = lambda: [Message.user('Patched')]"),
        "Patched",
    ),
    "an inner that is wrapped after a read, and unwrapped again": (
        [GATE, "window"],
        {},
        [
            [HI],
            [run("self.inner = Shouting(self.inner)"), BYE],
            [run("self.inner = self.inner.inner")],
            [CALL],
        ],
        "BYE",
    ),
    "a later read that the inner refuses": (
        [GATE, PROBE],
        {},
        [[HI], [run(f"self.inner.push(message.replace(content={REFUSE_READS!r}))")]],
        "could not give",
    ),
    "a second inner": ([GATE, "window"], {}, [[HI], [run("del self.inner"), BYE]], "Bye"),
}


@pytest.mark.parametrize(("stack", "env", "batches", "sign"), CASES.values(), ids=CASES)
def test_the_views_and_errors_are_the_sandboxes(stack, env, batches, sign, monkeypatch):
    monkeypatch.setenv("LIMIT", "7")
    expected = observe(load(stack, env, sandbox=True), batches)
    assert sign in repr(expected[2:])
    assert observe(load(stack, env, sandbox=False), batches) == expected


@pytest.mark.parametrize("sandbox", [True, False])
@pytest.mark.parametrize("stack", [["window"], [GATE, "window"]], ids=str)
def test_a_bad_setting_is_refused_at_load(stack, sandbox):
    with pytest.raises(haymow.LoadError, match="must be at least 1"):
        load(stack, {"MAX_TOKENS": "0"}, sandbox=sandbox)


@pytest.mark.parametrize("stack", [[PROBE], ["examples/redact", GATE, "in-memory"]], ids=str)
def test_so_are_those_of_any_history(stack):
    sandboxed, in_process = (load(stack, {}, sandbox=it) for it in (True, False))

    @settings(max_examples=15)
    @given(st.lists(messages.filter(lambda message: message.principal != "test"), max_size=3))
    def check(history):
        assert observe(in_process, [history]) == observe(sandboxed, [history])

    check()
