"""`load`, in two steps: find what each item of a stack is, then join them."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from _haymow_wire.build import SHORTCUTS_SECTION
from haymow import host
from haymow._loading._names import spelling
from haymow._loading._settings import Reader, check_names, check_types, check_values, share_of
from haymow._loading._sources import Source, Stack, check_digest, read
from haymow._wasm import Binary
from haymow._wasm.description import custom_section, read_description
from haymow.errors import LoadError
from haymow.host import Component, Env, Grants, Limits, Mounts, Stage, grant, stage_of

if TYPE_CHECKING:
    from haymow._loading._policies import Policy


class Found(NamedTuple):
    """An item of a stack, read but not compiled."""

    code: "Binary | Policy | Stage"
    spelling: str
    reader: Reader


def load(
    source: Stack,
    *,
    env: Env | None = None,
    mounts: Mounts | None = None,
    limits: Limits | None = None,
    sha256: str | Sequence[str | None] | None = None,
    inner: Stack | None = None,
    sandbox: bool = True,
) -> Component:
    """Compile a component, or take it from the cache, and check its settings.

    Args:
        source: A .wasm file, its bytes, a project's folder, a built-in such as "window", or a
            registered "namespace:name[@version]". A list is a stack, outermost first: all but the
            last are filters. The last may be a `Component`, which keeps its own grants.
        env: Settings, as strings, numbers or booleans. Each source gets those that it declares,
            and sees no other variable. A name that none has, or a bad value, is a `LoadError`.
        mounts: Folders that each source may use, by the path that it sees. Read-only unless a
            `Mount` says otherwise.
        limits: Each source's time and memory.
        sha256: The hex digest that the binary must have. For a stack, a list with one for each
            item, or None for an item that is not pinned.
        inner: A last item for the stack that is loaded apart, so it gets no `env` or `mounts`.
        sandbox: False runs Python source in this process, with all its rights and no limits: a
            policy's class, a project's folder or a built-in. Its modules are imported at once.
    """
    [component] = load_each(
        [(source, None)],
        env=env,
        mounts=mounts,
        limits=limits,
        sha256=sha256,
        inner=inner,
        sandbox=sandbox,
    )
    return component


def load_each(
    stacks: Sequence[tuple[Stack, Env | None]],
    *,
    env: Env | None = None,
    mounts: Mounts | None = None,
    limits: Limits | None = None,
    sha256: str | Sequence[str | None] | None = None,
    inner: Stack | None = None,
    sandbox: bool = True,
) -> list[Component]:
    """`load` each stack with its own settings, and with those of the shared `env` that it takes."""
    shared = grant(env, mounts, limits)
    if inner is not None and not isinstance(inner, Component):
        inner = load(inner, limits=limits, sandbox=sandbox)
    behind = [_find(inner, None, sandbox)] if inner else []
    items = [resolve(stack, sha256, shared, sandbox=sandbox) + behind for stack, _ in stacks]
    readers = [[it.reader for it in found] for found in items]
    check_names(shared.env, readers)
    components = []
    for found, stack, (_, own) in zip(items, readers, stacks, strict=True):
        if isinstance(loaded := found[0].code, Stage):
            _refuse_other_grants(loaded, mounts=shared.mounts, limits=limits)
        taken = {
            name: value for it in stack for name, value in share_of(it, stack, shared.env).items()
        }
        stage = assemble(found, grant({**taken, **(own or {})}, mounts, limits))
        check_values(stage)
        components.append(Component(stage))
    return components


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
        stage = stage_of(item)
        return Found(stage, stage.spelling, Reader(stage.name, stage.description, is_loaded=True))
    if not sandbox:
        from haymow._loading._policies import read_policy

        policy = read_policy(item)
        reader = Reader(policy.name, policy.description, is_class=policy.is_class)
        return Found(policy, spelling(item), reader)
    binary = read(item)
    if digest is not None:
        check_digest(binary.name, binary.data, digest)
    reader = Reader(binary.name, read_description(binary.data, binary.name))
    return Found(binary, spelling(item), reader)


def assemble(found: list[Found], grants: Grants) -> Stage:
    """Compile the items, give each its share of the settings, and join them."""
    readers = [item.reader for item in found]
    check_names(grants.env, [readers])
    stage = None
    for item in reversed(found):
        env = share_of(item.reader, readers, grants.env)
        check_types(item.reader, env)
        stage = _stage(item, dataclasses.replace(grants, env=env), stage)
    assert stage is not None
    return stage


def _stage(item: Found, grants: Grants, inner: Stage | None) -> Stage:
    code, description = item.code, item.reader.description
    if isinstance(code, Stage):
        if inner is not None:
            raise LoadError(
                f"{code.name} is loaded already, so it cannot stand in front of {inner.name}."
                " Only the last item of a stack can be a Component: give this one's source."
            )
        return code
    if not isinstance(code, Binary):
        return Stage(code.program, code.name, grants, inner, description, item.spelling)
    program = host.program_for(code.data, code.sha256, code.name)
    has_shortcuts = custom_section(code.data, SHORTCUTS_SECTION) is not None
    return Stage(program, code.name, grants, inner, description, item.spelling, has_shortcuts)
