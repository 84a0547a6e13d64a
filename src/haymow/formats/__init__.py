"""Providers' JSON. Each module has `decode` and `encode`, and a provider's has tools and usage."""

from haymow._conversion import FormatWarning
from haymow.formats import anthropic, gemini, hayride, openai_chat, openai_responses
from haymow.formats._too_long import is_too_long

__all__ = [
    "FormatWarning",
    "anthropic",
    "gemini",
    "hayride",
    "is_too_long",
    "openai_chat",
    "openai_responses",
]
