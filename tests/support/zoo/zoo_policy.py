"""One component for all the policies here, so that one build serves. POLICY names which."""

import zoo_faulty
import zoo_sound

from haymow_guest import Context, setting

POLICIES = vars(zoo_sound) | vars(zoo_faulty)


class Chosen(Context):
    def __init__(self):
        self.policy = POLICIES[setting("POLICY")]()

    def push(self, message):
        self.policy.push(message)

    def messages(self):
        return self.policy.messages()
