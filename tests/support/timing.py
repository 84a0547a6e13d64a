"""Tests of timeouts that hold on a busy machine, where any step may stall for a second."""

import threading
import time

from haymow.host._sandbox._watchdog import watchdog

# A timeout for a component whose other calls must succeed.
ROOMY = 2
# A short timeout has fired by then. The default, of 10 seconds, has not.
SOON = 7


def during_a_call(action):
    """Run `action` in another thread as soon as a guest is running."""

    def wait():
        while not watchdog._calls and threading.main_thread().is_alive():
            time.sleep(0.001)
        action()

    threading.Thread(target=wait).start()
