"""Round-trip the reference component, then show what `compact` does to a long conversation."""

import json
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

import haymow
from haymow import Message
from haymow.formats import openai_chat

HERE = Path(__file__).parent
BUDGET = {"MAX_TOKENS": "8000"}
console = Console(highlight=False, markup=False)


def read_lines(name: str) -> list[str]:
    return (HERE / name).read_text("utf-8").splitlines()


def round_trip() -> None:
    transcript = [Message.model_validate_json(line) for line in read_lines("transcript.jsonl")]
    component = haymow.load("in-memory")
    with component.context() as context:
        context.extend(transcript)
        if context.messages() != transcript:
            raise SystemExit("The component changed the transcript.")
    console.print(
        f"All {len(transcript)} messages came back equal from {component.name}"
        f" (hayride:ai/context@{component.version})."
    )


def show_view(history: list[Message], compact: haymow.Component) -> None:
    with compact.context() as context:
        context.extend(history)
        view = context.messages()
    console.print(
        f"\nAn agent's conversation has {len(history)} messages. `compact` shows the model"
        f" {len(view)}:",
        style="bold",
    )
    system, task, note, *latest = view
    lines = note.text.splitlines()
    rows = [
        ("kept", system.role, system.text),
        ("kept", task.role, task.text),
        ("added", note.role, lines[0]),
        *(("", "", line) for line in lines[1:5]),
        ("", "", f"... and {len(lines) - 5} more lines of notes"),
        ("", "", f"... then {len(latest) - 1} recent messages, and the newest:"),
        ("kept", latest[-1].role, latest[-1].text),
    ]
    for fate, role, text in rows:
        line = Text.assemble((f"  {fate:6}", "cyan"), (f"{role:10}", "dim"), text)
        console.print(line, no_wrap=True, overflow="ellipsis")


def show_costs(history: list[Message], compact: haymow.Component) -> None:
    window = haymow.load("window", env=BUDGET | {"EVICT_TO": BUDGET["MAX_TOKENS"]}, sandbox=False)
    result = haymow.compare([history], {"sliding window": window, "compact": compact})
    console.print("\nOver all its model calls, with a provider's prompt cache:", style="bold")
    table = Table("", box=None, padding=(0, 0, 0, 2), header_style="dim")
    for heading in "largest request", "cached", "cost", "needed ids in view":
        table.add_column(heading, justify="right")
    for it in result.baseline, *result.policies:
        figures = f"{it.cached_share:.0%}", f"{it.relative_cost:.2f}", f"{it.recall:.0%}"
        table.add_row(it.name, f"{it.peak_tokens:,} tokens", *figures)
    console.print(table)


round_trip()
conversation = openai_chat.decode([json.loads(line) for line in read_lines("haymaking.jsonl")])
# A fresh checkout has not built these two yet. They give the same views without the sandbox.
policy = haymow.load("compact", env=BUDGET, sandbox=False)
show_view(conversation, policy)
show_costs(conversation, policy)
