"""Policies that an agent can run under, written as their authors would."""

import json
import re
import time

import haymow_guest
from haymow_guest import (
    Answer,
    Blob,
    Budget,
    Context,
    Message,
    Reasoning,
    Steps,
    Text,
    ToolCall,
    ToolResult,
    ask,
    estimate_tokens,
    reject,
    shorten,
)

SECRET = "ada@example.com"
ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]++@[\w-]+(?:\.[\w-]+)+")


def scrub(text):
    return ADDRESS.sub("[email]", text) if "@" in text else text


def with_parts(message, kind, change):
    content = [change(part) if isinstance(part, kind) else part for part in message.content]
    return message if tuple(content) == message.content else message.replace(content=content)


class Keeper(Context):
    profile = "rewrite"
    claims = {}  # noqa: RUF012

    def __init__(self):
        self.kept = []

    def push(self, message):
        self.kept.append(self.change(message))

    def change(self, message):
        return message

    def messages(self):
        return self.kept


class CountWindow(Context):
    """Evicts whole steps, oldest first."""

    profile, claims = "subsequence", {}
    limit = down_to = 20

    def __init__(self):
        self.steps, self.size, self.request = [], 0, None

    def weigh(self, message):
        return 1

    def push(self, message):
        last = self.steps[-1][-1] if self.steps else None
        if last and (message.results or (last.role == "assistant" and message.calls)):
            self.steps[-1].append(message)
        else:
            self.steps.append([message])
        if message.role == "user":
            self.request = self.steps[-1]
        self.size += self.weigh(message)
        if self.size > self.limit:
            self.shrink()

    def stays(self, step):
        return step[0].role == "system" or step is self.request

    def shrink(self):
        at = 0
        while self.size > self.down_to and at < len(self.steps) - 1:
            if self.stays(self.steps[at]):
                at += 1
            else:
                self.evicted(self.steps.pop(at))

    def evicted(self, step):
        self.size -= sum(map(self.weigh, step))

    def messages(self):
        return [message for step in self.steps for message in step]


class TinyWindow(CountWindow):
    limit = down_to = 3


class TokenWindow(CountWindow):
    limit = down_to = 4000
    claims = {"max_tokens": 4000}  # noqa: RUF012

    def weigh(self, message):
        return estimate_tokens(message)


class BlockWindow(TokenWindow):
    limit, down_to = 16_000, 8000
    claims = {"max_tokens": 16_000}  # noqa: RUF012


class HugeWindow(TokenWindow):
    limit, down_to = 400_000, 300_000
    claims = {}  # noqa: RUF012


class TurnWindow(Keeper):
    profile, turns = "subsequence", 3

    def push(self, message):
        self.kept.append(message)
        starts = [at for at, it in enumerate(self.kept) if it.role == "user"]
        if len(starts) > self.turns:
            old, new = self.kept[: starts[-self.turns]], self.kept[starts[-self.turns] :]
            self.kept = [it for it in old if it.role == "system"] + new


class KeepsTheTask(CountWindow):
    task = None

    def stays(self, step):
        if self.task is None and step[0].role == "user":
            self.task = step
        return step is self.task or super().stays(step)


class HidesEmpty(Keeper):
    profile = "subsequence"

    def push(self, message):
        if any(not isinstance(part, Text) or part.text.strip() for part in message.content):
            self.kept.append(message)


class HidesOrphans(Keeper):
    profile = "subsequence"

    def __init__(self):
        self.kept, self.asked = [], set()

    def push(self, message):
        self.asked.update(call.id for call in message.calls)
        if all(result.call_id in self.asked for result in message.results):
            self.kept.append(message)


class HidesOpenCalls(TurnWindow):
    def messages(self):
        answered = {result.call_id for it in self.kept for result in it.results}
        return [it for it in self.kept if all(call.id in answered for call in it.calls)]


class Masker(Keeper):
    def __init__(self):
        self.kept, self.whole = [], []

    def push(self, message):
        self.kept.append(message)
        if message.results:
            self.whole.append(len(self.kept) - 1)
        while message.role == "assistant" and len(self.whole) > 4:
            at = self.whole.pop(0)
            self.kept[at] = self.mask(self.kept[at])

    def mask(self, message):
        return with_parts(
            message, ToolResult, lambda it: it.replace(content="[cleared]", structured={})
        )


class Truncator(TurnWindow):
    profile = "rewrite"

    def push(self, message):
        super().push(with_parts(message, ToolResult, self.cut))

    def cut(self, result):
        return result.replace(content=result.text[:500] + "...") if result.text[500:] else result


class TailTruncator(Truncator):
    def cut(self, result):
        return result.replace(content="..." + result.text[-200:]) if result.text[200:] else result


class OffloadsLargeResults(Truncator):
    def cut(self, result):
        return result.replace(content="[Saved to a file.]") if result.text[10_000:] else result


class Rewriter(TurnWindow):
    """Changes each message on its way into a window."""

    profile = "rewrite"

    def push(self, message):
        if changed := self.change(message):
            super().push(changed)


class ShortensArguments(Rewriter):
    def change(self, message):
        return with_parts(message, ToolCall, self.cut)

    def cut(self, call):
        try:
            short = {k: shorten(v, 100) if isinstance(v, str) else v for k, v in call.args.items()}
        except ValueError:
            return call
        return call.replace(arguments=json.dumps(short))


class Redactor(Rewriter):
    claims = {"never_contains": [SECRET]}  # noqa: RUF012

    def change(self, message):
        return message.rewrite(scrub)


class HidesDigits(Rewriter):
    def change(self, message):
        return message.rewrite(lambda text: re.sub(r"\d", "#", text))


class Shouts(Rewriter):
    def change(self, message):
        return with_parts(message, Text, lambda part: part.replace(text=part.text.upper()))


class NamesTheSpeaker(Rewriter):
    def change(self, message):
        who = f"{message.principal}: " if message.principal else ""
        return with_parts(message, Text, lambda part: part.replace(text=who + part.text))


class DropsReasoning(Rewriter):
    def change(self, message):
        rest = [part for part in message.content if not isinstance(part, Reasoning)]
        return message.replace(content=rest) if rest else None


class DescribesImages(Rewriter):
    def change(self, message):
        return with_parts(message, Blob, lambda _: Text(text="[image]"))


class RenamesIds(Rewriter):
    def change(self, message):
        message = with_parts(message, ToolCall, lambda it: it.replace(id=f"t_{it.id}"))
        return with_parts(message, ToolResult, lambda it: it.replace(call_id=f"t_{it.call_id}"))


class Deduplicator(Rewriter):
    turns = 30

    def key(self, result):
        return result.content, result.structured, result.is_error

    def earlier(self):
        return self.kept

    def change(self, message):
        earlier = self.earlier() if message.results else ()
        seen = [self.key(it) for old in earlier for it in old.results]
        note = {"content": "[As before.]", "structured": None}
        return with_parts(
            message, ToolResult, lambda it: it.replace(**note) if self.key(it) in seen else it
        )


class Merger(Rewriter):
    def change(self, message):
        last = self.kept[-1] if self.kept else None
        if last and self.may_join(last, message):
            self.kept.pop()
            return last.replace(content=[*last.content, *message.content])
        return message

    def may_join(self, a, b):
        return (a.role, a.labels, a.principal) == (b.role, b.labels, b.principal)


class AddsANote(TurnWindow):
    profile = "rewrite"

    def messages(self):
        return [Message.system("Older turns may have been removed."), *self.kept]


class RecitesTheTask(AddsANote):
    def messages(self):
        task = next((it for it in self.kept if it.role == "user"), None)
        if not task or not self.kept[-1].results:
            return self.kept
        return [*self.kept, task.replace(content=f"Remember the task: {task.text[:300]}")]


class Summariser(CountWindow):
    profile, limit, down_to = "rewrite", 60, 20

    def __init__(self):
        super().__init__()
        self.gone = []

    def evicted(self, step):
        super().evicted(step)
        self.gone = [*self.gone, *step][-12:]

    def summary(self):
        lines = [f"{it.role}: {self.gist(it)}" for it in self.gone]
        labels = {label for it in self.gone for label in it.labels}
        return Message.assistant("\n".join(["Earlier:", *lines]), labels=labels, final=False)

    def gist(self, message):
        return (message.text or " ".join(it.text for it in message.results))[:80]

    def messages(self):
        view = super().messages()
        at = next((at for at, it in enumerate(view) if it.role != "system"), 0)
        return [*view[:at], self.summary(), *view[at:]] if self.gone else view


class SummarisesWithNoHeading(Summariser):
    limit, down_to = 12, 11

    def summary(self):
        said = [it for it in self.gone if it.text and it.role == "user"][:1]
        labels = {label for it in said for label in it.labels}
        return Message.assistant(said[0].text[:60] if said else "...", labels=labels)


class ListsOldRequests(Summariser):
    def summary(self):
        asked = [it for it in self.gone if it.role == "user"]
        lines = [f"- {it.text.partition('.')[0]}" for it in asked]
        labels = {label for it in asked for label in it.labels}
        return Message.user("\n".join(["Earlier requests:", *lines]), labels=labels)


class RefusesLargeMessages(TurnWindow):
    def push(self, message):
        if estimate_tokens(message) > 900:
            reject("too large")
        super().push(message)


class RefusesSecrets(TurnWindow):
    claims = {"never_contains": [SECRET]}  # noqa: RUF012

    def push(self, message):
        if any(SECRET in text for text in message.texts()):
            reject("it holds an address")
        super().push(message)


class TimesItself(TurnWindow):
    def push(self, message):
        self.last_push = time.time()
        super().push(message)


class Titler(TurnWindow):
    """Asks the host's model for a title, once."""

    profile = "rewrite"
    title = None

    def push(self, message):
        if answer := Answer.of(message):
            self.take(answer)
        else:
            super().push(message)

    def take(self, answer):
        self.title = answer.text

    def questions(self):
        return ask("title", "Give it a title.", max_bytes=20) if self.title is None else []

    def messages(self):
        return [*super().messages(), *self.questions()]


class JoinsTexts(Rewriter):
    def change(self, message):
        is_plain = message.content and all(isinstance(part, Text) for part in message.content)
        return message.replace(content=message.text) if is_plain else message


class MinifiesJson(Rewriter):
    def change(self, message):
        return with_parts(message, ToolResult, self.minify)

    def minify(self, result):
        try:
            return result.replace(content=json.dumps(json.loads(result.text), separators=",:"))
        except ValueError:
            return result


class AsksForSummaries(Context):
    """Has the model summarise what it evicts, within its budget."""

    profile, claims = "rewrite", {"max_tokens": 3000}
    reserved = 700

    def __init__(self):
        self.steps, self.gone, self.summary, self.answers = Steps(), [], [], 0

    def push(self, message):
        if answer := Answer.of(message):
            self.take(answer)
            self.gone, self.answers = [], self.answers + 1
            return
        self.steps.add(shorten(message, 500) if message.role != "system" else message)
        while self.steps.tokens > 3000 - self.reserved and (evicted := self.steps.evict()):
            self.gone += [it for step in evicted for it in step.messages.values()]
        self.gone = self.gone[-20:]

    def take(self, answer):
        if answer.text:
            self.summary = [Message.assistant(shorten(answer.text, 300), labels=answer.labels)]

    def sources(self):
        return [*self.summary, *self.gone]

    def prompt(self):
        texts = (" ".join(it.texts())[:200] for it in self.sources())
        labels = {label for it in self.sources() for label in it.labels}
        return [Message.user("\n".join(["Summarise this.", *texts]), labels=labels)]

    def messages(self):
        view = self.steps.messages()
        at = next((at for at, it in enumerate(view) if it.role != "system"), 0)
        question = ask(f"summary-{self.answers}", self.prompt()) if self.gone else []
        return [*view[:at], *self.summary, *view[at:], *question]


class BudgetWindow(Context, calls=True):
    profile, claims = "subsequence", {"max_tokens": 4000}

    def __init__(self):
        self.steps, self.budget = Steps(), Budget(4000)

    def push(self, message):
        if not self.budget.take(message, self.steps):
            self.steps.add(message)
        while self.steps.tokens > self.room() and self.steps.evict():
            pass

    def room(self):
        return self.budget.room

    def messages(self):
        return self.steps.messages() + self.budget.report(self.steps.tokens)


class HidesAddresses(haymow_guest.Redactor):
    profile, claims = "rewrite", {"never_contains": [SECRET]}

    def find(self, text):
        return [(*it.span(), "email") for it in ADDRESS.finditer(text)] if "@" in text else []


class FencesResults(Rewriter):
    def change(self, message):
        return with_parts(message, ToolResult, self.fence)

    def fence(self, result):
        return result.replace(content=["=" * 40, *result.content, "=" * 40])


class SerialisesCalls(TurnWindow):
    """For a model that takes one call at a time."""

    profile = "rewrite"

    def messages(self):
        view, calls, said = [], [], []
        for message in self.kept:
            if len(message.calls) > 1:
                calls = [message.replace(content=[call]) for call in message.calls]
                said = [part for part in message.content if isinstance(part, Text)]
            elif calls and message.results:
                for result in message.results:
                    at = [it.calls[0].id for it in calls].index(result.call_id)
                    call, alone = calls.pop(at), message.replace(content=[result])
                    view += [call.replace(content=[*said, *call.content])]
                    view += [message if len(message.results) == 1 else alone]
                    said = []
            else:
                view.append(message)
        return view


class TrimsLines(Rewriter):
    """Drops blank lines and the spaces at a line's end, and leaves indents."""

    def change(self, message):
        return message.rewrite(
            lambda text: "\n".join(it.rstrip() for it in text.split("\n") if it.strip())
        )


class QuotesResultsAsJson(Rewriter):
    def change(self, message):
        return with_parts(message, ToolResult, self.quote)

    def quote(self, result):
        parts = [json.dumps(it.text) if isinstance(it, Text) else it for it in result.content]
        return result.replace(content=parts)


class LeavesTheDomain(Redactor):
    def change(self, message):
        return message.rewrite(lambda text: text.replace(SECRET, "a***@example.com"))


class SummarisesInChunks(AsksForSummaries):
    """Each summary is of other messages, and the oldest goes first."""

    claims = {}  # noqa: RUF012

    def take(self, answer):
        if answer.text:
            self.summary = [
                *self.summary[-2:],
                Message.assistant(answer.text, labels=answer.labels),
            ]

    def sources(self):
        return self.gone


class WaitsForItsSummary(Context):
    """Keeps the old turns until their summary has come."""

    profile, claims = "rewrite", {}

    def __init__(self):
        self.system, self.summary, self.turns, self.due, self.answers = [], [], [], 0, 0

    def push(self, message):
        if answer := Answer.of(message):
            if answer.text:
                self.summary = [Message.assistant(answer.text, labels=answer.labels)]
                del self.turns[: self.covered()]
            self.due, self.answers = 0, self.answers + 1
        elif message.role == "system":
            self.system.append(message)
        elif not self.turns or (message.role == "user" and self.turns[-1][-1].role != "user"):
            self.turns.append([message])
            self.due = self.due or (5 if len(self.turns) > 8 else 0)
        else:
            self.turns[-1].append(message)

    def covered(self):
        return self.due

    def messages(self):
        old = [*self.summary, *(it for turn in self.turns[: self.due] for it in turn)]
        texts = (" ".join(it.texts())[:200] for it in old)
        prompt = Message.user("Summarise.", *texts, labels={x for it in old for x in it.labels})
        question = ask(f"summary-{self.answers}", [prompt]) if self.due else []
        return [*self.system, *self.summary, *(it for turn in self.turns for it in turn), *question]
