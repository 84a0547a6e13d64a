"""Has the name that componentize-py gives its own module."""

from pathlib import Path

MOTTO = Path(__file__).with_name("motto.txt").read_text().strip()
