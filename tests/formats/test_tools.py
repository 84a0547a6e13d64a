import warnings

import pytest
from anthropic.types.beta import BetaToolUnionParam
from openai import NOT_GIVEN
from openai.types.chat import ChatCompletionToolUnionParam
from openai.types.responses import FunctionTool, ToolParam

from haymow import MessageError, Tool
from haymow.formats import FormatWarning, anthropic, gemini, openai_chat, openai_responses
from support.sdk_types import samples

DEFINITIONS = {
    anthropic: BetaToolUnionParam,
    openai_chat: ChatCompletionToolUnionParam,
    openai_responses: ToolParam,
}
SCHEMA = {"type": "object", "properties": {"field": {"type": "string"}}, "required": ["field"]}
MOW = Tool(name="mow", description="Mow a field.", input_schema=SCHEMA)
BODY = {"name": "mow", "description": "Mow a field."}
WRITTEN = {
    gemini: {"functionDeclarations": [{**BODY, "parametersJsonSchema": SCHEMA}]},
    anthropic: {**BODY, "input_schema": SCHEMA},
    openai_chat: {"type": "function", "function": {**BODY, "parameters": SCHEMA}},
    openai_responses: {"type": "function", **BODY, "parameters": SCHEMA, "strict": False},
}
every_format = pytest.mark.parametrize("format", WRITTEN, ids=lambda module: module.__name__)


def as_sent(format, tool):
    (read,) = format.decode_tools(format.encode_tools([tool]))
    return read


@pytest.mark.parametrize("format", DEFINITIONS, ids=lambda module: module.__name__)
def test_every_definition_that_an_sdk_describes_comes_back_exactly(format):
    definitions = samples(DEFINITIONS[format])
    stored = [tool.model_dump_json() for tool in format.decode_tools(definitions)]
    assert len(stored) >= 10
    with warnings.catch_warnings(action="error"):
        assert format.encode_tools(map(Tool.model_validate_json, stored)) == definitions


@every_format
def test_a_plain_function_needs_nothing_in_extra(format):
    assert format.encode_tools([MOW]) == [WRITTEN[format]]
    assert format.decode_tools([WRITTEN[format]]) == [MOW]


@pytest.mark.parametrize(
    "definition",
    [
        {"function": {"name": "mow"}},
        {"type": "function", "function": {"name": "a.b", "description": "", "parameters": {}}},
        {"type": "function", "function": {"name": "mow", "parameters": None, "$new": 1}},
        {"type": "function", "function": {"name": "mow", "parameters": {"anyOf": [SCHEMA]}}},
        {**WRITTEN[openai_chat], "cache_control": {"type": "ephemeral"}},
        {"type": "openrouter:web_search", "parameters": {}},
    ],
)
def test_what_a_server_that_copies_the_api_takes_comes_back_exactly(definition):
    assert openai_chat.encode_tools(openai_chat.decode_tools([definition])) == [definition]


def test_an_sdk_s_objects_are_read_and_not_given_means_no_tools():
    assert openai_responses.decode_tools([FunctionTool(**WRITTEN[openai_responses])]) == [MOW]
    assert openai_responses.decode_tools(NOT_GIVEN) == openai_responses.decode_tools(None) == []


def test_a_description_that_a_filter_changed_is_the_one_that_is_sent():
    (tool,) = anthropic.decode_tools([{**WRITTEN[anthropic], "strict": True}])
    changed = tool.model_copy(update={"description": "Mow."})
    assert anthropic.encode_tools([changed]) == [
        {"name": "mow", "description": "Mow.", "input_schema": SCHEMA, "strict": True}
    ]


@every_format
def test_a_tool_with_no_schema_takes_an_empty_object(format):
    assert as_sent(format, Tool(name="rest")).input_schema == {"type": "object", "properties": {}}


@every_format
def test_a_name_that_a_provider_refuses_is_replaced(format):
    with pytest.warns(FormatWarning, match="renamed the tool 'farm/mow' to 'farm_mow'"):
        assert as_sent(format, Tool(name="farm/mow")).name == "farm_mow"
    with pytest.raises(MessageError, match="would both be sent as 'farm_mow'"):
        format.encode_tools([Tool(name="farm/mow"), Tool(name="farm_mow")])


@every_format
def test_a_union_at_the_top_of_a_schema_becomes_one_object(format):
    by_number = {"properties": {"field": {"type": "integer"}}}
    union = {"anyOf": [{"$ref": "#/$defs/named"}, by_number], "$defs": {"named": SCHEMA}}
    with pytest.warns(FormatWarning, match="merged the anyOf"):
        schema = as_sent(format, Tool(name="mow", input_schema=union)).input_schema
    assert "anyOf" not in schema
    assert schema["properties"] == {"field": {"anyOf": [{"type": "string"}, {"type": "integer"}]}}


def test_another_provider_s_hosted_tool_and_fields_are_left_out_with_a_warning():
    search = {"type": "web_search_20250305", "name": "web_search"}
    tools = anthropic.decode_tools([search, {**WRITTEN[anthropic], "defer_loading": True}])
    with pytest.warns(FormatWarning) as caught:
        assert openai_chat.encode_tools(tools) == [WRITTEN[openai_chat]]
    assert [str(warning.message) for warning in caught] == [
        "Encoding for openai_chat left out anthropic's own tool web_search.",
        "Encoding for openai_chat left out anthropic's field defer_loading.",
    ]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"tools": []}, 'Pass a request\'s "tools"'),
        ("mow", "must be a list, not a string"),
        ([3], r"tools\[0\]: a tool must be an object"),
        ([{"description": "Mow."}], r'tools\[0\]: "name" is missing'),
        ([{"name": "mow", "input_schema": "{}"}], '"input_schema" must be an object'),
        ([{"name": "mow", "input_schema": {"type": int}}], "not JSON"),
    ],
)
def test_a_bad_definition_is_refused_with_its_place_and_cause(data, cause):
    with pytest.raises(MessageError, match=cause):
        anthropic.decode_tools(data)


@every_format
def test_a_provider_s_definition_is_not_taken_for_a_tool(format):
    with pytest.raises(MessageError, match=r"tools\[0\] must be a haymow.Tool.*decode_tools"):
        format.encode_tools([WRITTEN[format]])
