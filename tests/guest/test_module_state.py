import random
import sys
import types

import pytest

from haymow_guest import Context
from haymow_guest._checkpoints._module_state import ModuleState, OutsideStateError
from haymow_guest._context import offers_checkpoints

IMPORTS = """
import collections, dataclasses, enum, functools, itertools, logging, pickle, random, re, sqlite3
import sys, threading, typing
from haymow_guest import Message
"""


def after_running(source, action):
    module = types.ModuleType("sample")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "sample", module)
        exec(IMPORTS + source, vars(module))
        state = ModuleState([module])
        state.note_random()
        exec(action, vars(module))
    return state


@pytest.mark.parametrize(
    ("source", "action", "named"),
    [
        ("n = 0", "n += 1", "sample.n has changed"),
        ("", "n = 0", "sample.n has changed"),
        ("seen = {'a': [[]]}", "seen['a'][0].append(1)", "sample.seen has"),
        ("seen = {'a': 1}", "seen['b'] = seen.pop('a')", "sample.seen has"),
        ("a, b = [1], []", "b.append(a.pop())", "sample.a has"),
        ("seen = set()", "seen.add(1)", "sample.seen has"),
        ("seen = collections.deque([1, 2])", "seen.rotate()", "sample.seen has"),
        ("seen = collections.OrderedDict(a=1, b=1)", "seen.move_to_end('a')", "sample.seen has"),
        ("class A: n = 0", "A.n += 1", "sample.A.n has"),
        ("class A: pass\na = A()", "a.n = 1", "sample.a has"),
        ("class A: __slots__ = ('n',)\na = A()", "a.n = 1", "sample.a has"),
        ("class A:\n def __init__(self, x=[]): self.x = x", "A().x.append(1)", "A.__init__ has"),
        ("def f(): pass", "f.calls = 1", "sample.f has"),
        ("f = (lambda seen: lambda: seen.append(1))([])", "f()", "sample.f has"),
        ("add = [].append", "add(1)", "sample.add has"),
        ("ids = itertools.count()", "", "sample.ids holds a count"),
        ("db = sqlite3.connect(':memory:'); db.close()", "", "sample.db holds a Connection"),
        ("data = bytearray()", "", "sample.data holds a bytearray"),
        ("own = threading.local()", "", "sample.own holds"),
        ("chance = random.Random(1)", "", "sample.chance holds a Random"),
        ("", "random.random()", "random module"),
    ],
)
def test_state_outside_the_object_is_found_and_named(source, action, named):
    before = random.getstate()
    with pytest.raises(OutsideStateError, match=named):
        after_running(source, action).check()
    random.setstate(before)


def test_constants_may_be_used_in_every_way():
    source = """
WORD, LOG, HELLO = re.compile("a+"), logging.getLogger("sample"), Message.user("Hi")
matches = WORD.fullmatch
Number, T, TABLE = int | float, typing.TypeVar("T"), {"a": (1, [2])}
class Kind(enum.Flag): A = 1; B = 2
class Pair(typing.NamedTuple): left: int
@dataclasses.dataclass(slots=True)
class Entry: names: list[str] = dataclasses.field(default_factory=list)
@functools.cache
def double(n): return 2 * n
"""
    action = """
WORD.match("a"), LOG.info("a"), HELLO.text, sorted(TABLE), double(2), repr(Entry())
pickle.dumps([Kind.A | Kind.B, Pair(1), Entry()])
"""
    assert after_running(source, action).check() is None


def test_each_class_makes_its_own_promise():
    class Promising(Context, checkpoints=True):
        pass

    class Derived(Promising):
        checkpoints = True  # An attribute of the author's own means nothing.

    assert [offers_checkpoints(it) for it in (Context, Promising, Derived)] == [False, True, False]
