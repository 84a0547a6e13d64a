import base64
import os
import subprocess
import sys

import pytest

from haymow import LoadError
from haymow._oci import parse_reference
from haymow._oci._credentials import stored_login
from haymow._oci._reference import Reference

DIGEST = "sha256:" + "ab" * 32
AUTH = {"auth": base64.b64encode("ada:pä:ss".encode()).decode()}


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("registry.example/a/b-c:1.0_x", ("registry.example", "a/b-c", "1.0_x")),
        ("localhost/a", ("localhost", "a", "latest")),
        (" oci://Registry.Example:5000/a.b/c:V1\n", ("registry.example:5000", "a.b/c", "V1")),
        (f"[::1]:5000/a@{DIGEST}", ("[::1]:5000", "a", None, DIGEST)),
        (f"registry.example/a:1@{DIGEST}", ("registry.example", "a", "1", DIGEST)),
    ],
)
def test_a_reference_is_read_as_docker_reads_it(text, parts):
    assert parse_reference(text) == Reference(*parts)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "registry's host"),
        ("acme/policy:1", "registry's host"),
        ("policy.wasm", "registry's host"),
        ("http://registry.example/a", "--insecure"),
        ("registry.example/Acme/a", "lower-case"),
        ("registry.example/a/../b", "lower-case"),
        ("registry.example/" + "a" * 10_000 + "!", "lower-case"),
        ("registry.example/a:", "a tag is"),
        ("registry.example/a:1.0+build", "a tag is"),
        ("registry.example/a@sha256:abc", "64"),
        ("ada:hunter2@registry.example/a", "no user or password"),
        ("ada:hunter2/x@registry.example/a", "no user or password"),
        ("ada:hunter2@registry.example", "no user or password"),
        ("registry.example:99999/a", "a port is"),
        ("https://ada:hunter2@registry.example/a", "no user or password"),
    ],
    ids=lambda text: text[:40],
)
def test_a_wrong_reference_is_explained(text, cause):
    with pytest.raises(LoadError, match=cause) as caught:
        parse_reference(text)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("host", "key", "entry"),
    [
        ("registry.example", "registry.example", AUTH),
        ("registry.example", "https://registry.example/v1/", AUTH),
        ("registry.example", "registry.example", {"username": "ada", "password": "pä:ss"}),
        ("docker.io", "https://index.docker.io/v1/", AUTH),
    ],
)
def test_a_login_is_found_however_docker_wrote_it(docker_config, host, key, entry):
    docker_config(auths={key: entry})
    assert stored_login(host) == ("ada", "pä:ss")
    assert stored_login(f"{host}:5000") is stored_login(f"other.{host}") is None


@pytest.mark.skipif(os.name == "nt", reason="the helper is a shell script")
@pytest.mark.parametrize(
    "config", [{"credsStore": "barn"}, {"credsStore": "no", "credHelpers": {"a.example": "barn"}}]
)
def test_a_credential_helper_is_asked_first(docker_config, tmp_path, monkeypatch, config):
    helper = tmp_path / "docker-credential-barn"
    helper.write_text(
        """#!/bin/sh\n[ "$1 $(cat)" = "get a.example" ] && echo '{"Username":"u","Secret":"s"}'"""
    )
    helper.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    docker_config(auths={"a.example": AUTH}, **config)
    assert stored_login("a.example") == ("u", "s")
    if config["credsStore"] == "barn":
        assert stored_login("b.example") is None
    else:
        with pytest.raises(LoadError, match="docker-credential-no, which is not on the PATH"):
            stored_login("b.example")


@pytest.mark.skipif(os.name == "nt", reason="the helper is a shell script")
def test_a_helper_that_fails_is_told_from_one_without_a_login(docker_config, tmp_path, monkeypatch):
    def ask(script):
        (tmp_path / "docker-credential-barn").write_text(f"#!/bin/sh\n{script}")
        (tmp_path / "docker-credential-barn").chmod(0o755)
        return stored_login("a.example")

    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    docker_config(credsStore="barn")
    assert ask("echo credentials not found in native keychain; exit 1") is None
    assert ask("""echo '{"Username":"","Secret":""}'""") is None
    with pytest.raises(LoadError, match=r"docker-credential-barn .*the keychain is locked"):
        ask("echo the keychain is locked; exit 1")


def test_a_config_that_cannot_be_opened_is_named(command, tmp_path):
    (tmp_path / "config.json").mkdir()
    with pytest.raises(LoadError, match=r"config\.json cannot be used"):
        stored_login("a.example")


@pytest.mark.parametrize("text", ["{", "[]", '{"auths": {"a.example": {"auth": "hunter2"}}}'])
def test_a_damaged_config_is_named_and_not_quoted(command, tmp_path, text):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(LoadError, match=r"config\.json holds no login") as caught:
        stored_login("a.example")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("words", "status", "said"), [("--help", 0, "pull"), ("push a b", 2, "'haymow[oci]'")]
)
def test_without_the_extra_help_works_and_a_command_names_it(words, status, said):
    program = "import sys; sys.modules['oras'] = None; from haymow.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", program, *words.split()], capture_output=True, text=True
    )
    assert done.returncode == status
    assert said in done.stdout + done.stderr
