"""Transcript files: recognising, reading and writing them."""

from haymow._transcripts._formats import FORMATS
from haymow._transcripts._reading import Transcript, parse_transcript
from haymow._transcripts._writing import format_transcript

__all__ = ["FORMATS", "Transcript", "format_transcript", "parse_transcript"]
