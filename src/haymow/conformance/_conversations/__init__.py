"""Conversations as a host sends them: writing, playing and shrinking them, and their views."""

from haymow.conformance._conversations._batches import (
    TAG as TAG,
    Batch as Batch,
    Kind as Kind,
    Origin as Origin,
    as_read as as_read,
    id_of as id_of,
    tag_for as tag_for,
    text_in as text_in,
)
from haymow.conformance._conversations._clock import moved as moved
from haymow.conformance._conversations._dialogue import (
    Dialogue as Dialogue,
    RefusalError as RefusalError,
    Rule as Rule,
    converse as converse,
)
from haymow.conformance._conversations._planting import plantings as plantings, reveals as reveals
from haymow.conformance._conversations._shrinking import (
    require as require,
    transcript as transcript,
)
from haymow.conformance._conversations._survey import Survey as Survey
from haymow.conformance._conversations._views import (
    History as History,
    Shown as Shown,
    View as View,
    is_empty as is_empty,
    trace as trace,
)
from haymow.conformance._conversations._writing import (
    PICTURE as PICTURE,
    SHORT as SHORT,
    Feature as Feature,
    Writer as Writer,
)
