"""Transcripts: reading and writing their files, and showing people what a view made of one."""

from haymow._transcripts._describing import describe
from haymow._transcripts._dialects import RecordedCall
from haymow._transcripts._diff import Comparable, DiffEntry, Fate, align, changes
from haymow._transcripts._files import read_messages, read_path, read_stream
from haymow._transcripts._formats import FORMATS
from haymow._transcripts._harness import without_preamble
from haymow._transcripts._reading import READABLE, Transcript, read_rows
from haymow._transcripts._writing import format_transcript

__all__ = [
    "FORMATS",
    "READABLE",
    "Comparable",
    "DiffEntry",
    "Fate",
    "RecordedCall",
    "Transcript",
    "align",
    "changes",
    "describe",
    "format_transcript",
    "read_messages",
    "read_path",
    "read_rows",
    "read_stream",
    "without_preamble",
]
