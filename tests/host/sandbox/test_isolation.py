"""What a real Python guest can and cannot reach."""

import logging
import os
import socket
import time

import psutil
import pytest

import haymow
from haymow import Limits, Message, Mount, TrapError

pytestmark = pytest.mark.slow
HI = Message.user("Hi")


@pytest.fixture
def outcome(misdeeds):
    """The value of an expression in the guest, or the name of the OSError that it raises."""

    def evaluate(expression, env=None, **options):
        deed = f"try: say({expression})\nexcept OSError as error: say(type(error).__name__)"
        with haymow.load(misdeeds, env={"PUSH": deed, **(env or {})}, **options).context() as c:
            c.push(HI)
            return c.messages()[0].text

    return evaluate


def test_a_guest_has_only_the_variables_that_it_was_given(outcome, monkeypatch):
    monkeypatch.setenv("SECRET", "x")
    assert outcome("sorted(os.environ)", {"GIVEN": "é"}) == "['GIVEN', 'PUSH']"
    assert outcome("os.environ['GIVEN']", {"GIVEN": "é=1"}) == "é=1"


def test_a_guest_has_no_files(outcome):
    assert outcome(f"open({__file__!r})").endswith("Error")
    assert outcome("os.listdir('/')").endswith("Error")


def test_a_guest_has_no_stdin(python, misdeeds):
    script = """
        component = haymow.load(sys.argv[1], env={"CONSTRUCTOR": "say(os.read(0, 9))"})
        print(component.context().messages()[0].text, input())"""
    assert python(script, misdeeds, input="secret\n").stdout == "b'' secret\n"


def test_a_guest_has_no_network(outcome):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        assert outcome(f"socket.socket().connect({address})") == "PermissionError"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert outcome("socket.socket()") == "PermissionError"  # It would take a host's descriptor.
    assert outcome("socket.socket(type=socket.SOCK_DGRAM)") == "PermissionError"


def test_clocks_and_randomness_work(outcome):
    assert abs(float(outcome("time.time()")) - time.time()) < 60
    assert float(outcome("-time.monotonic() + (time.sleep(0.05) or time.monotonic())")) >= 0.05
    assert outcome("os.urandom(16)") != outcome("os.urandom(16)")
    assert outcome("random.random()") != outcome("random.random()")


@pytest.fixture
def shared(tmp_path):
    (tmp_path / "secret").write_text("secret")
    folder = tmp_path / "shared"
    folder.mkdir()
    (folder / "notes").write_text("hay")
    (folder / "absolute").symlink_to(tmp_path / "secret")
    (folder / "relative").symlink_to("../secret")
    return folder


@pytest.mark.parametrize(
    "deed",
    [
        "open('/data/notes', 'a')",
        "open('/data/new', 'w')",
        "os.remove('/data/notes')",
        "os.mkdir('/data/new')",
        "os.rename('/data/notes', '/data/new')",
        "os.open('/data/notes', os.O_RDONLY | os.O_TRUNC)",
    ],
)
def test_a_mount_is_read_only(outcome, shared, deed):
    before = sorted(shared.iterdir())
    assert outcome(deed, mounts={"/data": shared}).endswith("Error")
    assert sorted(shared.iterdir()) == before
    assert outcome("open('/data/notes').read()", mounts={"/data": shared}) == "hay"


def test_a_writable_mount_can_be_written(outcome, shared):
    outcome(
        "open('/data/new', 'wb', 0).write(b'x')", mounts={"/data": Mount(shared, writable=True)}
    )
    assert (shared / "new").read_text() == "x"


@pytest.mark.parametrize("path", ["../secret", "absolute", "relative"])
def test_nothing_leads_out_of_a_mount(outcome, shared, path):
    mounts = {"/data": Mount(shared, writable=True)}
    assert outcome(f"open('/data/{path}').read()", mounts=mounts).endswith("Error")


def test_the_files_that_a_crashed_guest_held_are_closed(misdeeds, shared):
    deed = "kept = [os.open('/data/notes', os.O_RDONLY) for _ in range(100)]; os._exit(1)"
    before = psutil.Process().num_fds()
    context = haymow.load(misdeeds, env={"PUSH": deed}, mounts={"/data": shared}).context()
    with pytest.raises(TrapError):
        context.push(HI)
    assert psutil.Process().num_fds() <= before


def test_a_trap_shows_the_guests_traceback(misdeeds):
    context = haymow.load(misdeeds, env={"PUSH": "{}['\\x1b[2Jbale']"}).context()
    with pytest.raises(TrapError, match=r"(?s)policy\.py.*KeyError.*bale") as caught:
        context.push(HI)
    assert "Traceback" in caught.value.stderr
    assert context.closed


def test_a_traceback_after_much_talk_is_whole(misdeeds):
    deed = "for n in range(3000): print(n)\nraise KeyError('bale')"
    for _ in range(10):
        with pytest.raises(TrapError, match="KeyError: 'bale'") as caught:
            haymow.load(misdeeds, env={"PUSH": deed}).context().push(HI)
        assert "".join(f"{n}\n" for n in range(2500, 3000)) in caught.value.stderr


@pytest.mark.parametrize("deed", ["os._exit(0)", "sys.exit(3)"])
def test_exit_is_a_trap(misdeeds, deed):
    with pytest.raises(TrapError, match=r"(?i)exit"):
        haymow.load(misdeeds, env={"CONSTRUCTOR": deed}).context()


def test_output_goes_to_the_logger_with_controls_escaped(misdeeds, caplog, capfd):
    deed = "print('out\\x1b[2J\\r'); print('err\\u202e', file=sys.stderr)"
    caplog.set_level(logging.INFO, "haymow.guest")
    with haymow.load(misdeeds, env={"PUSH": deed}).context() as context:
        context.extend([HI, HI])
        context.push(HI)
    lines = [record.getMessage().removeprefix(f"{misdeeds}: ") for record in caplog.records]
    assert lines == [r"out\x1b[2J\r", r"err\u202e"] * 3
    assert capfd.readouterr() == ("", "")


def test_a_flood_of_output_fills_neither_the_log_nor_the_disk(misdeeds, caplog):
    deed = "for _ in range(200): print('x' * 1_000_000)\nprint('the end')"
    caplog.set_level(logging.INFO, "haymow.guest")
    with haymow.load(misdeeds, env={"PUSH": deed}, limits=Limits(timeout=60)).context() as context:
        context.push(HI)
        sandbox = context._live._instance.instance._sandbox
        assert os.fstat(sandbox.output._descriptor).st_size == 0
    assert len(caplog.text) < 20_000
    assert "left out" in caplog.text
    assert caplog.text.endswith("the end\n")
