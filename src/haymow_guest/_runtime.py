"""The resources that a built component exports: a policy, dressed as the WIT interface."""

import os
import weakref
from collections.abc import Callable
from operator import is_
from typing import Any, ClassVar, NoReturn, TypeVar

from _haymow_wire.build import SHORTCUTS_VARIABLE
from haymow_guest._bindings import Bindings, Case
from haymow_guest._context import Context, ErrorCode, Filter, Rejected
from haymow_guest._message import Message
from haymow_guest._providers import has_thinking
from haymow_guest._settings import environment
from haymow_guest._steps import BoundThinking
from haymow_guest._values import as_text

_Inner = TypeVar("_Inner", bound=Context)

_PASSING_ON = Filter.messages
_THINKING = "_haymow_thinking"  # It is kept on the filter, so that a checkpoint has it.
_CODES = list(ErrorCode)
_new_message = Message.__new__
_set_value = vars(Message)["_value"].__set__


def wrap(value: Any) -> Message:
    message = _new_message(Message)
    _set_value(message, value)
    return message


def _not_a_message(found: object, rule: str) -> TypeError:
    return TypeError(f"{rule}, not {type(found).__module__}.{type(found).__name__}")


class _Resource:
    # componentize-py sets `finalizer` on each exported object, to drop its handle when it dies.
    # With haymow's patch to the runtime it dies only after that handle is dropped, and a second
    # drop would trap. So the finalizer is detached as it is set.
    def _disarm(self, finalizer: "weakref.finalize[Any, Any]") -> None:
        finalizer.detach()

    finalizer = property(fset=_disarm)


class ExportedError(_Resource):
    def __init__(self, rejection: Rejected) -> None:
        self._code = Case(rejection.code, _CODES.index(rejection.code))
        self._data = as_text(rejection.reason)

    def code(self) -> Case:
        return self._code

    def data(self) -> str:
        return self._data


class _Refusing(Context):
    """Stands in for a policy whose `__init__` rejected: a constructor cannot return an error."""

    def __init__(self, rejection: Rejected) -> None:
        self._reason, self._code = rejection.reason, rejection.code

    def push(self, message: Message) -> NoReturn:
        self.messages()

    def messages(self) -> NoReturn:
        raise Rejected(self._reason, self._code)


def construct(policy: Callable[[], Context]) -> Context:
    try:
        return policy()
    except Rejected as rejection:
        return _Refusing(rejection)


def push_to(policy: Context, message: Message) -> None:
    """A filter with a view of its own is read before new thinking, which is bound to that."""
    has_own_view = Filter in type(policy).__mro__ and type(policy).messages is not _PASSING_ON
    if not (has_own_view and has_thinking(message)) or _keeps_thinking():
        policy.push(message)
        return
    try:
        view = _own_view(policy)
    except Rejected:  # Then no model saw a view, and the message may be what makes room.
        view = []
    policy.push(message)
    vars(policy).setdefault(_THINKING, BoundThinking()).take(view)


def _keeps_thinking() -> bool:
    stated = (environment.get(os.environ) or {}).get("KEEP_THINKING", "")
    return stated.strip().lower() in ("1", "true", "yes", "on")


def view_of(policy: Context) -> list[Message]:
    view = _own_view(policy)
    thinking: BoundThinking | None = getattr(policy, _THINKING, None)
    return thinking.valid(view) if thinking else view


def _own_view(policy: Context) -> list[Message]:
    view = policy.messages()
    if view is None or isinstance(view, Message):
        raise _not_a_message(view, "messages() must return a list of messages")
    return view if isinstance(view, list) else list(view)


def passed_on(policy: Context, kind: type[_Inner]) -> _Inner | None:
    """A filter's `inner`, if that is the host's own and the filter does nothing to its view."""
    read: Any = policy.messages
    if getattr(read, "__func__", None) is not _PASSING_ON:
        return None
    inner = read.__self__.inner
    return inner if type(inner) is kind and "messages" not in vars(inner) else None


class ExportedContext(_Resource):
    policy: ClassVar[Callable[[], Context]]
    failure: ClassVar[type[Exception]]  # componentize-py's `Err`: anything else raised is a trap
    bindings: ClassVar[Bindings]
    # `_haymow_wire.build` says what the host's secret is for.
    secret: ClassVar[str] = ""
    last_view: ClassVar[list[Any] | None] = None  # None until the host has asked for changes.
    on_new: ClassVar[Callable[["ExportedContext"], None] | None] = None

    def __init__(self) -> None:
        ExportedContext.secret = os.environ.pop(SHORTCUTS_VARIABLE, ExportedContext.secret)
        self._forwarded: ImportedContext | None = None  # The one that the host reads by itself.
        if ExportedContext.on_new:
            ExportedContext.on_new(self)
        self.policy_object = construct(ExportedContext.policy)

    def push(self, value: Any) -> None:
        if self.secret and self.bindings.bare_text(value) == ("user", self.secret, False):
            ExportedContext.last_view = []
            return None
        try:
            return push_to(self.policy_object, wrap(value))
        except Rejected as rejection:
            error = ExportedError(rejection)
        finally:
            inner = self._forwarded
            if inner and inner is not passed_on(self.policy_object, ImportedContext):
                self._forwarded = None
                inner.push(Message.system(self.secret))
        raise self.failure(error)

    def messages(self) -> list[Any]:
        try:
            if self.secret and (inner := passed_on(self.policy_object, ImportedContext)):
                self._forwarded = inner
                inner.push(Message.user(self.secret))
                view = []
            else:
                view = view_of(self.policy_object)
        except Rejected as rejection:
            error = ExportedError(rejection)
        else:
            return self._changes(values_of(view))
        raise self.failure(error)

    def _changes(self, view: list[Any]) -> list[Any]:
        """Handing a message to the host takes far longer than finding that it has it already."""
        if (last := ExportedContext.last_view) is None:
            return view
        ExportedContext.last_view = view
        same = [*map(is_, view, last), False].index(False)
        known = {id(value): index for index, value in enumerate(last[same:], same)}
        indexes = [known.get(id(value), -1) for value in view[same:]]
        new = [value for value, index in zip(view[same:], indexes, strict=True) if index < 0]
        if len(new) == len(view):
            return view
        words = " ".join(map(str, [self.secret, same, *indexes]))
        return [*new, self.bindings.from_tuples(("user", words, False))]


def values_of(view: list[Message]) -> list[Any]:
    try:
        return [message._value for message in view]
    except AttributeError:
        for found in view:
            if not isinstance(found, Message):
                raise _not_a_message(found, "a view holds only haymow_guest.Message") from None
        raise


class ImportedContext(Context):
    """A filter's `inner`."""

    resource: ClassVar[Callable[[], Any]]
    latest: ClassVar["weakref.ref[ImportedContext] | None"] = None

    def __init__(self) -> None:
        self._context = ImportedContext.resource()
        ImportedContext.latest = weakref.ref(self)

    def push(self, message: Message) -> None:
        self._call(self._context.push, *values_of([message]))

    def messages(self) -> list[Message]:
        return list(map(wrap, self._call(self._context.messages)))

    @staticmethod
    def _call(method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return method(*arguments)
        except ExportedContext.failure as failure:
            with failure.value as error:  # type: ignore[attr-defined]
                reason, code = error.data(), _CODES[error.code().value]
        raise Rejected(reason, code)
