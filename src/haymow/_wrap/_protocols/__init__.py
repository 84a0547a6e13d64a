"""What each provider's API has around its messages: a request's other fields, and its stream."""

from haymow._wrap._protocols._anthropic import Anthropic
from haymow._wrap._protocols._chat import Chat
from haymow._wrap._protocols._gemini import Gemini
from haymow._wrap._protocols._json import Json, dump
from haymow._wrap._protocols._protocol import Protocol
from haymow._wrap._protocols._responses import Responses
from haymow._wrap._protocols._stream import Event

__all__ = ["Anthropic", "Chat", "Event", "Gemini", "Json", "Protocol", "Responses", "dump"]
