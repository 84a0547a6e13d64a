"""`estimate_tokens`, held to o200k's counts and to what providers charge for."""

import base64
import io
import json
import zlib

import pytest
from PIL import Image

from haymow.formats import anthropic, openai_responses
from haymow_guest import (
    Blob,
    Link,
    Message,
    Opaque,
    Resource,
    Tool,
    ToolCall,
    ToolResult,
    Tools,
    estimate_tokens,
)
from support.token_samples import O200K, SAMPLES


def cost(part):
    return estimate_tokens(Message.user(part)) - 4


def encoded(data):
    return base64.b64encode(data).decode()


@pytest.mark.parametrize("kind", SAMPLES)
def test_the_estimate_is_at_most_5_percent_below_o200k_and_25_above(kind):
    assert 0.95 <= estimate_tokens(SAMPLES[kind]) / O200K[kind] <= 1.25


@pytest.mark.parametrize("times", [60, 30_000])
@pytest.mark.parametrize(
    ("sentence", "o200k"),
    [
        ("你好世界", 2),
        ("干草在太阳下晒着。", 8),
        ("請問這個產品的保固期限是多久。", 12),
        ("ありがとうございます。よろしくお願いします。", 5),
        ("吾輩は猫である。名前はまだ無い。", 14),
        ("주문한 상품이 아직 도착하지 않았습니다. ", 11),
        ("用git和npm装react。", 7),
    ],
)
def test_one_cjk_sentence_repeated_is_within_the_bounds(sentence, o200k, times):
    assert 0.95 <= estimate_tokens(sentence * times) / (o200k * times) <= 1.25


def test_a_text_that_is_only_sampled_counts_as_its_pieces_do():
    pieces = [text * (200_000 // len(text)) for text in SAMPLES.values()]
    whole = estimate_tokens("".join(pieces))
    assert whole == pytest.approx(sum(map(estimate_tokens, pieces)), rel=0.02)


@pytest.mark.parametrize("text", ["a", " ", "\0", "\ud800", "\U0010ffff", "é"], ids=ascii)
def test_any_character_costs_something(text):
    assert estimate_tokens("") == 0 < estimate_tokens(text) < estimate_tokens(text * 1000)


def test_a_message_adds_four_and_several_add_up():
    text = SAMPLES["English"]
    assert estimate_tokens([Message.user(text)] * 2) == 2 * (estimate_tokens(text) + 4)


def test_json_is_within_the_bounds_as_arguments_and_as_a_result():
    text = SAMPLES["JSON"]
    structured = {"rows": json.loads(text)}
    for part in (
        ToolCall(name="save", arguments=text),
        ToolResult(structured=structured),
        ToolResult(content=text, structured=structured),
    ):
        assert 0.95 <= cost(part) / O200K["JSON"] <= 1.25


@pytest.mark.parametrize(
    "part",
    [
        Blob(data=bytes(1 << 20), mime_type="image/png"),
        Blob(data=bytes(1 << 20)),
        Link(uri="data:image/png;base64," + "A" * 100_000),
        ToolResult(content=Blob(data=b"GIF89a", mime_type="image/gif")),
        Link(uri="https://a.example/b", mime_type="application/pdf"),
        Link(uri="https://a.example/b", extra={"openai_responses": {"type": "input_file"}}),
        Opaque(extra={"openai_responses": {"type": "input_image", "file_id": "f"}}),
    ],
    ids=lambda part: repr(part)[:40],
)
def test_an_image_or_a_file_that_is_not_at_hand_has_a_fixed_price(part):
    assert cost(part) == 1000


def picture(size, format, mode="RGB", **options):
    file = io.BytesIO()
    Image.new(mode, size).save(file, format, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("PNG", {}),
        ("GIF", {}),
        ("JPEG", {}),
        ("JPEG", {"progressive": True, "exif": b"Exif\0\0" + picture((9, 9), "JPEG") * 70}),
        ("WEBP", {}),
        ("WEBP", {"lossless": True}),
        ("WEBP", {"mode": "RGBA"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "+".join(value),
)
def test_an_image_costs_by_its_pixels_wherever_it_is(format, options):
    data = picture((700, 421), format, **options)
    for part in (
        Blob(data=data),
        Resource(data=data, mime_type="image/png"),
        Link(uri=f"data:image/png;base64,{encoded(data)}"),
        ToolResult(content=Blob(data=data, mime_type="image/png")),
        Opaque(extra={"x": {"type": "image", "data": base64.urlsafe_b64encode(data).decode()}}),
    ):
        assert cost(part) == pytest.approx(25 * 16, abs=10)


@pytest.mark.parametrize(
    ("size", "tokens"),
    [((16, 16), 85), ((2560, 1440), 4784), ((4032, 3024), 4784), ((5152, 280), 92 * 5)],
)
def test_a_large_image_is_scaled_down_and_a_small_one_has_a_least_price(size, tokens):
    assert cost(Blob(data=picture(size, "PNG", mode="1"))) == tokens


@pytest.mark.parametrize("format", ["PNG", "GIF", "JPEG", "WEBP"])
def test_an_image_that_is_cut_short_costs_its_true_price_or_the_fixed_one(format):
    data = picture((700, 421), format)
    uri = f"data:image/png;base64,{encoded(data)}"
    blobs = [Blob(data=data[:end], mime_type="image/png") for end in range(200)]
    assert set(map(cost, blobs)) == {400, 1000}
    assert {cost(Link(uri=uri[:end], mime_type="image/png")) for end in range(22, 300)} == {
        400,
        1000,
    }


def test_a_tool_that_is_loaded_on_demand_costs_only_its_name():
    tool = Tool(name="mow", description=SAMPLES["log"], extra={"x": {"defer_loading": True}})
    assert cost(Tools(tools=[tool])) == estimate_tokens("mow")


def test_a_text_file_costs_what_its_text_does():
    text = SAMPLES["log"] * 10
    data = text.encode()
    for part in (
        Blob(data=data, mime_type="text/plain; charset=utf-8"),
        Blob(data=data),
        Resource(data=data, mime_type="application/x-ndjson"),
        Link(uri=f"data:text/csv;base64,{encoded(data)}"),
        Opaque(extra={"x": {"source": {"data": encoded(data)}}}),
    ):
        assert cost(part) == pytest.approx(estimate_tokens(text), abs=10)


def test_a_pdf_costs_by_its_pages_even_if_they_are_compressed():
    pages = b"<</Type /Pages /Count 80>>" + b"<</Type/Page/Parent 1 0 R>>" * 80
    packed = b"<</Type/ObjStm/Filter/FlateDecode>>stream\n" + zlib.compress(pages) + b"\nendstream"
    for body in (pages, packed):
        assert cost(Blob(data=b"%PDF-1.5\n" + body)) == 80 * 2000
    assert cost(Blob(data=b"%PDF-1.5\n/ObjStm stream\ndamaged endstream")) == 2000


def test_encrypted_reasoning_counts_by_its_length_and_only_once():
    secret = encoded(bytes(range(256)) * 60)
    blocks = [
        {"type": "thinking", "thinking": "A summary. " * 100, "signature": secret},
        {"type": "redacted_thinking", "data": secret},
    ]
    messages = [
        *openai_responses.decode(
            [{"type": "reasoning", "id": "r", "summary": [], "encrypted_content": secret}]
        ),
        *(anthropic.decode([{"role": "assistant", "content": [block]}])[0] for block in blocks),
    ]
    assert [estimate_tokens(Message.from_json(it.model_dump_json())) for it in messages] == [
        3844
    ] * 3
