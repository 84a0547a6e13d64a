"""Stores an instance's memory in its thread's state: see docs/internals/stored-format.md."""

import inspect
import json
import math
import random
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from _haymow_wire.values import clean_text
from haymow.errors import ConflictError, StoreError
from haymow.threads import Thread, read_state, thread_key, write_state
from haymow.workspaces._ids import SECRETS
from haymow.workspaces._validation import (
    WorkspaceError,
    explain_invalid,
    refuse_unknown_fields,
    walk,
)

Memory = TypeVar("Memory", bound=BaseModel)

_FORMAT = 1
_FIRST_PAUSE, _LONGEST_PAUSE = 0.001, 0.05

# Forked workers share an ordinary generator's state, so their retries would keep colliding.
_jitter = random.SystemRandom()
_changing: ContextVar[tuple[object, ...]] = ContextVar("haymow_changing", default=())


def to_state(memory: BaseModel, model: type[Memory], id: str) -> dict[str, Any]:
    """Return the state to store for a memory. Raises WorkspaceError if it would not read back."""
    try:
        text = _dump(memory)
        again = _load(model, text)
        if again != memory:
            kept = _fragile(again)
            for path, value in _fragile(memory).items():
                if kept.get(path) != value:
                    raise ValueError(f"{path.rstrip('.')}: JSON would lose this secret or number")
            # Validators may have filled in or tidied values, and every reader must see the same.
            text = _dump(again)
            # Compare counts of characters, since a set may come back in another order.
            if Counter(_dump(_load(model, text))) != Counter(text):
                raise ValueError("a validator or serializer changes it each time that it is read")
    except ValueError as error:
        raise WorkspaceError(
            f"The new memory of {id!r} is not a valid {model.__name__}: {explain_invalid(error)}. "
            "Nothing was stored. Fix the value, or the model."
        ) from error
    return {"format": _FORMAT, "memory": json.loads(text)}


def _dump(memory: BaseModel) -> str:
    return str(clean_text(json.dumps(_as_data(memory), ensure_ascii=False, allow_nan=False)))


def _as_data(memory: BaseModel) -> Any:
    return memory.model_dump(mode="json", round_trip=True, by_alias=False, warnings=False)


def _load(model: type[Memory], text: str) -> Memory:
    validate = partial(model.model_validate_json, text, by_name=True, by_alias=True)
    memory = validate()
    # Refuse stored fields that the model lacks: a newer program may have written them, and the next
    # update would erase them.
    if _as_data(memory) != json.loads(text):
        refuse_unknown_fields(validate)
    return memory


def _fragile(memory: BaseModel) -> dict[str, object]:
    """Find secrets and non-finite floats, which pydantic may silently dump as "***" or null."""
    found: dict[str, object] = {}
    for path, value in walk(memory):
        if isinstance(value, SECRETS):
            found[path] = value
        elif isinstance(value, float) and not math.isfinite(value):
            found[path] = repr(value)
    return found


class StoredMemory(Generic[Memory]):
    def __init__(self, thread: Thread, model: type[Memory], first: Callable[[], Any]) -> None:
        self._thread = thread
        self._model = model
        self._first = first

    def ensure(self) -> tuple[int, Any]:
        """Return the state's version and value, storing the first one if there is none."""
        while not (found := read_state(self._thread))[0]:
            state = self._first()
            with suppress(ConflictError):  # Another writer stored a first value, which will do.
                write_state(self._thread, state, if_version=0)
        return found

    def read(self) -> Memory:
        return self._parse(self.ensure()[1])

    def update(self, change: Callable[[Memory], object]) -> Memory:
        pause = _FIRST_PAUSE
        # Retries are unlimited, since each conflict means that another writer succeeded.
        while True:
            version, state = self.ensure()
            changed = self._changed(state, change)
            try:
                # Compare as JSON text, because == ignores key order and takes 1 for True.
                if json.dumps(changed) != json.dumps(state):
                    write_state(self._thread, changed, if_version=version)
            except ConflictError:
                time.sleep(_jitter.uniform(0, pause))
                pause = min(pause * 2, _LONGEST_PAUSE)
            else:
                return self._parse(changed)

    def _changed(self, state: Any, change: Callable[[Memory], object]) -> dict[str, Any]:
        thread = self._thread
        this = thread_key(thread)
        if this in _changing.get():
            # The nested update would make the outer one conflict and retry for ever.
            raise RuntimeError(
                f"A change to {thread.id!r} called update() on the same instance. "
                "Make both changes in one function."
            )
        memory = self._parse(state)
        token = _changing.set((*_changing.get(), this))
        try:
            result = change(memory)
        finally:
            _changing.reset(token)
        if inspect.iscoroutine(result):
            result.close()
            raise TypeError(
                f"The change to {thread.id!r} is async, and update() cannot wait for it. "
                "Await what you need first, then pass a plain function."
            )
        is_another = isinstance(result, self._model) and result != memory
        if is_another and _dump(memory) == _dump(self._parse(state)):
            raise TypeError(
                f"The change to {thread.id!r} returned a new {self._model.__name__}, which would "
                "be ignored. Mutate the one that it is given."
            )
        return to_state(memory, self._model, thread.id)

    def _parse(self, state: Any) -> Memory:
        name = f"The stored memory of {self._thread.id!r}"
        version = state.get("format") if isinstance(state, dict) else None
        if isinstance(version, int) and version > _FORMAT:
            raise StoreError(
                f"{name} is in format {version}, and this haymow knows format {_FORMAT}. "
                "It was left as it is. Upgrade haymow to open it."
            )
        if version != _FORMAT or "memory" not in state:
            raise StoreError(
                f"{name} was not written by a workspace. It was left as it is. "
                "Fix the thread's state, or restore a backup."
            )
        try:
            return _load(self._model, json.dumps(state["memory"]))
        except ValueError as error:
            model = self._model.__name__
            raise StoreError(
                f"{name} no longer fits {model}: {explain_invalid(error)}. It was left as it is. "
                "Give new fields a default, or convert old values in a "
                'model_validator(mode="before").'
            ) from error
