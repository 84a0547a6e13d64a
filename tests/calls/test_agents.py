"""Agents with tools do their work under `redact`, and no request holds a hidden value.

Each model is a script that knows only what its requests say.
"""

import json
import re

import pytest

from haymow import Message, Tool, ToolCall, ToolResult, WithheldError
from haymow.formats import openai_chat

STACK = ["redact", "compact"]
ADA, CARD = "Ada.Lovelace@example.com", "4111 1111 1111 1111"
# These are put together here, so that no scanner takes this file for a leak.
NOISE = "x7Kq2Lm9Zp4Rt8Vw" + "1Yb5Nc3Hd6Jf0GsA"
SECRETS = [f"sk-proj-{NOISE}", NOISE[::-1], 'Bale5!hi$(gh\\"#&x=1', "ab/cd9Xy"]
DOTENV = """\
PORT=8080
OPENAI_API_KEY={}
ENCRYPTION_KEY={}  # Rotate in May.
DB_PASS="{}"
DATABASE_URL=postgres://ada:{}@db.barn.test/hay
""".format(*SECRETS)


def run(conversation, model, tools, said):
    """Return the answer that the user reads, and every request as it would be sent."""
    conversation.push(Message.user(said))
    requests, reply = [], None
    while reply is None or reply.calls:
        call = conversation.call(instructions="Help.", tools=[Tool(name=it) for it in tools])
        requests.append(openai_chat.encode(call.messages))
        seen = requests[-1][-1]["content"]
        [reply] = call.finish(model.send(seen))
        for asked in reply.calls:
            result = tools[asked.name](**asked.args)
            conversation.push(Message.tool(ToolResult(call_id=asked.id, content=result)))
    return reply.text, requests


def started(script):
    next(script)
    return script


def calling(tool, **arguments):
    return Message.assistant(ToolCall(id=f"call_{tool}", name=tool, arguments=arguments))


def held_by(requests, values):
    """Return the values of which a request holds even the last six characters."""
    sent = json.dumps(requests)
    return [value for value in values if json.dumps(value[-6:])[1:-1] in sent]


def support_agent(receipt="Paid 40."):
    said = yield
    address = re.search(r"I am (\S+),", said)[1]
    customer = json.loads((yield calling("look_up", email=address)))
    yield calling("charge", card=customer["card"], amount=40)
    yield calling("send", to=customer["email"], body=receipt.format(**customer))
    yield Message.assistant(f"I sent the receipt to {address}.")


class Shop:
    def __init__(self):
        self.charged, self.sent = [], []
        self.tools = {"look_up": self.look_up, "charge": self.charge, "send": self.send}

    def look_up(self, email):
        return json.dumps({ADA: {"email": ADA, "card": CARD}}[email])

    def charge(self, card, amount):
        self.charged.append((card, amount))
        return f"Charged {card}."

    def send(self, to, body):
        self.sent.append((to, body))
        return f"Sent to {to}."


def test_a_support_agent_looks_up_charges_and_sends_a_receipt(start):
    shop, conversation = Shop(), start(STACK, reveal={"charge": ["card"]})
    answer, requests = run(
        conversation, started(support_agent()), shop.tools, f"I am {ADA}, bill me."
    )
    assert (shop.charged, shop.sent) == ([(CARD, 40)], [(ADA, "Paid 40.")])
    assert answer == f"I sent the receipt to {ADA}."
    assert (len(requests), held_by(requests, [ADA, CARD])) == (4, [])


def test_a_support_agent_cannot_mail_the_card(start):
    shop, conversation = Shop(), start(STACK, reveal={"charge": ["card"]})
    with pytest.raises(WithheldError) as caught:
        run(conversation, started(support_agent("{card}")), shop.tools, f"I am {ADA}, bill me.")
    assert (caught.value.tool, caught.value.kind, shop.sent) == ("send", "card", [])


def coding_agent(tool):
    yield
    text = yield calling("read")
    if tool == "write":
        yield calling("write", text=text.replace("8080", "9090"))
    else:
        old = "".join(text.splitlines(keepends=True)[:4])
        yield calling("edit", old=old, new=old.replace("8080", "9090"))
    yield calling("check")
    yield Message.assistant("The port is 9090.")


def editor(file):
    def write(text):
        file.write_text(text)
        return "Saved."

    def edit(old, new):
        return write(file.read_text().replace(old, new))

    def check():
        return f"Connecting with {SECRETS[1]} as ada:{SECRETS[3]}"  # No name gives these away.

    return {"read": file.read_text, "write": write, "edit": edit, "check": check}


@pytest.mark.parametrize("tool", ["write", "edit"])
def test_a_coding_agent_changes_a_port_and_leaves_every_key_as_it_was(start, tmp_path, tool):
    (file := tmp_path / ".env").write_text(DOTENV)
    conversation = start(STACK, reveal={tool: ["secret"]})
    _, requests = run(conversation, started(coding_agent(tool)), editor(file), "Use port 9090.")
    assert file.read_text() == DOTENV.replace("8080", "9090")
    assert (len(requests), held_by(requests, SECRETS)) == (4, [])


def test_without_reveal_no_placeholder_is_written_over_a_key(start, tmp_path):
    (file := tmp_path / ".env").write_text(DOTENV)
    with pytest.raises(WithheldError, match=r'reveal={"write": \["secret"\]}'):
        run(start(STACK), started(coding_agent("write")), editor(file), "Use port 9090.")
    assert file.read_text() == DOTENV
