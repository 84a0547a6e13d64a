"""`haymow push` and `pull`, against a real registry."""

import base64
import hashlib
import itertools
import json
import socket
import threading
from urllib.parse import parse_qs, urlsplit

import pytest

import haymow
from haymow._oci import _session
from haymow.authoring import registered
from support import guests
from support.described import described
from support.registries import BASIC, PASSWORD, USER, Front, Registry

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
PACKAGE = "acme:policy@1.0.0"
_serial = itertools.count()


def digest_of(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def login(password=PASSWORD):
    return {"auth": base64.b64encode(f"{USER}:{password}".encode()).decode()}


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    registry = Registry(tmp_path_factory.mktemp("registry"))
    yield registry
    registry.stop()


@pytest.fixture
def front(registry):
    front = Front(registry)
    yield front
    front.stop()


@pytest.fixture
def storage(registry):
    storage = Front(registry)
    yield storage
    storage.stop()


@pytest.fixture
def binary(command, tmp_path):
    """One of its own for each test, since a registry stores equal files once."""
    binary = described(guests.keeper(), name=f"policy-{next(_serial)}")
    (tmp_path / "policy.wasm").write_bytes(binary)
    return binary


@pytest.fixture
def push(command, binary, docker_config, registry):
    docker_config(auths={registry.host: login()})
    return lambda host, name="acme/policy:1": command(
        "push", "policy.wasm", f"{host}/{name}", "--insecure"
    )


@pytest.fixture
def pull(command):
    return lambda reference, *flags: command(
        "pull", reference, "--package", PACKAGE, "--insecure", *flags
    )


@pytest.fixture
def pinned(push, registry):
    result = push(registry.host)
    assert result.exit_code == 0, result.stderr
    return result.stdout.strip()


def refusal(result):
    assert (result.exit_code, result.stdout, registered()) == (2, "", [])
    assert PASSWORD not in result.stderr
    return result.stderr


def manifest_in(registry):
    return registry.request("GET", "/v2/acme/policy/manifests/1", headers={"Accept": MANIFEST})


def test_what_was_pushed_is_pulled_by_tag_or_digest_and_runs(registry, binary, pinned, pull):
    for reference in (f"{registry.host}/acme/policy:1", pinned):
        result = pull(reference)
        assert (result.exit_code, result.stdout) == (0, f"{pinned}\n")
        assert f'sha256="{digest_of(binary)[7:]}"' in result.stderr
    with haymow.load(PACKAGE, sha256=digest_of(binary)).context() as context:
        context.push(haymow.Message.user("Hi"))
        assert context.messages()[0].text == "Hi"


def test_the_registry_holds_the_standard_layout(registry, binary, pinned):
    _, headers, body = manifest_in(registry)
    assert pinned == f"{registry.host}/acme/policy@{headers['Docker-Content-Digest']}"
    manifest = json.loads(body)
    (layer,) = manifest["layers"]
    assert (layer["mediaType"], layer["size"]) == ("application/wasm", len(binary))
    assert registry.file_of(layer["digest"]).read_bytes() == binary
    assert manifest["config"]["mediaType"] == "application/vnd.wasm.config.v0+json"
    config = json.loads(registry.file_of(manifest["config"]["digest"]).read_bytes())
    assert config.pop("component")["exports"] == ["hayride:ai/context@0.0.65"]
    assert config == {
        "created": "1970-01-01T00:00:00Z",
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [digest_of(binary)],
    }


def test_the_same_file_has_the_same_digest_under_any_name(registry, pinned, push):
    again = push(registry.host, "a.b/c").stdout.strip()
    assert again == pinned.replace("acme/policy", "a.b/c")


def test_a_pin_outlives_its_tag_and_only_force_replaces(registry, tmp_path, pinned, push, pull):
    first = (tmp_path / "policy.wasm").read_bytes()
    (tmp_path / "policy.wasm").write_bytes(guests.moody())
    push(registry.host)
    pull(pinned)
    assert "--force" in pull(f"{registry.host}/acme/policy:1").stderr
    assert registered()[0].path.read_bytes() == first
    pull(f"{registry.host}/acme/policy:1", "--force")
    assert registered()[0].path.read_bytes() == guests.moody()


@pytest.mark.parametrize(("password", "cause"), [(None, "has no login"), ("no", "was refused")])
def test_a_missing_or_wrong_password_is_explained(
    registry, pinned, push, pull, docker_config, password, cause
):
    docker_config(auths={registry.host: login(password)} if password else {})
    for result in (pull(pinned), push(registry.host)):
        assert cause in refusal(result)
        assert f"docker login {registry.host}" in result.stderr


def test_a_netrc_does_not_replace_the_login(registry, pinned, pull, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login someone password else")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    assert pull(pinned).exit_code == 0


@pytest.mark.parametrize(
    "offered", ["{}", '{}, Basic realm="Gitea, or Bearer"', 'Basic realm="a", {}', "Negotiate, {}"]
)
def test_a_token_is_fetched_for_each_scope(front, push, pull, docker_config, offered):
    def answer(request):
        given = request.headers["Authorization"] or ""
        if request.path.startswith("/token"):
            actions = parse_qs(urlsplit(request.path).query)["scope"][0].rpartition(":")[2]
            token = actions if given == BASIC else "pull"
            return 200, {}, json.dumps({"token": token}).encode()
        needed = "pull" if request.command in ("GET", "HEAD") else "pull,push"
        if not given.startswith(f"Bearer {needed}"):
            challenge = f'Bearer realm="http://{front.host}/token",scope="repository:a:{needed}"'
            return 401, {"WWW-Authenticate": offered.format(challenge)}, b""
        return None

    front.answer = answer
    assert "has no login" in refusal(push(front.host))
    docker_config(auths={front.host: login()})
    pinned = push(front.host).stdout.strip()
    docker_config()
    assert pull(pinned).exit_code == 0


def test_a_storage_service_never_sees_the_login(
    front, storage, push, pull, docker_config, tmp_path, monkeypatch
):
    (tmp_path / "netrc").write_text("default login someone password else")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))

    def answer(request):
        if request.headers["Authorization"] != BASIC:
            return 401, {"WWW-Authenticate": 'Basic realm="tests"'}, b""
        if request.command == "GET" and "/blobs/" in request.path:
            return 307, {"Location": f"http://{storage.host}{request.path}"}, b""
        status, headers, body = request.passed_on()
        if request.command == "POST":
            headers["Location"] = headers["Location"].replace(front.host, storage.host)
        return status, headers, body

    front.answer = answer
    docker_config(auths={front.host: login()})
    assert pull(push(front.host).stdout.strip()).exit_code == 0
    seen = {(request.command, request.headers["Authorization"]) for request in storage.seen}
    assert seen == {("PUT", None), ("GET", None)}


def test_a_storage_service_cannot_ask_for_the_login(front, storage, pinned, pull, docker_config):
    onward = (307, {"Location": f"http://{storage.host}/file"}, b"")
    front.answer = lambda request: onward if "blobs" in request.path else None
    challenge = {"WWW-Authenticate": f'Bearer realm="http://{storage.host}/token"'}
    storage.answer = lambda request: (401, challenge, b"")
    docker_config(auths={front.host: login()})
    result = pull(f"{front.host}/acme/policy:1")
    assert [request.headers["Authorization"] for request in storage.seen] == [None]
    assert "The login is only for" in refusal(result)


def test_an_upload_follows_a_redirect_that_keeps_its_data(front, storage, push, pull):
    front.answer = lambda request: (307, {"Location": f"http://{storage.host}{request.path}"}, b"")
    assert pull(push(front.host).stdout.strip()).exit_code == 0


def test_the_body_of_a_redirect_is_not_read(front, storage, pinned, pull):
    body = itertools.repeat(b"x" * 65536, 4096)
    front.answer = lambda request: (
        (307, {"Location": f"http://{storage.host}{request.path}"}, body)
        if "blobs" in request.path
        else None
    )
    assert pull(f"{front.host}/acme/policy:1").exit_code == 0
    assert next(body, None)


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (200, itertools.repeat(b" " * 65536), "sent no token"),
        (200, b'{"token": "a\\nb"}', "sent no token"),
        (200, b"[]", "sent no token"),
        (503, b"", "token service of"),
        (401, b"", "has no login"),
    ],
    ids=["endless", "two lines", "a list", "down", "denied"],
)
def test_a_token_service_that_fails_is_explained(front, pull, status, body, cause):
    challenge = (401, {"WWW-Authenticate": f'Bearer realm="http://{front.host}/token"'}, b"")
    front.answer = lambda request: (status, {}, body) if "token" in request.path else challenge
    assert cause in refusal(pull(f"{front.host}/a"))


@pytest.mark.parametrize(
    ("status", "headers", "cause"),
    [
        (302, {"Location": "/v2/"}, "the redirect 302"),
        (200, {}, "200, not 201"),
        (201, {"Docker-Content-Digest": digest_of(b"")}, "The registry changed it"),
        (400, {}, "its rules for this repository"),
    ],
)
def test_a_push_succeeds_only_if_the_manifest_was_stored(front, push, status, headers, cause):
    front.answer = lambda request: (status, headers, b"") if "manifests" in request.path else None
    assert cause in refusal(push(front.host))


def test_without_tls_only_a_blob_is_fetched_and_with_no_login(front):
    front.answer = lambda request: (200, {}, b"")
    blob = f"http://{front.host}/v2/a/blobs/{digest_of(b'')}"
    with _session.Session("registry.example", insecure=False) as session:
        for method, url, headers in [
            ("GET", f"http://{front.host}/v2/a/manifests/1", {}),
            ("PUT", blob, {}),
            ("GET", blob, {"Authorization": BASIC}),
        ]:
            with pytest.raises(haymow.LoadError, match="has no TLS"):
                session.ask(method, url, headers=headers)
        assert front.seen == []
        with session.ask("GET", blob) as response:
            assert response.status_code == 200


@pytest.mark.parametrize("name", ["acme/policy:2", "nobody/home", f"acme/policy@{digest_of(b'')}"])
def test_a_wrong_tag_or_digest_is_not_found(registry, pinned, pull, name):
    assert "was not found" in refusal(pull(f"{registry.host}/{name}"))


def test_a_changed_layer_is_refused(registry, binary, pinned, pull):
    registry.file_of(digest_of(binary)).write_bytes(binary[:-1] + b"?")
    assert f"not {digest_of(binary)}" in refusal(pull(pinned))


@pytest.mark.parametrize("by_digest", [True, False])
def test_a_changed_manifest_is_refused(registry, front, pinned, pull, by_digest):
    digest, changed = pinned.partition("@")[2], manifest_in(registry)[2] + b" "
    stated = {"Docker-Content-Digest": digest_of(changed) if by_digest else digest}
    front.answer = lambda request: (200, stated, changed) if "manifests" in request.path else None
    name = f"@{digest}" if by_digest else ":1"
    assert f"not {digest}" in refusal(pull(f"{front.host}/acme/policy{name}"))


@pytest.mark.parametrize("states_length", [True, False])
def test_a_download_that_is_cut_off_registers_nothing(front, binary, pinned, pull, states_length):
    headers = {"Content-Length": len(binary)} if states_length else {}
    front.answer = lambda request: (200, headers, binary[:99]) if "blobs" in request.path else None
    assert "cut off" in refusal(pull(f"{front.host}/acme/policy:1"))


@pytest.mark.parametrize(
    ("part", "status", "cause"),
    [("manifests", 200, "limit of 4 MiB"), ("blobs", 200, "longer than"), ("blobs", 500, "500")],
)
def test_an_endless_answer_is_left_early(front, pinned, pull, part, status, cause):
    endless = (status, {}, itertools.repeat(b"x" * 65536))
    front.answer = lambda request: endless if part in request.path else None
    assert cause in refusal(pull(f"{front.host}/acme/policy:1"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda m: m["layers"][0].update(size=1 << 40), "limit of 512 MiB"),
        (lambda m: m["layers"][0].update(size="9"), "lacks a size"),
        (lambda m: m["layers"][0].update(digest="../../other"), "SHA-256 digest"),
        (lambda m: m["layers"][0].update(mediaType="text/\x1b[2J"), r"text/\x1b[2J"),
        (lambda m: m["layers"].extend(m["layers"]), "2 layers"),
        (lambda m: m["config"].update(mediaType="image"), "config has the type image"),
        (lambda m: m.update(manifests=[]), "index of images"),
        (lambda m: m.clear(), "no OCI manifest"),
    ],
)
def test_any_other_artifact_is_refused_unread(registry, front, pinned, pull, change, cause):
    manifest = json.loads(manifest_in(registry)[2])
    change(manifest)
    front.answer = lambda request: (200, {}, json.dumps(manifest).encode())
    assert cause in refusal(pull(f"{front.host}/acme/policy:1"))
    assert len(front.seen) == 1


def test_what_is_no_context_is_neither_pulled_nor_pushed(
    registry, front, pinned, push, pull, tmp_path
):
    other = b"\0asm\x0d\0\1\0"
    manifest = json.loads(manifest_in(registry)[2])
    manifest["layers"][0].update(digest=digest_of(other), size=len(other))
    text = json.dumps(manifest).encode()
    front.answer = lambda request: (200, {}, other if "blobs" in request.path else text)
    (tmp_path / "policy.wasm").write_bytes(other)
    for result in (pull(f"{front.host}/acme/policy:1"), push(front.host)):
        assert "does not export hayride:ai/context" in refusal(result)
    assert {request.command for request in front.seen} == {"GET"}


def test_a_failed_upload_leaves_the_tag_alone(registry, front, pinned, push, tmp_path):
    before = manifest_in(registry)[2]
    (tmp_path / "policy.wasm").write_bytes(described(guests.keeper(), name="newer"))
    error = b'{"errors": [{"message": "disk full"}]}'
    front.answer = lambda request: (507, {}, error) if "digest=" in request.path else None
    assert "disk full" in refusal(push(front.host))
    assert manifest_in(registry)[2] == before


def test_a_web_page_is_no_registry(front, push, pull):
    front.answer = lambda request: (404 if request.command == "HEAD" else 200, {}, b"<html>")
    assert "does not answer as an OCI registry" in refusal(push(front.host))
    assert "no OCI manifest" in refusal(pull(f"{front.host}/a"))


def test_plain_http_is_used_only_when_asked_for(command, pinned):
    assert "--insecure" in refusal(command("pull", pinned, "--package", PACKAGE))


def test_a_registry_that_is_down_or_silent_is_given_up_on(front, pull, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "refused" in refusal(pull(f"127.0.0.1:{closed.getsockname()[1]}/a"))
    monkeypatch.setattr(_session, "PATIENCE", 0.1)
    over = threading.Event()
    front.answer = lambda request: over.wait() and (200, {}, b"")
    try:
        assert "timed out" in refusal(pull(f"{front.host}/a"))
    finally:
        over.set()
