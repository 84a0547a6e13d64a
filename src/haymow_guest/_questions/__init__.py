"""Asking for a model's help: a question goes out in the view, and its answer is pushed."""

from haymow_guest._questions._answer import Answer
from haymow_guest._questions._asking import ask, can_ask

__all__ = ["Answer", "ask", "can_ask"]
