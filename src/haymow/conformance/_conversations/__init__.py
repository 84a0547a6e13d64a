"""Conversations as a host sends them: writing, playing and shrinking them, and their views."""

from haymow.conformance._conversations._batches import (
    TAG,
    Batch,
    Kind,
    Origin,
    id_of,
    tag_for,
    text_in,
)
from haymow.conformance._conversations._clock import moved
from haymow.conformance._conversations._dialogue import Dialogue, RefusalError, Rule, converse
from haymow.conformance._conversations._planting import plantings, reveals
from haymow.conformance._conversations._shrinking import require, transcript
from haymow.conformance._conversations._survey import Survey, found_in
from haymow.conformance._conversations._views import History, Shown, View, is_empty, trace
from haymow.conformance._conversations._writing import PICTURE, SHORT, Feature, Writer

__all__ = [
    "PICTURE",
    "SHORT",
    "TAG",
    "Batch",
    "Dialogue",
    "Feature",
    "History",
    "Kind",
    "Origin",
    "RefusalError",
    "Rule",
    "Shown",
    "Survey",
    "View",
    "Writer",
    "converse",
    "found_in",
    "id_of",
    "is_empty",
    "moved",
    "plantings",
    "require",
    "reveals",
    "tag_for",
    "text_in",
    "trace",
    "transcript",
]
