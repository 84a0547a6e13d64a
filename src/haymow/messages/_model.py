"""The base class of messages and parts, which are frozen and fail with `MessageError`."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from _haymow_wire.values import to_base64
from haymow.errors import MessageError

_OPENAI_FIELDS = (".tool_calls", ".tool_call_id")
_PROBLEMS_SHOWN = 3


class Model(BaseModel):
    # Building a schema takes milliseconds, so each waits for its first use.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    if not TYPE_CHECKING:  # Type checkers skip these, and see pydantic's own signatures.

        def __init__(self, /, **fields):
            try:
                self.__pydantic_validator__.validate_python(fields, self_instance=self)
            except ValidationError as error:
                raise explain(error, type(self)) from None

        # Without this flag pydantic would call `__init__` for every nested object.
        __init__.__pydantic_base_init__ = True

        @classmethod
        def model_validate(cls, obj, **options):
            try:
                return super().model_validate(obj, **options)
            except ValidationError as error:
                raise explain(error, cls) from None

        @classmethod
        def model_validate_json(cls, json_data, **options):
            try:
                return super().model_validate_json(json_data, **options)
            except ValidationError as error:
                raise explain(error, cls) from None

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Return a copy with some fields changed. Unlike pydantic's own, it validates them."""
        return self.model_validate({**self.__dict__, **(update or {})})

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        return self

    def __repr_args__(self) -> Iterator[tuple[str, Any]]:
        return _stated(self, always=())


M = TypeVar("M", bound=Model)

_set_values, _set_stated, _set_extra, _set_private = (
    vars(BaseModel)[f"__{slot}__"].__set__
    for slot in ("dict", "pydantic_fields_set", "pydantic_extra", "pydantic_private")
)


def assemble(kind: type[M], stated: set[str], values: dict[str, Any]) -> M:
    """Build a model from all of its values without validation, faster than `model_construct`."""
    model = object.__new__(kind)
    _set_values(model, values)
    _set_stated(model, stated)
    _set_extra(model, None)
    _set_private(model, None)
    return model


def _stated(model: Model, always: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    fields = type(model).__pydantic_fields__
    for name, value in model.__dict__.items():
        if name in always or value != fields[name].default:
            yield name, value


def compact(model: Model) -> dict[str, Any]:
    """Return a message or part as JSON values, without the fields that hold their default."""
    return {name: _compact(value) for name, value in _stated(model, always=("type",))}


def _compact(value: Any) -> Any:
    if isinstance(value, tuple):
        return [compact(item) if isinstance(item, Model) else item for item in value]
    return to_base64(value) if isinstance(value, bytes) else value


def explain(error: ValidationError, model: type[Model]) -> MessageError:
    problems = []
    for problem in error.errors(include_url=False, include_input=False):
        if problem["type"] == "default_factory_not_called":
            continue
        path, previous = "", None
        for key in problem["loc"]:
            if isinstance(key, int):
                path += f"[{key}]"
            elif not (isinstance(previous, int) and path.rpartition("[")[0].endswith("content")):
                path += f".{key}"  # The key after a part's index is its type, and is left out.
            previous = key
        cause = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            cause = "no such field"
            if path in _OPENAI_FIELDS:
                cause += " (read OpenAI's messages with haymow.formats.openai_chat.decode)"
        problems.append(f"{path.lstrip('.')}: {cause}" if path else cause)
    return MessageError(f"Invalid {model.__name__}: {'; '.join(problems[:_PROBLEMS_SHOWN])}.")
