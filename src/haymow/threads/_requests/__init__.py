"""Threads for clients that keep their own history, and send all of it with each request."""

from haymow.threads._requests._erased import without_erased
from haymow.threads._requests._finding import Finder
from haymow.threads._requests._request import ThreadRequest
from haymow.threads._requests._turns import Piece

__all__ = ["Finder", "Piece", "ThreadRequest", "without_erased"]
