"""The login that Docker has stored for a registry.

oras has a reader too, but it mixes ~/.docker into a DOCKER_CONFIG, and misses Docker Hub's entry.
"""

import base64
import json
import os
import subprocess
from pathlib import Path

from haymow._terminal import printable
from haymow.errors import LoadError

HUB_NAMES = ("docker.io", "index.docker.io", "registry-1.docker.io")
_HUB_KEY = "https://index.docker.io/v1/"


def config_path() -> Path:
    return Path(os.path.expanduser(os.environ.get("DOCKER_CONFIG") or "~/.docker"), "config.json")


def stored_login(host: str) -> tuple[str, str] | None:
    """The user and the password, from a credential helper or else from the file itself."""
    path, key = config_path(), _HUB_KEY if host in HUB_NAMES else host
    try:
        config = json.loads(path.read_bytes().strip() or b"{}")
        helper = (config.get("credHelpers") or {}).get(key) or config.get("credsStore")
        if helper and (login := _ask_helper(f"docker-credential-{helper}", key)):
            return login
        for name, entry in (config.get("auths") or {}).items():
            if _host_of(name) != _host_of(key):
                continue
            if entry.get("auth"):
                user, _, password = base64.b64decode(entry["auth"]).decode().partition(":")
                return user, password
            if entry.get("username"):
                return entry["username"], entry["password"]
    except FileNotFoundError:
        pass
    except OSError as error:
        raise LoadError(f"{error.filename} cannot be used: {error.strerror}.") from None
    except (ValueError, LookupError, AttributeError, TypeError):
        # The cause is left out, because it could quote a password.
        raise LoadError(
            f"{path} holds no login that can be read. Repair it, or run `docker login {host}`."
        ) from None
    return None


def _host_of(key: str) -> str:
    """Return the host in a key of `auths`, which may be a whole URL."""
    return key.rpartition("://")[2].partition("/")[0].lower()


def _ask_helper(program: str, key: str) -> tuple[str, str] | None:
    try:
        done = subprocess.run(
            [program, "get"], input=key.encode(), capture_output=True, check=False
        )
    except FileNotFoundError:
        raise LoadError(
            f"{config_path()} keeps logins in {printable(program)}, which is not on the PATH."
            " Install it, or take it out of that file."
        ) from None
    if done.returncode:
        said = (done.stdout.strip() or done.stderr.strip()).decode(errors="replace")
        # This is how a helper says that it has no login.
        if not said or "credentials not found" in said:
            return None
        raise LoadError(
            f"{printable(program)} could not give the login for {key} ({printable(said[:200])})."
            " Unlock or repair it, and try again."
        )
    found = json.loads(done.stdout)
    return (found["Username"], found["Secret"]) if found["Secret"] else None
