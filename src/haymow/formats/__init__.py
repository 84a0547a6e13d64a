"""Providers' JSON. Each module has `decode(data)` and `encode(messages, *, exact=False)`."""

from haymow._conversion import FormatWarning
from haymow.formats import anthropic, hayride, openai_chat, openai_responses

__all__ = ["FormatWarning", "anthropic", "hayride", "openai_chat", "openai_responses"]
