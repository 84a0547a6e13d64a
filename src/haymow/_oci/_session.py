"""How long a request waits, and which redirects it follows."""

import re
from typing import Any
from urllib.parse import urlsplit

from haymow._extras import needs_extra
from haymow._terminal import printable
from haymow.errors import LoadError

with needs_extra("oci"):
    import requests

# This is how many seconds the server may stay silent. A whole transfer may take longer.
PATIENCE = 60.0

_BLOB = re.compile(r"/blobs/sha256:[0-9a-f]{64}$")


class Session(requests.Session):
    """A session that streams every response, and never uses ~/.netrc."""

    def __init__(self, host: str, *, insecure: bool) -> None:
        super().__init__()
        self._host, self._insecure = host, insecure
        self._is_verified = False
        # Without this, ~/.netrc would replace the Authorization header.
        self.auth = lambda request: request
        self.stream = True
        self.hooks["response"].append(self._check_redirect)

    def ask(self, method: str, url: str, **options: Any) -> requests.Response:
        # A blob is checked against its digest, so it may come from storage that has no TLS.
        self._is_verified = method in ("GET", "HEAD") and bool(_BLOB.search(url))
        return self.request(method, url, timeout=PATIENCE, **options)

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        target = urlsplit(request.url or "")
        is_harmless = self._is_verified and "Authorization" not in request.headers
        if target.scheme != "https" and not (self._insecure or is_harmless):
            raise LoadError(
                f"{self._host} sends the request on to {printable(target.hostname or '')}, which"
                " has no TLS, so nothing was sent there. Tell the registry's owner."
            )
        return super().send(request, **options)

    def rebuild_auth(
        self, prepared_request: requests.PreparedRequest, response: requests.Response
    ) -> None:
        if self.should_strip_auth(response.url, prepared_request.url or ""):
            prepared_request.headers.pop("Authorization", None)

    def _check_redirect(self, response: requests.Response, **_: Any) -> None:
        if not response.is_redirect:
            return
        response.close()  # Otherwise requests would read the redirect's body, however long.
        # Only 307 and 308 resend the body. After any other redirect, an upload would lose its data
        # and seem to succeed.
        if response.request.method not in ("GET", "HEAD") and response.status_code < 307:
            raise ValueError(f"it answers an upload with the redirect {response.status_code}")
