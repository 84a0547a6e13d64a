"""Whatever wrote a thread, and wherever a policy cut it, each framework gets paired calls."""

import asyncio
import json

import httpx2
import pytest
from openai import AsyncOpenAI
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelMessagesTypeAdapter
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from haymow import Message, Role, Text, ToolCall, ToolResult
from haymow._frameworks import autogen, langchain, pydantic_ai
from support.corpus import CASES, FORMATS
from support.frameworks import AutoGen, LangChain, PydanticAI, assert_paired
from support.providers import check_request

pytestmark = pytest.mark.filterwarnings("ignore::haymow.formats.FormatWarning")


def to_pydantic_ai(messages):
    return ModelMessagesTypeAdapter.dump_python(pydantic_ai.encode(messages), mode="json")


def to_langchain(messages):
    return [message.model_dump() for message in langchain.encode(messages)]


def to_autogen(messages):
    return [message.model_dump() for message in autogen.encode(messages)]


@pytest.mark.parametrize(
    ("encode", "framework"),
    [(to_pydantic_ai, PydanticAI()), (to_langchain, LangChain()), (to_autogen, AutoGen())],
    ids=["pydantic-ai", "langchain", "autogen"],
)
def test_every_formats_transcripts_become_a_request_that_keeps_the_users_words(encode, framework):
    for name, (format, data) in CASES.items():
        messages = FORMATS[format].decode(data)
        for gone in range(len(messages) + 1):
            view = [*messages[:gone], *messages[gone + 1 :], Message.user("Well?")]
            request = encode(view)
            outline = framework.outline([None, *request])
            assert_paired(outline)
            calls = [line for line in outline if line.startswith("call ")]
            assert len(set(calls)) == len(calls), name
            asked = (p for m in view if m.role is Role.USER for p in m.content)
            for text in (part.text for part in asked if isinstance(part, Text)):
                assert json.dumps(text)[1:-1] in json.dumps(request), name


@pytest.mark.parametrize("stated", ["", "mail.send"])
def test_a_strangers_result_has_the_name_that_its_call_is_sent_under(stated):
    call, result = ToolCall(id="c1", name="mail.send"), ToolResult(call_id="c1", name=stated)
    asked, answered = to_langchain([Message.assistant(call), Message.tool(result)])
    assert asked["tool_calls"][0]["name"] == answered["name"] == "mail_send"


def test_every_formats_transcripts_become_a_valid_request_through_pydantic_ais_openai_model():
    sent = []

    def serve(request):
        sent.append(json.loads(request.content)["messages"])
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant"}}
        choice["message"]["content"] = "Done."
        body = {"id": "1", "object": "chat.completion", "created": 1, "model": "m"}
        return httpx2.Response(200, json=body | {"choices": [choice]})

    async def main():
        http = httpx2.AsyncClient(transport=httpx2.MockTransport(serve))
        async with AsyncOpenAI(api_key="unused", http_client=http) as client:
            model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(openai_client=client))
            for format, data in CASES.values():
                view = [*FORMATS[format].decode(data), Message.user("Well?")]
                # pydantic-ai would download what a link names.
                if not any('"type":"link"' in message.model_dump_json() for message in view):
                    await model_request(model, pydantic_ai.encode(view))

    asyncio.run(main())
    assert len(sent) > len(CASES) / 2
    for request in sent:
        check_request["openai_chat"](request)
