"""A thread's side of reads and model calls, and the audit of them."""

from haymow.threads._model_calls._asking import Lend, MovedError, ThreadAsker, expect_at
from haymow.threads._model_calls._audit import Audit, audit, stored_calls, view_then
from haymow.threads._model_calls._calling import ThreadConversation

__all__ = [
    "Audit",
    "Lend",
    "MovedError",
    "ThreadAsker",
    "ThreadConversation",
    "audit",
    "expect_at",
    "stored_calls",
    "view_then",
]
