"""A throw-away PostgreSQL server, a pooler, and a relay that can cut a connection."""

import os
import select
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

PASSWORD = "s3cret-hay"


def find_programs() -> Path | None:
    # Debian keeps the server's programs off the PATH.
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")) or [shutil.which("pg_ctl")]
    return Path(found[-1]).parent if found[-1] else None


def find_pgbouncer() -> str | None:
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    def __init__(self, programs: Path) -> None:
        self._programs = programs
        # Not under pytest's folder, which another user may not enter.
        self._folder = Path(tempfile.mkdtemp(prefix="haymow-postgres-"))
        (self._folder / "password").write_text(PASSWORD)
        # The server refuses to run as root.
        self._user = "postgres" if getattr(os, "geteuid", lambda: 1)() == 0 else None
        if self._user:
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, self._user)
        self.port = _free_port()
        self._run(
            *("initdb", "--no-sync", "--username=haymow", "--pwfile=password"),
            *("--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"),
        )
        with (self._folder / "data" / "postgresql.conf").open("a") as settings:
            settings.write(
                f"port = {self.port}\nlisten_addresses = '127.0.0.1'\n"
                "unix_socket_directories = ''\nshared_buffers = 16MB\n"
                "fsync = off\n"  # The tests crash the server, but never the machine.
            )
        self.start()

    def _run(self, program: str, *arguments: str) -> None:
        done = subprocess.run(
            [self._programs / program, "-D", "data", *arguments],
            cwd=self._folder,
            user=self._user,
            capture_output=True,
            text=True,
        )
        log = self._folder / "log"
        assert done.returncode == 0, done.stderr + (log.read_text() if log.exists() else "")

    def url(self, database: str, *, port: int | None = None, password: str = PASSWORD) -> str:
        return f"postgresql://haymow:{password}@127.0.0.1:{port or self.port}/{database}"

    def start(self) -> None:
        self._run("pg_ctl", "--log=log", "--wait", "start")

    def stop(self, mode: str = "fast") -> None:
        self._run("pg_ctl", f"--mode={mode}", "--wait", "stop")

    def remove(self) -> None:
        try:
            self.stop("immediate")
        finally:
            shutil.rmtree(self._folder)


class PgBouncer:
    """In transaction mode. Its clients take turns on two connections to the server."""

    def __init__(self, program: str, server: Server) -> None:
        self.port = _free_port()
        folder = server._folder
        (folder / "users").write_text(f'"haymow" "{PASSWORD}"\n')
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        for name in ("users", "pgbouncer.ini"):
            (folder / name).chmod(0o644)
        self._process = subprocess.Popen(
            [program, "--quiet", "pgbouncer.ini"], cwd=folder, user=server._user
        )
        while True:
            assert self._process.poll() is None, "pgbouncer did not start"
            try:
                socket.create_connection(("127.0.0.1", self.port)).close()
                return
            except ConnectionRefusedError:
                time.sleep(0.02)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


class Relay:
    """Passes bytes to a local port. Set `cut` to lose the next COMMIT, or the answer to it."""

    def __init__(self, target: int) -> None:
        self.cut: str | None = None
        self.refuse_after_cut = False
        self._refusing = False
        self._target = target
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(0.05)
        self.port = self._listener.getsockname()[1]
        self._running = True
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def _accept(self) -> None:
        while self._running:
            try:
                client, _ = self._listener.accept()
            except TimeoutError:
                continue
            if self._refusing:
                client.close()
            else:
                threading.Thread(target=self._pass, args=(client,), daemon=True).start()

    def _pass(self, client: socket.socket) -> None:
        with client, socket.create_connection(("127.0.0.1", self._target)) as server:
            while True:
                for source in select.select([client, server], [], [])[0]:
                    try:
                        data = source.recv(1 << 16)
                    except ConnectionError:
                        return
                    if not data or self._refusing:
                        return
                    if source is client and self.cut and b"COMMIT\0" in data:
                        cut, self.cut, self._refusing = self.cut, None, self.refuse_after_cut
                        if cut == "answer":
                            server.sendall(data)
                            server.recv(1 << 16)
                        return
                    (server if source is client else client).sendall(data)

    def close(self) -> None:
        self._running = False
        self._acceptor.join()
        self._listener.close()
