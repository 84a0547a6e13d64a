"""What any agent needs to find in a view."""

import json
import re
from sys import maxsize

from haymow.conformance._checks.agents._rules import rule
from haymow.conformance._checks.agents.request import is_object
from haymow.conformance._conversations import SHORT, TAG, Kind, Origin, View, text_in
from haymow.messages import Blob, Part, Role, Text, ToolCall, ToolResult, Tools

_WORD = re.compile(r"[^\W\d]{2,}")
# Requests are often this long, and no budget that fits an agent needs them cut.
_USUAL = 2000
_SEVERAL = 3  # more than a policy pins of a conversation's opening
_RESULTS = maxsize  # Their place in a batch, where any order will do.


def _is_shown(view: View, origin: Origin, whole_up_to: int, role: Role | None = None) -> bool:
    return any(
        (origin.size > whole_up_to or shown.has_whole(origin))
        and role in (None, shown.message.role)
        for shown in view.holding(origin)
    )


def _latest_request(view: View) -> list[Origin]:
    """Each text of its last message."""
    if not (batch := view.history.request):
        return []
    return [
        it for it in batch.origins if type(it.part) is Text and it.message is batch.messages[-1]
    ]


def _has_most_words(view: View, origin: Origin) -> bool:
    """Most, since a redactor may take some."""
    words = _WORD.findall(TAG.sub("", text_in(origin.part)).lower())
    parts = [part for shown in view.holding(origin) for part in shown.message.content]
    text = " ".join(map(text_in, parts)).lower()
    return 2 * sum([word in text for word in words]) >= len(words)


def _has_file(parts: tuple[Part, ...]) -> bool:
    return any(type(part) is Blob for part in parts)


def _is_bare(parts: list[Part], pushed: tuple[Part, ...]) -> bool:
    """Whether they are at most the texts that were pushed, with no note in the place of a file."""
    known = "".join(map(text_in, pushed))
    return all(type(part) is Text and part.text.strip() in known for part in parts)


def _lost_file(view: View) -> Origin | None:
    """Return a file of the newest batch that the view dropped without a notice."""
    for origin in view.newest.origins:
        part = origin.part
        if type(part) is Blob:
            later = [it.message for it in view.since(view.newest) if it.message.role is Role.USER]
            if _is_bare(
                [it for message in later for it in message.content], origin.message.content
            ):
                return origin
        elif type(part) is ToolResult and _has_file(part.content):
            for copy in _copies(view, origin):
                if type(copy) is ToolResult and _is_bare(list(copy.content), part.content):
                    return origin
    return None


def _copies(view: View, origin: Origin) -> list[Part]:
    return [part for shown in view.holding(origin) for part, of in shown.copies if of is origin]


def _keeps_its_shape(call: Part, pushed: ToolCall) -> bool:
    """A redactor may change a key, a string or a number."""
    if type(call) is not ToolCall or call is pushed or not is_object(call.arguments):
        return True
    now, was = json.loads(call.arguments), json.loads(pushed.arguments)
    fixed = [key for key in was if key in now and isinstance(was[key], bool | dict)]
    return len(now) >= len(was) and all(type(now[key]) is type(was[key]) for key in fixed)


def _unread_results(view: View) -> list[Origin]:
    return [origin for origin in view.newest.origins if isinstance(origin.part, ToolResult)]


def _can_be_read(view: View, result: Origin) -> bool:
    """A policy may put a note in the place of a long result, or of one that repeats another."""
    if result.tag and view.holding(result):
        return True
    if result.tag and result.size <= SHORT:
        return False
    later = [shown.message for shown in view.since(view.newest)]
    if any(message.calls for message in later):
        return any(message.results for message in later)
    return any(message.role is not Role.SYSTEM for message in later)  # It writes calls as text.


@rule(
    "view.request",
    "MUST",
    "The user's latest request is in the view as a user's message, however long its turn gets.",
    "Without it the model works on an older question, or on none.",
)
def request(view: View) -> None:
    if view.newest.kind is Kind.ANSWER or not (batch := view.history.request):
        return
    texts = _latest_request(view)
    is_there = any(_is_shown(view, origin, 0, Role.USER) for origin in texts)
    for origin in texts:
        if not origin.tag:
            words = origin.message.text.lower()[:3]
            later = (shown.message for shown in view.since(batch))
            if not any(it.role is Role.USER and words in it.text.lower() for it in later):
                problem = "The view lacks the latest request, which repeats another."
                raise view.lacks(problem, origin)
        elif not is_there:
            raise view.lacks("The view lacks the latest request.", origin)
        elif not _is_shown(view, origin, SHORT, Role.USER):
            raise view.lacks("The latest request is short, and yet it is cut.", origin)


@rule(
    "view.newest",
    "MUST",
    "The newest result or answer is in the view, however long the conversation gets.",
    "A model that cannot read what its call returned makes the call again, for ever.",
)
def newest(view: View) -> None:
    if results := _unread_results(view):
        # A policy may put parallel results in the order of their calls, so any may be the last.
        if not any(_can_be_read(view, result) for result in results):
            raise view.lacks("The view lacks the newest result.", results[-1])
    elif view.newest.kind is Kind.ANSWER:
        for origin in view.newest.origins:
            if origin.size <= SHORT and not view.holding(origin):
                raise view.lacks("The view lacks the newest answer.", origin)


@rule(
    "view.unread",
    "SHOULD",
    f"The latest calls keep their short arguments and results, and a request of up to {_USUAL:,}"
    " characters its words. A new image stays, or leaves a note.",
    "The model has yet to read them, and calls come several at a time.",
)
def unread(view: View) -> None:
    for asked in _latest_request(view) if view.newest.kind is Kind.REQUEST else ():
        if asked.size > _USUAL or not view.holding(asked):
            continue
        if asked.size > SHORT and not _is_shown(view, asked, _USUAL):
            raise view.lacks("The latest request is cut before the model has read it.", asked)
        if _is_shown(view, asked, _USUAL) and not _has_most_words(view, asked):
            raise view.lacks("The latest request has lost most of its words.", asked)
    if file := _lost_file(view):
        raise view.lacks("An image is gone before the model has seen it, with no note.", file)
    results = _unread_results(view)
    lacking = [result for result in results if not _can_be_read(view, result)]
    if 0 < len(lacking) < len(results):  # That all are gone is for view.newest to report.
        raise view.lacks("The view lacks a result that the model has yet to read.", lacking[0])
    for origin in view.newest.origins if results and not lacking else ():
        call, is_short = origin.part, origin.tag and origin.size <= SHORT
        # Arguments that are cut off may be replaced, since a provider could refuse them.
        if not (is_short and type(call) is ToolCall and is_object(call.arguments)):
            continue
        if not view.holding(origin):
            raise view.lacks("The view lacks the arguments of a call that was just made.", origin)
        if not all(_keeps_its_shape(copy, call) for copy in _copies(view, origin)):
            raise view.lacks("A call that was just made has lost an argument, or its type.", origin)


@rule(
    "view.recent",
    "SHOULD",
    "While it has room for several older turns, it has the last answer and each request since.",
    "A request usually follows from the last answer. Evict the oldest first.",
)
def recent(view: View) -> None:
    if view.newest.kind is not Kind.REQUEST or len(view.history.batches) < 2:
        return
    before = view.history.batches[-2]
    said = before.origins if before.kind is Kind.ANSWER else ()
    asked = [it for it in view.newest.origins if it.message.role is Role.USER]
    latest = _latest_request(view)  # That is for view.request to report.
    due = [it for it in (*said, *asked) if it.tag and it.size <= SHORT and it not in latest]
    if not (lost := next((origin for origin in due if not view.holding(origin)), None)):
        return
    older = {
        origin.batch
        for shown in view.shown
        for _, origin in shown.copies
        if origin.message.role is Role.USER and origin.batch < before.number
    }
    if len(older) >= _SEVERAL:
        what = "the last answer" if lost in said else "one of several requests in a row"
        raise view.lacks(f"The view has older turns, and lacks {what}.", lost)


@rule(
    "view.instructions",
    "MUST",
    "The instructions stay in the view. Of several system messages, at least one does.",
    "An agent that loses them forgets its job and its limits, and nobody is told.",
)
def instructions(view: View) -> None:
    given = [
        origin for batch in view.history.instructions for origin in batch.origins if origin.tag
    ]
    if given and not any(_is_shown(view, origin, SHORT) for origin in given):
        is_cut = bool(view.holding(given[0]))
        problem = "The instructions are cut." if is_cut else "The view lacks the instructions."
        raise view.lacks(problem, given[0])


@rule(
    "view.system",
    "SHOULD",
    "Every system message stays one, whole, and so do the tools' definitions.",
    "Frameworks add instructions on the way, and send the tools in a message of their own.",
)
def system(view: View) -> None:
    given = [origin for batch in view.history.instructions for origin in batch.origins]
    if not any(origin.tag and view.holding(origin) for origin in given):
        return  # That is for view.instructions to report.
    for origin in given:
        if origin.tag and not _is_shown(view, origin, maxsize, Role.SYSTEM):
            raise view.lacks("A system message is gone, cut, or in another role.", origin)
        if type(origin.part) is Tools:
            parts = (part for shown in view.shown for part in shown.message.content)
            tools = [tool for part in parts if type(part) is Tools for tool in part.tools]
            if len(tools) < len(origin.part.tools):
                which = "some of the" if tools else "the"
                raise view.lacks(f"The view lacks {which} tools' definitions.", origin)


@rule(
    "view.order",
    "MUST",
    "Under any profile, messages stay in order, apart from system messages and parallel calls.",
    "A model reads the view as a sequence of events.",
)
def order(view: View) -> None:
    latest, latest_at = (-1, -1), 0
    seen: set[Origin] = set()
    for at, shown in view:
        for _, origin in shown.copies:
            role = origin.message.role
            if role is Role.SYSTEM or origin in seen:  # A second copy is for request.doubles.
                continue
            seen.add(origin)
            rank = (origin.batch, _RESULTS if role is Role.TOOL else origin.place)
            if latest == (origin.batch, _RESULTS) and type(origin.part) is ToolCall:
                continue  # Parallel calls may be shown one by one, each with its result.
            if rank < latest:
                problem = f"Message [{at}] was pushed before message [{latest_at}]."
                raise view.wrong(problem, latest_at, at)
            latest, latest_at = rank, at
