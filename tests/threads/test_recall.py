import asyncio
import json
import re

import pytest

import haymow
import haymow_guest as guest
from haymow import Blob, Message, Resource, Threads, ToolCall, ToolResult, recall_tool
from support.policies import numbered
from support.summaries import ADDRESS, FACT, Summariser, chat, stack

LOG = "".join(f"bale {n} weighs {n * 7 % 31} kg, ask {ADDRESS}\n" for n in range(400))


@pytest.fixture
def start(threads):
    return lambda *filters, **settings: threads.create(component=stack(*filters, **settings))


def use_tool(thread, name="read", **result):
    id = f"c{thread.revision}"
    call = Message.assistant(ToolCall(id=id, name=name))
    thread.extend([Message.user("Go"), call, Message.tool(ToolResult(call_id=id, **result))])
    return thread.messages()[-1].results[0].text


def pages(recall, **arguments):
    offset = 0
    while offset is not None:
        yield (page := recall(**arguments, offset=offset))
        more = re.search(r"\n\[Go on with offset=(\d+)\]\Z", page)
        offset = more and int(more[1])


def whole(recall, ref):
    bodies = [page.partition("\n")[2] for page in pages(recall, ref=ref)]
    return "".join(re.sub(r"\n\[Go on with offset=\d+\]\Z", "", body) for body in bodies)


def test_the_ref_in_the_view_pages_through_the_whole_result_as_it_left_the_filters(path):
    with Threads(path, component=stack("redact"), model=Summariser()) as threads:
        chat(thread := threads.create(), range(1, 30))
        [ref] = re.findall(r"ref: (m\d+)", use_tool(thread, content=LOG))
        revision = thread.revision
        assert numbered(whole(recall_tool(thread), ref)) == LOG.replace(ADDRESS, "[email-1]")
        assert thread.revision == revision


def test_placeholders_are_those_of_the_view(path):
    stacked = stack("redact")
    with Threads(path, component=stacked, model=lambda _: "Ask bob@example.org.") as threads:
        chat(thread := threads.create(), range(1, 30))
        thread.push(Message.user("Or cy@example.net"))
        assert (seen := thread.messages()[-1].text).startswith("Or [email-")
        assert recall_tool(thread)("m59").endswith(seen)


class HidesOnRead(guest.Filter):
    def messages(self):
        view = [it.rewrite(lambda t: t.replace(ADDRESS, "[x]")) for it in self.inner.messages()]
        return [guest.Message.system("Mind your manners."), *view]


@pytest.mark.parametrize("filter", ["redact", HidesOnRead])
def test_neither_a_search_nor_a_pages_edge_reveals_what_a_filter_hides(start, filter):
    use_tool(thread := start(filter), content=LOG)
    recall = recall_tool(thread)
    for guess in ADDRESS, "ada@", "@example":
        assert recall(query=guess) == recall(query="zzz")
    assert not any("example" in recall("m3", offset=offset) for offset in range(15, 45))
    assert "bale 0 weighs" in recall("m3")


def test_refs_count_what_the_filters_let_through(start):
    class DropsGreetings(guest.Filter):
        def push(self, message):
            if message.text != "Hello":
                self.inner.push(message)

    thread = start(DropsGreetings)
    thread.push(Message.user("Hello"))
    assert "ref: m3" in use_tool(thread, content=LOG)
    assert whole(recall_tool(thread), "m3") == LOG
    assert recall_tool(thread)(query="Hello").startswith("Nothing")


@pytest.mark.parametrize("settings", [{}, {"MAX_RESULT_TOKENS": "100"}, {"tokens": 32000}])
@pytest.mark.parametrize("text", [LOG, "干草 bale晒干了🌾" * 900], ids=["log", "chinese"])
def test_a_page_is_never_shortened_in_its_turn(start, settings, text):
    use_tool(thread := start(**settings), content=text)
    recall = recall_tool(thread)
    for page in recall("m3"), recall("m3", offset=4000), recall(query="bale"):
        assert "Go on" in page
        assert use_tool(thread, "recall", content=page) == page


def test_a_search_finds_the_middle_and_says_where_to_read_on(start):
    use_tool(thread := start(), content=f"{LOG}The Gate  sticks\nunless you lift it\n{LOG}")
    recall = recall_tool(thread)
    for query in FACT, "lift bale gate?":
        ref, offset = re.search(r"^(m\d+) tool, offset (\d+)", recall(query=query), re.M).groups()
        assert "unless you lift it" in recall(ref, offset=int(offset))
    assert recall("m1", query=FACT).startswith("Nothing")
    assert recall(query="(.*").startswith("Nothing")


def test_hits_come_in_pages_and_leave_out_earlier_recalls(start):
    chat(thread := start(), range(3, 40))
    recall = recall_tool(thread)
    use_tool(thread, "recall", content=recall(query="how is"))
    found = re.findall(r"^m\d+ (\w+)", "\n".join(pages(recall, query="how is")), re.M)
    assert found == ["user"] * 37


@pytest.mark.parametrize(
    "result",
    [
        {"structured": {"note": f"prés {ADDRESS}"}},
        {"structured": {"n": f"prés {ADDRESS}"}, "content": json.dumps({"n": f"prés {ADDRESS}"})},
        {"content": Resource(uri="file:///a", text=f"prés {ADDRESS}")},
        {"content": Blob(data=f"\ufeffprés {ADDRESS}".encode("utf-16-le"), mime_type="text/csv")},
    ],
)
def test_structured_content_and_text_files_are_read_once(start, result):
    use_tool(thread := start("redact"), **result)
    assert numbered(recall_tool(thread)("m3")).count("s [email-1]") == 1


def test_a_mistake_is_answered_in_words(start):
    recall = recall_tool(thread := start())
    assert recall("m1") == "No message has that ref. There is none."
    thread.extend([Message.user("Hello"), Message.user("Hay")])
    assert recall("[ref: M2]") == recall("2") == "[m2 user, 0 to 3 of 3]\nHay"
    assert recall("m3") == recall("x") == "No message has that ref. Refs run from m1 to m2."
    assert "past the end" in recall("m2", offset=3)
    assert "past the end" in recall(query="Hay", offset=1)
    assert "negative" in recall("m2", offset=-1)
    assert recall().startswith("Give a ref")


def test_what_was_erased_cannot_be_recalled(start):
    recall = recall_tool(thread := start())
    thread.push(Message.user(FACT))
    assert FACT in recall(query="gate")
    thread.replace([Message.user("Hello")])
    assert FACT not in recall(query="gate") + recall("m1")


def test_it_takes_either_kind_of_thread_and_nothing_else(threads):
    async def recalled():
        async with haymow.AsyncThreads(":memory:", component=stack()) as opened:
            await (thread := await opened.create()).push(Message.user("Hay"))
            return recall_tool(thread)("m1")

    assert asyncio.run(recalled()).endswith("Hay")
    with pytest.raises(TypeError, match=r"takes a thread.* not a Threads"):
        recall_tool(threads)


def test_arguments_that_nothing_has_checked_never_raise(start):
    recall = recall_tool(thread := start())
    thread.push(Message.user("Bale 4417"))
    assert recall(ref=1, offset="5") == recall("m1", None, 5.0) == "[m1 user, 5 to 9 of 9]\n4417"
    assert "m1 user, offset 0: Bale 4417" in recall(query=4417)
    assert recall("m1", offset="end") == "offset must be a whole number."


@pytest.mark.parametrize(
    "part",
    [
        haymow.Link(uri=f"mailto:{ADDRESS}", name=ADDRESS),
        Resource(uri=f"note://{ADDRESS}", text=ADDRESS),
        Blob(data=ADDRESS.encode("utf-16"), mime_type="text/plain"),
        haymow.Opaque(extra={"other": {"text": ADDRESS}}),
        ToolCall(id="c", name="mail", arguments='{"to": "ada\\u0040example.com"}'),
        ToolResult(call_id="c", structured={ADDRESS: [ADDRESS]}),
    ],
    ids=lambda part: type(part).__name__,
)
def test_every_kind_of_part_is_read_as_it_left_the_filters(start, part):
    recall = recall_tool(thread := start("redact"))
    thread.push(Message.user(part))
    assert "[email-" in recall("m1")
    assert recall(query="example") == "Nothing matches. Try other words."
