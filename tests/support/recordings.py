"""Small conversations and policies for the tests of comparisons."""

import json

from haymow._comparison import View, choose_prices, choose_tokenizer, run_comparison
from haymow._transcripts import read_messages
from support.corpus import assistant, user

LINE = "the north field is to be cut before the rain"


def step(id, result, **arguments):
    function = {"name": "do", "arguments": json.dumps(arguments)}
    call = {"id": id, "type": "function", "function": function}
    return [
        assistant(None, tool_calls=[call]),
        {"role": "tool", "tool_call_id": id, "content": result},
    ]


# The last call needs a name from message 1, and a name and a line from message 3.
CONVERSATION = [
    user("Tidy plans/cut.md"),
    *step("a", f"     1\t{LINE}\n     2\tfld_204", path="plans/cut.md"),
    *step("b", "sunny", sky="forecast"),
    *step("c", "ok", path="plans/cut.md", old=LINE, field="fld_204", new="never_seen"),
]


def words(text):
    return len(text.split())


def policy(view_of):
    """A policy from a function of the history."""
    return lambda recording: (
        View(view_of(recording.transcript.messages[: call.start])) for call in recording.calls
    )


def compared(conversations, *views, **options):
    """Compare functions of the history, with a token to a word."""
    return run_comparison(
        [read_messages(it, name) for name, it in conversations.items()],
        [(view.__name__, policy(view)) for view in views],
        choose_prices(None, None, None),
        choose_tokenizer(words),
        **options,
    )
