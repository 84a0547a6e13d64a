import json
import os
import shutil
import subprocess
import sys
from contextlib import closing

import pytest

from haymow import StoreError, Threads
from haymow.threads._stores import _sqlite
from support import guests
from support.instances import said
from support.stores import restore

MOUNT = 'mount --bind "$0" "$0" && mount -o remount,ro,bind "$0" && exec "$@"'


@pytest.fixture
def export(tmp_path):
    """Runs `haymow threads export` where a folder is mounted read-only."""

    def mounted(folder, *command):
        unshared = ["unshare", "--map-root-user", "--mount", "sh", "-c", MOUNT, folder, *command]
        return subprocess.run(unshared, capture_output=True, text=True)

    if not shutil.which("unshare") or mounted(tmp_path, "true").returncode:
        pytest.skip("this process may not make a mount namespace")

    def export(path):
        command = [sys.executable, "-m", "haymow", "threads", "export", "a", "--store", path]
        done = mounted(path.parent, *command, "--to", "openai_chat")
        assert (done.returncode, done.stderr) == (0, "")
        return [message["content"] for message in json.loads(done.stdout)]

    return export


def stores(path):
    """A store in use, copies of it with and without SQLite's index, and the store once closed."""
    with Threads(path, component=guests.keeper()) as threads:
        threads.open("a", create=True).extend(said("in the log"))
        for name, suffixes in [("crashed", ["", "-wal", "-shm"]), ("copied?#%", ["", "-wal"])]:
            (folder := path.parent / name).mkdir()
            # In another process, since closing a file here would drop this one's locks on it.
            subprocess.run(["cp", *(f"{path}{suffix}" for suffix in suffixes), folder], check=True)
        yield path
    yield from (path.parent / name / path.name for name in ("crashed", "copied?#%", ""))


@pytest.mark.slow
def test_a_store_on_a_read_only_mount_is_exported_with_what_is_in_its_log(path, export):
    assert [export(store) for store in stores(path)] == [["in the log"]] * 4


@pytest.fixture
def read_only(path, monkeypatch):
    """Opens the store as one that may not be written, which root cannot be told by a mode."""

    def read_only():
        with monkeypatch.context() as patch:
            patch.setattr(os, "access", lambda *_: False)
            return closing(_sqlite.SQLiteStore(str(path)))

    return read_only


def test_an_old_store_that_is_read_only_is_read_and_left_as_it_is(path, read_only, caplog):
    restore(str(path))
    before = path.read_bytes()
    with read_only() as store, Threads(store, component=guests.keeper()) as threads:
        thread = threads.open("50%\0", scope="ada")
        assert len(thread.messages()) == 8
        for write in (thread.clear, threads.create, lambda: threads.purge(scope="ada")):
            with pytest.raises(StoreError, match="it is read-only"):
                write()
    assert (path.read_bytes(), list(path.parent.iterdir()), caplog.text) == (before, [path], "")


def test_a_read_is_repeated_if_a_writer_came_in_the_middle_of_it(path, read_only):
    Threads(path).close()
    counts = []

    def count(db):
        counts.append(db.query("SELECT count(*) FROM haymow_threads")[0][0])
        if len(counts) == 1:
            with Threads(path) as writer:
                writer.create(metadata={"large": "x" * 9999})
        return counts[-1]

    with read_only() as store:
        assert store._reading(count) == 1
