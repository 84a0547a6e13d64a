"""The results of a run, and their formats: text, JSON and JUnit."""

from haymow.conformance._reporting._command import command
from haymow.conformance._reporting._findings import Result, is_fatal
from haymow.conformance._reporting._report import Report
from haymow.conformance._reporting._text import report_ending, report_heading, report_row

__all__ = [
    "Report",
    "Result",
    "command",
    "is_fatal",
    "report_ending",
    "report_heading",
    "report_row",
]
