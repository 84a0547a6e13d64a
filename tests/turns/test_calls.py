"""All that a turn sends passes through the component."""

import json

import pytest
from pydantic import BaseModel

import haymow
from haymow import Message
from haymow.turns import Agent
from haymow.workspaces import Workspace
from support.frameworks import ADDRESS, pydantic_ai_model


@pytest.fixture
def threads():
    component = haymow.load(["redact", "in-memory"], sandbox=False)
    with haymow.Threads(":memory:", component=component) as threads:
        yield threads


@pytest.mark.parametrize("kind", ["turn", "generate"])
def test_what_middleware_adds_is_filtered(thread, kind):
    async def add(turn, call_next):
        if turn.step.kind == kind:
            turn.messages = [*turn.messages, Message.user(ADDRESS)]
        await call_next(turn)

    requests = []
    Agent(pydantic_ai_model(["Hi."], requests), middleware=[add]).run_sync(thread, "Hello")
    assert "[email-" in json.dumps(requests)
    assert ADDRESS not in json.dumps(requests)


def test_an_instances_memory_is_filtered(threads):
    class Nothing(BaseModel):
        pass

    class Memory(BaseModel):
        owner: str = ADDRESS

    requests, instance = [], Workspace(type="w", schema=Nothing, memory=Memory).open(threads, {})
    Agent(pydantic_ai_model(["Hi."], requests)).run_sync(instance, "Hello")
    assert "<owner>[email-" in json.dumps(requests)


def test_a_message_that_lands_during_the_last_call_is_answered(thread):
    def script():
        thread.push(Message.user("No, straw."))
        yield from ("Hay it is.", "Straw it is.")

    Agent(pydantic_ai_model(script(), [])).run_sync(thread, "Hay.")
    assert [message.text for message in thread.history()] == ["Hay.", "No, straw.", "Straw it is."]
