"""`haymow serve` in a process of its own, on loopback."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import httpx2
import pytest

import haymow


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition):
    for _ in range(2400):
        with suppress(httpx2.TransportError):
            if condition():
                return
        time.sleep(0.05)
    pytest.fail("It did not come about.")


@contextmanager
def serving(upstream_url, folder, *flags):
    port, store, log = free_port(), folder / "agent.db", folder / "log"
    command = [sys.executable, "-m", "haymow", "serve", "--upstream", upstream_url, "--no-sandbox"]
    command += ["--store", store, "--port", str(port), *flags]
    url = f"http://127.0.0.1:{port}"
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as process,
        httpx2.Client(base_url=url, timeout=60, trust_env=False) as http,
    ):
        try:
            eventually(lambda: process.poll() is not None or http.get("/haymow/health").is_success)
            assert process.poll() is None, log.read_text()
            with haymow.Threads(store) as threads:
                yield SimpleNamespace(
                    url=url, http=http, threads=threads, process=process, folder=folder
                )
        finally:
            process.terminate()
