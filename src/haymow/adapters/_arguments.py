"""Checking what an adapter is constructed with."""

from haymow.threads import AsyncThread, Thread


def check_thread(thread: object, adapter: str) -> None:
    if not isinstance(thread, Thread | AsyncThread):
        raise TypeError(
            f"{adapter} takes a Thread, not {type(thread).__name__}. "
            "Get one with threads.open(id, create=True), and await that if the threads are async."
        )


def check_wait(wait: object) -> None:
    if isinstance(wait, bool) or not isinstance(wait, int | float):
        raise TypeError(f"wait must be a number of seconds, not {type(wait).__name__}.")
    if not wait >= 0:
        raise ValueError(f"wait must be 0 or more seconds, not {wait}.")
