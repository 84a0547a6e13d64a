"""Seeded conversations in each provider's JSON, with all that the provider ties together.

Each yields the items to push next, and whether the model is then called.
"""

import base64
import itertools
import json
import random

FIELDS = ("north_meadow", "riverField", "plot-17", "upper/slope.csv", "干草田")


class Words:
    def __init__(self, seed):
        self.chance, self.numbers = random.Random(seed), itertools.count()

    def id(self, prefix):
        return f"{prefix}_{next(self.numbers)}"

    def text(self):
        lines = self.chance.choice([1, 1, 1, 2, 8, 30, 30, 400 * self.roll(0.2) + 1])
        return "\n".join(
            f"{self.id('bale')} in {self.chance.choice(FIELDS)} is nearly dry" for _ in range(lines)
        )

    def short(self):
        return f"Look at {self.id('row')}."

    def roll(self, chance):
        return self.chance.random() < chance

    def rounds(self):
        return self.chance.choice([0, 0, 1, 2, 3, 9])

    def calls(self):
        return [self.id("call") for _ in range(self.chance.choice([1, 1, 1, 2, 4]))]


def openai_chat(seed):
    words = Words(seed)
    while True:
        yield [{"role": "system", "content": "Be brief."}], False
        for _ in range(1 + words.roll(0.2)):
            yield [{"role": "user", "content": words.text()}], True
        for _ in range(words.rounds()):
            ids = words.calls()
            function = {"name": "probe", "arguments": json.dumps({"text": words.text()})}
            calls = [{"id": id, "type": "function", "function": function} for id in ids]
            words.chance.shuffle(ids)
            results = [{"role": "tool", "tool_call_id": id, "content": words.text()} for id in ids]
            yield [{"role": "assistant", "content": None, "tool_calls": calls}, *results], True
        yield [{"role": "assistant", "content": words.text()}], False


def openai_responses(seed):
    words = Words(seed)

    def opening():
        if words.roll(0.03):
            yield {"type": "compaction", "id": words.id("cmp"), "encrypted_content": "QUJD" * 20}
        yield {"type": "reasoning", "id": words.id("rs"), "summary": [], "encrypted_content": "QQ"}
        if words.roll(0.2):
            search = {"type": "search", "query": words.short()}
            done = {"id": words.id("ws"), "status": "completed"}
            yield {"type": "web_search_call", "action": search, **done}
        for _ in range(words.chance.choice([0, 0, 1, 2])):
            yield message()

    def message():
        content = [{"type": "output_text", "text": words.short(), "annotations": []}]
        done = {"id": words.id("msg"), "status": "completed"}
        return {"type": "message", "role": "assistant", "content": content, **done}

    yield [{"role": "developer", "content": "Be brief."}], False
    while True:
        yield [{"role": "user", "content": words.text()}], True
        for _ in range(words.rounds()):
            ids, probe = words.calls(), {"type": "function_call", "name": "probe"}
            calls = [{**probe, "id": f"fc_{id}", "call_id": id, "arguments": "{}"} for id in ids]
            results = [
                {"type": "function_call_output", "call_id": id, "output": words.text()}
                for id in ids
            ]
            by_pairs = [item for pair in zip(calls, results, strict=True) for item in pair]
            items = by_pairs if words.roll(0.3) else calls + results
            yield [*(opening() if words.roll(0.7) else ()), *items], True
        yield [*opening(), message()], False


def anthropic(seed):
    words = Words(seed)
    interleaves = seed % 2

    def thinking():
        return {"type": "thinking", "thinking": words.short(), "signature": words.id("sig")}

    yield {"system": "Be brief.", "messages": []}, False
    while True:
        request = [{"role": "user", "content": words.text()}]
        if words.roll(0.15):
            request.append({"role": "system", "content": words.short()})
        yield request, True
        blocks = [thinking()]
        for _ in range(words.rounds()):
            owed, ids = [], words.calls()
            if words.roll(0.25):
                id = words.id("srvtoolu")
                blocks.append(
                    {"type": "server_tool_use", "id": id, "name": "web_fetch", "input": {}}
                )
                error = {"type": "web_fetch_tool_result_error", "error_code": "unavailable"}
                result = {"type": "web_fetch_tool_result", "tool_use_id": id, "content": error}
                (owed if words.roll(0.5) else blocks).append(result)
            if words.roll(0.03):
                blocks.append({"type": "compaction", "content": words.short()})
            probe = {"type": "tool_use", "name": "probe", "input": {"text": words.text()}}
            blocks += [{**probe, "id": id} for id in ids]
            results = [
                {"type": "tool_result", "tool_use_id": id, "content": words.text()} for id in ids
            ]
            yield (
                [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}],
                True,
            )
            blocks = owed or [thinking()] * interleaves
        yield [{"role": "assistant", "content": [*blocks, {"type": "text", "text": "Dry."}]}], False


def gemini(seed):
    words = Words(seed)
    has_ids = seed % 2

    def signed(part):
        return {**part, "thoughtSignature": base64.b64encode(words.id("sig").encode()).decode()}

    yield {"systemInstruction": {"parts": [{"text": "Be brief."}]}, "contents": []}, False
    while True:
        yield [{"role": "user", "parts": [{"text": words.text()}]}], True
        for _ in range(words.rounds()):
            probes = [{"name": "probe", **({"id": id} if has_ids else {})} for id in words.calls()]
            calls = [{"functionCall": {**it, "args": {"text": words.text()}}} for it in probes]
            thoughts = [{"text": words.short(), "thought": True}] * words.roll(0.5)
            key = words.chance.choice(["output", "rows"])
            results = [
                {"functionResponse": {**it, "response": {key: words.text()}}} for it in probes
            ]
            asked = {"role": "model", "parts": [*thoughts, signed(calls[0]), *calls[1:]]}
            yield [asked, {"role": "user", "parts": results}], True
        yield [{"role": "model", "parts": [signed({"text": words.text()})]}], False


AGENTS = {
    "openai_chat": openai_chat,
    "openai_responses": openai_responses,
    "anthropic": anthropic,
    "gemini": gemini,
}
