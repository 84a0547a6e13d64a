"""What every agent's run on a thread needs, in a framework's adapter or in `turns`."""

from haymow._runs._fingerprints import name_of
from haymow._runs._index import Index
from haymow._runs._run import Run, calling_out, deleted, is_called_from
from haymow._runs._stored import last_reply_at, last_round, stored

__all__ = [
    "Index",
    "Run",
    "calling_out",
    "deleted",
    "is_called_from",
    "last_reply_at",
    "last_round",
    "name_of",
    "stored",
]
