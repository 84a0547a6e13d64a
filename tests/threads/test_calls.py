"""What a thread stores of its calls: their records, keys, placeholders, and the audit."""

import asyncio
import logging
import re
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

import haymow
from haymow import AsyncThreads, ConflictError, LoadError, Message, Threads, ToolCall, Usage
from haymow.formats import openai_responses
from haymow.threads import export_rows, import_thread
from support.calls import RULES, TOOLS, estimated, work
from support.stores import restore, tables

HI, HELLO = Message.user("Hi"), Message.assistant("Hello")
ADA = "ada@example.com"


def stack(sandbox=False, **env):
    return haymow.load(["redact", "compact"], env={"MAX_TOKENS": 3000} | env, sandbox=sandbox)


def request(thread):
    call = thread.call(instructions=RULES, tools=TOOLS)
    return call.messages, call.tools, call.tokens


def last_word(thread, index=0):
    return thread.messages()[index].text.split()[-1]


@pytest.mark.parametrize("sandbox", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_restart_gives_the_same_request_and_the_same_values(location, sandbox, caplog):
    with Threads(location, component=stack(sandbox)) as threads:
        thread = threads.open("t", create=True)
        thread.push(Message.user(f"I am {ADA}"))
        work(thread, 200 if sandbox else 30, lambda call: int(estimated(call) * 1.2))
        before, records = request(thread), thread.calls()
    caplog.set_level(logging.INFO, "haymow")
    with Threads(location, component=stack(sandbox)) as threads:
        thread = threads.open("t")
        assert (request(thread), thread.calls()) == (before, records)
        [reply] = thread.call().finish(Message.assistant(last_word(thread)))
        assert reply == thread.history()[-1] == Message.assistant(ADA)
        assert next(threads.list()).length == len(thread.history())
    assert not any(hasattr(record, "edit") for record in caplog.records)
    assert any(it.replay["restored"] for it in caplog.records if hasattr(it, "replay")) == sandbox


def test_a_callback_store_keeps_calls_keys_and_placeholders():
    rows = []
    store = haymow.CallbackStore(
        create_thread=lambda **_: {"id": 1},
        get=lambda **_: [Message.model_validate_json(row) for row in rows],
        append_results=lambda new_results, **_: rows.extend(
            it.model_dump_json() for it in new_results
        ),
    )
    with Threads(store, component=stack()) as threads:
        thread = threads.create()
        thread.push(Message.user(f"I am {ADA}"), key="a")
        work(thread, 3)
        again = threads.open("1")
        again.push(HI, key="a")
        assert (request(again), len(again.history())) == (request(thread), 8)
        assert [record.at for record in again.calls()] == [2, 4, 6]
    with Threads(store) as threads, pytest.raises(haymow.LoadError, match="under a redactor"):
        threads.open("1").messages()


def test_a_changing_prompt_stores_the_tools_once_and_costs_no_replay(location, caplog):
    caplog.set_level(logging.INFO, "haymow.threads")
    with Threads(location, component=stack()) as threads:
        thread = threads.create()
        for minute in range(5):
            revision = thread.push(HI)
            call = thread.call(instructions=f"It is 9:0{minute}.", tools=TOOLS)
            assert thread.revision == revision
            call.finish(HELLO)
    assert str(tables(location)["haymow_messages"]).count("tool_9") == 1
    assert not caplog.records


def test_a_hosted_tools_credentials_reach_the_provider_and_never_the_store(location):
    with Threads(location, component=stack()) as threads:
        thread = threads.create()
        for token in ("first", "second"):
            secret = f"sk-{token}" + "x7Kq2Lm9Zp4Rt8Vw" * 2
            server = {"type": "mcp", "server_label": "crm", "server_url": f"https://a/{secret}"}
            defined = [server | {"authorization": secret, "headers": {"X-Key": secret}}]
            call = thread.call(tools=openai_responses.decode_tools(defined))
            assert openai_responses.encode_tools(call.tools) == defined
    stored = str(tables(location))
    assert ("x7Kq" in stored, stored.count("server_label")) == (False, 1)


def test_a_key_holds_across_processes_and_goes_with_its_message(location):
    with Threads(location) as one, Threads(location) as two:
        threads = [it.open("t", create=True) for it in (one, two)]
        with ThreadPoolExecutor(4) as pool:
            list(
                pool.map(
                    lambda n: threads[n % 2].push(Message.user(f"{n // 4}"), key=f"{n // 4}"),
                    range(40),
                )
            )
        assert sorted(it.text for it in threads[0].history()) == list("0123456789")
        popped = threads[0].pop()
        threads[1].push(popped, key=popped.text)
        assert len(threads[0].history()) == 10
        one.open("other", create=True).push(HI, key="0")
        assert one.open("other").history() == [HI]


def test_a_reply_is_stored_after_what_came_meanwhile_but_not_after_a_removal(location):
    with Threads(location, component=stack()) as threads:
        thread = threads.create()
        thread.push(HI)
        call = thread.call()
        thread.push(Message.user("Are you there?"))
        call.finish(HELLO, usage=Usage(40))
        assert [record.at for record in thread.calls()] == [1]
        call = thread.call()
        assert thread.pop() == HELLO
        with pytest.raises(ConflictError, match="during this call"):
            call.finish(HELLO)
        assert thread.calls() == []


def test_an_audit_gives_what_was_sent_or_says_that_it_cannot(location):
    with Threads(location, component=stack()) as threads:
        thread, sent = threads.open("t", create=True), []
        work(thread, 30, lambda call: sent.append(call.messages[1:]) or call.tokens)
        records = thread.calls()
        assert [thread.messages(at=it.at) for it in records[::7]] == sent[::7]
        assert {it.stack for it in records} == {stack().identity}
    with Threads(location, component=stack(MAX_TOKENS=32000)) as threads:
        thread = threads.open("t")
        assert thread.messages(at=records[1].at) == sent[1]  # No edit had come, so both agree.
        for at in (records[-1].at, records[-1].at + 1):
            with pytest.raises(LoadError, match=f"served by the stack {records[0].stack}"):
                thread.messages(at=at)


def test_an_audit_of_an_older_thread_warns_that_its_stack_is_unknown(location):
    restore(location)
    with Threads(location) as threads:
        with warnings.catch_warnings(action="error"):
            assert threads.open("50%\0", scope="ada").messages(at=1)
        with pytest.warns(UserWarning, match="does not say which stack"):
            threads.open("50%\0", scope="ada", component=stack()).messages(at=1)


def test_a_placeholder_stands_for_one_value_for_good_and_in_no_other_thread(location):
    said = Message.user(f"I am {ADA}")
    with Threads(location, component=stack()) as threads:
        thread, other = threads.open("t", create=True), threads.create()
        thread.extend([Message.user("I was old@example.com"), said])
        other.push(said)
        name = last_word(thread, 1)
        thread.replace([said])
        import_thread(threads, "copy", "", export_rows(thread))
        same = [
            thread.fork(),
            threads.open("copy"),
            threads.open("t", component=stack(KINDS="email")),
        ]
        assert {last_word(it) for it in (thread, *same)} == {name} != {last_word(other)}
    with Threads(location) as threads, pytest.raises(LoadError, match="written under"):
        threads.open("copy").messages()


def test_an_older_threads_placeholders_outlast_its_first_rewrite(location):
    restore(location)
    hiding = haymow.load(["redact", "in-memory"], env={"PATTERN": "[a-z]+"}, sandbox=False)
    with Threads(location, component=hiding) as threads:
        thread = threads.open("50%\0", scope="ada")
        before = thread.messages()
        thread.pop()
        assert re.search(r"\[hidden-\w{12}\]", repr(before))
        assert thread.messages() == before[:-1]


def test_another_stack_searches_a_reply_like_any_message(location):
    with Threads(location, component=stack()) as threads:
        thread = threads.open("t", create=True)
        thread.push(Message.user(f"I am {ADA}"))
        written = f"{last_word(thread)}, call +44 20 7946 0958."
        thread.call().finish(Message.assistant(written))
        assert thread.messages()[-1] == Message.assistant(written)
        wider = threads.open("t", component=stack(KINDS="email,phone"))
        assert re.fullmatch(r"\[email-\w+\], call \[phone-\w+\]\.", wider.messages()[-1].text)
        plain = threads.open("t", component="in-memory")
        assert plain.messages() == plain.history()
        assert (plain.history()[-1].text.startswith(ADA), plain.labels()) == (True, [])


def test_what_was_erased_cannot_be_put_back(location):
    with Threads(location, component=stack()) as threads:
        thread = threads.create()
        thread.push(Message.user(f"I am {ADA}"))
        name = last_word(thread)
        thread.call().finish(Message.assistant(f"Hello, {name}"))
        assert thread.erase(ADA) == 2
        assert thread.call().revealed(Message.assistant(name))[0].text == name
        with pytest.raises(haymow.WithheldError, match="erased"):
            thread.call().finish(Message.assistant(ToolCall(name="mail", arguments={"to": name})))
    assert ADA not in str(tables(location))


def test_all_of_it_works_async(location):
    async def main():
        async with AsyncThreads(location, component=stack(), reveal={"*": []}) as threads:
            thread = await threads.create()
            for _ in range(2):
                await thread.extend(
                    [Message.user(f"{ADA} " + "hay " * 300), HELLO] * 5 + [HI], key="a"
                )
            call = await thread.call(instructions=RULES)
            smaller = await call.too_long()
            assert smaller.tokens < call.tokens
            await smaller.finish(HELLO, usage=Usage(smaller.tokens))
            return [it.at for it in await thread.calls()], await thread.erase(ADA)

    assert asyncio.run(main()) == ([11], 5)
