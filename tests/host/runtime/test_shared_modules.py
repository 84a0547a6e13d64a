import hashlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import haymow
from haymow import LimitError, Limits, LoadError, Message
from haymow._builtins import BUILT_INS, read_built_in
from haymow._wasm import split
from haymow.host import _cache
from haymow.host._bridge import MODULE_IMPORT
from haymow.host._grants import grant
from haymow.host._runtime import _compiling
from haymow.host._runtime._program import Program
from haymow.host._runtime._stage import Stage
from support import guests

HI = Message.user("Hi")
BULK = f"(func {'nop ' * 100_000})"


def large(**options):
    """A keeper whose main module, in a nested component, is large enough to share."""
    return guests.moody(module=BULK + options.pop("module", ""), **options)


FIRST, SECOND = large(), large(prelude="(core module)")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HAYMOW_CACHE_DIR", str(tmp_path / "cache"))
    _compiling._modules.reset()
    return tmp_path / "cache"


@pytest.fixture
def compiled(monkeypatch):
    """The size of each core module that is compiled by itself."""
    sizes, compile_module = [], _compiling.Module.__init__

    def counting(self, engine, code):
        sizes.append(len(code))
        compile_module(self, engine, code)

    monkeypatch.setattr(_compiling.Module, "__init__", counting)
    return sizes


def program(binary):
    return Program(binary, hashlib.sha256(binary).hexdigest(), "x", bridge=True)


def component(binary, limits=None, *, shares=1):
    made = program(binary)
    assert (made.is_bridged, len(made._compiled.modules)) == (True, shares)
    return haymow.Component(Stage(made, "x", grant(None, None, limits)))


def works(component):
    with component.context() as context:
        context.push(HI)
        return context.messages() == [HI]


def in_a_new_process(binary):
    _compiling._modules.reset()
    return works(component(binary))


def module_entry(folder):
    (digest,) = split(FIRST).modules
    return folder / f"{_cache.entry_key(digest, b'module')}.cwasm"


def test_a_large_module_is_compiled_once_for_all_components_and_processes(compiled):
    assert [in_a_new_process(binary) for binary in (FIRST, SECOND, FIRST)] == [True] * 3
    assert len(compiled) == 1


def test_components_share_a_module_in_memory_even_without_a_cache(compiled, folder, caplog):
    folder.write_text("a file is in the way")
    kept = [component(FIRST), component(SECOND)]
    assert (list(map(works, kept)), len(compiled)) == ([True, True], 1)
    assert caplog.text.count("HAYMOW_CACHE_DIR") == 1


def test_threads_that_load_different_components_compile_their_module_once(compiled):
    together = threading.Barrier(2)
    with ThreadPoolExecutor(2) as pool:
        kept = list(pool.map(lambda it: (together.wait(), component(it))[1], (FIRST, SECOND)))
    assert (list(map(works, kept)), len(compiled)) == ([True, True], 1)


def test_components_that_share_code_share_no_state_and_no_crash():
    with component(FIRST).context() as one, component(SECOND).context() as other:
        one.push(HI)
        with pytest.raises(haymow.TrapError):
            one.push(Message.user("#"))
        assert other.messages() == []


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(path.read_bytes()[:-9]),
        lambda path: path.write_bytes(path.read_bytes().replace(b"not today", b"not again")),
        pytest.param(
            lambda path: path.chmod(0o666),
            marks=pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions"),
        ),
    ],
    ids=["evicted", "cut", "altered", "writable by others"],
)
def test_a_modules_spoilt_entry_costs_one_compile(compiled, folder, spoil):
    assert in_a_new_process(FIRST)
    spoil(module_entry(folder))
    assert [in_a_new_process(FIRST), in_a_new_process(FIRST)] == [True, True]
    assert len(compiled) == 2


def test_a_module_in_memory_keeps_its_place_in_the_cache(compiled, folder):
    kept = component(FIRST)
    os.utime(module_entry(folder), (1, 1))
    component(SECOND)
    assert module_entry(folder).stat().st_mtime > 1
    module_entry(folder).unlink()
    component(SECOND)
    assert (works(kept), in_a_new_process(SECOND), len(compiled)) == (True, True, 1)


@pytest.mark.parametrize(("text", "limit"), [("~", "timeout"), ("%", "memory")])
def test_limits_hold_in_a_shared_module(text, limit):
    limits = Limits(timeout=0.2) if limit == "timeout" else Limits(memory=64 << 20)
    with pytest.raises(LimitError) as caught:
        component(FIRST, limits).context().push(Message.user(text))
    assert caught.value.limit == limit


def test_each_instance_of_a_shared_module_counts_against_the_memory_limit():
    copies = f"(core module $m (memory 160) {BULK})" + "(core instance (instantiate $m))" * 8
    with pytest.raises(LimitError, match="memory"):
        component(guests.keeper(prelude=copies), Limits(memory=64 << 20)).context()


EVERY_KIND = f"""
  (core type $own (module (export "f" (func))))
  (core module $small (func (export "f")))
  (core module $giver {BULK}
    (global (export "g") (mut i64) (i64.mul (i64.const -1) (i64.const 0x7fffffffffffffff)))
    (global f32 (f32.const 1.5)) (global f64 (f64.const 2.5)) (global funcref (ref.func 0))
    (global (export "e") externref (ref.null extern))
    (table (export "t") 2 9 funcref) (memory (export "m") i64 1 2) (tag (export "x") (param i32))
    (func (export "unused")))
  (core module $taker
    (import "" "g" (global $g (mut i64))) (import "" "e" (global externref))
    (import "" "t" (table 1 funcref)) (import "" "m" (memory i64 1))
    (import "" "x" (tag (param i32))) {BULK}
    (export "again" (global $g)) (export "bulk" (func 0)))
  (core instance $giver (instantiate $giver))
  (core instance $taker (instantiate $taker (with "" (instance $giver))))
  (alias core export $taker "again" (core global $again))
  (component $user (import "m" (core module (export "f" (func)))))
  (instance (instantiate $user (with "m" (core module $small))))
  (component (alias outer 1 $giver (core module $far)) (core instance (instantiate $far)))
"""


def test_modules_of_any_interface_are_shared_among_a_components_own_types_and_aliases():
    assert works(component(large(prelude=EVERY_KIND), shares=3))


def test_a_module_that_stands_twice_in_a_component_is_compiled_once():
    assert works(component(guests.keeper(prelude=f"(core module {BULK})" * 2), shares=1))


def test_no_more_than_sixteen_modules_are_taken_from_a_component():
    many = "".join(f"(core module (global i32 (i32.const {n})) {BULK})" for n in range(18))
    assert works(component(guests.keeper(prelude=many), shares=16))


@pytest.mark.parametrize(
    "prelude",
    [
        f"(core module (type $f (func)) (func (param (ref $f))) {BULK})",
        f"""(core module $m (func (export "f")) {BULK})
            (component $user (import "m" (core module (export "f" (func)))))
            (instance (instantiate $user (with "m" (core module $m))))""",
    ],
    ids=["a typed reference", "a module that is passed on"],
)
def test_a_component_that_cannot_be_taken_apart_is_compiled_whole(prelude):
    assert works(component(guests.keeper(prelude=prelude), shares=0))


def test_an_invalid_large_module_is_an_invalid_component():
    with pytest.raises(LoadError, match=r"not a valid component: .*type mismatch"):
        program(large(module="(func (result i32))"))


@pytest.mark.parametrize("has_it_too", [False, True])
def test_a_guest_cannot_import_a_shared_module_by_its_name(has_it_too):
    kept, (digest,) = component(FIRST), split(FIRST).modules
    prelude = f'(import "{MODULE_IMPORT}{digest}" (core module))'
    with pytest.raises(LoadError, match="haymow does not supply"):
        program(large(prelude=prelude) if has_it_too else guests.keeper(prelude=prelude))
    assert works(kept)


def test_a_guest_cannot_displace_a_shared_module_with_an_import_of_its_name():
    (digest,) = split(FIRST).modules
    assert works(
        component(large(prelude=f'(import "{MODULE_IMPORT}{digest}" (instance))'), shares=0)
    )


def test_a_small_component_is_left_as_it_is():
    binary = guests.keeper()
    assert split(binary) == (binary, {})


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_loads_a_component_that_shares_its_parents_module(python, tmp_path):
    (tmp_path / "1.wasm").write_bytes(FIRST)
    (tmp_path / "2.wasm").write_bytes(SECOND)
    script = """
        import os
        inherited = haymow.load("1.wasm")
        if not (child := os.fork()):
            both = (inherited, haymow.load("2.wasm"))
            print([each.context().messages() for each in both], flush=True)
            os._exit(0)
        os.waitpid(child, 0)"""
    result = python(script, cwd=tmp_path)
    assert (result.stdout, result.stderr) == ("[[], []]\n", "")


def test_python_components_hold_the_same_three_modules():
    digests = {tuple(split(read_built_in(name).data).modules) for name in BUILT_INS}
    assert list(map(len, digests)) == [3]
