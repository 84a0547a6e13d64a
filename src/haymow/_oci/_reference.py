"""The name of an artifact in a registry: HOST/REPOSITORY[:TAG][@DIGEST]."""

import re
from dataclasses import dataclass

from haymow._terminal import printable
from haymow.errors import LoadError

DIGEST = re.compile(r"sha256:[0-9a-f]{64}")

# The grammar is the distribution specification's.
_WORD = r"[a-z0-9]+(?:(?:\.|_|__|-+)[a-z0-9]+)*"
_REPOSITORY = re.compile(f"{_WORD}(?:/{_WORD})*")
_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_HOST = re.compile(r"(?:[a-z0-9][a-z0-9.-]*|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?")


@dataclass(frozen=True)
class Reference:
    host: str
    repository: str
    tag: str | None = None
    digest: str | None = None

    def __str__(self) -> str:
        tag, digest = f":{self.tag}" if self.tag else "", f"@{self.digest}" if self.digest else ""
        return f"{self.host}/{self.repository}{tag}{digest}"

    def pinned(self, digest: str) -> "Reference":
        return Reference(self.host, self.repository, digest=digest)


def parse_reference(text: str) -> Reference:
    """Parse a reference. With neither a tag nor a digest, the tag is `latest`."""
    text = text.strip().removeprefix("oci://")
    # This error must not quote the password.
    if re.match(r"(\w+://)?[^/]*@(?!sha256:)|.*@.*/", text):
        raise LoadError("A reference takes no user or password. Store them with `docker login`.")

    def wrong(problem: str) -> LoadError:
        return LoadError(
            f"'{printable(text)}' is not a reference: {problem}. Write HOST/REPOSITORY:TAG,"
            " as in registry.example/acme/policy:1.0.0, or HOST/REPOSITORY@sha256:DIGEST."
        )

    if "://" in text:
        raise wrong("it takes no scheme, and a registry without TLS takes --insecure")
    host, slash, rest = text.partition("/")
    host = host.lower()
    rest, at, digest = rest.partition("@")
    repository, colon, tag = rest.partition(":")
    # Docker would take a first word such as `acme` for an account on its own hub.
    address = _HOST.fullmatch(host)
    if not (slash and address and re.search(r"[.:]|^localhost$", host)):
        raise wrong("it does not start with a registry's host")
    if address[1] and not 0 < int(address[1]) < 1 << 16:
        raise wrong("a port is from 1 to 65535")
    if len(repository) > 255 or not _REPOSITORY.fullmatch(repository):
        raise wrong("a repository is lower-case words, joined by . _ - or /")
    if colon and not _TAG.fullmatch(tag):
        raise wrong("a tag is at most 128 letters, digits, dots, dashes and underscores")
    if at and not DIGEST.fullmatch(digest):
        raise wrong("a digest is sha256: and 64 lower-case hex digits")
    return Reference(host, repository, tag or (None if digest else "latest"), digest or None)
