"""The relays of one running stack, through which the host reaches its stages."""

from collections import Counter
from collections.abc import Callable
from hashlib import sha256
from os import urandom

from _haymow_wire import calls, marks, placeholders
from haymow.host._runtime._protocol import Convert, Instance, Start
from haymow.host._runtime._relays import HiddenValuesRelay, PolicyRelay, Relay

# Starts a stage's own instance, given more variables, a way to start the next stage, and `Convert`.
StartStage = Callable[[dict[str, str], Start | None, Convert], Instance]


def new_secret() -> str:
    """What a new conversation's placeholders follow from."""
    return urandom(16).hex()


class Wiring:
    """`redactors` has each redactor's name by its depth in the stack, which counts from 0.

    Without `for_calls` the policy gets no relay, so its instance is spoken to as it is.
    """

    def __init__(self, redactors: dict[int, str], secret: str, *, for_calls: bool) -> None:
        self.policy: PolicyRelay | None = None
        self.redactors: dict[int, Relay] = {}
        self.hidden: dict[int, HiddenValuesRelay] = {}
        self._for_calls = for_calls
        self._keys: dict[int, str] = {}
        namesakes = Counter[str]()
        for depth, name in sorted(redactors.items()):
            # The key outlasts a rebuild and other settings. No stage behind it gets the same one.
            self._keys[depth] = sha256(f"{secret} {namesakes[name]} {name}".encode()).hexdigest()
            namesakes[name] += 1

    def start_policy(self, start: StartStage, convert: Convert, *, takes_calls: bool) -> Instance:
        if not self._for_calls:
            return start({}, None, convert)
        env = {calls.VARIABLE: marks.VERSION} if takes_calls else {}
        self.policy = PolicyRelay(
            lambda own: start(env, None, own), convert, takes_calls=takes_calls
        )
        return self.policy

    def start_filter(
        self, depth: int, start: StartStage, inner: Start, convert: Convert, memory: int
    ) -> Instance:
        if (key := self._keys.get(depth)) is None:
            return start({}, inner, convert)

        def start_inner(own: Convert) -> Instance:
            self.hidden[depth] = HiddenValuesRelay(inner(own), key, memory // 4)
            return self.hidden[depth]

        self.redactors[depth] = Relay(start({placeholders.VARIABLE: key}, start_inner, convert))
        return self.redactors[depth]
