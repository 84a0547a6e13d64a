"""What every benchmark shares: a row of the table, and a fair way to time two sides."""

import gc
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """One measurement beside its peer's from the same run, both in `unit` ("s" or "B")."""

    work: str
    ours: float
    peer_name: str = ""
    peer: float | None = None
    unit: str = "s"


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def cpu_time(work: Callable[[], object]) -> float:
    """Of all the process's threads. Other programs on the machine hardly change it."""
    began = time.process_time()
    work()
    return time.process_time() - began


def race(*sides: Callable[[], float], rounds: int = 7) -> list[float]:
    """Run the sides in turn, so that noise hits all alike. Each returns its seconds; so do we."""
    samples: list[list[float]] = [[] for _ in sides]
    for _ in range(rounds):
        for side, seconds in zip(sides, samples, strict=True):
            gc.collect()
            seconds.append(side())
    return [statistics.median(seconds) for seconds in samples]
