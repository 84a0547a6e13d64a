"""Holds any context component to the contract in docs/reference/contract.md.

>>> report = haymow.conformance.run("window")
>>> assert report.ok, str(report)
"""

from haymow.conformance._checks import CHECKS
from haymow.conformance._contract import Check, Outcome, Profile
from haymow.conformance._reporting import Report, Result
from haymow.conformance._suite import run

# isort: split
# For haymow's other packages. Only what `__all__` lists is public.
from haymow.conformance._reporting import (
    report_ending as report_ending,
    report_heading as report_heading,
    report_row as report_row,
)
from haymow.conformance._suite import Suite as Suite, select_checks as select_checks

__all__ = ["CHECKS", "Check", "Outcome", "Profile", "Report", "Result", "run"]
