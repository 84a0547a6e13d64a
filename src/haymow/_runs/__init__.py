"""What every agent's run on a thread needs, in a framework's adapter or in `turns`."""

from haymow._runs._fingerprints import name_of
from haymow._runs._index import Index
from haymow._runs._run import DEFAULT_WAIT, AnyThread, Run, deleted, read_view
from haymow._runs._stored import last_reply_at, last_round, recent, stored

__all__ = [
    "DEFAULT_WAIT",
    "AnyThread",
    "Index",
    "Run",
    "deleted",
    "last_reply_at",
    "last_round",
    "name_of",
    "read_view",
    "recent",
    "stored",
]
