"""The quirks of each provider and framework, as data, by its key in a message's `extra`.

A provider is a row here and a module in `haymow.formats`. The row has what other code must know
about its messages: the repairs that all formats share, the command line, `compare`, the adapters
and the guest SDK.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Quirks:
    """The defaults describe a provider that demands nothing unusual."""

    module: str | None = None
    """Its module in `haymow.formats`, which is also its name on the command line."""
    is_framework: bool = False
    """A framework may send to any provider, so calls that it did not make must suit them all."""

    # What it demands of tool calls and their results.
    has_ids: bool = True
    """Its JSON has a field for a call's id."""
    id_pattern: str = r"(?s).+"
    unique_in: Literal["round", "request"] | None = None
    """Where no two calls may share an id."""
    signed_id_infix: str | None = None
    """A gateway puts a signature into an id after this text, so such an id is never replaced."""
    plain_names: bool = True
    """A tool's name may hold only letters, digits, `_` and `-`."""
    adjacent: bool = True
    """Results come directly after their calls."""
    ordered: bool = False
    """Results come in the order of their calls, because no id need tie them together."""
    echoed_fields: tuple[str, ...] = ()
    """If a call has one of these fields, its result must have the same."""
    interim_status: str | None = None
    """A result with this `status` leaves its call open for another result."""
    async_field: str | None = None
    """If this field of a call is true, the conversation may go on without its result."""

    # Tools that the provider runs itself. Their calls and results are `Opaque` parts.
    hosted_calls: Mapping[str, str] = field(default_factory=dict)
    """For each type of call, the field that holds its id."""
    hosted_results: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each type of result, the fields that may name its call. `*` matches any start."""
    hosted_id_prefixes: tuple[str, ...] = ("",)
    """Calls and results of these types pair up only if their id starts with one of these."""

    # Replies and reasoning.
    splits_replies: bool = False
    """One reply of the model is several messages, one for each item."""
    needs_reasoning: bool = False
    """It refuses an item that has lost the reasoning item which led to it."""
    binds_thinking: bool = False
    """Its reasoning is signed over all that came before, and is refused once that has changed."""
    thinking_blocks: tuple[str, ...] = ()
    """The types of block that hold such thinking, under whichever key of `extra` they appear."""
    thinking_fields: tuple[str, ...] = ()
    """The fields of a message in which a gateway passes such thinking on."""

    # The fields that another format reports as lost.
    sent_fields: tuple[str, ...] | None = None
    """Those that reach a model. With None, all do."""
    nested_fields: tuple[str, ...] = ()
    """Objects whose own fields are reported, such as the `detail` in an `image_url`."""

    # How a framework recognises a message that it has sent before.
    id_field: str | None = None
    """The field that holds the framework's id for a message."""
    origin_fields: tuple[str, ...] = ()
    """The fields that, with its role, identify a message which has no id."""


_RESPONSES_TOOLS = (
    *("clock_call", "local_shell_call", "multi_agent_call", "program"),
    *("video_metadata_call", "video_read_call"),
)
# A framework's other fields are its own records, such as usage and timestamps.
_PASSED_ON = ("name", "cache_control", "citations", "annotations", "detail", "vendor_metadata")

QUIRKS = {
    "anthropic": Quirks(
        module="anthropic",
        id_pattern=r"[a-zA-Z0-9_-]+",
        unique_in="request",
        echoed_fields=("toolset_name",),
        interim_status="running",
        hosted_calls={"server_tool_use": "id", "mcp_tool_use": "id"},
        hosted_results={"*_result": ("tool_use_id",)},
        binds_thinking=True,
        thinking_blocks=("thinking", "redacted_thinking"),
        nested_fields=("source",),
    ),
    "gemini": Quirks(
        module="gemini",
        id_pattern=r"(?s).*",
        unique_in="round",
        plain_names=False,  # It also takes dots and colons, so its module checks names itself.
        ordered=True,
        nested_fields=(
            *("functionCall", "functionResponse", "inlineData", "fileData"),
            *("function_call", "function_response", "inline_data", "file_data"),
        ),
    ),
    # `extra["hayride"]` is for the WIT value itself. This key is for how its JSON was spelled.
    "hayride_json": Quirks(
        module="hayride", has_ids=False, id_pattern=r"(?s).*", plain_names=False, ordered=True
    ),
    "openai_chat": Quirks(
        module="openai_chat",
        id_pattern=r"(?s).{1,40}",
        unique_in="round",
        signed_id_infix="__thought__",  # LiteLLM's, for Gemini
        thinking_fields=("thinking_blocks", "reasoning_details"),  # LiteLLM's and OpenRouter's
        nested_fields=("image_url", "file", "function"),
    ),
    "openai_responses": Quirks(
        module="openai_responses",
        id_pattern=r"(?s).{1,64}",
        unique_in="round",
        adjacent=False,
        echoed_fields=("caller",),
        async_field="async",
        hosted_calls={
            **dict.fromkeys((*_RESPONSES_TOOLS, "tool_search_call"), "call_id"),
            "mcp_approval_request": "id",
        },
        hosted_results={
            **{f"{call}_output": ("call_id",) for call in _RESPONSES_TOOLS},
            "local_shell_call_output": ("call_id", "id"),
            "tool_search_output": ("call_id",),
            "mcp_approval_response": ("approval_request_id",),
        },
        splits_replies=True,
        needs_reasoning=True,
    ),
    "autogen": Quirks(is_framework=True, plain_names=False, sent_fields=()),
    "langchain": Quirks(
        is_framework=True,
        plain_names=False,
        hosted_calls={"server_tool_call": "id"},
        hosted_results={"server_tool_result": ("tool_call_id",)},
        # These blocks are LangChain's translation, which keeps the ids paired only for Claude.
        hosted_id_prefixes=("srvtoolu_", "mcptoolu_"),
        thinking_blocks=("reasoning_content",),  # Claude's thinking, through Bedrock
        sent_fields=_PASSED_ON,
        id_field="id",
    ),
    "pydantic_ai": Quirks(
        is_framework=True,
        plain_names=False,
        hosted_calls={"builtin-tool-call": "tool_call_id"},
        hosted_results={"builtin-tool-return": ("tool_call_id",)},
        sent_fields=_PASSED_ON,
        origin_fields=("run_id", "timestamp"),
    ),
}
_ORDINARY = Quirks()


def quirks_of(key: str) -> Quirks:
    """Return the row for a key of `extra`. Any other key, such as a user's, gets the defaults."""
    return QUIRKS.get(key, _ORDINARY)
