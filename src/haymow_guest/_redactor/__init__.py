"""Filters that hide values from the model, so that the host can put them back."""

from haymow_guest._redactor._redactor import Redactor

__all__ = ["Redactor"]
