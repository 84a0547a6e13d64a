"""Each leak is stopped, and would be there without its patch.

When an unpatched component stops running out of memory, remove that patch: it now frees twice.
"""

from dataclasses import replace

import pytest

import haymow
from haymow import Blob, Message
from haymow.authoring import _patches
from haymow.authoring._project import Project
from haymow.host._component import stage_of
from support.built import CACHE, ROOT, built

pytestmark = pytest.mark.slow

LIMITS = haymow.Limits(memory=128 << 20)
MIB = 1 << 20


def reread_an_image(component):
    """As in any other host, each read hands over the whole view."""
    with haymow.Component(replace(stage_of(component), has_shortcuts=False)).context() as context:
        context.push(Message.user(Blob(data=bytes(MIB))))
        for _ in range(200):
            context.messages()


def drop_full_contexts(component):
    instance = stage_of(component).instantiate()
    try:
        for _ in range(200):
            handle = instance.new()
            instance.push(handle, [("user", (("text", "x" * MIB),), False)])
            instance.drop(handle)
    finally:
        instance.close()


@pytest.fixture(scope="module")
def unpatched():
    project = Project.at(ROOT / "components/in-memory")
    output = CACHE / "unpatched" / "in-memory.wasm"
    if not project.is_built(output):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(_patches, "patch", lambda component: component)
            project.build(output)
    return output


@pytest.mark.parametrize("work", [reread_an_image, drop_full_contexts])
def test_memory_runs_out_without_the_patch_and_not_with_it(work, unpatched):
    work(haymow.load("in-memory", limits=LIMITS))
    with pytest.raises(haymow.TrapError):
        work(haymow.load(unpatched, limits=LIMITS))


def test_errors_are_freed_too():
    with haymow.load(built("tests/support/components/probe"), limits=LIMITS).context() as context:
        for _ in range(200):
            with pytest.raises(haymow.PushError):
                context.push(Message.user(f"reject('x' * {MIB})", principal="test"))


def test_a_component_with_another_runtime_is_not_passed_as_patched():
    with pytest.raises(ValueError, match="expected to replace"):
        _patches.patch(b"\0asm\x0d\0\x01\0")


def test_the_objects_of_a_build_are_immortal_and_later_ones_are_not():
    misdeeds = built("tests/support/components/misdeeds")
    deed = "import sys; say(str([sys._is_immortal(it) for it in (say.__code__, Message, [])]))"
    env = {"PUSH": f"from haymow_guest import Message; {deed}"}
    with haymow.load(misdeeds, env=env).context() as context:
        context.push(Message.user("Hi"))
        assert context.messages()[0].text == "[True, True, False]"
