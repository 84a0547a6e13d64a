"""Putting the report's file together."""

import base64
import hashlib
import json
import shutil
from contextlib import AbstractContextManager
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from string import Template
from tempfile import TemporaryFile
from typing import Any

from haymow._comparison._recording import Recording
from haymow._comparison._report._page import Page
from haymow._comparison._results import Comparison
from haymow._comparison._summary import notes, table
from haymow._extras import needs_extra


def plotly_script() -> str:
    """Return the text of plotly.js, or raise an `ImportError` that names the extra."""
    with needs_extra("compare"):
        from plotly.offline import get_plotlyjs

    return str(get_plotlyjs())


class HtmlReport(AbstractContextManager["HtmlReport"]):
    """Collects conversations in a temporary file, so that a failed comparison writes no report."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._plotly = plotly_script()
        self._pages = TemporaryFile()  # noqa: SIM115
        self._page: Page | None = None
        self._index: list[tuple[str, int]] = []

    def __exit__(self, *_exception: object) -> None:
        self._pages.close()

    def start(self, recording: Recording) -> Page:
        self._finish_page()
        self._index.append((recording.transcript.name, len(recording.calls)))
        self._page = Page(recording)
        return self._page

    def write(self, comparison: Comparison) -> None:
        self._finish_page()
        summary = asdict(comparison) | {
            "table": table(comparison),
            "notes": notes(comparison),
            "index": self._index,
        }
        scripts = [self._plotly, _asset("report.js")]
        opening = Template(_asset("report.html")).substitute(
            style=_asset("report.css"), scripts=" ".join(map(_digest, scripts))
        )
        with open(self._path, "wb") as file:
            file.write(opening.encode() + _data_block("summary", summary))
            self._pages.seek(0)
            shutil.copyfileobj(self._pages, file)
            file.writelines(f"<script>{script}</script>\n".encode() for script in scripts)

    def _finish_page(self) -> None:
        if self._page is not None:
            self._pages.write(_data_block(f"data-{len(self._index) - 1}", self._page.data()))
            self._page = None


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _digest(script: str) -> str:
    """Return a script's hash for the page's Content-Security-Policy, which blocks all others."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def _data_block(id: str, data: Any) -> bytes:
    # Every "<" is escaped, so that a message cannot close the script element.
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return f'<script type="application/json" id="{id}">{text}</script>\n'.encode()
