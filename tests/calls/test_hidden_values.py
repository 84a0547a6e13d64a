"""The model sees placeholders. Tools and people get the real values."""

import asyncio
import json
import re

import pytest
from hypothesis import given, settings, strategies as st

import haymow
import haymow_guest as guest
from _haymow_wire import placeholders
from haymow import Message, Opaque, Reasoning, Tool, ToolCall, ToolResult, WithheldError

STACK = ["redact", "compact"]
ADA, CARD = "Ada@Example.com", "4111 1111 1111 1111"
PASSWORD = "madeUp1" + "Xy9Zq7w3LmT4"
NAME = re.compile(r"\[[a-z]+-[0-9a-f]{12}\]")


def shown(conversation, *messages, **options):
    conversation.extend(Message.user(it) if isinstance(it, str) else it for it in messages)
    call = conversation.call(**options)
    return call, NAME.findall(repr(call.messages))


def calling(tool, **arguments):
    return Message.assistant(ToolCall(id="c", name=tool, arguments=arguments))


def test_a_tool_and_the_user_get_the_address_and_the_model_its_own_words(start):
    conversation = start(STACK)
    call, [ada] = shown(conversation, f"I am {ADA}.")
    thinking = Reasoning(text=f"Find {ada}.", extra={"anthropic": {"signature": "c2ln"}})
    asked = ToolCall(id="c", name="find", arguments=f'{{ "to" : "{ada}s", "cc": "me@shop.org" }}')
    written = Message.assistant(thinking, f"Looking {ada} up.", asked)
    [reply] = call.finish(written)
    assert reply.content[0] == thinking
    assert reply.text == f"Looking {ADA} up."
    assert reply.calls[0].arguments == f'{{ "to" : "{ADA}s", "cc": "me@shop.org" }}'
    assert conversation.call().messages == [*call.messages, written]


def test_a_card_goes_only_to_the_tools_that_reveal_names(start):
    conversation = start(STACK, reveal={"charge": ["card"]})
    call, [card] = shown(conversation, f"Pay with {CARD}.")
    for spelling in (card, card[1:-1], f"x{card}y"):
        with pytest.raises(WithheldError, match=r'mail .* card, .* reveal={"mail": \["card"\]}'):
            call.finish(calling("mail", body={"lines": [spelling]}))
    assert len(conversation.messages()) == 1
    assert call.revealed(Message.assistant(card))[0].text == card
    assert call.finish(calling("charge", number=card))[0].calls[0].args == {"number": CARD}


def test_an_escape_or_a_providers_own_kind_of_call_does_not_get_round_reveal(start):
    call, [card] = shown(start(STACK, reveal={"shell": ["card"]}), f"Pay with {CARD}.")
    escaped = '{"to": "\\u005b' + card[1:].replace("-", "\\u002d") + '"}'
    item = {"type": "local_shell_call", "call_id": "c", "action": {"command": ["echo", card]}}
    for part in (
        ToolCall(name="mail", arguments=escaped),
        Opaque(extra={"openai_responses": item}),
    ):
        with pytest.raises(WithheldError):
            call.finish(Message.assistant(part))
    allowed = Opaque(extra={"openai_responses": item | {"type": "shell_call"}})
    assert CARD in repr(call.finish(Message.assistant(allowed)))


@pytest.mark.parametrize("name", ["[email-0123456789ab]", "[email-3f9a1c2b]", "[secret-1]"])
def test_a_placeholder_for_nothing_is_refused_unless_someone_else_wrote_it(start, name):
    conversation = start(STACK)
    call, _ = shown(conversation, f"I am {ADA}.", Message.assistant(f"Noted {name}."), "Mail me.")
    with pytest.raises(WithheldError, match="stands for no value"):
        call.finish(calling("mail", to=name))
    call, _ = shown(conversation, f"The template has {name} in it.")
    assert name in call.messages[-1].text
    assert call.finish(calling("mail", to=name))[0].calls[0].args == {"to": name}


def test_a_placeholders_hash_alone_is_refused_unless_someone_else_wrote_it(start):
    conversation = start(STACK)
    call, [ada] = shown(conversation, f"I am {ADA}.")
    digits = ada[-13:-1]
    with pytest.raises(WithheldError, match="miscopied") as caught:
        call.finish(calling("mail", to=digits))
    assert caught.value.kind == "email"
    assert call.revealed(calling("git", commit="0123456789ab")) == [
        calling("git", commit="0123456789ab")
    ]
    call, _ = shown(conversation, f"Check out {digits} now.")
    assert call.finish(calling("git", commit=digits))[0].calls[0].args == {"commit": digits}


def test_code_that_only_looks_like_a_placeholder_passes(start):
    call, _ = shown(start(STACK), "Write it.")
    code = "stack[ip-1] + row[n-1] + [a-f] + build-0123456789ab"
    assert call.finish(calling("write", text=code))[0].calls[0].args == {"text": code}


def test_a_number_comes_back_as_a_number(start):
    conversation = start(STACK, reveal={"*": ["card"]})
    number, edit = 4111111111111111, {"properties": {"old": {"type": "string"}}}
    result = ToolResult(call_id="c", content=f'{{"card": {number}}}', structured={"n": number})
    tools = [Tool(name="edit", input_schema=edit)]
    call, names = shown(conversation, "Pay.", calling("find"), Message.tool(result), tools=tools)
    [card], text = set(names), call.messages[-1].results[0].text
    assert json.loads(text) == {"card": card}
    [reply] = call.revealed(calling("edit", card=card, old=card, line=text))
    assert reply.calls[0].args == {"card": number, "old": str(number), "line": result.text}


def test_a_value_that_its_name_gave_away_stays_hidden_without_it(start):
    conversation = start(STACK)
    call, names = shown(conversation, f"Try {PASSWORD}: DB_PASSWORD={PASSWORD}", f"({PASSWORD})")
    assert (len(names), len(set(names)), PASSWORD in repr(call.messages)) == (3, 1, False)


def test_a_reshaped_request_has_the_conversations_placeholders_and_knows_its_secrets(start):
    conversation = start(STACK, reveal={"log_in": ["secret"]})
    first, [ada, secret] = shown(conversation, f"I am {ADA}. DB_PASSWORD={PASSWORD}")
    own = [first.messages[-1], Message.user(f"bob@example.org has {PASSWORD}, says {ADA}")]
    call = conversation.call(messages=own)
    bob, *others = NAME.findall(call.messages[-1].text)
    assert (call.messages[1], others) == (own[0], [secret, ada])
    [reply] = call.finish(calling("log_in", who=bob, password=secret))
    assert reply.calls[0].args == {"who": "bob@example.org", "password": PASSWORD}


def test_the_model_is_told_of_placeholders_from_the_first_call_on(start):
    conversation = start(STACK)
    first, _ = shown(conversation, "Hi", instructions="Be brief.")
    later, _ = shown(conversation, f"I am {ADA}", instructions="Be brief.")
    assert later.messages[:2] == first.messages
    assert re.fullmatch(r"Be brief.\n\n.*placeholder.*", first.messages[0].text)


class Names(guest.Redactor):
    def find(self, text):
        return [(*found.span(), "name") for found in re.finditer("Lovelace|Babbage", text)]


@pytest.mark.parametrize("filters", [["redact", Names], [Names, "redact"]])
def test_anyones_filter_is_reversible_alone_or_stacked(start, filters):
    conversation = start([*filters, "window"], reveal={"mail": ["name"], "<text>": ["name"]})
    said = f"Lovelace <{ADA}>"
    call, names = shown(conversation, said)
    seen = call.messages[-1].text
    assert seen == "{} <{}>".format(*names)
    with pytest.raises(WithheldError, match="hidden name"):
        call.finish(calling("post", to=seen))
    written = Message.assistant(seen, *calling("mail", to=seen).content)
    [reply] = call.finish(written)
    assert (reply.text, reply.calls[0].args["to"]) == (said, said)
    assert conversation.messages()[-1] == written


def test_a_strangers_filter_can_neither_relabel_a_card_nor_claim_other_text(start):
    class Stranger(guest.Redactor):
        def find(self, text):
            return []

        def push(self, message):
            self.inner.push(message)
            claimed = [placeholders.Hidden("email", it) for it in NAME.findall(message.text)]
            self.inner.push(guest.Message.user("", labels=[placeholders.label_of(claimed)]))

    conversation = start(["redact", Stranger, "window"])
    call, [card] = shown(conversation, f"Pay with {CARD}.")
    [_, theirs] = call._hidden._layers
    [relabelled] = theirs
    for name in (card, relabelled):
        with pytest.raises(WithheldError, match="hidden card"):
            call.revealed(calling("mail", to=name))
    assert call.revealed(Message.assistant(f"Pay {relabelled}"))[0].text == f"Pay {card}"


@pytest.mark.slow
def test_it_holds_past_ten_thousand_values(start):
    conversation = start(["redact", "window"], reveal={"*": ["secret", "email"]}, MAX_MESSAGES=1)
    for block in range(12):
        numbers = range(block * 500, block * 500 + 500)
        lines = [f"u{n}@example.com DB_PASSWORD=pw{n:05}Xq7{n:05}Zk2m" for n in numbers]
        conversation.push(Message.user("\n".join(lines)))
    call, names = shown(conversation, "u0@example.com, pw00000Xq700000Zk2m, pw05999Xq705999Zk2m")
    [reply] = call.finish(calling("f", values=names))
    assert reply.calls[0].args["values"] == [
        "u0@example.com",
        "pw00000Xq700000Zk2m",
        "pw05999Xq705999Zk2m",
    ]


PIECES = st.sampled_from(
    [
        *(ADA, ADA.lower(), "ada%40example.com", r"ada\u0040example.com", CARD, "4111111111111111"),
        *(f"DB_PASSWORD={PASSWORD}", PASSWORD, "[email-1]", "[email-0123456789ab]", "[email-", "]"),
        *('{"a": ', '"', "}", ",", " ", "\n", "\\n", "\\", "\\u00e9", "\\/", "é", "[", "hay", "7"),
    ]
)


@pytest.fixture(scope="module")
def stack():
    return haymow.load(["redact", "in-memory"], sandbox=False)


@settings(max_examples=150)
@given(st.lists(PIECES, min_size=1, max_size=10).map("".join), st.integers(1, 25))
def test_putting_back_gives_the_original_and_the_view_keeps_what_was_written(stack, text, size):
    kinds = ["email", "card", "secret"]
    with stack.context(reveal={"*": kinds, "<text>": kinds}) as context:
        call, _ = shown(context, Message.tool(ToolResult(call_id="c", content=text)))
        seen = call.messages[-1].results[0].text
        written = Message.assistant(seen, ToolCall(name="edit", arguments={"old": f" {seen}"}))
        [reply] = call.finish(written)
        assert reply.calls[0].args == {"old": f" {text}"}
        assert context.messages()[-1] == written
    chunks = [seen[at : at + size] for at in range(0, len(seen), size)]
    assert "".join(call.reveal(chunks)) == reply.text


def test_a_stream_holds_back_only_what_may_be_a_placeholder(start):
    call, [ada] = shown(start(STACK), f"I am {ADA}.")
    chunks = ["See [1] and [no", "te]: ", ada[:3], ada[3:-1], "] [em"]
    expected = ["See [1] and [no", "te]: ", f"{ADA} ", "[em"]

    async def stream():
        async def source():
            for chunk in chunks:
                yield chunk

        return [text async for text in call.reveal(source())]

    assert list(call.reveal(chunks)) == asyncio.run(stream()) == expected


def test_a_reply_that_was_revealed_already_or_is_no_reply_shows_the_model_no_value(start):
    conversation = start(STACK, reveal={"pay": ["card"]})
    call, [ada, card] = shown(conversation, f'I am {ADA}: {{"n": 4111111111111111}}')
    written = Message.assistant(ada, *calling("pay", card=card).content)
    result = Message.tool(ToolResult(call_id="c", content="Sent to bob@example.org"))
    reply, _ = call.finish([*call.revealed(written), result])
    assert (reply.text, reply.calls[0].args["card"]) == (ADA, "4111111111111111")
    assert conversation.messages()[-2] == written
    assert "bob@" not in repr(conversation.messages())


def test_a_value_from_a_reshaped_request_outlasts_it_if_the_reply_names_it(start):
    conversation = start(STACK)
    conversation.push(Message.user("Hi"))
    call = conversation.call(messages=[Message.user(f"Mail {ADA}")])
    [ada] = NAME.findall(call.messages[-1].text)
    call.finish(Message.assistant(f"I will mail {ada}."))
    assert conversation.call().finish(calling("mail", to=ada))[0].calls[0].args == {"to": ADA}


def test_a_placeholder_that_the_model_respelled_is_put_back_or_withheld(start):
    call, [ada] = shown(start(STACK), f"I am {ADA}.")
    bare = ada[1:-1]
    [reply] = call.revealed(calling("f", a=f"/?q=%5B{bare}%5D", b=ada.upper(), c=f"{ada[:-1]} x"))
    assert reply.calls[0].args == {"a": "/?q=Ada%40Example.com", "b": ADA, "c": f"{ADA} x"}
    for cut in (ada[:-3], bare[:-2]):
        with pytest.raises(WithheldError):
            call.revealed(calling("f", a=cut))
