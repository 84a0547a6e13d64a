"""What to do about a failed check: in any language, and with the Python SDK."""

_ADVICE = {
    "agent.accepted": (
        "Accept what a model or a tool may send, and evict instead of refusing.",
        "`call.args` raises ValueError for arguments that are cut off: catch it.",
    ),
    "view.unread": (
        "Never evict the latest request, and leave all results of the newest calls until the model"
        " has answered. Keep the start or the end of a long one.",
        "`Steps.evict` spares them, and `shorten` fits a result into a number of tokens.",
    ),
    "view.changes": (
        "Call two messages the same only if all of their parts and fields are equal.",
        "Parts are equal by value: compare `result.replace(call_id='')`, not `result.text`.",
    ),
    "view.faithful": (
        "Put a note such as [shortened] where something was, once, and keep the other fields.",
        "`shorten` does both, and `result.replace(content=...)` keeps `is_error`.",
    ),
    "view.order": (
        "Keep messages in the order of their pushes, and evict from the front.",
        "`Steps` does both.",
    ),
    "view.instructions": (
        "Never evict or cut a system message, nor drop its parts that are not text.",
        "`Steps` pins them. Do not pass them to `shorten`.",
    ),
    "view.replay": (
        "Change state only in push, from the messages and the settings alone. If the policy needs"
        " the time, push it in a message.",
        "Leave `time`, `datetime` and `random` alone, and assign nothing in `messages`.",
    ),
    "request.valid": (
        "Drop a response's calls and all their results together: one response can be several"
        " messages, and ids can repeat or be empty. Keep the other fields of a part that changes.",
        "`Steps.evict` keeps them together, `replace` keeps fields, and `rewrite` keeps JSON.",
    ),
    "trust.roles": (
        "Leave each message its role, and give a summary the role assistant.",
        "Use `Message.assistant(summary, labels=...)`.",
    ),
    "trust.labels": (
        "Keep the message's envelope, its last part, and merge only what is labelled alike.",
        "Use `message.replace` or `message.rewrite`, not a new `Message`.",
    ),
    "cache.reuse": (
        "Evict seldom, and much at a time: once the budget is passed, go down to about half.",
        "",
    ),
    "claims.tokens": (
        "Count every part of every message, and shorten what is too large by itself.",
        "`Steps.tokens` and `estimate_tokens` count as the suite does.",
    ),
    "claims.text": (
        "Search the whole of every string, for every match: arguments, JSON and its keys, links,"
        " text files and the envelope too.",
        "`message.rewrite(change)` reaches them all, and a `Redactor` needs only `find`.",
    ),
    "calls.request": (
        "A filter passes system messages on with their labels. A policy keeps no mark in its view,"
        " and leaves room for the instructions and tools.",
        "`Budget` takes the marks, and works out that room.",
    ),
    "calls.values": (
        "Keep one table of placeholders for the whole conversation, and report each value exactly"
        " as it stood.",
        "Subclass `Redactor`, and yield exact spans from `find`.",
    ),
    "questions.end": (
        "Take any answer, even an empty one, as the end of its question.",
        "`Answer.of(message)` recognises one.",
    ),
    "questions.views": (
        "Leave room for the summary, keep the last one if an answer is empty, and change state"
        " only in push.",
        "",
    ),
}


def advice_for(id: str, *, is_python: bool) -> str:
    general, python = _ADVICE.get(id, ("", ""))
    return f"{general} {python if is_python else ''}".strip()
