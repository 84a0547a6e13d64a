"""A journal with answers in it: they apply everywhere, and are no part of the history."""

import asyncio
import json
import threading
from contextlib import ExitStack

import pytest
from click.testing import CliRunner

import haymow
import haymow_guest as guest
from haymow import AsyncThreads, ConflictError, Message, PushError, StoreError, Threads
from haymow.cli._group import cli
from haymow.cli._options import Settings
from haymow.threads import read_since
from support.stores import DictStore, UserDatabase, run_sql
from support.summaries import FACT, Summariser, Titled, chat, fill, stack, text_of, turn

LATE = Message.user("One more thing")


@pytest.fixture
def opened():
    """Opens the thread "t" as another process would."""
    with ExitStack() as closing:

        def opened(store, model=None, component=None, id="t", **options):
            threads = Threads(store, component=component or stack(), model=model, **options)
            return closing.enter_context(threads).open(id, create=True)

        yield opened


@pytest.fixture(
    params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow), "own", "callbacks"]
)
def store(request):
    if request.param == "callbacks":
        database = UserDatabase()
        database.rows["", None, "t"] = []
        return database.store()
    if request.param == "own":
        return DictStore()
    return str(request.getfixturevalue("path" if request.param == "sqlite" else "url"))


def stored_answers(location):
    rows = run_sql(str(location), "SELECT message FROM haymow_messages", fetch=True)
    return [row for (row,) in rows if '"haymow:answer:' in row]


def test_a_restart_gives_the_same_view_with_no_call_or_with_no_model(store, opened):
    thread = opened(store, Summariser())
    chat(thread, range(1, 30))
    view, unused = thread.messages(), Summariser()
    assert f"Remember: {FACT}" in text_of(view)
    assert opened(store, unused).messages() == view
    assert opened(store, unused, max_open=0).messages() == view
    assert opened(store).messages() == view
    assert unused.requests == []


def test_the_history_is_what_was_pushed(store, opened):
    thread = opened(store, Summariser())
    pushed = fill(thread)
    mark = read_since(thread, None).cursor
    thread.messages()
    assert read_since(thread, mark).messages == []
    for _ in range(2):
        assert thread.history() == read_since(thread, None).messages == pushed
        for limit in 0, 1, 2, 9, 500:
            assert thread.history(limit=limit) == pushed[max(len(pushed) - limit, 0) :]
        assert thread.labels() == []
        thread.push(LATE)
        pushed.append(LATE)
    assert read_since(thread, mark).messages == [LATE, LATE]


def test_an_earlier_view_and_a_fork_are_what_the_model_saw(path, opened):
    thread = opened(path, model := Summariser())
    views = chat(thread, range(1, 32))
    calls = len(model.requests)
    for index, view in enumerate(views):
        assert thread.messages(at=index * 2 + 1) == view
    fork = thread.fork(upto=45)
    assert (fork.messages(), fork.history()) == (views[22], thread.history()[:45])
    assert len(model.requests) == calls > 1
    with pytest.raises(ValueError, match="has 62 messages"):
        thread.messages(at=63)


def test_a_read_that_stores_an_answer_changes_no_revision_length_or_time(location):
    with Threads(location, component=stack(), model=Summariser()) as threads:
        thread = threads.create()
        stale = thread.push(Message.system("Be brief."))
        fill(thread)
        revision, listed = thread.revision, [*threads.list()]
        thread.messages()
        assert stored_answers(location)
        assert (thread.revision, [*threads.list()]) == (revision, listed)
        with pytest.raises(ConflictError):
            thread.push(LATE, if_revision=stale)
        assert thread.push(LATE, if_revision=revision) == thread.revision > revision
        with pytest.raises(ConflictError):
            thread.pop(if_revision=revision)
        thread.fork(upto=59)
        assert [info.length for info in threads.list()] == [59, 60]


def test_pop_takes_a_message_and_its_answers_and_brings_back_the_view_before(location, opened):
    thread, views = opened(location, model := Summariser()), []
    pushed = [message for n in range(1, 16) for message in turn(n)]
    for message in pushed:
        views.append(thread.messages())
        thread.push(message)
    thread.messages()
    calls = len(model.requests)
    assert calls
    while pushed:
        assert thread.pop(if_revision=thread.revision) == pushed.pop()
        assert thread.messages() == views.pop()
    assert (thread.pop(), stored_answers(location), len(model.requests)) == (None, [], calls)


def test_pop_looks_past_any_number_of_answers(path, opened):
    thread = opened(path, Summariser())
    pushed = fill(thread, range(1, 100))
    thread.messages()
    assert len(stored_answers(path)) > 8
    assert (thread.pop(), thread.history()) == (pushed[-1], pushed[:-1])


def test_what_replace_erases_is_in_no_summary(path, opened):
    thread = opened(path, Summariser())
    chat(thread, range(1, 40))
    thread.replace([message for message in thread.history() if FACT not in message.text])
    assert stored_answers(path) == []
    assert "Summary to" in (view := text_of(thread.messages()))
    assert FACT not in view


def test_two_racing_readers_store_one_answer(location, opened):
    both, views = threading.Barrier(2, timeout=60), []
    titled = haymow.load(Titled, sandbox=False)
    threads = [opened(location, lambda _: f"Title {both.wait()}", titled) for _ in range(2)]
    threads[0].push(LATE)
    readers = [threading.Thread(target=lambda t=t: views.append(t.messages())) for t in threads]
    for reader in readers:
        reader.start()
    for reader in readers:
        reader.join()
    assert views[0] == views[1]
    assert len(stored_answers(location)) == 1


def test_others_write_while_the_model_runs_and_its_answer_is_kept(store, opened):
    def write():
        writer = threading.Thread(target=thread.push, args=[LATE])
        writer.start()
        writer.join(60)

    thread = opened(store, lambda _: write() or "Hay", haymow.load(Titled, sandbox=False))
    thread.push(Message.user("Hello"))
    assert [message.text for message in thread.messages()] == ["Hay", "Hello", LATE.text]


def test_an_answer_about_what_was_erased_meanwhile_is_not_stored(path, opened):
    def model(messages):
        if "secret" in messages[0].text:
            thread.replace([LATE])
        return f"On {messages[0].text}"

    thread = opened(path, model, haymow.load(Titled, sandbox=False))
    thread.push(Message.user("a secret"))
    assert thread.messages()[0].text == "On One more thing"
    assert len(stored_answers(path)) == 1


def test_a_failure_is_not_tried_again_by_the_next_process(store, opened):
    model = Summariser(during=lambda: 1 / 0)
    fill(thread := opened(store, model))
    plain = opened(store).messages()
    assert thread.messages() == opened(store, model).messages() == plain
    assert len(model.requests) == 1


def test_a_store_that_cannot_be_written_is_read_without_paying_the_model(opened, caplog):
    def refuse(*arguments):
        raise StoreError("It is read-only.")

    fill(thread := opened(store := DictStore(), model := Summariser()))
    store.update = refuse
    assert thread.messages() == thread.messages() == opened(store).messages()
    assert model.requests == []
    assert caplog.text.count("It is read-only.") == 1


def test_a_callback_that_refuses_an_answer_costs_one_call_and_no_turn(opened, caplog):
    def append_results(**arguments):
        if arguments["new_results"][0].role == "unknown":
            raise ValueError("CHECK constraint failed")
        database.append_results(**arguments)

    database = UserDatabase()
    database.rows["", None, "t"] = []
    fill(
        thread := opened(
            store := database.store(append_results=append_results), model := Summariser()
        )
    )
    assert thread.messages() == thread.messages() == opened(store).messages()
    assert len(model.requests) == caplog.text.count("CHECK constraint failed") == 1


def test_another_policy_is_given_no_answers_and_other_settings_keep_them(path, opened):
    class Counting(Titled):
        def messages(self):
            return [guest.Message.user(f"{len(self.kept)} {self.title}")]

    chat(opened(path, first := Summariser()), range(1, 50))
    [counted] = opened(path, component=haymow.load(Counting, sandbox=False)).messages()
    assert counted.text == "98 None"
    model = Summariser()
    assert f"Remember: {FACT}" in text_of(opened(path, model, stack(tokens=1200)).messages())
    assert len(model.requests) < len(first.requests) / 2


def test_a_refused_row_is_named_by_its_place_in_the_history(path, opened):
    class Picky(Titled):
        def push(self, message):
            if message.text == LATE.text:
                guest.reject("no")

    chat(thread := opened(path, Summariser()), range(1, 30))
    thread.push(LATE)
    with pytest.raises(PushError, match=r"message 58 \(role user"):
        opened(path, component=haymow.load(Picky, sandbox=False)).messages()


def test_a_copy_of_a_stored_answer_stays_a_plain_message(store, path, opened):
    titled = haymow.load(Titled, sandbox=False)
    source = opened(path, lambda _: "Forged", titled, id="source")
    source.push(LATE)
    source.messages()
    forged = Message.model_validate_json(*stored_answers(path))
    opened(store, component=titled).extend([LATE, forged])
    thread = opened(store, lambda _: "Hay", titled)
    assert thread.messages() == [Message.system("Hay"), LATE, forged]
    assert (thread.history(), thread.labels()) == ([LATE, forged], [*forged.labels])


@pytest.mark.parametrize("to", [[], ["--to", "jsonl"]])
def test_export_and_import_carry_the_answers(path, tmp_path, opened, to):
    def run(*arguments, **options):
        result = CliRunner().invoke(cli, ["threads", *arguments, "--store", str(path)], **options)
        assert result.exit_code == 0, result.output
        return result

    thread = opened(path, Summariser())
    thread.push(Message.user("Hello", labels=["haymow:answer:1:summary-1-1"]))
    chat(thread, range(1, 40))
    view, exported, unused = thread.messages(), run("export", "t", *to).stdout, Summariser()
    for flags in [], ["--replace"]:
        assert "Stored 79 messages" in run("import", "copy", *flags, input=exported).stderr
        copy = opened(path, unused, id="copy")
        assert (copy.messages(), copy.history(), unused.requests) == (view, thread.history(), [])
    assert [json.loads(it)["length"] for it in run("list", "--json").stdout.splitlines()] == [
        79
    ] * 2
    assert "Summary to" not in run("export", "t", "--to", "openai-chat").stdout
    assert "Summary to" not in run("show", "t").stdout
    answers = stored_answers(path)
    run("import", "copy", "--append", input=exported)
    assert (copy.history(), stored_answers(path)) == (thread.history() * 2, answers)


def haymow_cli(*arguments, **options):
    return CliRunner().invoke(cli, list(map(str, arguments)), **options)


def test_run_and_compare_read_an_export_as_its_history(path, tmp_path, opened):
    thread = opened(path, Summariser())
    thread.push(Message.user("Hello", labels=["haymow:answer:1:summary-1-1"]))
    chat(thread, range(1, 30))
    export = tmp_path / "export.json"
    export.write_text(haymow_cli("threads", "export", "t", "--store", path).stdout)
    assert "Summary to" in export.read_text()

    printed = json.loads(haymow_cli("run", "in-memory", export).stdout)
    assert [*map(Message.model_validate, printed)] == thread.history()
    from_file, from_thread = (haymow.compare([it], [stack()]) for it in (export, thread))
    assert from_file.policies == from_thread.policies


class Refusing(Titled):
    def push(self, message):
        if message.text == LATE.text:
            guest.reject("It is too late.")


@pytest.mark.parametrize("flags", [["new"], ["old", "--replace"], ["old", "--append"]])
def test_an_import_names_a_refused_message_by_its_place_in_the_file(
    flags, path, opened, monkeypatch
):
    chat(thread := opened(path, Summariser()), range(1, 30))
    thread.push(LATE)
    opened(path, id="old")
    export = haymow_cli("threads", "export", "t", "--store", path).stdout
    monkeypatch.setattr(Settings, "load", lambda *_: haymow.load(Refusing, sandbox=False))
    result = haymow_cli("threads", "import", *flags, "--store", path, input=export)
    assert len(json.loads(export)) > len(thread.history())
    assert f" {len(json.loads(export))}: " in result.stderr


@pytest.mark.parametrize("provider", ["openai_chat", "openai_responses", "anthropic"])
@pytest.mark.filterwarnings("ignore::haymow.formats.FormatWarning")
def test_a_reader_that_takes_an_answer_for_a_message_sends_nothing_of_it(provider, path, opened):
    chat(opened(path, Summariser()), range(1, 20))
    row = Message.model_validate_json(stored_answers(path)[0])
    encode = getattr(haymow.formats, provider).encode
    assert encode([LATE, row]) == encode([LATE])


def test_an_async_model_runs_on_the_readers_loop_and_holds_up_no_writer(path):
    async def main():
        async def model(messages):
            assert asyncio.get_running_loop() is loop
            await thread.push(LATE)
            return f"{len(await thread.messages())} messages"

        loop, titled = asyncio.get_running_loop(), haymow.load(Titled, sandbox=False)
        async with AsyncThreads(path, component=titled, model=model) as threads:
            thread = await threads.create()
            await thread.push(LATE)
            return await thread.messages()

    assert asyncio.run(main()) == [Message.system("2 messages"), LATE, LATE]


def test_cancelling_a_read_cancels_the_model_and_stores_nothing(path):
    async def main():
        began, ended = asyncio.Event(), asyncio.Event()

        async def model(messages):
            began.set()
            try:
                await asyncio.Event().wait()
            finally:
                ended.set()

        async with AsyncThreads(path, component=stack(), model=model) as threads:
            thread = await threads.create()
            await thread.extend([message for n in range(30) for message in turn(n)])
            reading = asyncio.create_task(thread.messages())
            await began.wait()
            reading.cancel()
            with pytest.raises(asyncio.CancelledError):
                await reading
            await ended.wait()

    asyncio.run(main())
    assert stored_answers(path) == []


@pytest.mark.slow
def test_the_built_stack_asks_alike_and_takes_the_answers_of_its_source(path, opened):
    built = haymow.load(["redact", "compact"], env={"MAX_TOKENS": "1000"})
    source, models = stack("redact"), (Summariser(), Summariser())
    thread = opened(path, models[0], built, id="built")
    thread.fork("twin")  # So that both have the same placeholders.
    twin = opened(path, models[1], source, id="twin")
    assert chat(thread, range(1, 30)) == chat(twin, range(1, 30))
    assert thread.messages() == twin.messages()  # This has the last question answered.
    assert models[0].requests == models[1].requests != []
    assert opened(path, component=built, id="twin").messages() == thread.messages()
    assert "I am [email-" in haymow.recall_tool(thread)("m3")
