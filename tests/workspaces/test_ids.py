import hashlib
import os
import pickle
import subprocess
import sys
from datetime import date
from enum import Enum
from typing import Annotated, Any
from uuid import UUID

import pytest
from hypothesis import given, strategies as st
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, SecretStr, create_model

import haymow
from haymow.workspaces import Workspace, WorkspaceError


class Empty(BaseModel):
    pass


class Crop(Enum):
    HAY = "hay"


class Cat(BaseModel):
    name: str


class Dog(BaseModel):
    name: str


def workspace(key=None, **fields):
    return Workspace(type="w", schema=create_model("Args", **fields), memory=Empty, key=key)


def sha256(text):
    return "w:sha256-" + hashlib.sha256(text.encode()).hexdigest()


@pytest.mark.parametrize(
    ("fields", "args", "id"),
    [
        ({}, {}, "w:"),
        ({"project": str}, {"project": "barn"}, "w:project=barn"),
        ({"year": int, "project": str}, {"year": "7", "project": "a"}, "w:project=a,year=7"),
        ({"a": str}, {"a": "ada@example.com"}, "w:a=ada@example.com"),
        ({"a": str}, {"a": 'old "grange", été\n'}, 'w:a="old \\"grange\\", été\\n"'),
        ({"a": str, "b": str}, {"a": "7", "b": "true"}, 'w:a="7",b="true"'),
        ({"a": str}, {"a": ""}, 'w:a=""'),
        ({"a": bool, "b": (float, 1)}, {"a": True}, "w:a=true,b=1.0"),
        ({"a": int | None, "b": (int | None, None)}, {"a": None}, "w:a=null"),
        ({"a": set[int]}, {"a": [9, 10]}, "w:a=[10,9]"),
        ({"a": dict[int, Cat]}, {"a": {2: {"name": "x"}}}, 'w:a={"2":{"name":"x"}}'),
        ({"a": date, "b": Crop}, {"a": "2026-06-01", "b": "hay"}, 'w:a="2026-06-01",b=hay'),
        ({"a": UUID}, {"a": "A" * 32}, "w:a=aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"),
        ({"a": (str, Field(alias="A"))}, {"A": "x"}, "w:a=x"),
        ({"a": str}, {"a": "x" * 198}, "w:a=" + "x" * 198),
        ({"a": str}, {"a": "x" * 199}, sha256("a=" + "x" * 199)),
        ({"a": SecretStr}, {"a": "hush"}, sha256("a=hush")),
    ],
)
def test_an_id_is_spelled_as_documented_for_good(threads, fields, args, id):
    instance = workspace(**fields).open(threads, args)
    assert instance.id == instance.thread.id == id


TRICKY = st.sampled_from(["", "1", "true", "null", "a", "a,b=a", '"a"', "%00", "\0", "[1]", ":"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | TRICKY,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TRICKY, inner, max_size=2),
    max_leaves=3,
)


@given(st.lists(st.dictionaries(st.sampled_from("ab"), VALUES), min_size=2, max_size=12))
def test_different_arguments_never_share_a_default_id(many):
    blueprint, seen = workspace(a=(Any, None), b=(Any, None)), {}
    with haymow.Threads(":memory:") as threads:
        for args in many:
            instance = blueprint.open(threads, args)
            assert seen.setdefault(instance.id, instance.args) == instance.args


@pytest.mark.parametrize(
    "field",
    [SecretStr, (str, Field(exclude=True)), Annotated[str, PlainSerializer(lambda _: "same")]],
)
def test_what_a_dump_would_hide_still_tells_instances_apart(threads, field):
    blueprint = workspace(a=field)
    assert blueprint.open(threads, {"a": "x"}).id != blueprint.open(threads, {"a": "y"}).id


@pytest.mark.parametrize(
    ("field", "value"),
    [(Cat | Dog, Dog(name="x")), (Any, date(2026, 6, 1)), (Any, object()), (float, float("nan"))],
)
def test_arguments_that_json_cannot_tell_from_others_ask_for_a_key(threads, field, value):
    with pytest.raises(WorkspaceError, match="key= function"):
        workspace(a=field).open(threads, {"a": value})


def test_a_new_optional_argument_keeps_the_old_instances(threads):
    old = workspace(a=str).open(threads, {"a": "x"})
    assert workspace(b=(str | None, None), a=str).open(threads, {"a": "x"}).id == old.id


@pytest.mark.slow
def test_an_id_is_the_same_in_every_process_and_needs_no_extra():
    program = """
import sys
sys.modules.update(pydantic_ai=None, genai_prices=None, opentelemetry=None)
import haymow, pydantic
from haymow.workspaces import Workspace
Args = pydantic.create_model("Args", tags=set[str])
blueprint = Workspace(type="w", schema=Args, memory=pydantic.create_model("Empty"))
print(blueprint.open(haymow.Threads(":memory:"), {"tags": list("fedcba")}).id)
"""
    for seed in "12":
        env = {**os.environ, "PYTHONHASHSEED": seed}
        id = subprocess.check_output([sys.executable, "-c", program], env=env, text=True)
        assert id == 'w:tags=["a","b","c","d","e","f"]\n'


@pytest.mark.parametrize(("key", "id"), [("a:b", "w:a:b"), (7, "w:7")])
def test_a_key_function_names_the_instance(threads, key, id):
    assert workspace(key=lambda args: args.a, a=Any).open(threads, {"a": key}).id == id


@pytest.mark.parametrize("key", [None, "", ("a",)])
def test_a_key_that_would_merge_instances_by_accident_is_refused(threads, key):
    with pytest.raises(WorkspaceError, match="key function of 'w' returned"):
        workspace(key=lambda _: key).open(threads, {})


@pytest.mark.parametrize(
    ("args", "cause"),
    [({"year": "soon"}, "year: Input should be"), ({"yaer": 1}, "yaer: Args has no such field")],
)
def test_invalid_or_misspelt_arguments_create_nothing(threads, args, cause):
    with pytest.raises(WorkspaceError, match=cause) as caught:
        workspace(year=(int, 0)).open(threads, args)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert list(threads.list()) == []


@pytest.mark.parametrize(("extra", "id"), [("ignore", "w:"), ("allow", "w:more=1")])
def test_a_schema_may_state_what_to_do_with_other_arguments(threads, extra, id):
    assert workspace(__config__=ConfigDict(extra=extra)).open(threads, {"more": 1}).id == id


@pytest.mark.parametrize("type", ["", "a:b", "a b", None])
def test_a_type_cannot_run_into_its_key(type):
    with pytest.raises(ValueError, match="without colon"):
        Workspace(type=type, schema=Empty, memory=Empty)
