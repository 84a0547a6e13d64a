import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import pytest
from click.testing import CliRunner

from haymow.cli._group import cli
from haymow.host import _cache
from haymow.host._runtime._program import Program
from support import guests

BINARY = guests.keeper()
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HAYMOW_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiles(monkeypatch):
    """Loads a binary as a new process would, and says whether that took a compile."""
    stored, store = [], _cache.store
    monkeypatch.setattr(_cache, "store", lambda *args: (stored.append(args), store(*args)))

    def load(binary=BINARY):
        stored.clear()
        program = Program(binary, hashlib.sha256(binary).hexdigest(), "x", bridge=True)
        assert program.is_bridged
        return bool(stored)

    return load


def test_a_component_is_compiled_once(folder, compiles):
    assert [compiles(), compiles(), compiles(guests.moody())] == [True, False, True]


def flip_a_bit(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: bytes(4), flip_a_bit]
)
def test_a_damaged_entry_costs_one_compile(folder, compiles, damage):
    compiles()
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_an_entry_overwritten_with_another_is_not_run_in_its_place(folder, compiles):
    compiles()
    (entry,) = folder.iterdir()
    compiles(guests.moody())
    (other,) = set(folder.iterdir()) - {entry}
    entry.write_bytes(other.read_bytes())
    assert [compiles(), compiles()] == [True, False]


def test_the_key_has_wasmtimes_whole_version():
    assert _cache._wasmtime_version() == version("wasmtime")


def test_clearing_goes_on_past_an_entry_that_cannot_be_deleted(folder, compiles):
    compiles()
    stuck = folder / f"{'0' * 64}.cwasm"
    stuck.mkdir()
    done = CliRunner().invoke(cli, ["cache", "clear"], catch_exceptions=False)
    assert f"Kept {stuck.name}" in done.stderr
    assert list(folder.iterdir()) == [stuck]


@posix
@pytest.mark.parametrize(
    ("system", "content"),
    [
        ("", "entry.read_bytes()"),
        ("", "b''"),
        ("vars(os).pop('memfd_create', None)", "b''"),
        ("_cache._unnamed_file = lambda: open('/no/such/folder')", "b''"),
    ],
    ids=["the same bytes", "emptied", "emptied, without memfd", "emptied, with no place to copy"],
)
def test_overwriting_an_entry_does_not_disturb_a_process_that_uses_it(
    folder, compiles, python, system, content
):
    compiles()
    script = f"""
        import os
        from haymow.host import _cache
        _cache.store = None  # It must come from the cache.
        {system}
        component = haymow.load(guests.keeper())
        context = component.context()
        for entry in _cache.cache_entries():
            entry.write_bytes({content})
        context.push(haymow.Message.user("Hi"))
        print(len(context.messages()), component.context().messages())"""
    result = python(script)
    assert (result.returncode, result.stdout, result.stderr) == (0, "1 []\n", "")


def test_an_unwritable_folder_only_costs_compiles(folder, compiles, caplog):
    folder.write_text("a file is in the way")
    assert [compiles(), compiles()] == [True, True]
    assert "HAYMOW_CACHE_DIR" in caplog.text


@posix
@pytest.mark.parametrize(
    ("place", "mode"), [(".", 0o777), (".", 0o1777), (".", 0o770), ("..", 0o777), ("entry", 0o666)]
)
def test_native_code_is_not_loaded_from_where_others_can_write(folder, compiles, place, mode):
    compiles()
    (next(folder.iterdir()) if place == "entry" else folder / place).chmod(mode)
    assert compiles()


@pytest.mark.skipif(
    os.name != "posix" or os.geteuid() != 0, reason="only root can give a file away"
)
def test_native_code_is_not_loaded_from_another_users_folder(folder, compiles):
    compiles()
    os.chown(folder, 12345, -1)
    assert compiles()


def test_processes_can_fill_the_cache_at_once(folder, python, compiles):
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(python, ["haymow.load(guests.keeper()).context().close()"] * 3))
    assert [(result.returncode, result.stderr) for result in results] == [(0, "")] * 3
    assert len(list(folder.iterdir())) == 1
    assert not compiles()


def test_the_entries_used_longest_ago_make_room(folder, compiles, monkeypatch):
    compiles()
    (old,) = folder.iterdir()
    os.utime(old, (1, 1))
    (folder / "notes.txt").write_text("not ours")
    monkeypatch.setattr(_cache, "_MOST_BYTES", old.stat().st_size * 3 // 2)
    compiles(guests.moody())
    assert not old.exists()
    assert len(list(folder.iterdir())) == 2


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_is_told_why_the_first_load_is_slow(
    folder, compiles, capsys, monkeypatch, is_terminal
):
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    large = guests.keeper(module=f'(data "{"x" * (2 << 20)}")')
    compiles(large)
    compiles(large)
    assert capsys.readouterr().err.count("only the first time") == is_terminal
