"""What any agent needs to find in a view."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from sys import maxsize

from haymow._metering import shared_opening
from haymow.conformance._checks.agents._rules import rule
from haymow.conformance._checks.agents.request import is_object
from haymow.conformance._conversations import SHORT, TAG, Kind, Origin, Shown, View, as_read
from haymow.messages import Blob, Link, Message, Part, Role, Text, ToolCall, ToolResult, Tools

_WORD = re.compile(r"[^\W\d_]{2,}")
_VALUE = re.compile(r"""[^\s"',]*[@\d][^\s"',]*""")  # What a redactor may take.
_TOKEN = re.compile(r"""\w+|[^\w\s{}\[\]",:\\]+""")  # JSON's own signs say nothing.
_INDENTED = re.compile(r"\n(?:  |\t)[ \t]*([a-z_]+[ (])")  # It finds code, and not JSON.
_PILE = re.compile(r"\s*(.{4,150}?)\1{3}", re.DOTALL)

_USUAL = 2000  # Requests are often this long, and no budget that fits an agent needs them cut.
_STORED_AWAY = 10_000  # A longer result may be put elsewhere, with only a note in the view.
_FEW_WORDS = 6  # So few may all be names, which a redactor takes.
_TRIMMED = 200  # So many characters may go unremarked, as colour codes or a hidden value do.
_MOSTLY = 0.85
_SEVERAL = 3  # more than a policy pins of a conversation's opening
_RESULTS = maxsize  # Their place in a batch, where any order will do.


def _words(text: str) -> list[str]:
    return _WORD.findall(_VALUE.sub(" ", TAG.sub("", text)))


def _has_words(origin: Origin, messages: Iterable[Shown], whole_up_to: int) -> bool:
    """Most of them, since a redactor may take some. Of a longer text, some at either end."""
    text, shown = as_read([origin.part]), as_read(p for it in messages for p in it.message.content)
    is_whole = origin.size <= whole_up_to
    words = _words(text if is_whole else f"{text[:100]} {text[-100:]}")
    if not origin.tag and len(set(words)) < _FEW_WORDS:
        return bool(shown.strip()) or not text.strip()
    found = sum([word in shown for word in words])
    return 2 * found >= len(words) if is_whole else found > 0


def _shows(origin: Origin, whole_up_to: int, among: Sequence[Shown]) -> bool:
    """Whether these messages have the part: all of it, or some if it is above `whole_up_to`."""
    if not origin.tag:
        return _has_words(origin, among, whole_up_to)
    holders = [shown for shown in among if origin in shown.ends]
    if origin.size > whole_up_to or any(shown.is_as_pushed for shown in holders):
        return bool(holders)
    if origin.size > SHORT and sum([it.size for it in holders]) < _MOSTLY * origin.size:
        return False  # Its middle is gone.
    return any(it.has_whole(origin) for it in holders) and _has_words(origin, holders, maxsize)


def _in_role(messages: Iterable[Shown], role: Role) -> list[Shown]:
    return [shown for shown in messages if shown.message.role is role]


def _is_crowded(view: View) -> bool:
    """Whether the budget that it claims is too small to ask for all of the newest batch."""
    least = sum([min(origin.size, SHORT) // 2 + 20 for origin in view.newest.origins])
    return least > (view.history.max_tokens or maxsize) / 2


def _require_request(view: View) -> None:
    if not (batch := view.history.request):
        return
    is_new = batch is view.newest
    roomy = is_new and (view.history.max_tokens or maxsize) > _USUAL
    for origin in batch.origins:
        if origin.message is not batch.messages[-1]:
            continue
        users = _in_role(view.shown if origin.tag else view.since(batch), Role.USER)
        if type(origin.part) is Text:
            if not _shows(origin, 0, users):
                raise view.lacks("The view lacks the latest request.", origin)
            if not _shows(origin, _USUAL if roomy else SHORT, users):
                raise view.lacks("The latest request is short, and yet is not whole.", origin)
        elif is_new and not users:
            raise view.lacks("The view lacks the latest request.", origin)


def _can_be_read(view: View, result: Origin, whole_up_to: int) -> bool:
    """A result that repeats another may be a note, while the other is still in the view."""
    later = [shown.message for shown in view.since(view.newest)]
    if result.size > _STORED_AWAY or not (result.tag or result.size):
        return any(it.results or it.role in (Role.USER, Role.TOOL) for it in later)
    is_answered = result.tag or any(it.role is not Role.SYSTEM for it in later)
    return bool(is_answered) and _shows(result, whole_up_to, view.shown)


def _keeps_its_shape(call: Part, pushed: ToolCall) -> bool:
    """A redactor may change a key, a string or a number. A long call may lose arguments."""
    if type(call) is not ToolCall or not is_object(call.arguments):
        return True
    now, was = json.loads(call.arguments), json.loads(pushed.arguments)
    fixed = [key for key in was if key in now and isinstance(was[key], bool | dict)]
    has_all = len(now) >= len(was) or len(pushed.arguments) > SHORT
    return has_all and all(type(now[key]) is type(was[key]) for key in fixed)


def _require_round(view: View) -> None:
    origins, is_crowded = view.newest.origins, _is_crowded(view)
    results = [origin for origin in origins if type(origin.part) is ToolResult]
    lacking = [it for it in results if not _can_be_read(view, it, 0 if is_crowded else SHORT // 2)]
    if len(lacking) > (len(results) - 1 if is_crowded and results else 0):
        what = "has cut a short result" if view.holding(lacking[0]) else "lacks a result"
        raise view.lacks(f"The view {what} that the model has yet to read.", lacking[0])
    for origin in () if is_crowded else origins:
        call = origin.part
        # Arguments that are cut off may be replaced, since a provider could refuse them.
        if type(call) is ToolCall and is_object(call.arguments):
            copies = [part for it in view.shown for part, of in it.copies if of is origin]
            if origin.size <= SHORT and not _shows(origin, 0, view.shown):
                raise view.lacks("The view lacks the arguments of the newest call.", origin)
            if not all(_keeps_its_shape(copy, call) for copy in copies):
                raise view.lacks("The newest call has lost an argument, or its type.", origin)


@rule(
    "view.unread",
    "MUST",
    "The view has the latest request, and the newest answer or results.",
    "A model that cannot read what it was asked, or what its call returned, asks again for ever.",
)
def unread(view: View) -> None:
    if view.newest.kind is not Kind.ANSWER:
        _require_request(view)
        if view.newest.kind is Kind.ROUND:
            _require_round(view)
        return
    for origin in view.newest.origins:
        is_due = type(origin.part) is Text and origin.size <= SHORT
        if is_due and not _shows(origin, 0, view.shown):
            raise view.lacks("The view lacks the newest answer.", origin)


def _count_files(parts: Iterable[Part]) -> int:
    return sum(
        _count_files(part.content) if type(part) is ToolResult else type(part) in (Blob, Link)
        for part in parts
    )


def has_note(pushed: Sequence[Part], shown: Sequence[Part]) -> bool:
    """Whether something new is shown. Even "..." is something, but the seam of a cut is not."""
    was, now = as_read(pushed), as_read(shown)
    is_spliced = was.endswith(now[shared_opening(was, now) :].lstrip())
    new = set(_TOKEN.findall(now)).difference(_TOKEN.findall(was))
    return not is_spliced and any(token not in was for token in new)


def _loses_in_silence(pushed: Sequence[Part], shown: Sequence[Part]) -> bool:
    was, now = as_read(pushed), as_read(shown)
    is_shorter = len("".join(was.split())) - len("".join(now.split())) > _TRIMMED
    gone = set(_TOKEN.findall(was)).difference(_TOKEN.findall(now))
    lacks_text = any(is_shorter or (TAG.match(it) and it not in now) for it in gone)
    starts = set(_INDENTED.findall(was))
    is_flat = any(it in now and f"  {it}" not in now and f"\t{it}" not in now for it in starts)
    is_less = lacks_text or is_flat or _count_files(shown) < _count_files(pushed)
    return is_less and not has_note(pushed, shown)


def _with_context(part: Part, message: Message) -> list[Part]:
    """A part and the texts beside it. All the parts of a request belong together."""
    is_request = message.role is Role.USER
    return [it for it in message.content if is_request or it is part or type(it) is Text]


def _overlaps(pushed: ToolResult, shown: ToolResult) -> bool:
    """Whether a passage is there twice, as when the head and the tail of a cut text meet."""
    was, now = (Counter(_TOKEN.findall(it.text)) for it in (pushed, shown))
    return sum([was[token] == 1 for token, count in now.items() if count > 1]) >= _FEW_WORDS


def _is_piled(margin: str) -> bool:
    """A ruler or a mask has at most one letter."""
    found = _PILE.match(margin)
    return bool(found and len(set(filter(str.isalpha, found[1]))) > 1)


@rule(
    "view.faithful",
    "MUST",
    "A changed message says what it leaves out, and whether it failed.",
    "A model takes a result that is cut in silence for the whole, and a failure for a success.",
)
def faithful(view: View) -> None:
    for at, shown in view.changed(faithful):
        for part, origin in shown.copies:
            was, role = origin.part, origin.message.role
            if type(part) is ToolResult and type(was) is ToolResult:
                if part.is_error != was.is_error:
                    says = "says" if part.is_error else "no longer says"
                    raise view.differs(f"Message [{at}] {says} that the call failed.", at, origin)
                if _overlaps(was, part):
                    raise view.differs(f"Message [{at}] has some of its text twice.", at, origin)
            is_read = origin.batch != view.newest.number or part.type == "reasoning"
            is_cut_off = type(was) is ToolCall and not is_object(was.arguments)
            if role not in (Role.USER, Role.TOOL) and (is_read or is_cut_off):
                continue  # The model's own words may fade once it has acted on them.
            pushed, now = _with_context(was, origin.message), _with_context(part, shown.message)
            if _loses_in_silence(pushed, now):
                for other in view.shown:  # The message may have been split.
                    if other is not shown and any(it.place == origin.place for it in other.ends):
                        now += other.message.content
                if _loses_in_silence(pushed, now):
                    problem = f"Message [{at}] has lost content or indents, and does not say so."
                    raise view.differs(problem, at, origin)
        is_summary = shown.message.role is Role.ASSISTANT and not shown.copies
        if not is_summary and any(map(_is_piled, shown.margins)):
            raise view.wrong(f"Message [{at}] has the same note four times or more.", at)


def _require_last_answer(view: View) -> None:
    """A policy may pin the opening, but not keep several old turns at the cost of the last one."""
    if view.newest.kind is not Kind.REQUEST or len(view.history.batches) < 2:
        return
    before = view.history.batches[-2]
    said = before.origins if before.kind is Kind.ANSWER else ()
    asked = [it for it in view.newest.origins if it.message.role is Role.USER]
    due = [it for it in (*said, *asked) if it.tag and it.size <= SHORT and type(it.part) is Text]
    latest = view.newest.messages[-1]  # That is for view.unread to report.
    lost = [it for it in due if it.message is not latest and not view.holding(it)]
    older = {
        origin.batch
        for shown in (view.shown if lost else ())
        for _, origin in shown.copies
        if origin.message.role is Role.USER and origin.batch < before.number
    }
    if len(older) >= _SEVERAL:
        what = "the last answer" if lost[0] in said else "one of several requests in a row"
        raise view.lacks(f"The view has older turns, and lacks {what}.", lost[0])


@rule(
    "view.order",
    "MUST",
    "Messages stay in order, and the oldest go first.",
    "A model reads the view as a sequence of events, and a request follows from the last answer.",
)
def order(view: View) -> None:
    latest, latest_at = (-1, -1), 0
    seen: set[Origin] = set()
    instructed: set[Origin] = set()
    skipped: list[Origin] = []
    for at, shown in view:
        for _, origin in shown.copies:
            role = origin.message.role
            is_opening = origin.batch == view.history.batches[0].number
            is_first = role is Role.SYSTEM and is_opening and origin not in instructed
            if is_first and (seen or any(len(it.quotes) > 1 for it in view.shown[:at])):
                raise view.wrong(f"Message [{at}] has the opening instructions, too late.", at)
            if role is Role.SYSTEM:
                instructed.add(origin)
            if role is Role.SYSTEM or origin in seen:  # A second copy is for request.valid.
                continue
            seen.add(origin)
            rank = (origin.batch, _RESULTS if role is Role.TOOL else origin.place)
            if latest == (origin.batch, _RESULTS) and type(origin.part) is ToolCall:
                continue  # Parallel calls may be shown one by one, each with its result.
            if rank < latest:
                problem = f"Message [{at}] was pushed before message [{latest_at}]."
                raise view.wrong(problem, latest_at, at)
            if origin.batch == latest[0] + 2 and at <= latest_at + 1 and len(skipped) < 2:
                asked = view.history.asked.get(origin.batch - 1)
                skipped += [asked] if asked and not view.holding(asked) else []
            latest, latest_at = rank, at
    if len(skipped) > 1:  # One may be the first to go after a pinned opening.
        raise view.lacks("A request is gone from between the messages around it.", skipped[1])
    _require_last_answer(view)


def _instructions(view: View) -> list[Origin]:
    given = [origin for batch in view.history.instructions for origin in batch.origins]
    return [origin for origin in given if type(origin.part) in (Text, Tools)]


def _count_details(parts: Iterable[Part]) -> int:
    tools = [tool for part in parts if type(part) is Tools for tool in part.tools]
    fields = [it.input_schema.get(key) for it in tools for key in ("properties", "required")]
    return sum(map(bool, [*fields, *(it.description for it in tools)]))


def _require_instruction(view: View, origin: Origin, among: Sequence[Shown]) -> None:
    if type(origin.part) is Tools:
        parts = (part for shown in view.shown for kind, part, _ in shown.kinds if kind == "tools")
        if _count_details(parts) < _count_details([origin.part]):
            raise view.lacks("The view lacks a tool, its description or its parameters.", origin)
    elif not _shows(origin, maxsize, among):
        is_cut = any(origin in shown.ends for shown in among)
        raise view.lacks(f"A system message is {'cut' if is_cut else 'gone'}.", origin)


@rule(
    "view.instructions",
    "MUST",
    "The latest system message stays whole, and so do the tools.",
    "An agent that loses them forgets its job and its limits, and nobody is told.",
)
def instructions(view: View) -> None:
    for origin in {it.part.type: it for it in _instructions(view)}.values():
        _require_instruction(view, origin, view.shown)


@rule(
    "view.system",
    "SHOULD",
    "Every system message stays, until a new version comes.",
    "Frameworks add instructions on the way, which do not replace the first.",
)
def system(view: View) -> None:
    given, shown = _instructions(view), _in_role(view.shown, Role.SYSTEM)
    wording = [set(_words(as_read([origin.part])[:_USUAL])) for origin in given]
    for at, (origin, words) in enumerate(zip(given, wording, strict=True)):
        if not any(2 * len(words & later) > len(words) for later in wording[at + 1 :]):
            _require_instruction(view, origin, shown)


def _require_last_turn(view: View) -> None:
    """A short turn of text fits any budget. A summary may stand for it."""
    history, latest = view.history, view.history.batches[-3:]
    shape = [(it.kind, *(origin.part.type for origin in it.origins)) for it in latest]
    if shape != [(Kind.REQUEST, "text"), (Kind.ANSWER, "text"), (Kind.REQUEST, "text")]:
        return
    is_short = sum([it.size for it in latest]) <= min(SHORT, (history.max_tokens or maxsize) // 4)
    answer = latest[1].origins[0]
    is_gone = is_short and len(history.instructions) < 2 and answer.tag and not view.holding(answer)
    if is_gone and all(it.is_as_pushed or it.copies for it in view.shown):
        raise view.lacks("The last answer is gone, though its turn was short.", answer)


@rule(
    "view.recent",
    "SHOULD",
    "A short last turn stays, and all requests while under a quarter of `max-tokens`.",
    "What the model has forgotten, the user has to say again.",
)
def recent(view: View) -> None:
    _require_last_turn(view)
    history = view.history
    # No text has more than about one token for each character.
    if 4 * (history.size + 4 * history.count) > (history.max_tokens or 0):
        return
    for origin in history.by_tag.values():
        if origin.message.role is Role.USER and not view.holding(origin):
            raise view.lacks("A request is gone, though the budget is far from full.", origin)
