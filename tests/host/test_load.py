import hashlib

import pytest
from wasmtime import wat2wasm

import haymow
from haymow import Limits, LoadError
from haymow._wasm import COMPONENT_HEADER, encode_number, encode_section
from support import guests

GOOD = guests.keeper()


def edited(old, new):
    text = guests.keeper_text()
    assert old in text
    return wat2wasm(text.replace(old, new))


def importing(declaration):
    return guests.keeper(prelude=f"(import {declaration})")


@pytest.mark.parametrize(
    ("binary", "cause"),
    [
        (b"", "is empty"),
        (GOOD[:5], "cut off"),
        (GOOD[: len(GOOD) // 2], "cut off"),
        (
            GOOD.replace(b"cabi_realloc", b"\xff" * 12).replace(b"own-error", b"own-err0r", 1),
            "not a valid",
        ),
        (b"<html>404</html>", "not a WebAssembly binary"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (wat2wasm("(module)"), "core WebAssembly module"),
        (wat2wasm("(component)"), "exports nothing"),
        (guests.keeper(exported_as="acme:ai/agent@1.0.0"), "exports acme:ai/agent@1.0.0"),
        (guests.keeper(exported_as="hayride:ai/context@0.0.59"), "at version 0.0.59"),
        (guests.keeper(exported_as="hayride:ai/context"), "without a version"),
        (guests.keeper("0.0.62", exported_as="hayride:ai/context@0.0.65"), "role, content, final"),
        (edited('(field "is-error" bool)', '(field "is-error" u8)'), "is-error should be a bool"),
        (edited('"system" "tool"', '"tool" "system"'), "message.role should have the cases"),
        (edited("[method]error.data", "[method]error.text"), r"error\.data is missing"),
        (edited('context.messages") ', 'context.messages") async '), "async function"),
        (importing('"acme:db/sql" (instance (export "ask" (func)))'), "imports acme:db/sql"),
        (importing('"log" (func)'), "imports log"),
        (importing('"wasi:http/types@0.2.0" (instance (export "f" (func)))'), "--disable http"),
        (importing('"wasi:cli/exit@0.2.0" (instance (export "exit" (func)))'), "wasi:cli/exit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_binary_gets_an_error_that_names_the_cause(tmp_path, binary, cause):
    path = tmp_path / "my ctx.wasm"
    path.write_bytes(binary)
    with pytest.raises(LoadError, match=rf"my ctx\.wasm .*{cause}"):
        haymow.load(path)


@pytest.mark.parametrize(
    ("source", "cause"),
    [("nowhere.wasm", "not found"), ("", "empty"), (None, "NoneType"), ("a\0b", "cannot be read")],
)
def test_a_bad_source_gets_an_error_that_names_the_cause(source, cause):
    with pytest.raises(LoadError, match=cause):
        haymow.load(source)


def test_loading_runs_no_guest_code():
    component = haymow.load(guests.keeper(start=guests.TRAP))
    with pytest.raises(haymow.TrapError, match="instantiation"):
        component.context()


def test_a_file_that_changes_is_loaded_anew(tmp_path):
    path = tmp_path / "ctx.wasm"
    for version in ("0.0.61", "0.0.64"):
        path.write_bytes(guests.keeper(version))
        assert haymow.load(str(path)).version == version


def test_a_digest_pins_a_component():
    digest = hashlib.sha256(GOOD).hexdigest()
    assert haymow.load(GOOD, sha256=digest.upper()).sha256 == digest
    for source, wrong in ((GOOD, ""), (guests.moody(), digest), ("in-memory", digest)):
        with pytest.raises(LoadError, match="digest"):
            haymow.load(source, sha256=wrong)
    assert haymow.load("in-memory", sha256=haymow.load("in-memory").sha256).name == "in-memory"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"env": {"MAX": None}}, "a number, a boolean, or a string"),
        ({"env": {"A": "x\0y"}}, "without NUL"),
        ({"env": {"A=B": "x"}}, "name of a variable"),
        ({"mounts": {"data": "."}}, "such as '/data'"),
        ({"mounts": {"/data": __file__}}, "not a folder"),
        ({"mounts": {"/data": haymow.Mount(".", writable="false")}}, "True or False"),
        ({"mounts": {"/data": None}}, "needs a path"),
        ({"env": ["A=1"]}, "must be a dict"),
        ({"sha256": 5}, "digest"),
        ({"limits": {"timeout": 1}}, "haymow.Limits"),
        ({"inner": GOOD}, "does not import"),
    ],
)
def test_a_bad_grant_gets_an_error_that_names_the_cause(options, cause):
    with pytest.raises(LoadError, match=cause):
        haymow.load(GOOD, **options)


@pytest.mark.parametrize("value", [0, -1, float("nan"), float("inf"), None, "1", True])
@pytest.mark.parametrize("name", ["timeout", "memory", "message_size"])
def test_limits_are_positive_and_finite(name, value):
    with pytest.raises(ValueError, match=name):
        Limits(**{name: value})


def test_generous_limits_work():
    limits = Limits(timeout=1e300, memory=1 << 70, message_size=1 << 70)
    with haymow.load(GOOD, limits=limits).context() as context:
        assert context.messages() == []


def test_importing_haymow_starts_no_thread_and_loads_nothing_optional(python):
    result = python("""
        import threading
        heavy = {"click", "rich", "hypothesis", "psycopg", "componentize_py", "pydantic_ai"}
        print(threading.active_count(), heavy & set(sys.modules))""")
    assert result.stdout == "1 set()\n"


def test_a_context_with_no_model_does_not_import_asyncio(python):
    result = python("""
        import haymow
        haymow.load("in-memory").context().messages()
        print("asyncio" in sys.modules)""")
    assert result.stdout == "False\n"


@pytest.mark.parametrize(
    "body",
    [
        b"\0\1\0" * 1_000_000,
        encode_section(4, COMPONENT_HEADER + b"\0\1\0" * 60_000) * 2,
        encode_section(10, encode_number(200_000) + b"\0\0\1\0" * 200_000),
    ],
    ids=["sections", "nested sections", "imports"],
)
def test_a_file_of_countless_empty_items_is_refused_without_walking_them(body):
    with pytest.raises(LoadError, match="more than 100,000"):
        haymow.load(COMPONENT_HEADER + body)
