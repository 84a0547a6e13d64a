"""The results of a run, and their formats: text, JSON and JUnit."""

from haymow.conformance._reporting._command import command as command
from haymow.conformance._reporting._findings import Result as Result, is_fatal as is_fatal
from haymow.conformance._reporting._report import Report as Report
from haymow.conformance._reporting._text import (
    report_ending as report_ending,
    report_heading as report_heading,
    report_row as report_row,
)
