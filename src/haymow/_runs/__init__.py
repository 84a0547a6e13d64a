"""An agent's run on a thread. `haymow.adapters` publishes it, and `turns` is built on it too."""

from haymow._runs._run import AnyThread, Run, since_last

__all__ = ["AnyThread", "Run", "since_last"]
