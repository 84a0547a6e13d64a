"""What to do about a failed check, in the language that the component was written in."""

from haymow._loading import Found
from haymow._wasm import Binary
from haymow.host import Stage

# What each toolchain leaves in a binary. Python's and JavaScript's runtimes hold Rust code too.
_SIGNS = {"python": b"haymow_guest", "js": b"Starling", "go": b"go:buildid", "rust": b"/rustc/"}
_WINDOW = "`Steps` does that: see `haymow new DIR --lang {} --template window`."
_REDACTOR = "A `Redactor` does that: see `haymow new DIR --lang {} --template redactor`."
_IS_ENVELOPE = {"js": "isEnvelope", "go": "IsEnvelope", "rust": "is_envelope"}

# The advice for any language, for Python's SDK, and for the other languages' templates.
_ADVICE: dict[str, tuple[str, ...]] = {
    "agent.accepted": (
        "Accept what a model or a tool may send, and evict instead of refusing.",
        "`call.args` raises ValueError for arguments that are cut off: catch it.",
    ),
    "view.unread": (
        "Never evict the latest request, and leave all results of the newest calls until the model"
        " has answered. Keep the start or the end of a long one. Call a result a repeat only while"
        " its other copy is in the view.",
        "`Steps.evict` spares them, and `shorten` fits a result into a number of tokens.",
        _WINDOW,
    ),
    "view.changes": (
        "Call two messages the same only if all of them is equal, and say where you cut.",
        "Parts are equal by value: compare `result.replace(call_id='')`, not `result.text`.",
    ),
    "view.faithful": (
        "Put a note such as [shortened] where something was, once, and keep the other fields,"
        " the texts beside a call or result, and the indents.",
        "`shorten` does both, and `result.replace(content=...)` keeps `is_error`.",
    ),
    "view.order": (
        "Keep the order of pushes, and evict from the front. To keep an old message, pin it: leave"
        " it where it is and evict around it, instead of adding it again.",
        "`steps.add(message, pinned=True)` does that, and `Steps.evict` takes the oldest.",
        _WINDOW,
    ),
    "view.instructions": ("Never evict or cut a system message.", _WINDOW, _WINDOW),
    "view.system": ("Keep each system message beside the earlier ones.", _WINDOW, _WINDOW),
    "view.replay": (
        "Change state only in push, from the messages and the settings alone.",
        "Leave `time`, `datetime` and `random` alone, and assign nothing in `messages`.",
    ),
    "request.valid": (
        "Drop a response's calls and all their results together: one response can be several"
        " messages, and ids can repeat or be empty. Keep the other fields of a part that changes.",
        "`Steps.evict` keeps them together, `replace` keeps fields, and `rewrite` keeps JSON.",
        _WINDOW,
    ),
    "trust.roles": ("Leave each message its role, and give a summary the role assistant.",),
    "trust.labels": (
        "Keep the message's envelope, its last part, and merge only what is labelled alike.",
        "Use `message.replace` or `message.rewrite`, not a new `Message`.",
        "`{1}` tells it from a file.",
    ),
    "trust.summaries": ("Give a summary its sources' labels, and their place in the view.",),
    "cache.reuse": ("Once the budget is passed, evict down to about half of it.",),
    "claims.tokens": (
        "Count every part of every message, and shorten what is too large by itself.",
        "`Steps.tokens` and `estimate_tokens` count as the suite does.",
        "`Steps` counts as the suite does: see `haymow new DIR --lang {} --template window`.",
    ),
    "claims.text": (
        "Search the whole of every string, for every match: arguments, JSON and its keys, links,"
        " text files and the envelope too.",
        "`message.rewrite(change)` reaches them all, and a `Redactor` needs only `find`.",
        _REDACTOR,
    ),
    "calls.request": (
        "A filter passes system messages on with their labels. A policy keeps no mark in its view,"
        " and leaves room for the instructions and tools.",
        "`Budget` takes the marks, and works out that room.",
        _WINDOW,
    ),
    "calls.values": ("Keep one table of placeholders, with exact values.", _REDACTOR, _REDACTOR),
    "memory.reads": ("Free what `messages` returned, in its post-return function.",),
    "memory.dropped": ("Free the messages in the destructor. Only other hosts need that.",),
    "questions.views": (
        "Take even an empty answer as the end of its question, but keep the last summary then."
        " Quote it in the next question, leave room for the new one, and give that the role"
        " assistant and its sources' place. Change state only in push.",
        "`Answer.of(message)` recognises an answer.",
    ),
}


def language_of(item: Found) -> str | None:
    if isinstance(code := item.code, Binary):
        return next((name for name, sign in _SIGNS.items() if sign in code.data), None)
    return None if isinstance(code, Stage) and code.is_sandboxed else "python"


def advice_for(id: str, language: str | None) -> str:
    general, python, other, *_ = *_ADVICE.get(id, ()), "", "", ""
    own = python if language == "python" else other * bool(language)
    return f"{general} {own.format(language, _IS_ENVELOPE.get(language or ''))}".strip()
