"""Running a thread's component: building an instance from the journal, and keeping it in step."""

from haymow.threads._replay._rebuilding import earlier_view, open_with
from haymow.threads._replay._replica import Replica
from haymow.threads._replay._replicas import Key, Replicas

__all__ = ["Key", "Replica", "Replicas", "earlier_view", "open_with"]
