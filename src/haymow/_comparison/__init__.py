"""Replaying recorded conversations through policies, to see what each would cost and forget."""

from haymow._comparison._compare import compare
from haymow._comparison._results import Comparison, Measures

# isort: split
# For the command line and the benchmarks. Only what `__all__` lists is public.
from haymow._comparison._compare import of_thread as of_thread, run_comparison as run_comparison
from haymow._comparison._prices import choose_prices as choose_prices
from haymow._comparison._recording import Recording as Recording
from haymow._comparison._replay import (
    Policy as Policy,
    View as View,
    component_policy as component_policy,
)
from haymow._comparison._report import plotly_script as plotly_script
from haymow._comparison._summary import notes as notes, table as table
from haymow._comparison._tokenizers import choose_tokenizer as choose_tokenizer

__all__ = ["Comparison", "Measures", "compare"]
