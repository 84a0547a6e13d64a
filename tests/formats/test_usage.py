import pytest
from anthropic.types.beta import BetaMessage
from google.genai.types import GenerateContentResponse
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

from haymow import Usage
from haymow.formats import anthropic, gemini, openai_chat, openai_responses

CHAT = {"prompt_tokens": 900, "completion_tokens": 20, "total_tokens": 920}
CLAUDE = {
    "input_tokens": 100,
    "cache_read_input_tokens": 600,
    "cache_creation_input_tokens": 200,
    "output_tokens": 20,
}
RESPONSES = {
    "input_tokens": 900,
    "input_tokens_details": {"cached_tokens": 600},
    "output_tokens": 20,
}
SUMMED = {"input_tokens": 5000, "output_tokens": 20}
SEARCHED = [{"type": "server_tool_use"}, {"type": "web_search_tool_result"}]
TYPES = {anthropic: BetaMessage, openai_chat: ChatCompletion, openai_responses: Response}

COUNTED = [
    (anthropic, {"usage": CLAUDE, "content": [{"type": "tool_use"}]}),
    (
        anthropic,
        {
            "content": SEARCHED,
            "usage": {
                **SUMMED,
                "iterations": [{"type": "message", **CLAUDE}, {"type": "message", **SUMMED}],
            },
        },
    ),
    (openai_chat, {"usage": {**CHAT, "prompt_tokens_details": {"cached_tokens": 600}}}),
    (openai_chat, {"usage": {**CHAT, "prompt_cache_hit_tokens": 600}}),
    (openai_chat, {"usage": {**CHAT, "num_cached_tokens": 600, "prompt_tokens_details": None}}),
    (openai_chat, {"usage": {**CHAT, "cached_tokens": 600.0, "completion_tokens": 5}}),
    (openai_chat, {"timings": {"cache_n": 600, "prompt_n": 300, "predicted_n": 20}}),
    (openai_chat, {"x_groq": {"usage": {**CHAT, "cached_tokens": 600}}}),
    (openai_responses, {"usage": RESPONSES, "output": [{"type": "function_call"}]}),
]
UNCOUNTED = [
    (anthropic, {"usage": SUMMED, "content": SEARCHED}),
    (anthropic, {"usage": {**CLAUDE, "iterations": [{"type": "compaction"}, {"type": "message"}]}}),
    (openai_chat, {"usage": None}),
    (openai_chat, {"usage": {"prompt_tokens": 0, "completion_tokens": 0}}),
    (openai_chat, {"usage": CHAT, "choices": [{"message": {"executed_tools": [{}]}}]}),
    (openai_chat, {"usage": {**CHAT, "server_tool_use_details": {"web_search_requests": 1}}}),
    (openai_responses, {"usage": RESPONSES, "output": [{"type": "web_search_call"}]}),
]


def both_ways(format, body):
    return [format.usage(body), format.usage(TYPES[format].construct(**body))]


@pytest.mark.parametrize(("format", "body"), COUNTED)
def test_input_tokens_is_the_whole_prompt_read_once(format, body):
    assert both_ways(format, {**body, "model": "m"}) == [Usage(900, 600, 20, "m")] * 2


@pytest.mark.parametrize(("format", "body"), UNCOUNTED)
def test_a_response_that_does_not_state_its_prompt_s_size_has_no_usage(format, body):
    assert both_ways(format, body) == [None, None]


GEMINI = {
    "usageMetadata": {
        "promptTokenCount": 900,
        "cachedContentTokenCount": 600,
        "toolUsePromptTokenCount": 4000,
        "candidatesTokenCount": 15,
        "thoughtsTokenCount": 5,
    },
    "modelVersion": "m",
}


def test_geminis_counts_are_read_in_either_spelling():
    response = GenerateContentResponse.model_validate(GEMINI)
    for given in (GEMINI, response, response.model_dump()):
        assert gemini.usage(given) == Usage(900, 600, 20, "m")


def spoiled(value):
    """Yield copies of some JSON, each with one value replaced by nonsense."""
    yield from (None, True, -1, 1.5, float("nan"), float("inf"), 10**400, "9", [], [[]], {})
    if isinstance(value, dict):
        yield from ({**value, key: odd} for key in value for odd in spoiled(value[key]))
    elif isinstance(value, list):
        yield from ([odd, *value[1:]] for odd in spoiled(value[0]))


@pytest.mark.parametrize(("format", "body"), [*COUNTED, *UNCOUNTED, (gemini, GEMINI)])
def test_odd_values_give_sound_counts_or_none(format, body):
    for odd in spoiled({**body, "model": "m"}):
        if usage := format.usage(odd):
            assert 0 <= usage.cached_tokens <= usage.input_tokens <= 5000
            assert type(usage.output_tokens) is int
            assert usage.model in ("m", "9", None)
