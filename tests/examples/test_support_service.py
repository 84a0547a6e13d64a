"""The README's set-up keeps its promises through a long support conversation."""

import json
import random
from itertools import pairwise

import pytest

import haymow
from haymow.formats import openai_chat
from haymow_guest import estimate_tokens
from support.policies import to_guest

pytestmark = pytest.mark.slow

SECRETS = ["ada@example.com", "4111 1111 1111 1111", "sk-proj-" + "Zq8xLm2v" * 6]
TURNS, HUGE_EVERY = 300, 37


def turn(number, chance):
    order = f"ORD-{chance.randrange(10**6):06}"
    record = {"order": order, "contact": chance.choice(SECRETS), "bales": chance.randrange(90)}
    is_huge = number % HUGE_EVERY == HUGE_EVERY - 1
    result = json.dumps([record] * (5000 if is_huge else chance.randint(1, 8)))
    assert not is_huge or len(result) > 300_000
    function = {"name": "find_order", "arguments": json.dumps(record)}
    call = {"id": f"call_{number}", "type": "function", "function": function}
    return [
        {"role": "user", "content": f"Where is {order}? Mine is {chance.choice(SECRETS)}."},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": result},
        {"role": "assistant", "content": f"{order} left the barn this morning."},
    ]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """What was said, what was stored, and each request. It restarts every 100 turns."""
    path, chance = tmp_path_factory.mktemp("support") / "agent.db", random.Random(1)
    policy = haymow.load(["redact", "compact"], env={"MAX_TOKENS": "8000"})
    said, requests = [], []
    for first in range(0, TURNS, 100):
        with haymow.Threads(path, component=policy) as threads:
            thread = threads.open("support-42", create=True)
            for number in range(first, first + 100):
                for message in turn(number, chance):
                    if message["role"] == "assistant":
                        requests.append(openai_chat.encode(thread.messages()))
                    thread.extend(openai_chat.decode(message))
                    said.append(message)
            stored = openai_chat.encode(thread.history())
    return said, stored, requests


def tokens(request):
    return estimate_tokens(to_guest(openai_chat.decode(request)))


def test_the_whole_history_is_kept(service):
    said, stored, _ = service
    assert stored == said


def test_no_secret_reaches_the_model(service):
    sent = json.dumps(service[2])
    assert [secret for secret in SECRETS if secret in sent] == []


def test_every_request_is_within_the_budget(service):
    assert 7000 < max(map(tokens, service[2])) <= 8000


def test_nearly_every_request_extends_the_one_before(service):
    extended = [after[: len(before)] == before for before, after in pairwise(service[2])]
    assert sum(extended) > 0.9 * len(extended)


def test_a_huge_result_evicts_nothing_unless_the_view_was_nearly_full(service):
    huge = [
        (before, after)
        for before, after in pairwise(service[2])
        if "Shortened from" in after[-1]["content"] and tokens(before) < 7000
    ]
    assert len(huge) >= 5
    assert all(after[:-2] == before for before, after in huge)
