import json

import anthropic
import httpx2
import openai
import pytest
from google.genai import errors as google
from langchain_core.exceptions import ContextOverflowError
from pydantic_ai.exceptions import ModelHTTPError

from haymow.formats import is_too_long

WINDOW = "This model's maximum context length is 8192 tokens"


def said(message, **fields):
    return {"error": {"message": message, **fields}}


REFUSALS = {
    "OpenAI": said("Too much.", code="context_length_exceeded"),
    "Responses": said("Your input exceeds the context window of this model."),
    "Anthropic": said("prompt is too long: 210000 tokens > 200000 maximum"),
    "Anthropic, with the reply": said(
        "input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000"
    ),
    "Anthropic, in bytes": said("Too large.", type="request_too_large"),
    "Gemini": said("The input token count (9) exceeds the maximum number of tokens allowed (8)."),
    "Bedrock": {"message": "Input is too long for requested model."},
    "llama.cpp": said("request (9000 tokens) exceeds the available context size (4096 tokens)"),
    "vLLM": said(
        f"'max_tokens' is too large: 500. {WINDOW} and your request has 8000 input tokens"
    ),
    "Mistral": {"message": "Prompt is too large for model with 32768 maximum context length"},
    "Groq": said("Please reduce the length of the messages or completion."),
    "xAI": {"error": "This model's maximum prompt length is 131072 but the request contains more."},
    "OpenRouter": said(
        "Provider returned error", metadata={"raw": json.dumps(said("prompt is too long"))}
    ),
}
OTHERS = {
    "a rate limit": said("Request too large on tokens per minute", code="rate_limit_exceeded"),
    "throttling": {"message": "Too many tokens, please wait before trying again."},
    "max_tokens": said("max_tokens: 90000 > 64000, which is the maximum allowed"),
    "max_tokens at vLLM": said(f"'max_tokens' is too large: 9000. {WINDOW}"),
    "max_tokens at OpenAI": said(
        f"{WINDOW}. You requested 9020 tokens (20 in the messages, 9000 in the completion).",
        code="context_length_exceeded",
    ),
    "one long field": said("Invalid 'user': string too long.", code="string_above_max_length"),
    "a quotation": said("Bad call.", failed_generation="The prompt is too long."),
}


def raised_by(sdk, status, body):
    transport = httpx2.MockTransport(lambda _request: httpx2.Response(status, json=body))
    options = {"api_key": "dummy", "base_url": "http://127.0.0.1", "max_retries": 0}
    client = openai.OpenAI if sdk is openai else anthropic.Anthropic
    with httpx2.Client(transport=transport) as http, pytest.raises(sdk.APIStatusError) as caught:
        client(http_client=http, **options).post("/", cast_to=object)
    return caught.value


def every_form(body, status=400):
    wrapped = RuntimeError("The run failed.")
    wrapped.__cause__ = raised_by(openai, status, body)
    response = httpx2.Response(
        status, json=body, request=httpx2.Request("POST", "http://127.0.0.1")
    )
    return [
        *(
            body,
            json.dumps(body),
            json.dumps(body).encode(),
            wrapped,
            ExceptionGroup("", [wrapped]),
        ),
        *(raised_by(sdk, status, body) for sdk in (openai, anthropic)),
        google.ClientError(status, body),
        ModelHTTPError(status, "m", body),
        httpx2.HTTPStatusError("Refused.", request=response.request, response=response),
    ]


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refusal_for_size_is_recognised_in_every_form(name):
    assert [form for form in every_form(REFUSALS[name]) if not is_too_long(form)] == []


@pytest.mark.parametrize("name", OTHERS)
def test_an_error_that_a_shorter_prompt_would_not_cure_is_not(name):
    assert list(filter(is_too_long, every_form(OTHERS[name]))) == []


def test_the_status_413_is_enough_unless_it_is_a_rate_limit():
    assert is_too_long(raised_by(anthropic, 413, {}))
    assert is_too_long(b"<html><h1>413 Request Entity Too Large</h1></html>")
    assert not is_too_long(raised_by(openai, 413, OTHERS["a rate limit"]))
    assert not is_too_long(raised_by(openai, 429, REFUSALS["Groq"]))


def test_a_framework_s_own_exception_is_enough():
    assert is_too_long(ContextOverflowError("No room."))


def test_anything_else_is_not_a_refusal():
    circular = ValueError("Again.")
    circular.__cause__ = circular
    assert not any(map(is_too_long, [None, 3, b"\xff", "[" * 100_000, "9" * 5000, {}, circular]))
