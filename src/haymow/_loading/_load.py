"""`load`, in two steps: find what each item of a stack is, then join them."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from _haymow_wire.build import FORWARDING_SECTION
from haymow import host
from haymow._loading._names import built_in_named, spelling, warn_of_clash
from haymow._loading._settings import declared_by, warn_of_unread
from haymow._loading._sources import Source, Stack, check_digest, read
from haymow._wasm import Binary
from haymow._wasm.description import custom_section, read_description
from haymow.errors import LoadError
from haymow.host import Component, Grants, Limits, Mounts, Stage, grant, stage_of

if TYPE_CHECKING:
    from haymow._loading._policies import Policy


class Found(NamedTuple):
    """An item of a stack, read but not compiled."""

    code: "Binary | Policy | Stage"
    spelling: str


def load(
    source: Stack,
    *,
    env: Mapping[str, str] | None = None,
    mounts: Mounts | None = None,
    limits: Limits | None = None,
    sha256: str | Sequence[str | None] | None = None,
    inner: Stack | None = None,
    sandbox: bool = True,
) -> Component:
    """Compile a component, or take it from the cache. None of its code runs yet.

    Args:
        source: A .wasm file, its bytes, a project's folder, a built-in such as "window" or
            "haymow:window", or a registered "namespace:name[@version]". A list is a stack,
            outermost first: all but the last are filters, and the last may be a `Component`.
        env: The component's settings. It sees no other variable. In a stack, each stage gets those
            that it declares.
        mounts: Folders that it may use, by the path that it sees. Read-only unless a `Mount` says
            otherwise. In a stack, each source gets them.
        limits: Its time and memory.
        sha256: The hex digest that the binary must have. For a stack, a list with one for each
            item, or None for an item that is not pinned.
        inner: For a filter, the component or stack behind it. A source gets `limits`, but neither
            `env` nor `mounts`.
        sandbox: False runs Python source in this process, with all its rights and no limits: a
            policy's class, a project's folder or a built-in. Its modules are imported at once.
    """
    grants = grant(env, mounts, limits)
    found = resolve(source, sha256, grants, sandbox=sandbox)
    if len(found) == 1 and isinstance(loaded := found[0].code, Stage):
        _refuse_other_grants(loaded, mounts=grants.mounts, limits=limits)
    if inner is not None and not isinstance(inner, Component):
        inner = load(inner, limits=limits, sandbox=sandbox)
    return Component(assemble(found, grants, stage_of(inner) if inner else None))


def _refuse_other_grants(loaded: Stage, **given: object) -> None:
    """With no source to apply them to, a tighter limit would be dropped in silence."""
    for argument, value in given.items():
        if value and value != getattr(loaded.grants, argument):
            raise LoadError(f"{loaded.name} is loaded already. Give {argument} where it is loaded.")


def resolve(
    stack: Stack, sha256: str | Sequence[str | None] | None, grants: Grants, *, sandbox: bool
) -> list[Found]:
    if not isinstance(sandbox, bool):  # A None or a "" from some configuration must not lift it.
        raise LoadError(f"sandbox must be True or False, not {sandbox!r}.")
    needs = {"mounts": grants.mounts, "limits": grants.limits != Limits(), "sha256": sha256}
    if not sandbox and (needed := [name for name in needs if needs[name]]):
        raise LoadError(
            f"Without the sandbox, {' and '.join(needed)} cannot be applied: the policy's source"
            " runs with all the rights of this process. Leave that out, or keep the sandbox."
        )
    items: list[Any] = list(stack) if isinstance(stack, list | tuple) else [stack]
    if not items:
        raise LoadError('The stack is empty. List its components, as in ["redact", "window"].')
    digests: list[Any] = list(sha256) if isinstance(sha256, list | tuple) else [sha256]
    if sha256 is None:
        digests *= len(items)
    if len(digests) != len(items):
        raise LoadError(
            f"sha256 needs one digest for each component, in order: {len(items)}, not"
            f" {len(digests)}."
        )
    return [_find(item, digest, sandbox) for item, digest in zip(items, digests, strict=True)]


def _find(item: Source | Component, digest: str | None, sandbox: bool) -> Found:
    if isinstance(item, Component):
        if digest is not None:
            raise LoadError(f"{item.name} is loaded already. Give sha256 where it is loaded.")
        return Found(stage_of(item), stage_of(item).spelling)
    if isinstance(item, str) and not built_in_named(item):
        # Someone's own ./redact may not hide what the built-in would.
        warn_of_clash(item, logging.getLogger("haymow").warning)
    if not sandbox:
        from haymow._loading._policies import read_policy

        return Found(read_policy(item), spelling(item))
    binary = read(item)
    if digest is not None:
        check_digest(binary.name, binary.data, digest)
    return Found(binary, spelling(item))


def assemble(found: list[Found], grants: Grants, inner: Stage | None) -> Stage:
    stage = inner
    for item in reversed(found):
        stage = _stage(item, grants, stage, is_alone=len(found) == 1)
    assert stage is not None
    warn_of_unread(grants.env, stage, len(found))
    return stage


def _stage(item: Found, grants: Grants, inner: Stage | None, *, is_alone: bool) -> Stage:
    code = item.code
    if isinstance(code, Stage):
        if inner is not None:
            raise LoadError(
                f"{code.name} is loaded already, so it cannot stand in front of {inner.name}."
                " Only the last item of a stack can be a Component: give this one's source."
            )
        env = grants.env if is_alone else declared_by(code.description, grants.env)
        kept = dataclasses.replace(code.grants, env=env | code.grants.env)
        return dataclasses.replace(code, grants=kept)
    if isinstance(code, Binary):
        program = host.program_for(code.data, code.sha256, code.name)
        description = read_description(code.data, code.name)
        can_forward = bool(inner) and custom_section(code.data, FORWARDING_SECTION) is not None
        stage = Stage(program, code.name, grants, inner, description, item.spelling, can_forward)
    else:
        stage = Stage(code.program, code.name, grants, inner, code.description, item.spelling)
        is_alone |= code.is_class  # It has no manifest to declare what its source does not show.
    if is_alone:
        return stage
    declared = dataclasses.replace(grants, env=declared_by(stage.description, grants.env))
    return dataclasses.replace(stage, grants=declared)
