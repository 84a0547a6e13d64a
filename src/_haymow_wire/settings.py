"""Reading a setting's text, so that the host and a Python policy accept the same values."""

import math
from collections.abc import Callable
from typing import Any

_TRUTHS = dict.fromkeys(("1", "true", "yes", "on"), True)
_TRUTHS |= dict.fromkeys(("0", "false", "no", "off"), False)
_WANTED: dict[object, str] = {int: "a whole number", float: "a number", bool: "true or false"}


def parse_setting(
    name: str, text: str, parse: Callable[[str], Any], minimum: float | None = None
) -> Any:
    """Raises ValueError with a sentence that names the setting."""
    try:
        value = _TRUTHS[text.strip().lower()] if parse is bool else parse(text)
    except Exception as error:  # `re.compile` and its like raise classes of their own.
        problem = f"must be {_WANTED[parse]}" if parse in _WANTED else f"is invalid ({error})"
    else:
        if isinstance(value, float) and math.isnan(value):
            problem = "must be a number"
        elif minimum is not None and value < minimum:
            problem = f"must be at least {minimum}"
        else:
            return value
    raise ValueError(f"The setting {name}={text!r} {problem}.")
