"""Transcripts: reading and writing their files, and showing people what a view made of one."""

from haymow._transcripts._describing import describe
from haymow._transcripts._diff import Comparable, DiffEntry, Fate, align, changes
from haymow._transcripts._files import read_messages, read_path, read_stream
from haymow._transcripts._formats import FORMATS
from haymow._transcripts._reading import READABLE, Transcript
from haymow._transcripts._writing import format_transcript

__all__ = [
    "FORMATS",
    "READABLE",
    "Comparable",
    "DiffEntry",
    "Fate",
    "Transcript",
    "align",
    "changes",
    "describe",
    "format_transcript",
    "read_messages",
    "read_path",
    "read_stream",
]
