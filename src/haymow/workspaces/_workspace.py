"""The blueprint for one kind of task."""

import builtins
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Generic, TypeVar, overload
from uuid import UUID

from pydantic import BaseModel

from haymow.errors import ThreadNotFoundError
from haymow.threads import AsyncThreads, Threads, sync_of
from haymow.workspaces._definition import Definition
from haymow.workspaces._handlers import Handler, make_handler
from haymow.workspaces._ids import default_key
from haymow.workspaces._inputs import Input
from haymow.workspaces._instance import Args, Instance
from haymow.workspaces._memory import Memory, StoredMemory, to_state
from haymow.workspaces._validation import WorkspaceError, explain_invalid, refuse_unknown_fields

F = TypeVar("F", bound=Callable[..., Any])

# A type has no colon, so an id `type:key` always splits at its first one.
_TYPE = re.compile(r"[^:\s]+")


class _Registrar:
    """A decorator that works bare or with options, and leaves the function as it is."""

    def __init__(self, register: Callable[[Handler], None]) -> None:
        self._register = register

    @overload
    def __call__(
        self, function: F, /, *, name: str | None = None, labels: Iterable[str] = ()
    ) -> F: ...
    @overload
    def __call__(
        self, /, *, name: str | None = None, labels: Iterable[str] = ()
    ) -> Callable[[F], F]: ...
    def __call__(
        self, function: Any = None, /, *, name: str | None = None, labels: Iterable[str] = ()
    ) -> Any:
        if function is None:
            return partial(self, name=name, labels=labels)
        self._register(make_handler(Handler, function, name, labels))
        return function


class Workspace(Generic[Args, Memory]):
    """One kind of task, such as a chat or a project board.

    `schema` validates the arguments that identify an instance, and `memory` is the model of what
    each remembers. `create(args)` gives the first memory, `key(args)` the part of the id after
    `type:`, and `render(memory)` the text that the model is shown.
    """

    def __init__(
        self,
        *,
        type: str,
        schema: type[Args],
        memory: type[Memory],
        create: Callable[[Args], Memory | Mapping[str, Any]] | None = None,
        key: Callable[[Args], str | int | UUID] | None = None,
        render: Callable[[Memory], str] | None = None,
    ) -> None:
        if not (isinstance(type, str) and _TYPE.fullmatch(type)):
            raise ValueError(f"A workspace's type is a name without colon or space, not {type!r}.")
        for name, model in {"schema": schema, "memory": memory}.items():
            if not (isinstance(model, builtins.type) and issubclass(model, BaseModel)):
                raise TypeError(f"{name} must be a subclass of pydantic.BaseModel, not {model!r}.")
        for name, function in {"create": create, "key": key, "render": render}.items():
            if not (function is None or callable(function)):
                raise TypeError(f"{name} must be a function, not {function!r}.")
        self._type, self._schema, self._model = type, schema, memory
        self._create, self._key = create, key
        self._definition = Definition(type, render)

    def __repr__(self) -> str:
        return f"<Workspace {self._type!r}>"

    @property
    def type(self) -> str:
        return self._type

    @property
    def action(self) -> _Registrar:
        """Decorates `function(instance, ...)`: a tool that only this workspace offers."""
        return _Registrar(partial(self._add_tool, self._definition.actions))

    @property
    def output(self) -> _Registrar:
        """Decorates `function(instance, ...)`: a typed answer, whose delivery ends the turn."""
        return _Registrar(partial(self._add_tool, self._definition.outputs))

    @property
    def input(self) -> _Registrar:
        """Decorates `function(instance, payload)`, which makes a message for `Instance.send`."""
        return _Registrar(self._add_input)

    def open(
        self, threads: Threads | AsyncThreads, args: Args | Mapping[str, Any], *, scope: str = ""
    ) -> Instance[Args, Memory]:
        """Return the instance for these arguments, and create it if it is new.

        It blocks, as the instance's calls do, whichever kind `threads` is.
        """
        if not isinstance(threads, Threads | AsyncThreads):
            raise TypeError(f"A workspace opens in a haymow.Threads, not in {threads!r}.")
        async_threads = threads if isinstance(threads, AsyncThreads) else None
        threads = sync_of(threads)
        valid = self._validate(args)
        id = f"{self._type}:{self._key_of(valid)}"
        first = partial(self._first_state, valid, id)
        try:
            thread = threads.open(id, scope=scope)
        except ThreadNotFoundError:
            state = first()  # Make the memory before the thread, so a failure stores nothing.
            thread = threads.open(id, scope=scope, create=True)
            StoredMemory(thread, self._model, lambda: state).ensure()
        memory = StoredMemory(thread, self._model, first)
        memory.ensure()
        return Instance(self._definition, valid, thread, memory, async_threads)

    def _validate(self, args: object) -> Args:
        if isinstance(args, self._schema):
            return args.model_copy(deep=True)
        try:
            valid = self._schema.model_validate(args)
            # Dropping a misspelt argument would open somebody else's instance.
            refuse_unknown_fields(partial(self._schema.model_validate, args))
        except ValueError as error:
            raise WorkspaceError(
                f"The arguments for the workspace {self._type!r} are invalid: "
                f"{explain_invalid(error)}. Pass what {self._schema.__name__} accepts."
            ) from error
        return valid.model_copy(deep=True)

    def _key_of(self, args: Args) -> str:
        if self._key is None:
            try:
                return default_key(args)
            except ValueError as error:
                raise WorkspaceError(
                    f"These arguments for the workspace {self._type!r} give no id that is theirs "
                    f"alone: {explain_invalid(error)}. Give the workspace a key= function."
                ) from error
        key = self._key(args)
        if not isinstance(key, str | int | UUID) or key == "":
            raise WorkspaceError(
                f"The key function of {self._type!r} returned {key!r}. Return a string that is "
                "not empty, an integer or a UUID."
            )
        return str.__str__(key) if isinstance(key, str) else str(key)

    def _first_state(self, args: Args, id: str) -> dict[str, Any]:
        made = {} if self._create is None else self._create(args)
        try:
            memory = self._model.model_validate(made)
            if not isinstance(made, BaseModel):
                refuse_unknown_fields(partial(self._model.model_validate, made))
        except ValueError as error:
            name = self._model.__name__
            raise WorkspaceError(
                f"The first memory of {id!r} is not a valid {name}: {explain_invalid(error)}. "
                f"Give every field a default, or have create(args) return a {name}."
            ) from error
        return to_state(memory, self._model, id)

    def _add_tool(self, table: dict[str, Handler], handler: Handler) -> None:
        self._check_free(handler.name, {**self._definition.actions, **self._definition.outputs})
        table[handler.name] = handler

    def _add_input(self, handler: Handler) -> None:
        self._check_free(handler.name, self._definition.inputs)
        self._definition.inputs[handler.name] = Input(handler)

    def _check_free(self, name: str, taken: Mapping[str, object]) -> None:
        if name in taken:
            raise ValueError(
                f"The workspace {self._type!r} already has {name!r}. Pass another name as name=."
            )
