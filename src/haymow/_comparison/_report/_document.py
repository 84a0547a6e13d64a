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


class HtmlReport(AbstractContextManager["HtmlReport"]):
    """Conversations wait in a temporary file, so that a comparison that fails writes nothing."""

    def __init__(self, path: Path) -> None:
        self._path = path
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
        from plotly.offline import get_plotlyjs

        self._finish_page()
        summary = asdict(comparison) | {
            "table": table(comparison),
            "notes": notes(comparison),
            "index": self._index,
        }
        scripts = [get_plotlyjs(), _asset("report.js")]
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
    """The page's security policy lets no script run but those that it lists like this."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def _data_block(id: str, data: Any) -> bytes:
    # With no "<" in it, no text can end the element.
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return f'<script type="application/json" id="{id}">{text}</script>\n'.encode()
