"""What `haymow compare` takes, and the built-in policies beside the frameworks' own.

CONVERSATIONS names a transcript file or a folder, BUDGET the tokens that every policy may use, and
TOKENIZER one of tiktoken's. Without them it is the example, at 8,000 estimated tokens.
"""

import logging
import os
import sys
import tempfile
import tracemalloc
import warnings
from pathlib import Path

import haymow
import policy_peers
from harness import Row, race, timed
from haymow._comparison import (
    choose_prices,
    choose_tokenizer,
    component_policy,
    notes,
    run_comparison,
    table,
)
from haymow._transcripts import format_transcript, read_path
from haymow.formats import FormatWarning

EXAMPLE = Path(__file__).parent.parent / "examples/haymaking.jsonl"
FEW, MANY = 10, 40
PEERS = {
    "LangChain's `trim_messages`": policy_peers.trim,
    "LangChain's `ClearToolUsesEdit`": policy_peers.clear_tool_uses,
    "pydantic-ai's `TieredCompaction`": policy_peers.tiered_compaction,
}


def measure() -> list[Row]:
    window = haymow.load("window", env={"MAX_TOKENS": "4000"})
    messages = next(read_path(EXAMPLE, skip=print)).messages

    def drive() -> None:
        with window.context() as context:
            for message in messages:
                if message.role == "assistant":
                    context.messages()
                context.push(message)

    ours, floor = race(
        lambda: timed(lambda: haymow.compare([messages], [window])), lambda: timed(drive)
    )
    line = format_transcript(messages, "haymow").replace("\n", "") + "\n"
    with tempfile.TemporaryDirectory() as folder:

        def seconds_each(count: int) -> float:
            file = Path(folder, f"{count}.jsonl")
            if not file.exists():
                file.write_text(line * count, "utf-8")
            return timed(lambda: haymow.compare(file, [window])) / count

        def peak(count: int) -> int:
            tracemalloc.start()
            seconds_each(count)
            size = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            return size

        many_time, few_time = race(lambda: seconds_each(MANY), lambda: seconds_each(FEW), rounds=3)
        many_peak, few_peak = peak(MANY), peak(FEW)
    many, few = f"in a file of {MANY}", f"of {FEW}"
    return [
        Row("comparing `window` on the example", ours, "running it, and measuring nothing", floor),
        Row(f"one conversation {many}", many_time, few, few_time),
        Row(f"Python's peak memory {many}", many_peak, few, few_peak, unit="B"),
    ]


def describe() -> str:
    path = os.environ.get("CONVERSATIONS")
    budget = int(os.environ.get("BUDGET") or (32_000 if path else 8000))
    policies = []
    for name, title, settings in [
        ("compact", "", {}),
        ("window", ", sliding", {"EVICT_TO": str(budget)}),
        ("window", ", `EVICT_TO` at half", {"EVICT_TO": str(budget // 2)}),
    ]:
        component = haymow.load(name, env={"MAX_TOKENS": str(budget), **settings})
        policies.append((f"haymow's `{name}`{title}", component_policy(name, component)))
    for name, peer in PEERS.items():
        try:
            policies.append((name, peer(budget)))
        except ModuleNotFoundError as error:
            print(f"Leaving out {name}: {error}. `make bench` installs it.", file=sys.stderr)
    skipped: list[str] = []
    # It logs each time that it misses its target, which the table's peak shows anyway.
    logging.getLogger("pydantic_ai_harness").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FormatWarning):
        comparison = run_comparison(
            read_path(path or EXAMPLE, skip=skipped.append),
            policies,
            choose_prices(None, None, None),
            choose_tokenizer(os.environ.get("TOKENIZER") or None),
            skipped=skipped,
        )
    headings, *rows = table(comparison)
    lines = [f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *rows]]
    return "\n".join(
        [f"The budget is {budget:,} tokens. {' '.join(notes(comparison)[:-2])}\n", *lines]
    )
