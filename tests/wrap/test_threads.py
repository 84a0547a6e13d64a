"""Which thread a request lands in, and that the model sees that request's messages alone."""

import json
import random
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise

import httpx2
import pytest

import haymow
from support.upstream import Failure, Reply

MARK = {"type": "ephemeral"}


def turns(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": it} for at, it in enumerate(texts)]


def post(http, messages, path="/v1/chat/completions", **fields):
    response = http.post(path, json={"model": "m", "messages": messages, **fields})
    assert response.status_code == 200, response.text
    return response


def ask(http, *texts):
    """Return the thread's id, and the reply."""
    response = post(http, turns(*texts))
    return response.headers["haymow-thread"], response.json()["choices"][0]["message"]["content"]


def seen(received):
    return [it["content"] for it in received.items if it["role"] != "system"]


def stored(threads):
    return sorted([it.text for it in threads.open(info.id).history()] for info in threads.list())


def test_a_request_that_extends_a_thread_continues_it_after_a_restart(http, upstream, open_threads):
    id, reply = ask(http, "a")
    threads = open_threads()
    again = haymow.wrap(httpx2.Client(base_url=upstream.url), threads)
    assert ask(again, "a", reply, "b")[0] == id
    assert stored(threads) == [["a", "Reply 1.", "b", "Reply 2."]]


def test_a_regenerated_answer_and_an_edit_fork(http, upstream, threads):
    first, one = ask(http, "a")
    _, two = ask(http, "a", one, "b")
    regenerated, three = ask(http, "a", one, "b")
    edited, four = ask(http, "a", one, "B")
    assert [seen(it) for it in upstream.received[2:]] == [["a", one, "b"], ["a", one, "B"]]
    assert stored(threads) == [["a", one, "B", four], ["a", one, "b", two], ["a", one, "b", three]]
    assert ask(http, "a", one, "b", two, "c")[0] == first
    assert ask(http, "a", one, "b", three, "c")[0] == regenerated
    assert ask(http, "a", one, "B", four, "c")[0] == edited


def test_a_fork_keeps_the_placeholders_and_so_the_cache(http, upstream):
    ask(http, "I am ada@example.com", "Hello.", "b", "Yes.", "c")
    ask(http, "I am ada@example.com", "Hello.", "B", "Yes.", "c")
    first, second = map(seen, upstream.received)
    assert second == [*first[:2], "B", "Yes.", "c"]


def test_scopes_share_nothing(http, upstream, threads):
    id, reply = ask(http, "a")
    other = haymow.wrap(httpx2.Client(base_url=upstream.url), threads, scope="bob")
    assert threads.open(ask(other, "a", reply, "b")[0], scope="bob").id != id
    assert stored(threads) == [["a", reply]]


def test_parallel_calls_each_get_their_own_messages_and_thread(http, upstream, threads):
    _, reply = ask(http, "a")
    together = threading.Barrier(12, timeout=30)
    upstream.model = lambda it: Reply(f"{seen(it)} {together.wait()}")
    requests = [["a", reply, f"b{number % 3}"] for number in range(12)]
    with ThreadPoolExecutor(12) as pool:
        replies = [it[1] for it in pool.map(lambda texts: ask(http, *texts), requests)]
    assert [it.rpartition(" ")[0] for it in replies] == list(map(str, requests))
    assert stored(threads) == sorted([*a, b] for a, b in zip(requests, replies, strict=True))


@pytest.mark.parametrize("seed", range(4))
def test_any_mix_of_requests_gets_its_own_messages(seed, http, upstream, threads):
    chance, known = random.Random(seed), [[]]
    upstream.model = lambda _: Reply(chance.choice(["yes", "no"]))
    for _ in range(60):
        texts = list(chance.choice(known[-4:]))
        cut = 2 * chance.randrange(len(texts) // 2 + 1)
        match chance.choice(["extend"] * 4 + ["rewind", "trim", "edit"]):
            case "rewind":
                del texts[cut:]
            case "trim":
                del texts[:cut]
            case "edit" if texts:
                texts[chance.randrange(len(texts))] = "edited"
        texts.append(chance.choice("abc"))
        id, reply = ask(http, *texts)
        assert seen(upstream.received[-1]) == texts
        assert [it.text for it in threads.open(id).history(limit=2)] == [texts[-1], reply]
        known.append([*texts, reply])


@pytest.mark.parametrize("opening", [0, 2])
def test_a_client_that_trims_does_not_fill_the_store(opening, http, upstream, threads):
    everything = []
    for number in range(30):
        everything.append(f"Question {number}")
        texts = everything[:opening] + everything[opening:][-7:]
        everything.append(ask(http, *texts)[1])
        assert seen(upstream.received[-1]) == texts
    assert stored(threads) == [everything]


def test_a_client_that_trimmed_once_gets_a_thread_of_its_own_in_time(http, upstream, threads):
    texts = []
    for number in range(30):
        texts = ["Summary", "Noted.", *texts[-4:]] if number == 6 else texts
        texts.append(f"I am user{number}@example.com")
        texts.append(ask(http, *texts)[1])
    assert len(stored(threads)) == 2
    assert texts in stored(threads)
    for earlier, later in pairwise(upstream.received[6:]):
        assert later.items[: len(earlier.items)] == earlier.items


def test_a_client_that_empties_old_results_stays_in_its_thread(http, upstream, threads):
    upstream.model = lambda it: Reply(calls=[("read", {"page": len(it.items)})])
    messages = turns("Read on.")
    for _ in range(6):
        reply = post(http, messages).json()["choices"][0]["message"]
        messages = [it | {"content": "[gone]"} if it["role"] == "tool" else it for it in messages]
        result = {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": "hay"}
        messages += [reply, result]
    assert len(stored(threads)) == 1
    assert upstream.received[-1].raw.count(b"[gone]") == 4


@pytest.mark.parametrize("habit", ["side call", "passing context"])
def test_a_client_that_forks_on_every_turn_keeps_its_summaries(habit, open_threads, upstream):
    def summaries_for(habit):
        asked, texts = [], []
        threads = open_threads(
            "compact", model=lambda _: f"Summary {asked.append(1) or len(asked)}.", MAX_TOKENS=1500
        )
        http = haymow.wrap(httpx2.Client(base_url=upstream.url), threads, scope=habit)
        for number in range(24):
            question = f"Question {number}: " + "hay and straw " * 30
            context = " It is noon." if habit == "passing context" else ""
            texts += [question, ask(http, *texts, question + context)[1]]
            if habit == "side call":
                ask(http, *texts, "Suggest what follows.")
        return len(asked)

    assert 0 < summaries_for(habit) <= 2 * summaries_for("none")


def test_a_reply_whose_indent_was_edited_is_another_reply(http, upstream):
    upstream.model = lambda _: Reply("if a:\n    b()\nc()\n")
    id, reply = ask(http, "a")
    edited = "if a:\n    b()\n    c()"
    assert ask(http, "a", edited, "b")[0] != id
    assert seen(upstream.received[-1]) == ["a", edited, "b"]
    assert ask(http, "a", reply.strip().replace("\n", " \r\n"), "b")[0] == id


def respelled(reply, chance):
    [call] = reply["tool_calls"]
    arguments = json.loads(call["function"]["arguments"])
    arguments = json.dumps(arguments, sort_keys=True, indent=chance.choice([None, 1]))
    call = call | {"id": f"own_{call['id']}", "function": {"name": "find", "arguments": arguments}}
    text = chance.choice([reply["content"].strip(), [{"type": "text", "text": reply["content"]}]])
    return [
        {"role": "assistant", "content": text, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": "None."},
    ]


def test_each_request_extends_the_last_however_replies_are_respelled(http, upstream, threads):
    upstream.model = lambda it: Reply(
        f"At {len(it.raw)}.\n", [("find", {"b": 1.0, "a": "é"})], "Hm."
    )
    chance, replies = random.Random(0), []
    for _ in range(6):
        messages = turns("Go.") + [it for reply in replies for it in respelled(reply, chance)]
        replies.append(post(http, messages).json()["choices"][0]["message"])
    assert len(stored(threads)) == 1
    for earlier, later in pairwise(upstream.received):
        assert later.items[: len(earlier.items)] == earlier.items
    *_, reply, result = upstream.received[-1].items
    # Many servers refuse the reasoning and the other fields that this client leaves out.
    assert reply.keys() == {"role", "content", "tool_calls"}
    assert result["tool_call_id"] == reply["tool_calls"][0]["id"]


def test_reasoning_that_was_given_back_once_stays(http, upstream):
    upstream.model = lambda it: Reply(f"At {len(it.raw)}.", thinking=f"Hm, {len(it.raw)}.")
    messages = []
    for number in range(4):
        messages.append({"role": "user", "content": f"Question {number}"})
        reply = post(http, messages).json()["choices"][0]["message"]
        messages = [{"role": it["role"], "content": it["content"]} for it in messages] + [reply]
    for earlier, later in pairwise(upstream.received):
        assert later.items[: len(earlier.items)] == earlier.items
    assert upstream.received[-1].raw.count(b"Hm, ") == 3


def test_another_compaction_item_is_another_conversation(http, upstream):
    for text in "one", "two":
        items = [*turns("a"), {"type": "compaction", "encrypted_content": text}, *turns("b")]
        http.post("/v1/responses", json={"input": items})
        assert upstream.received[-1].items[-2] == items[1]


def test_the_clients_breakpoints_move_with_it(open_threads, upstream):
    threads = open_threads(MAX_TOKENS=3000)
    http = haymow.wrap(httpx2.Client(base_url=upstream.url), threads)
    texts, system = [], [{"type": "text", "text": "Be brief.", "cache_control": MARK}]
    for number in range(12):
        texts.append(f"Page {number}: " + "hay " * 400)
        last = [{"type": "text", "text": texts[-1], "cache_control": MARK}]
        response = post(http, turns(*texts[:-1], last), "/v1/messages", system=system)
        texts.append(response.json()["content"][0]["text"])
        sent = upstream.received[-1]
        assert sent.raw.count(b"cache_control") == 2
        assert sent.items[-1]["content"][-1] == last[0]
    assert stored(threads) == [texts]
    assert len(upstream.received[-1].raw) < 14_000


@pytest.mark.parametrize("policy", ["in-memory", "compact"])
def test_anthropic_is_asked_to_cache_from_the_second_call(policy, open_threads, upstream):
    http = haymow.wrap(httpx2.Client(base_url=upstream.url), open_threads(policy))
    post(http, turns("a"), "/v1/messages")
    post(http, turns("a", "Reply 1.", "b"), "/v1/messages")
    assert [it.body.get("cache_control") for it in upstream.received] == [None, MARK]


def test_a_reply_that_goes_on_from_a_prefill_is_one_turn_with_it(http, threads):
    id, reply = ask(http, "a", "Well: ")
    assert ask(http, "a", f"Well: {reply}", "b")[0] == id
    assert stored(threads) == [["a", "Well: ", reply, "b", "Reply 2."]]


def rows_in(path):
    with closing(sqlite3.connect(path)) as db:
        return [row for (row,) in db.execute("SELECT message FROM haymow_messages")]


@pytest.mark.parametrize("policy", ["in-memory", "compact"])
@pytest.mark.parametrize("earlier", [[], ["Hi", "Hello."]])
def test_erased_text_stays_erased_though_the_client_sends_it(
    policy, earlier, open_threads, upstream, tmp_path
):
    threads = open_threads(policy)
    http = haymow.wrap(httpx2.Client(base_url=upstream.url), threads)
    texts = [*earlier, "The word is swordfish, mind."]
    id, reply = ask(http, *texts)
    texts.append(reply)
    keys = [row for row in rows_in(tmp_path / "agent.db") if ":request:" in row]
    threads.open(id).erase("swordfish")
    for number in range(3):
        texts.append(f"Question {number}")
        assert ask(http, *texts)[0] == id
        assert "The word is [erased], mind." in seen(upstream.received[-1])
        texts.append(f"Reply {len(upstream.received)}.")
    rows = rows_in(tmp_path / "agent.db")
    assert "swordfish" not in str(rows)
    # Only the digests of what came before the text are left.
    assert [key for key in keys if key in rows] == keys[: len(earlier)]


def test_a_purged_conversation_starts_anew_and_leaves_nothing(http, upstream, threads, tmp_path):
    id, reply = ask(http, "a")
    assert threads.purge(scope="") == 1
    assert rows_in(tmp_path / "agent.db") == []
    assert ask(http, "a", reply, "b")[0] != id


def test_a_reply_is_delivered_though_its_thread_was_purged_meanwhile(http, upstream, threads):
    upstream.model = lambda it: Reply(f"Purged {threads.purge(scope='')} {it.placeholders[0]}")
    assert ask(http, "I am ada@example.com")[1] == "Purged 1 ada@example.com"
    assert stored(threads) == []


def test_what_others_pushed_is_not_shown(http, upstream, threads):
    id, reply = ask(http, "a")
    threads.open(id).push(haymow.Message.user("Not the client's."))
    ask(http, "a", reply, "b")
    assert seen(upstream.received[-1]) == ["a", reply, "b"]


def test_a_fork_of_an_erased_thread_does_not_store_the_text_anew(http, upstream, tmp_path, threads):
    texts = ["Hi", "Hello.", "The word is swordfish.", "Noted.", "a"]
    threads.open(ask(http, *texts, "Yes.", "b")[0]).erase("swordfish")
    fork, reply = ask(http, *texts)
    assert ask(http, *texts, reply, "c")[0] == fork
    assert "swordfish" not in str(rows_in(tmp_path / "agent.db"))


@pytest.mark.parametrize("place", [0, 2])
@pytest.mark.parametrize("erased", ["swordfish", "The word is swordfish."])
def test_an_edit_before_erased_text_does_not_bring_it_back(
    place, erased, http, upstream, tmp_path, threads
):
    texts = ["Hi", "Hello.", "a", "Yes.", "The word is swordfish.", "Noted.", "b"]
    id, reply = ask(http, *texts)
    threads.open(id).erase(erased)
    texts = [*texts[:place], "Edited.", *texts[place + 1 :], reply]
    for question in "c", "d":
        texts += [question, ask(http, *texts, question)[1]]
        assert seen(upstream.received[-1]) == [it.replace(erased, "[erased]") for it in texts[:-1]]
    assert "swordfish" not in str(rows_in(tmp_path / "agent.db"))


def test_an_edit_of_a_message_that_had_erased_text_is_the_users_own(http, upstream, threads):
    id, reply = ask(http, "Hi")
    ask(http, "Hi", reply, "Log in with swordfish")
    threads.open(id).erase("swordfish")
    for edit in "Log in with SSO", "Log in with SSO, and change nothing":
        ask(http, "Hi", reply, edit)
        assert seen(upstream.received[-1]) == ["Hi", reply, edit]


def test_erased_text_stays_erased_in_a_request_that_continues_no_thread(
    http, upstream, tmp_path, threads
):
    texts = ["The word is swordfish.", "Noted: swordfish.", "a"]
    threads.open(ask(http, "Hi", "Hello.", *texts)[0]).erase("swordfish")
    texts.append("A reply that was stop")
    for question in "b", "c":
        texts += [question, ask(http, *texts, question)[1]]
        assert seen(upstream.received[-1])[:2] == ["The word is [erased].", "Noted: [erased]."]
    assert len(stored(threads)) == 2
    assert "swordfish" not in str(rows_in(tmp_path / "agent.db"))


@pytest.mark.parametrize("arguments", [{"pin": 839201}, {"839201": True, "A": 1}])
def test_an_erased_number_or_key_in_a_call_stays_erased(arguments, http, upstream, threads):
    upstream.model = lambda _: Reply(calls=[("unlock", arguments)])
    reply = post(http, turns("Unlock it.")).json()["choices"][0]["message"]
    result = {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": "Open."}
    assert threads.erase("839201") == 1
    post(http, [*turns("Unlock it."), reply, result])
    assert b"839201" not in upstream.received[-1].raw
    assert len(stored(threads)) == 1


def test_erasing_in_a_scope_reaches_the_forks_that_requests_made(http, upstream, tmp_path, threads):
    texts = ["The word is swordfish.", ask(http, "The word is swordfish.")[1]]
    replies = {question: ask(http, *texts, question)[1] for question in "abc"}
    assert threads.erase("swordfish") == 3
    for question, reply in replies.items():
        ask(http, *texts, question, reply, "d")
        assert seen(upstream.received[-1])[0] == "The word is [erased]."
    assert "swordfish" not in str(rows_in(tmp_path / "agent.db"))


def test_results_follow_ids_that_only_the_client_gave_the_calls(http, upstream):
    def reply(*ids):
        functions = [{"name": "find", "arguments": json.dumps({"n": n})} for n in (1, 2)]
        calls = [{"id": id, "function": it} for id, it in zip(ids, functions, strict=True)]
        return {"role": "assistant", "tool_calls": calls}

    upstream.model = lambda _: Failure(500, "Oops")
    http.post("/chat/completions", json={"messages": [*turns("a"), reply("", "")]})
    upstream.model = lambda _: Reply("Done.")
    results = [{"role": "tool", "tool_call_id": id, "content": id} for id in ("two", "one")]
    post(http, [*turns("a"), reply("one", "two"), *results])
    sent = upstream.received[-1].items
    names = {it["id"]: it["function"]["arguments"] for it in sent[-3]["tool_calls"]}
    assert {names[it["tool_call_id"]]: it["content"] for it in sent[-2:]} == {
        '{"n": 1}': "one",
        '{"n": 2}': "two",
    }


def test_a_client_that_trims_does_not_show_the_model_erased_text(http, upstream, threads):
    texts = ["Hi", "Hello.", "The word is swordfish.", "Noted.", "a"]
    id, reply = ask(http, *texts)
    threads.open(id).erase("swordfish")
    assert ask(http, *texts[2:], reply, "b")[0] == id
    assert seen(upstream.received[-1]) == ["The word is [erased].", "Noted.", "a", reply, "b"]


@pytest.mark.parametrize("erased", ["swordfish", "Translate: swordfish"])
@pytest.mark.parametrize("examples", [[], ["Translate: cat", "chat"]])
def test_an_erased_place_does_not_swallow_other_conversations(
    erased, examples, http, upstream, threads
):
    threads.open(ask(http, *examples, "Translate: swordfish")[0]).erase(erased)
    for texts in ["Translate: dog"], ["Translate: hay", "foin", "Translate: barn"]:
        ask(http, *examples, *texts)
        assert seen(upstream.received[-1]) == [*examples, *texts]


def test_an_answer_to_erased_text_is_regenerated_without_it(http, upstream, threads):
    id, reply = ask(http, "Hi")
    ask(http, "Hi", reply, "swordfish")
    threads.open(id).erase("swordfish")
    ask(http, "Hi", reply, "swordfish")
    assert seen(upstream.received[-1]) == ["Hi", reply, "[erased]"]


def test_an_erased_place_does_not_swallow_a_trimmed_requests_other_turns(http, upstream, threads):
    texts = ["Hi", "Hello.", "swordfish", "Noted.", "a"]
    id, reply = ask(http, *texts)
    threads.open(id).erase("swordfish")
    assert ask(http, *texts[2:], reply, "b")[0] == id
    assert seen(upstream.received[-1]) == ["[erased]", "Noted.", "a", reply, "b"]


@pytest.mark.parametrize("policy", ["in-memory", "compact"])
def test_erased_text_is_not_sent_to_be_counted(policy, open_threads, upstream):
    threads = open_threads(policy)
    http = haymow.wrap(httpx2.Client(base_url=upstream.url), threads)
    id, reply = ask(http, "swordfish")
    threads.open(id).erase("swordfish")
    post(http, turns("swordfish", reply, "b"), "/v1/messages/count_tokens")
    assert b"swordfish" not in upstream.received[-1].raw
    assert seen(upstream.received[-1])[-1] == "b"
    assert stored(threads) == [["[erased]", reply]]


@pytest.mark.parametrize(
    ("trims_at", "expected"),
    [({3}, [None, MARK, MARK, None, MARK, MARK]), ({3, 4, 5}, [None, MARK, MARK, *[None] * 3])],
)
def test_anthropic_is_asked_to_cache_again_once_a_trimmed_request_is_extended(
    trims_at, expected, http, upstream
):
    texts = []
    for number in range(6):
        texts = [*(texts[-4:] if number in trims_at else texts), f"Question {number}"]
        texts.append(post(http, turns(*texts), "/v1/messages").json()["content"][0]["text"])
    assert [it.body.get("cache_control") for it in upstream.received] == expected


def test_text_that_was_erased_during_the_first_call_stays_erased(http, upstream, threads):
    upstream.model = lambda _: Reply(
        f"Erased {[threads.open(it.id).erase('swordfish') for it in threads.list()]}."
    )
    _, reply = ask(http, "The word is swordfish.")
    upstream.model = lambda _: Reply("Done.")
    ask(http, "The word is swordfish.", reply, "b")
    assert stored(threads) == [["The word is [erased].", reply, "b", "Done."]]


def writing(http, upstream, text, *texts):
    """Have the model give a text to a tool, and return the response."""
    upstream.model = lambda _: Reply(calls=[("write", {"text": text})])
    return http.post("/v1/chat/completions", json={"model": "m", "messages": turns(*texts)})


@pytest.mark.parametrize("keeps_opening", [False, True])
def test_no_tool_gets_a_placeholder_from_a_summary_of_the_clients_own(
    http, upstream, keeps_opening
):
    look_alike = "[card-0123456789ab]"
    _, hello = ask(http, "Hello")
    upstream.model = lambda request: Reply(f"{request.placeholders[0]} {look_alike}")
    _, summary = ask(http, "Hello", hello, f"Card 4111 1111 1111 1111. Sum up. {look_alike}")
    history = ["Hello", hello, summary] if keeps_opening else [summary]

    refused = writing(http, upstream, summary.split()[0], *history)
    assert refused.json()["error"]["code"] == "haymow_withheld"
    assert look_alike in writing(http, upstream, look_alike, *history).text


def test_no_tool_gets_the_gap_in_place_of_an_erased_text(http, upstream, threads):
    _, reply = ask(http, "My PIN is swordfish")
    threads.erase("swordfish")
    refused = writing(http, upstream, "[erased]", "My PIN is swordfish", reply, "Save it")
    assert refused.json()["error"]["code"] == "haymow_withheld"
