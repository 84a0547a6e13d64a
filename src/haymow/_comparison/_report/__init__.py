"""The HTML report: one file that holds its data, its script and plotly.js."""

from haymow._comparison._report._document import HtmlReport, plotly_script

__all__ = ["HtmlReport", "plotly_script"]
