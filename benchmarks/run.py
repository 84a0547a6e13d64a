"""Runs every bench_*.py, or those named, and prints its table for the docs."""

import importlib
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from harness import Row

_SCALES = {
    "s": [(1, "s"), (1e-3, "ms"), (1e-6, "µs")],
    "B": [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB"), (1, "B")],
}


def amount(value: float, unit: str) -> str:
    scales = _SCALES[unit]
    scale, name = next((pair for pair in scales if abs(value) >= pair[0]), scales[-1])
    return f"{value / scale:.{3 if abs(value / scale) < 999.5 else 4}g} {name}"


def cells(row: Row) -> list[str]:
    ours = [row.work, amount(row.ours, row.unit)]
    if row.peer is None:
        return [*ours, row.peer_name, ""]
    beside = f"{row.peer_name}: {amount(row.peer, row.unit)}"
    return [*ours, beside, f"{row.ours / row.peer:.2f}"]


def measure(name: str) -> str:
    """A benchmark's `measure()` gives rows. An optional `describe()` gives more Markdown."""
    module = importlib.import_module(f"bench_{name}")
    lines = ["| Work | haymow | Beside | Ratio |", "| --- | --- | --- | --- |"]
    lines += [f"| {' | '.join(cells(row))} |" for row in module.measure()]
    if hasattr(module, "describe"):
        lines += ["", module.describe()]
    return "\n".join(lines)


if __name__ == "__main__":
    files = sorted(Path(__file__).parent.glob("bench_*.py"))
    for name in sys.argv[1:] or [file.stem.removeprefix("bench_") for file in files]:
        print(f"### {name.capitalize()}\n", flush=True)
        # A process each, so that none inherits another's heap.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            print(pool.submit(measure, name).result(), end="\n\n", flush=True)
