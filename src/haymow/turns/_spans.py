"""The span of each kind of operation, under OpenTelemetry's GenAI conventions."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model

from haymow.messages import ToolCall

# These map pydantic-ai's names of providers to OpenTelemetry's, where the two differ.
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "google": "gcp.gemini",
    "google-cloud": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
_USAGE = {
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
}


class Plan(NamedTuple):
    """What is known of a span before it starts, which is all that a sampler sees."""

    name: str
    attributes: Mapping[str, Any] = {}
    kind: SpanKind = SpanKind.INTERNAL


def for_turn(agent: str | None, model: Model, thread_id: str) -> Plan:
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": agent,
        **_request(model, thread_id),
    }
    return Plan(f"invoke_agent {agent}" if agent else "invoke_agent", attributes)


def for_generate(model: Model, thread_id: str, *, stream: bool) -> Plan:
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.stream": stream or None,
        **_request(model, thread_id),
    }
    with suppress(ValueError):
        url = urlsplit(model.base_url or "")
        port = url.port or {"https": 443, "http": 80}.get(url.scheme)
        attributes |= {"server.address": url.hostname, "server.port": port}
    settings: Mapping[str, Any] = model.settings or {}
    for name in ("max_tokens", "temperature", "top_p", "seed"):
        attributes[f"gen_ai.request.{name}"] = settings.get(name)
    return Plan(f"chat {model.model_name}", attributes, SpanKind.CLIENT)


def for_tool(call: ToolCall, description: str | None) -> Plan:
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call.name,
        "gen_ai.tool.call.id": call.id,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.description": description or None,
    }
    return Plan(f"execute_tool {call.name}", attributes)


def _request(model: Model, thread_id: str) -> dict[str, Any]:
    return {
        "gen_ai.provider.name": _PROVIDERS.get(model.system, model.system),
        "gen_ai.request.model": model.model_name,
        "gen_ai.conversation.id": thread_id,
    }


@contextmanager
def opened(tracer: Tracer, plan: Plan) -> Iterator[Span]:
    with tracer.start_as_current_span(
        plan.name, kind=plan.kind, attributes=_known(plan.attributes), set_status_on_exception=False
    ) as span:
        try:
            yield span
        except BaseException as error:  # A timeout reaches the operations inside as a cancellation.
            fail(span, type(error).__name__)
            raise


def fail(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)


def report_response(span: Span, response: ModelResponse) -> None:
    attributes = {
        "gen_ai.response.model": response.model_name,
        "gen_ai.response.id": response.provider_response_id,
        "gen_ai.response.finish_reasons": response.finish_reason and [response.finish_reason],
    }
    span.set_attributes(_known(attributes))


def report_share(span: Span, share: Mapping[str, float], *, is_model_call: bool) -> None:
    for key, amount in share.items():
        span.set_attribute(f"haymow.measurements.{key}", amount)
        # Only a model call's span reports usage, since backends sum it over a trace's spans.
        if is_model_call and key in _USAGE:
            span.set_attribute(_USAGE[key], amount)


def report_totals(span: Span, totals: Mapping[str, float]) -> None:
    span.set_attributes({f"haymow.totals.{key}": amount for key, amount in totals.items()})


def _known(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in attributes.items() if value is not None}
