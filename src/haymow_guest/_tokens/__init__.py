"""An estimate of tokens that needs no tokenizer."""

from haymow_guest._tokens._images import longest_edge
from haymow_guest._tokens._messages import estimate_tokens

__all__ = ["estimate_tokens", "longest_edge"]
