"""From an outside payload to a message."""

import inspect
from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from haymow.messages import Message, Role, as_message
from haymow.workspaces._handlers import POSITIONAL, Handler, parameters_of, type_hint, unwrapped
from haymow.workspaces._validation import WorkspaceError, explain_invalid


class Input:
    def __init__(self, handler: Handler) -> None:
        self.handler = handler
        parameters = parameters_of(handler)
        fits = len(parameters) in (1, 2) and all(p.kind in POSITIONAL for p in parameters)
        if not fits or inspect.iscoroutinefunction(unwrapped(handler.function)):
            raise TypeError(
                f"The input {handler.name!r} must be a plain function of (instance, payload), or "
                "of the payload alone. Put several values in one pydantic model."
            )
        self._takes_instance = len(parameters) == 2
        self._payload: TypeAdapter[Any] = TypeAdapter(type_hint(handler, parameters[-1]))

    def message(self, instance: object, payload: object, principal: str | None) -> Message:
        name = self.handler.name
        try:
            valid = self._payload.validate_python(payload)
        except ValidationError as error:
            raise WorkspaceError(
                f"The payload for the input {name!r} is invalid: {explain_invalid(error)}. "
                "Nothing was stored. Fix it and send it again."
            ) from error
        made = self.handler.function(*([instance] if self._takes_instance else []), valid)
        if made is None:
            raise TypeError(f"The input {name!r} returned None. Return a string or a Message.")
        if isinstance(made, Message | Mapping):
            message = as_message(made)
        else:
            message = Message(role=Role.USER, content=made)
        labels = (*message.labels, *self.handler.labels)
        sender = message.principal if principal is None else principal
        return message.model_copy(update={"labels": labels, "principal": sender})
