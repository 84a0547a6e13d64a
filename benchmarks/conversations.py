"""The conversations that benchmarks run on: recorded ones if they are named, or else made-up ones.

Set CONVERSATIONS to a file with one object to a line, each with `messages` in OpenAI's Chat format,
and perhaps `calls`: for each model call its `at` (the index of its reply), `model` and
`input_tokens`.
"""

import json
import os
import random
import sysconfig
from pathlib import Path
from typing import Any

Conversation = dict[str, Any]


def conversations() -> list[Conversation]:
    if path := os.environ.get("CONVERSATIONS"):
        return [json.loads(line) for line in Path(path).read_bytes().splitlines() if line.strip()]
    return [coding_conversation(430)]


def coding_conversation(calls: int, seed: int = 0) -> Conversation:
    """A coding agent's work on Python's own library: many short results, and a few long ones."""
    chance = random.Random(seed)
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py"))
    messages: list[dict[str, Any]] = []
    for number in range(calls):
        file = chance.choice(files)
        lines = file.read_text("utf-8").splitlines(keepends=True)
        start = chance.randrange(len(lines))
        if not messages or messages[-1]["role"] == "assistant":
            messages.append({"role": "user", "content": f"Now fix line {start} of {file.name}."})
        if chance.random() < 0.15:
            text = f"I have changed {file.name}, and its tests pass. " * chance.randint(1, 12)
            messages.append({"role": "assistant", "content": text})
            continue
        size = min(int(chance.lognormvariate(1.6, 1.5)) + 1, 400)
        text = "".join(lines[start : start + size])
        name, arguments, result = chance.choice(
            [
                ("read", {"path": file.name, "offset": start}, text),
                ("bash", {"command": f"sed -n '{start},+{size}p' {file.name}"}, text),
                ("edit", {"path": file.name, "old": text, "new": f"{text}\n"}, "Replaced."),
            ]
        )
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"id": f"call_{number:020}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": "Let me look.", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return {"messages": messages}
