"""Conversations as a host sends them: writing, playing and shrinking them, and their views."""

from haymow.conformance._conversations._batches import TAG, Batch, Kind, Origin, tag_for, text_in
from haymow.conformance._conversations._clock import moved
from haymow.conformance._conversations._dialogue import Dialogue, RefusalError, Rule, converse
from haymow.conformance._conversations._planting import Plant, in_files, in_texts, reveals
from haymow.conformance._conversations._shrinking import require
from haymow.conformance._conversations._survey import Survey
from haymow.conformance._conversations._views import Shown, View
from haymow.conformance._conversations._writing import SHORT, Feature, Writer

__all__ = [
    "SHORT",
    "TAG",
    "Batch",
    "Dialogue",
    "Feature",
    "Kind",
    "Origin",
    "Plant",
    "RefusalError",
    "Rule",
    "Shown",
    "Survey",
    "View",
    "Writer",
    "converse",
    "in_files",
    "in_texts",
    "moved",
    "require",
    "reveals",
    "tag_for",
    "text_in",
]
