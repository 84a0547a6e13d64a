"""One call of a model: the whole request on its way out, and the reply on its way back."""

from haymow.host._model_calls._call import AsyncCall, Call, Conversation, begin_call
from haymow.host._model_calls._records import CallRecord, record_of
from haymow.host._model_calls._request import Instructions, Request, read_for
from haymow.host._model_calls._revealing import Reveal, Revealer, RevealRules

__all__ = [
    "AsyncCall",
    "Call",
    "CallRecord",
    "Conversation",
    "Instructions",
    "Request",
    "Reveal",
    "RevealRules",
    "Revealer",
    "begin_call",
    "read_for",
    "record_of",
]
