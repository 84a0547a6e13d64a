"""Sound and faulty policies. They are also one component, so that one build serves for all."""

from haymow_guest import Context, setting

from . import faulty, sound


def _defined_in(module):
    classes = (it for it in vars(module).values() if isinstance(it, type))
    return [it for it in classes if it.__module__ == module.__name__]


SOUND, FAULTY = _defined_in(sound), _defined_in(faulty)


class Chosen(Context):
    def __init__(self):
        name = setting("POLICY")
        self.policy = next(it for it in SOUND + FAULTY if it.__name__ == name)()

    def push(self, message):
        self.policy.push(message)

    def messages(self):
        return self.policy.messages()
