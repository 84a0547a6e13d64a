"""A compiled component, with all that it has been granted."""

from haymow._wasm.description import Description
from haymow.host._context import Context
from haymow.host._grants import Limits
from haymow.host._model_calls import Reveal, RevealRules
from haymow.host._questions import Answerer, Model, check_model, told_to_ask
from haymow.host._runtime import Stage


class Component:
    """Makes contexts. Get one from `haymow.load`. It is safe to share between threads."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._asking: Component | None = None

    @property
    def name(self) -> str:
        """What errors and logs call it."""
        return self._stage.name

    @property
    def version(self) -> str:
        """The interface version that it exports, such as "0.0.65"."""
        return self._stage.program.version

    @property
    def sha256(self) -> str:
        """The hex digest of its binary, which `load(sha256=...)` can pin."""
        return self._stage.program.sha256

    @property
    def limits(self) -> Limits:
        return self._stage.grants.limits

    @property
    def description(self) -> Description | None:
        """What its binary says of itself, if anything. For a stack, what the outermost says."""
        return self._stage.description

    @property
    def identity(self) -> str:
        """A short digest of each stage's code and settings, as a call's record has it."""
        return self._stage.view_identity

    def context(self, *, model: Model | None = None, reveal: Reveal | None = None) -> Context:
        """Start a new, empty context in an instance of its own.

        `model` answers the component's questions, as for a summary. It takes a list of messages,
        and returns a `str` or a `Message`. `reveal` has, by a tool's name, the kinds of hidden
        values that its arguments may get.
        """
        check_model(model)
        if model is None:
            return Context(self._stage, None, RevealRules(reveal))
        return Context(asking(self)._stage, Answerer(model), RevealRules(reveal))

    def __repr__(self) -> str:
        return f"<haymow.Component {self._stage.name!r} {self.version}>"


def stage_of(component: Component) -> Stage:
    """For haymow's own packages. It is a function so that it stays out of the public API."""
    return component._stage


def asking(component: Component) -> Component:
    """The same component, told that its questions will be answered."""
    if component._asking is None:
        component._asking = Component(told_to_ask(component._stage))
    return component._asking
