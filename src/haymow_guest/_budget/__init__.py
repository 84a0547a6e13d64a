"""A budget for the whole request, in the tokens that the provider counts."""

from haymow_guest._budget._budget import Budget

__all__ = ["Budget"]
