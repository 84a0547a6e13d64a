"""The name by which a view points to a message that it has shortened or left out."""


def ref_at(index: int) -> str:
    """Return the ref of a message, given how many the policy had accepted before it.

    It needs nothing but the order in which messages leave the filters, so a host can find the
    message without running the policy.
    """
    return f"m{index + 1}"
