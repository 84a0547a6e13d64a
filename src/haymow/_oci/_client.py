"""One repository of a registry, through oras, with finite waits and sizes."""

import io
import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import parse_http_list

from haymow._extras import needs_extra
from haymow._oci._credentials import HUB_NAMES, config_path, stored_login
from haymow._oci._layout import MANIFEST, digest_of
from haymow._oci._reference import DIGEST, Reference
from haymow._oci._session import Session
from haymow._terminal import printable
from haymow.errors import LoadError

with needs_extra("oci"):
    import requests
    from oras.auth.utils import get_basic_auth
    from oras.container import Container
    from oras.provider import Registry

_CHUNK = 1 << 16
_LONGEST_ERROR = 1 << 16
_LONGEST_TOKEN = 1 << 20
# Container images' types are accepted too, so that naming one gives a better error than "not
# found".
_MANIFESTS = (
    MANIFEST,
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
)


class Repository(Registry):  # type: ignore[misc]
    """A client for one repository. `connect` makes it, and turns its failures into `LoadError`."""

    def __init__(self, reference: Reference, *, insecure: bool) -> None:
        super().__init__(insecure=insecure)
        self._reference = reference
        host, name = reference.host, reference.repository
        if host in HUB_NAMES:
            host, name = HUB_NAMES[-1], name if "/" in name else f"library/{name}"
        self._container = Container(name, registry=host)
        # oras would take a first word with a dot in it for the host.
        self._container.registry = host
        self._container.namespace, self._container.repository = None, name
        self._authorization: dict[str, str] = {}
        self._login: tuple[str, str] | None = None
        # Keep oras's jar, which refuses cookies. With cookies, Harbor takes the client for a
        # browser.
        cookies = self.session.cookies
        self.session: Session = Session(reference.host, insecure=insecure)
        self.session.cookies = cookies

    def read_manifest(self, limit: int) -> tuple[bytes, str | None]:
        """Return the manifest, cut off past `limit`, and the digest that the registry states."""
        response = self.do_request(self._manifest_url(), headers={"Accept": ", ".join(_MANIFESTS)})
        return _read(self._checked(response), limit), response.headers.get("Docker-Content-Digest")

    def read_blob(self, digest: str, limit: int) -> bytes:
        return _read(self._checked(self.get_blob(self._container, digest, stream=True)), limit)

    def write_manifest(self, manifest: bytes) -> None:
        headers = {"Content-Type": MANIFEST}
        response = self.do_request(self._manifest_url(), "PUT", manifest, headers)
        if response.status_code != 201:  # Some web servers answer 200 to anything.
            raise ValueError(f"it answers an upload with {response.status_code}, not 201")
        stated = response.headers.get("Docker-Content-Digest", "")
        if DIGEST.fullmatch(stated) and stated != digest_of(manifest):
            raise LoadError(
                f"{self._reference} was stored with the digest {stated}, not"
                f" {digest_of(manifest)}. The registry changed it: tell its owner."
            )

    def write_blob(self, data: bytes) -> None:
        with tempfile.TemporaryDirectory(prefix="haymow-push-") as folder:
            (path := Path(folder, "blob")).write_bytes(data)
            layer = {"digest": digest_of(data), "size": len(data)}
            self.upload_blob(str(path), self._container, layer)

    def do_request(
        self,
        url: str,
        method: str = "GET",
        data: bytes | None = None,
        headers: dict[str, str] | None = None,
        **_: Any,
    ) -> requests.Response:
        """Send a request, logging in if challenged. oras sends all of its requests through this.

        The inherited version retries for two minutes, cannot answer a plain password challenge, and
        keeps a token for pulling when it needs one for pushing.
        """

        def send() -> requests.Response:
            sent = (headers or {}) | (self._authorization if self._is_ours(url) else {})
            # A file is sent in blocks. With bytes, the timeout could cover the whole upload.
            body = io.BytesIO(data) if data else None
            return self.session.ask(method, url, data=body, headers=sent)

        response = send()
        if response.status_code == 401 and self._is_ours(response.url) and self._log_in(response):
            response.close()
            response = send()
        return response if method in ("GET", "HEAD") else self._checked(response)

    def _manifest_url(self) -> str:
        name = self._reference.digest or self._reference.tag
        return f"{self.prefix}://{self._container.manifest_url(name)}"

    def _is_ours(self, url: str) -> bool:
        """Return whether a URL is the registry's. No other host may see or redirect the login."""
        return not self.session.should_strip_auth(self._manifest_url(), url)

    def _log_in(self, refusal: requests.Response) -> bool:
        self._login = self._login or stored_login(self._reference.host)
        basic = {"Authorization": f"Basic {get_basic_auth(*self._login)}"} if self._login else {}
        wanted = _challenges(refusal.headers.get("WWW-Authenticate", "")).get("bearer", {})
        if wanted.get("realm"):
            query = {"service": wanted.get("service"), "scope": wanted.get("scope", "").split()}
            self._authorization = self._bearer(wanted["realm"], query, basic)
        else:
            self._authorization = basic
        return bool(self._authorization)

    def _bearer(self, realm: str, query: dict[str, Any], basic: dict[str, str]) -> dict[str, str]:
        """Fetch a bearer token.

        oras's own code reads an answer of any length, and takes an outage for a wrong password.
        """
        with self.session.ask("GET", realm, params=query, headers=basic) as response:
            if response.status_code == 429 or response.status_code >= 500:
                raise LoadError(
                    f"The token service of {self._reference.host} failed"
                    f" ({response.status_code}). Try again later."
                )
            if response.status_code != 200:
                return {}
            with suppress(ValueError, AttributeError, LookupError, TypeError, RecursionError):
                answer = json.loads(_read(response, _LONGEST_TOKEN))
                if re.fullmatch(r"[!-~]+", token := answer.get("token") or answer["access_token"]):
                    return {"Authorization": f"Bearer {token}"}
        raise ValueError("its token service sent no token")

    def _checked(self, response: requests.Response) -> requests.Response:
        if response.status_code < 300:
            return response
        host, said = self._reference.host, f"{response.status_code} {response.reason}"
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            said += f": {json.loads(_read(response, _LONGEST_ERROR))['errors'][0]['message']}"
        said = printable(said[:200])
        if response.status_code == 404:
            raise LoadError(f"{self._reference} was not found ({said}). Check its name.")
        if response.status_code in (408, 429) or response.status_code >= 500:
            raise LoadError(f"{host} failed on {self._reference} ({said}). Try again later.")
        if response.status_code not in (401, 403):
            raise LoadError(
                f"{host} refused {self._reference} ({said}). Check that it takes OCI artifacts,"
                " and its rules for this repository."
            )
        if not self._is_ours(response.url):
            other = printable(urlsplit(response.url).hostname or "")
            raise LoadError(
                f"{host} sent the request for {self._reference} on to {other}, which denied it"
                f" ({said}). The login is only for {host}: tell the registry's owner."
            )
        tried = "The stored login was refused" if self._login else f"{config_path()} has no login"
        raise LoadError(
            f"{host} denied access to {self._reference} ({said}). {tried}:"
            f" check the name, or run `docker login {host}`."
        )


@contextmanager
def connect(reference: Reference, *, insecure: bool) -> Iterator[Repository]:
    repository, host = Repository(reference, insecure=insecure), reference.host
    try:
        with repository.session:
            yield repository
    except requests.exceptions.SSLError as error:
        raise LoadError(
            f"No TLS connection could be made to {host} ({_cause(error)}). For a registry without"
            " TLS, pass --insecure. For a private authority, set REQUESTS_CA_BUNDLE."
        ) from None
    except requests.exceptions.ChunkedEncodingError:
        raise LoadError(f"The download of {reference} was cut off. Try again.") from None
    except (requests.ConnectionError, requests.Timeout) as error:
        raise LoadError(
            f"The connection to {host} failed ({_cause(error)}). Check the address, and try again."
        ) from None
    # ValueError and AttributeError come from answers that oras or this package cannot parse.
    except (requests.RequestException, ValueError, AttributeError) as error:
        raise LoadError(
            f"{host} does not answer as an OCI registry does ({_cause(error)}). Check the address."
        ) from None


def _challenges(header: str) -> dict[str, dict[str, str]]:
    """Each scheme's parameters. oras would mix up those of a registry that offers two schemes."""
    challenges: dict[str, dict[str, str]] = {}
    parameters: dict[str, str] = {}
    for item in parse_http_list(header):
        name, equals, value = item.partition("=")
        words = name.lower().split()
        if len(words) > bool(equals):  # A scheme stands alone, or before its first parameter.
            parameters = {}
            challenges.setdefault(words[0], parameters)
        if equals and words:
            parameters[words[-1]] = value.strip().strip('"')
    return challenges


def _read(response: requests.Response, limit: int) -> bytes:
    """Read a body, stopping soon after `limit` bytes. A longer result means that it was too big."""
    data = bytearray()
    with response:
        for chunk in response.iter_content(_CHUNK):
            data += chunk
            if len(data) > limit:
                break
    return bytes(data)


def _cause(error: BaseException) -> str:
    """Describe the innermost cause. The outer ones repeat the URL, which may hold a signature."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return printable(str(getattr(error, "strerror", None) or error)[:200])
