"""A real OCI registry on loopback, and a front for it that can misbehave."""

import base64
import http.client
import json
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.toolchains import need

USER, PASSWORD = "ada", "s3cret:hay"
BASIC = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
# From `htpasswd -nbB -C 4 ada s3cret:hay`.
_HTPASSWD = "ada:$2y$04$NhQHkDj6zE0FZLkqshkKsOWTwNsJp12nT16DJhoeiNc1S1vDD.Z/K"


class Registry:
    """Debian's docker-registry, with a password."""

    def __init__(self, folder):
        program = need("docker-registry")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.host = f"127.0.0.1:{probe.getsockname()[1]}"
        self._storage = folder / "storage"
        (folder / "htpasswd").write_text(_HTPASSWD)
        settings = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(self._storage)}},
            "http": {"addr": self.host},
            "auth": {"htpasswd": {"realm": "tests", "path": str(folder / "htpasswd")}},
        }
        (folder / "config.yml").write_text(json.dumps(settings))
        with (folder / "log").open("wb") as log:
            self._process = subprocess.Popen(
                [program, "serve", folder / "config.yml"], stdout=log, stderr=log
            )
        while True:
            assert self._process.poll() is None, (folder / "log").read_text()
            try:
                self.request("GET", "/v2/")
                return
            except ConnectionError:
                time.sleep(0.05)

    def request(self, method, path, body=None, headers=None):
        """The status, the headers and the body, with no code of haymow's in between."""
        connection = http.client.HTTPConnection(self.host, timeout=60)
        try:
            connection.request(method, path, body, {**(headers or {}), "Authorization": BASIC})
            response = connection.getresponse()
            return response.status, dict(response.getheaders()), response.read()
        finally:
            connection.close()

    def file_of(self, digest):
        name = digest.removeprefix("sha256:")
        return self._storage / "docker/registry/v2/blobs/sha256" / name[:2] / name / "data"

    def stop(self):
        self._process.kill()
        self._process.wait()


class Front(ThreadingHTTPServer):
    """Passes requests on to a registry, logged in. `answer(request)` may return a reply instead.

    A reply is a status, headers, and bytes or an iterator of them.
    """

    def __init__(self, registry):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.registry, self.host = registry, f"127.0.0.1:{self.server_port}"
        self.answer = lambda request: None
        self.seen = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def passed_on(self):
        headers = {name: value for name, value in self.headers.items() if name != "Authorization"}
        return self.server.registry.request(self.command, self.path, self.body, headers)

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self)
        status, headers, body = self.server.answer(self) or self.passed_on()
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        try:
            self.end_headers()
            self.wfile.writelines([body] if isinstance(body, bytes) else body)
        except ConnectionError:
            pass  # The client has had enough.

    do_HEAD = do_POST = do_PUT = do_GET

    def log_message(self, *arguments):
        pass
