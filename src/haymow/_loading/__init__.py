"""`load`: from whatever names a component, or a stack of them, to a `Component`."""

from haymow._loading._load import load

# isort: split
# For haymow's other packages. Only what `__all__` lists is public.
from haymow._loading._load import (
    Found as Found,
    assemble as assemble,
    load_each as load_each,
    resolve as resolve,
)
from haymow._loading._names import split_stack as split_stack
from haymow._loading._sources import (
    Source as Source,
    Stack as Stack,
    read as read,
)

__all__ = ["load"]
