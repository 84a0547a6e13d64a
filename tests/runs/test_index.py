import random

import pytest

from haymow import Blob, Message, Threads, ToolCall, ToolResult, load
from haymow.adapters import Run

ROLES = {"u": Message.user, "a": Message.assistant, "s": Message.system}


def messages(outline):
    """`u:hi a:hello` are texts, `c:1` is a call with that id, and `r:1:text` is its result."""

    def message(kind, first, text=""):
        if kind == "c":
            return Message.assistant(ToolCall(id=first, name="f"))
        if kind == "r":
            return Message.tool(ToolResult(call_id=first, content=text))
        return ROLES[kind](first)

    return [message(*word.split(":")) for word in outline.split()]


@pytest.fixture(scope="module")
def threads():
    with Threads(":memory:", component=load("in-memory", sandbox=False)) as threads:
        yield threads


@pytest.fixture
def new_in(threads):
    def new_in(stored, given):
        thread = threads.create()
        thread.extend(stored)
        return Run(thread).unseen(given)

    return new_in


CASES = {
    "a second yes": ("u:yes a:ok", "u:yes", "u:yes"),
    "a second yes with no answer between": ("u:yes", "u:yes", "u:yes"),
    "a repeat with no history before it": ("u:1", "u:1 u:2", "u:1 u:2"),
    "a retry": ("u:1 a:x u:2", "u:1 a:x u:2", ""),
    "news before the latest exchange": ("u:1 a:x", "u:0 a:w u:1 a:x u:2", "u:0 a:w u:1 a:x u:2"),
    "a question with another turn's answer": ("u:1 a:x u:2 a:y", "u:1 a:y u:3", "u:1 a:y u:3"),
    "words that were erased": ("u:a[erased]b[erased] a:x", "u:a1b2 a:x u:2", "u:2"),
    "a yes after a turn that ended on a result": ("u:yes c:1 r:1", "u:yes c:1 r:1 u:yes", "u:yes"),
    "an answer that is asked for again": ("u:1 a:x u:2 a:y", "u:1 a:x u:2", "u:2"),
    "a greeting": ("a:hi u:1 a:x", "a:hi u:2", "u:2"),
    "a history that starts at an answer": ("u:1 a:x u:2 a:y", "a:y u:3", "u:3"),
    "turns that the thread missed": ("u:1 a:x", "u:1 a:x u:1 a:x u:2", "u:1 a:x u:2"),
    "a note that a tool added": ("u:1 c:1 r:1 u:note a:x", "u:1 a:x u:2", "u:2"),
    "examples that joined later": ("u:1 a:x u:e a:f u:2 a:y", "u:e a:f u:3", "u:3"),
    "a new example before an old one": ("u:e a:f u:1 a:x", "u:g a:h u:e a:f", "u:g a:h u:e a:f"),
    "the same instructions": ("s:A u:1 a:x", "s:A u:2", "u:2"),
    "instructions that changed": ("s:A u:1 a:x", "s:B u:1 a:x u:2", "s:B u:2"),
    "instructions that came back": ("s:A u:1 a:x s:B u:2 a:y", "s:A u:3", "s:A u:3"),
    "the client's result for an open call": ("u:1 c:1", "u:1 c:1 r:1:x", "r:1:x"),
    "the same result for a later call": ("u:1 c:1 r:1:x c:2", "c:2 r:2:x", "r:2:x"),
    "the same call with a new result": ("u:1 c:1 r:1:x a:x", "u:1 c:2 r:2:y", "u:1 c:2 r:2:y"),
}


@pytest.mark.parametrize(("stored", "given", "new"), CASES.values(), ids=CASES)
def test_only_history_is_taken_for_old(new_in, stored, given, new):
    assert new_in(messages(stored), messages(given)) == messages(new)


def test_the_same_words_about_another_file_are_new(new_in):
    first, second = ([Message.user("This?", Blob(data=d)), *messages("a:x")] for d in (b"1", b"2"))
    assert new_in(first, second) == second


def test_the_same_words_from_another_sender_are_no_retry(new_in):
    past, bobs = messages("u:1 a:x"), Message.user("yes", principal="bob")
    assert new_in([*past, Message.user("yes", principal="ada")], [*past, bobs]) == [bobs]


@pytest.mark.parametrize("window", [0, 1, 2, 3, 6, 1000])
def test_a_repetitive_client_has_each_question_stored_once_whatever_it_resends(threads, window):
    dice = random.Random(window)
    for _ in range(5):
        run, shown = Run(threads.create()), []
        for number in range(12):
            question = Message.user(dice.choice(["yes", "no"]))
            given = [*shown[max(len(shown) - window, 0) :], question]
            assert run.unseen(given) == [question]
            answer = Message.assistant(dice.choice(["Sure?", "Done."]))
            tools = messages(f"c:{number} r:{number}:x") * dice.randrange(2)
            run.store([question, *tools, answer])
            shown += [question, Message.assistant(f" {answer.text}\n")]
