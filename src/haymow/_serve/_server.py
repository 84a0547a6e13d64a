"""Starting the workers, each with its own `Threads` over the one store."""

import json
import os
from dataclasses import asdict, dataclass

import uvicorn

from haymow._loading import load
from haymow._serve._proxy import Proxy, upstream_url
from haymow.threads import Threads

_SETTINGS = "HAYMOW_SERVE_SETTINGS"
_MOST_CONNECTIONS = 1024
_SHUTDOWN_SECONDS = 600


@dataclass(frozen=True, kw_only=True)
class Settings:
    """All of it is JSON, since each worker is a new process."""

    upstream: str
    store: str
    policy: list[str]
    env: dict[str, str]
    reveal: dict[str, list[str]]
    sandbox: bool
    host: str
    port: int
    workers: int

    def open_threads(self) -> Threads:
        component = load(self.policy, env=self.env, sandbox=self.sandbox)
        return Threads(self.store, component=component, reveal=self.reveal)


def serve(settings: Settings) -> None:
    """Run until a signal ends it. Wrong settings raise here, before any worker starts."""
    upstream_url(settings.upstream)
    if settings.workers > 1 and settings.store == ":memory:":
        raise ValueError("Several workers cannot share :memory:. Give --store a file.")
    settings.open_threads().close()
    os.environ[_SETTINGS] = json.dumps(asdict(settings))
    uvicorn.run(
        f"{__name__}:{application.__name__}",
        factory=True,
        host=settings.host,
        port=settings.port,
        workers=settings.workers,
        lifespan="on",
        ws="none",
        # A request's address may have a key in its query.
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        limit_concurrency=_MOST_CONNECTIONS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        # A worker may be compiling its component when the supervisor first asks after it.
        timeout_worker_healthcheck=60,
    )


def application() -> Proxy:
    settings = Settings(**json.loads(os.environ[_SETTINGS]))
    return Proxy(settings.upstream, settings.open_threads(), settings.host)
