from decimal import Decimal

import genai_prices
import pytest
from genai_prices.types import ModelPrice
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from opentelemetry.trace import SpanKind, StatusCode
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.usage import RequestUsage

from haymow.turns import Agent, Turn
from support.scripted import Scripted, at, call

PRICE = {"input_mtok": 1000, "output_mtok": 10_000}


def reply(**usage):
    return ModelResponse([TextPart("Done")], usage=RequestUsage(**usage))


@pytest.fixture
def traced(thread, tracing):
    async def search(turn: Turn) -> str:
        """Look it up."""
        turn.attribute("app.index", "barn")
        turn.measure_all({"usd": Decimal("0.5"), "queries": 1})
        await turn.run("rank", lambda: turn.measure("queries", 2))
        return "A secret"

    answer = reply(input_tokens=200, output_tokens=20)
    answer.provider_response_id, answer.finish_reason = "r2", "stop"
    model = Scripted(ToolCallPart("search", tool_call_id="c1"), answer, settings={"seed": 7})
    prices = {"scripted": PRICE}
    agent = Agent(model, name="bo", tools=[search], prices=prices, tracer_provider=tracing)
    return agent.run_sync(thread, "A secret")


def test_each_operation_is_a_span_inside_the_one_around_it(traced, tracing):
    names = {span.context.span_id: span.name for span in tracing.spans}
    assert [(s.name, s.kind, s.parent and names[s.parent.span_id]) for s in tracing.spans] == [
        ("chat scripted", SpanKind.CLIENT, "invoke_agent bo"),
        ("rank", SpanKind.INTERNAL, "execute_tool search"),
        ("execute_tool search", SpanKind.INTERNAL, "invoke_agent bo"),
        ("chat scripted", SpanKind.CLIENT, "invoke_agent bo"),
        ("invoke_agent bo", SpanKind.INTERNAL, None),
    ]


def test_spans_carry_the_conventions_attributes_their_own_share_and_no_content(traced, tracing):
    _, rank, search, chat, turn = (dict(span.attributes) for span in tracing.spans)
    request = {
        "gen_ai.provider.name": "function",
        "gen_ai.request.model": "scripted",
        "gen_ai.conversation.id": "chat",
    }
    assert rank == {"haymow.measurements.queries": 2}
    assert search == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "search",
        "gen_ai.tool.call.id": "c1",
        "gen_ai.tool.type": "function",
        "gen_ai.tool.description": "Look it up.",
        "app.index": "barn",
        "haymow.measurements.usd": 0.5,
        "haymow.measurements.queries": 1,
    }
    assert chat == request | {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.seed": 7,
        "gen_ai.response.model": "scripted",
        "gen_ai.response.id": "r2",
        "gen_ai.response.finish_reasons": ("stop",),
        "gen_ai.usage.input_tokens": 200,
        "gen_ai.usage.output_tokens": 20,
        "haymow.measurements.input_tokens": 200,
        "haymow.measurements.output_tokens": 20,
        "haymow.measurements.usd": 0.4,
    }
    totals = {"input_tokens": 300, "output_tokens": 30, "usd": pytest.approx(1.1), "queries": 3}
    assert traced.measurements == totals
    assert turn == request | {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": "bo",
        **{f"haymow.totals.{key}": amount for key, amount in totals.items()},
    }
    known = [value for value in vars(gen_ai_attributes).values() if isinstance(value, str)]
    assert {key for key in search | chat | turn if key.startswith("gen_ai")} <= set(known)


def test_a_failed_operation_says_why_and_still_reports_what_was_spent(thread, tracing):
    def divide(by: int) -> float:
        return 1 / by

    model = Scripted([call("mow"), call("divide"), call("divide", by=0)], ConnectionError())
    with pytest.raises(ConnectionError):
        Agent(model, tools=[divide], tracer_provider=tracing).run_sync(thread, "Go")
    _, *failed = tracing.spans
    assert {span.status.status_code for span in failed} == {StatusCode.ERROR}
    assert [span.attributes["error.type"] for span in failed] == [
        *("unknown_tool", "invalid_arguments", "ZeroDivisionError"),
        *("ConnectionError", "ConnectionError"),
    ]
    assert failed[-1].name == "invoke_agent"
    assert failed[-1].attributes["haymow.totals.input_tokens"] == 100


def test_a_known_model_is_priced_from_the_catalogue(thread):
    usage = genai_prices.Usage(input_tokens=100, output_tokens=10)
    usd = float(genai_prices.calc_price(usage, "gpt-4o", provider_id="openai").total_price)
    turn = Agent(Scripted("Done", name="gpt-4o")).run_sync(thread, "Go")
    assert turn.measurements == {"input_tokens": 100, "output_tokens": 10, "usd": usd}
    assert usd > 0


@pytest.mark.parametrize(
    ("prices", "usd"),
    [
        ({"gpt-4o": PRICE}, 0.2),
        ({"gpt-4o": PRICE, "function:gpt-4o": {**PRICE, "cache_read_mtok": 0}}, 0.15),
        ({"gpt-4o": ModelPrice(requests_kcount=Decimal(1))}, 0.001),
    ],
)
def test_your_own_prices_come_before_the_catalogue(thread, prices, usd):
    model = Scripted(reply(input_tokens=100, cache_read_tokens=50, output_tokens=10), name="gpt-4o")
    assert Agent(model, prices=prices).run_sync(thread, "Go").measurements["usd"] == usd


@pytest.mark.parametrize(
    ("name", "response"), [("homemade", "Done"), ("gpt-4o", reply(unmeasured_requests=1))]
)
def test_a_call_with_no_price_or_no_usage_is_counted_and_never_free(thread, name, response):
    measured = Agent(Scripted(response, name=name)).run_sync(thread, "Go").measurements
    assert (measured["unpriced_calls"], "usd" in measured) == (1, False)


@pytest.mark.parametrize(
    "price", [3, {"input": 3, "output": 15}, {"input_mtok": 3}, {**PRICE, "input_mtok": -1}]
)
def test_a_price_that_would_undercount_is_refused(price):
    with pytest.raises(ValueError, match="The price of 'mine' cannot be"):
        Agent(Scripted(), prices={"mine": price})


@pytest.mark.parametrize("amount", [float("nan"), "1", None])
def test_a_bad_amount_adds_none_of_its_batch(thread, amount):
    async def measure(turn, call_next):
        with pytest.raises((TypeError, ValueError), match="'bad'"):
            turn.measure_all({"good": 1, "bad": amount})
        assert turn.measurements == {}
        await call_next(turn)

    Agent(Scripted("Done"), middleware=[at("turn", measure)]).run_sync(thread, "Go")
