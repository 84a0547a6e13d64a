"""A chat with the plain `openai` client, whose old messages become a summary.

    pip install openai
    OPENAI_API_KEY=... python examples/summarise.py

The whole conversation is kept in chat.db, so it goes on where it stopped. Neither the chat's
requests nor the summariser's hold an email address, a card number or a key.
"""

import json
import sys
from functools import partial

from openai import OpenAI

import haymow
from haymow import Message, ToolResult
from haymow.formats import openai_chat

MODEL = "gpt-6-luna"
SETTINGS = {"MAX_TOKENS": "8000", "RECALL": "true"}
RECALL_ARGUMENTS = {
    "ref": {"type": "string"},
    "query": {"type": "string"},
    "offset": {"type": "integer"},
}


def ask(client: OpenAI, messages: list[Message], **options) -> Message:
    request = openai_chat.encode(messages)
    completion = client.chat.completions.create(model=MODEL, messages=request, **options)
    return openai_chat.decode(completion)[0]


def answer(client: OpenAI, thread: haymow.Thread) -> Message:
    recall = haymow.recall_tool(thread)
    schema = {"type": "object", "properties": RECALL_ARGUMENTS, "additionalProperties": False}
    function = {"name": "recall", "description": recall.__doc__, "parameters": schema}
    while True:
        # If the view is due a summary, this read asks for it and stores it.
        reply = ask(client, thread.messages(), tools=[{"type": "function", "function": function}])
        results = [
            ToolResult(call_id=call.id, content=recall(**json.loads(call.arguments)))
            for call in reply.calls
        ]
        thread.extend([reply, *map(Message.tool, results)])
        if not results:
            return reply


def main(client: OpenAI) -> None:
    stack = haymow.load(["redact", "compact"], env=SETTINGS)
    with haymow.Threads("chat.db", component=stack, model=partial(ask, client)) as threads:
        thread = threads.open("chat", create=True)
        if not thread.history(limit=1):
            thread.push(Message.system("Be brief."))
        print("Say something. An empty line ends the chat.", file=sys.stderr)
        while line := sys.stdin.readline().strip():
            thread.push(Message.user(line))
            print(answer(client, thread).text)


if __name__ == "__main__":
    main(OpenAI())
