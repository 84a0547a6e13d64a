"""Running a thread's component: building an instance from the journal, and keeping it in step."""

from haymow.threads._replay._rebuilding import open_with, replay
from haymow.threads._replay._replica import Replica
from haymow.threads._replay._replicas import Key, Replicas

__all__ = ["Key", "Replica", "Replicas", "open_with", "replay"]
