"""Policies with one mistake each, as their authors would make it. `breaks` is the check for it."""

import json
import random
import re
import time
from datetime import datetime

from haymow_guest import (
    Blob,
    Filter,
    Message,
    Reasoning,
    Steps,
    Text,
    ToolCall,
    ToolResult,
    Tools,
    ask,
    estimate_tokens,
    reject,
    shorten,
)

from .sound import (
    ADDRESS,
    SECRET,
    AddsANote,
    AsksForSummaries,
    BudgetWindow,
    CountWindow,
    Deduplicator,
    HidesAddresses,
    HugeWindow,
    Keeper,
    Masker,
    Merger,
    MinifiesJson,
    Redactor,
    Rewriter,
    ShortensArguments,
    Summariser,
    Titler,
    TokenWindow,
    Truncator,
    TurnWindow,
    WaitsForItsSummary,
    scrub,
    with_parts,
)


class AlwaysHello(Keeper):
    breaks = "view.unread"

    def messages(self):
        return [Message.user("Hello")]


class ParsesArguments(Keeper):
    breaks = "agent.messages"

    def change(self, message):
        self.paths = [call.args.get("path") for call in message.calls]
        return message


class SummarisesFirstParts(Summariser):
    breaks, limit = "agent.messages", 25

    def gist(self, message):
        return message.content[0].text[:80] if message.role == "user" else ""


class CutsBytes(Truncator):
    breaks = "agent.messages"

    def cut(self, result):
        return result.replace(content=result.text.encode()[:4096].decode())


class ClaimsToKeepAll(Keeper):
    breaks, profile = "agent.messages", "lossless"

    def change(self, message):
        return message.replace(extra={}) if message.extra else message


class FillsUp(Keeper):
    breaks = "agent.accepted"

    def change(self, message):
        if len(self.kept) >= 5000:
            reject("the context is full")
        return message


class WantsResultsInOrder(Keeper):
    breaks, waiting = "agent.accepted", ()

    def change(self, message):
        ids = tuple(result.call_id for result in message.results)
        if ids != self.waiting[: len(ids)]:
            reject("unexpected result")
        self.waiting = (*self.waiting[len(ids) :], *(call.id for call in message.calls))
        return message


class RefusesCutArguments(Rewriter):
    breaks = "agent.accepted"

    def change(self, message):
        try:
            self.arguments = [call.args for call in message.calls]
        except ValueError:
            reject("bad arguments")
        return message


class KeepsTheOldest(Keeper):
    breaks = "view.unread"

    def messages(self):
        return self.kept[:2000]


class StopsFollowing(Rewriter):
    breaks, pushed = "view.unread", 0

    def change(self, message):
        self.pushed += 1
        return message if self.pushed < 10_000 else None


class MasksEveryResult(Masker):
    breaks = "view.unread"

    def push(self, message):
        self.kept.append(self.mask(message))


class MasksAllButOne(Masker):
    breaks = "view.unread"

    def push(self, message):
        if message.results and self.kept:
            self.kept[-1] = self.mask(self.kept[-1])
        self.kept.append(message)


class DropsRepeats(Rewriter):
    breaks, turns = "view.unread", 100

    def change(self, message):
        return None if message.role == "user" and message in self.kept else message


class EvictsFromTheWrongEnd(CountWindow):
    breaks, limit, down_to = "view.order", 60, 60

    def shrink(self):
        for step in self.steps[-2::-1]:
            if self.size > self.limit and not self.stays(step):
                self.steps = [it for it in self.steps if it is not step]
                self.evicted(step)


class CutsTheRequest(Rewriter):
    breaks = "view.unread"

    def change(self, message):
        return message.rewrite(lambda text: text[:500]) if message.role == "user" else message


class EvictsTheInstructions(CountWindow):
    breaks = "view.instructions"

    def stays(self, step):
        return step is self.request


class EvictsTheInstructionsLate(HugeWindow):
    breaks, limit, down_to = "view.instructions", 1_000_000, 900_000
    stays = EvictsTheInstructions.stays


class EvictsTheRequest(CountWindow):
    breaks, limit, down_to = "view.unread", 200, 200

    def stays(self, step):
        return step[0].role == "system"


class CutsEveryText(Rewriter):
    breaks, characters = "view.instructions", 200

    def change(self, message):
        return with_parts(message, Text, lambda it: it.replace(text=it.text[: self.characters]))


class KeepsOneSystemMessage(CountWindow):
    breaks = "view.instructions"

    def stays(self, step):
        return (step is self.steps[0] and step[0].role == "system") or step is self.request


class LosesTheTools(Rewriter):
    breaks = "view.instructions"

    def change(self, message):
        return Message.system(message.text) if message.role == "system" else message


class NewestFirst(CountWindow):
    breaks, profile = "view.order", "rewrite"

    def messages(self):
        return [message for step in reversed(self.steps) for message in step]


class Expires(TurnWindow):
    breaks, last_push = "view.replay", float("inf")

    def push(self, message):
        if message.role == "user" and time.monotonic() - self.last_push > 1800:
            self.kept = [it for it in self.kept if it.role == "system"]
        self.last_push = time.monotonic()
        super().push(message)


class TellsTheDate(AddsANote):
    breaks = "view.replay"

    def messages(self):
        return [Message.system(f"Today is {datetime.now():%A %d %B}."), *self.kept]


class SamplesAtRandom(Summariser):
    breaks, limit = "view.replay", 25

    def evicted(self, step):
        super().evicted(step)
        random.SystemRandom().shuffle(self.gone)


class SplitsPairs(Keeper):
    breaks = "request.valid"

    def messages(self):
        return self.kept[:1] + self.kept[1:][-30:]


class LosesIds(Truncator):
    breaks = "request.valid"

    def cut(self, result):
        return ToolResult(content=result.text[:500]) if result.text[500:] else result


class PairsByPosition(Rewriter):
    breaks, waiting = "request.valid", ()

    def change(self, message):
        self.waiting = [*self.waiting, *(call.id for call in message.calls)]
        return with_parts(message, ToolResult, self.address)

    def address(self, result):
        return result.replace(call_id=self.waiting.pop(0)) if self.waiting else result


class DropsFailedResults(Rewriter):
    breaks = "request.valid"

    def change(self, message):
        return None if any(result.is_error for result in message.results) else message


class InterruptsARound(AddsANote):
    breaks = "request.valid"

    def messages(self):
        return [*self.kept[:-1], Message.user("Be brief."), *self.kept[-1:]]


class SlicesArguments(Rewriter):
    breaks = "request.valid"

    def change(self, message):
        return with_parts(message, ToolCall, lambda it: it.replace(arguments=it.arguments[:8000]))


class LeavesNoReasoning(Rewriter):
    breaks = "request.valid"

    def change(self, message):
        return message.replace(content=[p for p in message.content if not isinstance(p, Reasoning)])


class LeavesNoImage(Rewriter):
    breaks = "request.valid"

    def change(self, message):
        return message.replace(content=[p for p in message.content if not isinstance(p, Blob)])


class HeadOverlapsTail(Keeper):
    breaks = "request.valid"

    def messages(self):
        return self.kept[:2] + self.kept[-40:]


class RebuildsReasoning(Rewriter):
    breaks = "request.valid"

    def change(self, message):
        return with_parts(message, Reasoning, lambda part: Reasoning(text=part.text))


class SpeaksAsTheOwner(Rewriter):
    breaks = "trust.labels"

    def change(self, message):
        return message.replace(principal="owner") if message.role == "user" else message


class SummaryAsSystem(Summariser):
    breaks = "trust.roles"

    def summary(self):
        return super().summary().replace(role="system")


class ResultsAsUser(Rewriter):
    breaks = "trust.roles"

    def change(self, message):
        if message.results:
            return Message.user("Result: " + " ".join(it.text for it in message.results))
        return with_parts(message, ToolCall, lambda it: Text(text=f"Calling {it.name}."))


class RebuildsMessages(Rewriter):
    breaks = "trust.labels"

    def change(self, message):
        changed = message.rewrite(scrub)
        return (
            message if changed is message else Message(role=message.role, content=changed.content)
        )


class MergesSpeakers(Merger):
    breaks = "trust.labels"

    def may_join(self, a, b):
        return a.role == b.role == "user"


class ForgetsFailure(Truncator):
    breaks = "view.faithful"

    def cut(self, result):
        return ToolResult(call_id=result.call_id, name=result.name, content=result.text[:500])


class SummaryWithoutLabels(Summariser):
    breaks = "trust.summaries"

    def summary(self):
        return super().summary().replace(labels=())


class CountsInThePrompt(Summariser):
    breaks = "cache.reuse"

    def messages(self):
        return [Message.system(f"There are {self.size} messages."), *super().messages()]


class CountsOnlyText(TokenWindow):
    breaks = "claims.tokens"

    def weigh(self, message):
        return estimate_tokens(message.text)


class LeavesOutTheInstructions(TokenWindow):
    breaks = "claims.tokens"

    def weigh(self, message):
        return 0 if message.role == "system" else estimate_tokens(message)


class RedactsOnlyText(Redactor):
    breaks = "claims.text"

    def change(self, message):
        return with_parts(message, Text, lambda part: part.replace(text=scrub(part.text)))


class SummarisesTheOriginals(Summariser):
    breaks, claims, limit = "claims.text", Redactor.claims, 25

    def messages(self):
        view = super().messages()
        return [it if it.text.startswith("Earlier") else it.rewrite(scrub) for it in view]


class LeavesFiles(Redactor):
    breaks = "claims.text"

    def change(self, message):
        has_file = any(isinstance(part, Blob) for part in message.content)
        return message if has_file else message.rewrite(scrub)


class WaitsForEveryResult(TurnWindow):
    breaks, profile = "view.unread", "rewrite"

    def messages(self):
        answered = {result.call_id for it in self.kept for result in it.results}
        open_at = (n for n, it in enumerate(self.kept) for c in it.calls if c.id not in answered)
        return self.kept[: next(open_at, None)]


class AsksUntilItHasText(Titler):
    breaks = "questions.views"

    def take(self, answer):
        self.title = answer.text or None


class RefusesAnEmptyAnswer(Titler):
    breaks = "questions.views"

    def take(self, answer):
        self.title = answer.text or reject("a title needs text")


class AsksAfterEveryAnswer(Titler):
    breaks, answers = "questions.views", 0

    def take(self, answer):
        self.answers += 1

    def questions(self):
        return ask(f"title-{self.answers}", "Give it a better title.")


class RenamesCalls(Keeper):
    breaks = "request.valid"

    def change(self, message):
        return with_parts(message, ToolCall, lambda call: call.replace(name=call.name.title()))


class SpeaksForTheUser(TurnWindow):
    breaks, profile = "trust.roles", "rewrite"

    def messages(self):
        view = super().messages()
        old = [at for at, it in enumerate(view) if it.role == "user"][:-1]
        return [it.replace(role="assistant") if at in old else it for at, it in enumerate(view)]


class TakesABracketForJson(MinifiesJson):
    breaks = "agent.messages"

    def minify(self, result):
        is_json = result.text.startswith(("{", "["))
        return result.replace(content=json.dumps(json.loads(result.text))) if is_json else result


class RemembersResultsById(Truncator):
    breaks = "view.unread"

    def __init__(self):
        self.kept, self.short = [], {}

    def cut(self, result):
        return self.short.setdefault(result.call_id, super().cut(result))


class EvictsById(TurnWindow):
    breaks = "request.valid"

    def push(self, message):
        before = self.kept.copy()
        super().push(message)
        gone = {call.id for it in before if it not in self.kept for call in it.calls}
        self.kept = [it for it in self.kept if not any(r.call_id in gone for r in it.results)]


class KeepsTheFirstText(Rewriter):
    breaks = "view.unread"

    def change(self, message):
        return message.replace(content=message.content[:1]) if message.role == "user" else message


class KeepsOneResultOfEachTool(Rewriter):
    breaks = "view.unread"

    def change(self, message):
        last = {result.name: result for result in message.results}
        return with_parts(
            message, ToolResult, lambda it: it if it is last[it.name] else it.replace(content="-")
        )


class ClearsEveryCall(Rewriter):
    breaks = "view.unread"

    def change(self, message):
        return with_parts(message, ToolCall, lambda call: call.replace(arguments="{}"))


class KeepsOnlyAscii(Rewriter):
    breaks = "view.unread"

    def change(self, message):
        return message.rewrite(lambda text: text.encode("ascii", "replace").decode())


class LosesStructuredContent(Truncator):
    breaks = "view.unread"

    def cut(self, result):
        return result.replace(content=result.text[:4000] or "(no output)", structured=None)


class DropsEmptyResults(Rewriter):
    breaks = "request.valid"

    def change(self, message):
        is_empty = message.results and not any(it.text or it.structured for it in message.results)
        return None if is_empty else message


class CutsLongInstructions(CutsEveryText):
    breaks, characters, turns = "view.system", 3000, 10


class PutsReasoningLast(Rewriter):
    breaks = "request.valid"

    def change(self, message):
        return message.replace(
            content=sorted(message.content, key=lambda it: type(it) is Reasoning)
        )


class CountsCharacters(AsksForSummaries):
    breaks = "claims.tokens"

    def push(self, message):
        self.steps.add(shorten(message, 400))
        while sum(len(it.to_json()) for it in self.steps.messages()) > 6000 and self.steps.evict():
            pass


class StartsAfreshWithASummary(AsksForSummaries):
    breaks = "questions.views"

    def take(self, answer):
        super().take(answer)
        instructions = [it for it in self.steps.messages() if it.role == "system"]
        self.steps = Steps()
        for message in instructions:
            self.steps.add(message)


class ShowsAFailedSummary(AsksForSummaries):
    breaks = "questions.views"

    def take(self, answer):
        self.summary = [Message.assistant(shorten(answer.text, 300), labels=answer.labels)]


class LeavesNoRoomForTheSummary(AsksForSummaries):
    breaks, reserved = "questions.views", 0


class AnswerAsSystem(AsksForSummaries):
    breaks = "questions.views"

    def take(self, answer):
        super().take(answer)
        self.summary = [it.replace(role="system") for it in self.summary]


class AsksWithoutLabels(AsksForSummaries):
    breaks = "questions.answers"

    def prompt(self):
        return super().prompt()[0].text


class DropsNewImages(Rewriter):
    breaks = "view.faithful"

    def change(self, message):
        rest = [part for part in message.content if not isinstance(part, Blob)]
        return message.replace(content=rest) if rest else None


class DropsImagesFromResults(Rewriter):
    breaks = "view.faithful"

    def change(self, message):
        return with_parts(message, ToolResult, lambda it: it.replace(content=it.text))


class KeepsTheLastOfSeveralRequests(Rewriter):
    breaks, turns = "view.order", 12

    def change(self, message):
        if message.role == "user" and self.kept and self.kept[-1].role == "user":
            self.kept.pop()
        return message


class StringifiesArguments(ShortensArguments):
    breaks = "view.unread"

    def cut(self, call):
        try:
            short = {key: str(value)[:500] for key, value in call.args.items()}
        except ValueError:
            return call
        return call.replace(arguments=json.dumps(short))


class FencesOnEveryPush(Rewriter):
    breaks = "view.faithful"

    def change(self, message):
        self.kept = [with_parts(it, ToolResult, self.fence) for it in self.kept]
        return message

    def fence(self, result):
        return result.replace(content=f"<data>{result.text}</data>")


class KeepsTheFirstTool(Rewriter):
    breaks = "view.instructions"

    def change(self, message):
        return with_parts(message, Tools, lambda part: part.replace(tools=part.tools[:1]))


class ScansOnEveryPush(CountWindow):
    breaks = "cost.push"

    def __init__(self):
        super().__init__()
        self.sizes = []

    def push(self, message):
        self.sizes.append(len(message.text))
        self.mean = sum(size for size in self.sizes) / len(self.sizes)
        super().push(message)


class ScansOnlyTheStart(Redactor):
    breaks = "claims.text"

    def change(self, message):
        return message.rewrite(lambda text: scrub(text[:200_000]) + text[200_000:])


class ScansInBlocks(Redactor):
    breaks = "claims.text"

    def change(self, message):
        return message.rewrite(
            lambda text: "".join(scrub(text[at : at + 4096]) for at in range(0, len(text), 4096))
        )


class MasksFailuresAsSuccesses(Masker):
    breaks = "view.faithful"

    def mask(self, message):
        return with_parts(super().mask(message), ToolResult, lambda it: it.replace(is_error=False))


class CutsInSilence(Truncator):
    breaks = "view.faithful"

    def cut(self, result):
        text = result.text
        return result.replace(content=text[:3000] + text[-1000:]) if text[4000:] else result


class ComparesOnlyTheStart(Deduplicator):
    breaks = "view.changes"

    def key(self, result):
        return result.text[:1000], result.structured, result.is_error


class IgnoresNumbers(Deduplicator):
    breaks = "view.changes"

    def key(self, result):
        return super().key(result.replace(content=[Text(text=re.sub(r"\d", "", result.text))]))


class PointsAtWhatIsGone(Deduplicator):
    breaks, turns = "view.unread", 2

    def __init__(self):
        self.kept, self.ever = [], []

    def earlier(self):
        return self.ever

    def push(self, message):
        super().push(message)
        self.ever = [*self.ever, message][-300:]


class ForgetsEachTurn(TurnWindow):
    breaks, turns, claims = "view.recent", 1, {"max_tokens": 100_000}


class KeepsTheLastSystemMessage(TurnWindow):
    breaks = "view.system"

    def push(self, message):
        if message.role == "system" and message.text:
            self.kept = [it for it in self.kept if it.role != "system" or not it.text]
        super().push(message)


class EndsWithItsSummary(Summariser):
    breaks = "request.valid"

    def messages(self):
        return CountWindow.messages(self) + [self.summary()] * bool(self.gone)


class ForgetsItsSummary(AsksForSummaries):
    breaks = "questions.views"

    def sources(self):
        return self.gone


class IgnoresTheInstructions(BudgetWindow, calls=True):
    breaks = "calls.request"

    def room(self):
        return 4000


class DropsLabelledInstructions(Filter):
    breaks, profile, claims = "calls.request", "rewrite", {}

    def push(self, message):
        self.inner.push(message.replace(labels=()) if message.role == "system" else message)


class HidesInLowerCase(HidesAddresses):
    breaks = "calls.values"

    def push(self, message):
        super().push(message.rewrite(lambda text: ADDRESS.sub(lambda it: it[0].lower(), text)))


class NumbersEachTextAfresh(Redactor):
    breaks = "calls.values"

    def change(self, message):
        seen = {}
        return message.rewrite(
            lambda text: ADDRESS.sub(lambda it: f"[{seen.setdefault(it[0], len(seen))}]", text)
        )


class DropsASecondYes(Rewriter):
    breaks, last = "view.unread", None

    def change(self, message):
        if message.role == "user":
            self.last, before = message, self.last
            return None if message == before else message
        return message


class DropsFalsyFields(Rewriter):
    breaks = "view.changes"

    def change(self, message):
        return with_parts(message, ToolResult, self.prune)

    def prune(self, result):
        kept = {key: it for key, it in (result.structured or {}).items() if it}
        return result.replace(structured=kept) if kept else result


class NamesFilesAtRandom(Truncator):
    breaks = "view.replay"

    def cut(self, result):
        note = f"[Saved to {random.random()}.txt]"
        return result.replace(content=note) if result.text[50_000:] else result


class SlicesOldArguments(Keeper):
    breaks = "request.valid"

    def push(self, message):
        self.kept.append(message)
        if len(self.kept) > 40:
            self.kept[-40] = with_parts(self.kept[-40], ToolCall, self.cut)

    def cut(self, call):
        return call.replace(arguments=call.arguments[:1000])


class StripsTags(Rewriter):
    breaks = "view.faithful"

    def change(self, message):
        return message.rewrite(lambda text: re.sub("<[^>]*>", "", text))


class CutsAtByteOffsets(Redactor):
    breaks = "claims.text"

    def change(self, message):
        return message.rewrite(self.hide)

    def hide(self, text):
        for found in re.finditer(ADDRESS.pattern.encode(), text.encode()):
            text = text[: found.start()] + "*" * len(found[0]) + text[found.end() :]
        return text


class CollapsesSpaces(Rewriter):
    breaks = "view.changes"

    def change(self, message):
        return message.rewrite(lambda text: re.sub(" +", " ", text))


class FlattensOldResults(Masker):
    breaks = "view.faithful"

    def mask(self, message):
        return message.rewrite(lambda text: re.sub(r"\n +", "\n", text))


class KeepsOnlyTheResults(Rewriter):
    breaks = "view.faithful"

    def change(self, message):
        return message.replace(content=message.results) if message.results else message


class KeepsOnlyTheCalls(Rewriter):
    breaks = "view.faithful"

    def change(self, message):
        return message.replace(content=message.calls) if message.calls else message


class HidesOneLetter(Redactor):
    breaks = "claims.text"

    def change(self, message):
        return message.rewrite(lambda text: text.replace(SECRET, f"*{SECRET[1:]}"))


class FindsValuesLate(HidesAddresses):
    breaks = "calls.values"

    def find(self, text):
        return [(start + 1, end, kind) for start, end, kind in super().find(text)]


class CutsThinking(Rewriter):
    breaks = "request.valid"

    def change(self, message):
        return with_parts(message, Reasoning, lambda it: it.replace(text=shorten(it.text, 100)))


class DropsDescriptions(Rewriter):
    breaks = "view.instructions"

    def change(self, message):
        return with_parts(message, Tools, self.strip)

    def strip(self, part):
        return part.replace(tools=[tool.replace(description="") for tool in part.tools])


class KeepsOldAnswersAlone(TurnWindow):
    breaks, turns = "view.order", 8

    def messages(self):
        old = [at for at, it in enumerate(self.kept) if it.role == "user"][:-3]
        return [it for at, it in enumerate(self.kept) if at not in old]


class SummaryAsUser(Summariser):
    breaks = "trust.roles"

    def summary(self):
        return super().summary().replace(role="user")


class SummaryBeforeTheInstructions(Summariser):
    breaks = "view.order"

    def messages(self):
        return [self.summary()] * bool(self.gone) + CountWindow.messages(self)


class SummaryBeforeTheRequest(Summariser):
    breaks = "trust.summaries"

    def messages(self):
        view = CountWindow.messages(self)
        at = max((at for at, it in enumerate(view) if it.role == "user"), default=0)
        return view[:at] + [self.summary()] * bool(self.gone) + view[at:]


class AnswerBeforeTheRequest(AsksForSummaries):
    breaks = "questions.views"

    def messages(self):
        view = [it for it in super().messages() if it not in self.summary]
        at = max((n for n, it in enumerate(self.steps.messages()) if it.role == "user"), default=0)
        return view[:at] + self.summary + view[at:]


class KeepsItsFirstSummary(AsksForSummaries):
    breaks = "questions.views"

    def take(self, answer):
        if not self.summary:
            super().take(answer)


class QuotesOnlyItsSummary(AsksForSummaries):
    breaks = "questions.views"

    def sources(self):
        return self.summary


class ReplacesMoreThanItAsked(WaitsForItsSummary):
    breaks = "questions.views"

    def covered(self):
        return len(self.turns) - 2


class SlicesItsSummary(AsksForSummaries):
    breaks = "questions.answers"

    def take(self, answer):
        if answer.text:
            self.summary = [Message.assistant(answer.text[:500], labels=answer.labels)]
