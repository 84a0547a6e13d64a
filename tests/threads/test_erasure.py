"""What is removed from a thread leaves the store's files too."""

import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from haymow import Message, Threads

SECRET = "madeUp1!Xy"
# Another process reads the files, since closing one here would drop SQLite's locks on it.
SEARCH = """
import pathlib, sys
files = pathlib.Path(sys.argv[1]).iterdir()
print(*[file.name for file in files if sys.argv[2].encode() in file.read_bytes()])
"""


def holders(folder, text=SECRET):
    return subprocess.check_output([sys.executable, "-c", SEARCH, folder, text], text=True).split()


@pytest.mark.parametrize(
    "remove",
    [
        lambda threads, thread: thread.replace(thread.history()[:1]),
        lambda threads, thread: thread.pop(),
        lambda threads, thread: thread.clear(),
        lambda threads, thread: threads.delete(thread.id),
        lambda threads, thread: threads.purge(scope=""),
    ],
    ids=["replace", "pop", "clear", "delete", "purge"],
)
def test_removed_text_is_in_none_of_a_running_services_files(tmp_path, remove):
    with Threads(tmp_path / "agent.db") as threads:
        thread = threads.create()
        thread.extend([Message.user("Hello"), Message.user("hay " * 3000 + SECRET)])
        assert holders(tmp_path)
        remove(threads, thread)
        assert holders(tmp_path) == []


def test_a_long_reader_only_delays_it(tmp_path):
    path = tmp_path / "agent.db"
    with Threads(path) as threads, closing(sqlite3.connect(path, isolation_level=None)) as reader:
        thread = threads.create()
        thread.push(Message.user(SECRET))
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM haymow_messages").fetchall()
        assert thread.pop().text == SECRET
        assert holders(tmp_path)
        reader.execute("COMMIT")
        deadline = time.monotonic() + 60
        while holders(tmp_path) and time.monotonic() < deadline:
            time.sleep(0.1)
        assert holders(tmp_path) == []
