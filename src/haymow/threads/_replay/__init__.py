"""Running a thread's component: building an instance from the journal, and keeping it in step."""

from haymow.threads._replay._rebuilding import checkpoint_key, earlier_view, open_with
from haymow.threads._replay._replica import Replica
from haymow.threads._replay._replicas import Key, Replicas

__all__ = ["Key", "Replica", "Replicas", "checkpoint_key", "earlier_view", "open_with"]
