"""Saying which extra a missing import belongs to."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(name: str) -> Iterator[None]:
    """Wrap the imports of optional packages. One that is too old fails the same way."""
    try:
        yield
    except ImportError as error:
        # One extra's code may import another's. The outermost is the one that the user wants.
        cause = error.__cause__ if isinstance(error.__cause__, ImportError) else error
        kind = ModuleNotFoundError if isinstance(error, ModuleNotFoundError) else ImportError
        raise kind(
            f"This part of haymow needs the {name} extra ({cause}). "
            f"Install it with: pip install 'haymow[{name}]'",
            name=error.name,
        ) from cause
