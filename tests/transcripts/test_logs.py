"""What logs say beyond their messages, logs in several files, and files with nothing in them."""

import io
import json

import pytest

import haymow
from haymow import MessageError
from haymow._transcripts import read_path, read_stream
from support import logs
from support.corpus import assistant, user
from support.logs import claude, codex, codex_says, lines

NINE = 1780304400  # 2026-06-01T09:00:00Z


def read(value):
    (transcript,) = read_stream(io.BytesIO(json.dumps(value).encode()), "f")
    return transcript


def texts(transcript):
    return [message.text for message in transcript.messages]


def counts(transcript):
    return {at: call.input_tokens for at, call in transcript.calls.items() if call.input_tokens}


@pytest.mark.parametrize("body", [{"messages": logs.TAU2}, logs.INSPECT], ids=["tau2", "Inspect"])
def test_an_evaluations_log_has_the_time_and_size_of_a_call(body):
    assert read(body).calls[3][:2] == (NINE + 0.5, 90)


def test_tau2s_policy_and_inspects_tools_go_beside_the_messages():
    info = {"environment_info": {"policy": "Be brief."}}
    run = read({"info": info, "simulations": [{"messages": logs.TAU2}]})
    assert (run.instructions, run.messages[0].text) == (1, "Be brief.")
    assert [tool.name for tool in read(logs.INSPECT).tools] == ["probe"]


@pytest.mark.parametrize(
    "tools",
    [
        [{"type": "function", "function": {"name": "mow", "parameters": {"type": "object"}}}],
        [{"name": "mow", "input_schema": {"type": "object"}}],
        [{"functionDeclarations": [{"name": "mow", "parametersJsonSchema": {"type": "object"}}]}],
        '[{"name": "mow", "parameters": {"type": "object"}}, "a name alone"]',
    ],
)
def test_tools_are_read_in_any_providers_spelling(tools):
    (tool,) = read({"messages": logs.CHAT, "tools": tools}).tools
    assert (tool.name, dict(tool.input_schema)) == ("mow", {"type": "object"})


@pytest.mark.parametrize(
    "time", ["2026-06-01T09:00:00", "2026-06-01 11:00+02:00", NINE, NINE * 1e3]
)
def test_a_calls_list_counts_the_files_own_messages(time):
    calls = [{"at": 1, "time": time, "input_tokens": 9.0}]
    found = read({"system": "Be brief.", "messages": [user("Hi"), assistant("Ho")], "calls": calls})
    assert {at: call[:2] for at, call in found.calls.items()} == {2: (NINE, 9)}


@pytest.mark.parametrize(
    "wrong", [{"at": 0}, {"at": 2}, {"at": -1}, {"time": "01/06/2026"}, {"input_tokens": "n/a"}]
)
def test_a_wrong_entry_in_a_calls_list_is_refused(wrong):
    with pytest.raises(MessageError, match=rf'calls\[0\].*"{next(iter(wrong))}"'):
        read({"messages": [user("Hi"), assistant("Ho")], "calls": [{"at": 1} | wrong]})


def test_claude_codes_counts_end_where_it_compacted():
    log = [claude("a", None, "Mow."), claude("b", "a", "Mown.", "m1")]
    log += [{"type": "system", "subtype": "compact_boundary"}]
    log += [claude("c", "b", "Bale."), claude("d", "c", "Baled.", "m2", timestamp=NINE)]
    for record in log[1], log[4]:
        record["message"]["usage"] = {"input_tokens": 3, "cache_read_input_tokens": 40}
    assert (counts(read(log)), read(log).calls[3].time) == ({1: 43}, NINE)


def test_codexs_counts_are_not_repeated_and_end_where_it_compacted():
    def counted(last, total):
        info = {"last_token_usage": {"input_tokens": last}, "total_token_usage": {"all": total}}
        return codex("event_msg", type="token_count", info=info)

    turn = [codex_says("user", "Mow."), codex_says("assistant", "Mown.")]
    log = [*turn, counted(10, 10), *turn, counted(10, 10), counted(20, 30)]
    assert counts(read([*log, codex("compacted"), *turn, counted(5, 35)])) == {1: 10, 3: 20}


@pytest.mark.parametrize(
    "said",
    [
        "<skill>\n<name>bale</name>\n</skill>",
        "<subagent_notification>{}</subagent_notification>",
        "<user_shell_command>ls</user_shell_command>",
        '<hook_prompt hook_run_id="1">Go on.</hook_prompt>',
    ],
)
def test_a_rollback_takes_the_prompt_with_what_codex_put_around_it(said):
    log = [codex_says("user", "<b>Mow</b>"), codex_says("assistant", "Mown.")]
    log += [codex_says("user", "<environment_context>/barn</environment_context>")]
    log += [codex_says("user", "Bale."), codex_says("user", said), codex_says("assistant", "No.")]
    undo = codex("event_msg", type="thread_rolled_back", num_turns=1)
    assert texts(read([*log, undo])) == ["<b>Mow</b>", "Mown."]


def rollout(home, name, base, *prompts):
    id, end = base or ("", 0)
    base = base and {"thread_id": id, "end_ordinal_exclusive": end}
    records = [codex("session_meta", id="t", history_base=base)]
    for prompt in prompts:
        records += [codex_says("user", prompt), codex_says("assistant", prompt.lower())]
    path = home / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(lines(it | {"ordinal": n} for n, it in enumerate(records, end)))
    return path


def test_a_fork_of_a_fork_is_joined_to_its_start_and_each_call_counts_once(tmp_path):
    rollout(tmp_path, "archived_sessions/rollout-1-p.jsonl", None, "A", "B")
    rollout(tmp_path, "sessions/06/01/rollout-2-p_q.jsonl", ("p", 3), "C", "D")
    fork = rollout(tmp_path, "sessions/06/02/rollout-3-r.jsonl", ("q", 6), "E")
    assert texts(next(read_path(fork, skip=print))) == list("AaCcEe")
    assert haymow.compare(tmp_path, []).calls == 5


@pytest.mark.parametrize(
    ("base", "error"),
    [
        (("gone", 1), "'gone', which was not found"),
        (("p", 9), "ends before"),
        (("q", 1), "back to"),
    ],
)
def test_a_fork_without_its_start_is_refused(tmp_path, base, error):
    rollout(tmp_path, "rollout-1-p.jsonl", None, "A")
    with pytest.raises(MessageError, match=error):
        next(read_path(rollout(tmp_path, "rollout-2-q.jsonl", base, "B"), skip=print))


@pytest.mark.parametrize(
    ("opening", "unit"),
    [
        ("", "[]"),
        ("", "{}\n"),
        ("", '{"messages": []}\n'),
        ("[", "[],"),
        ("[", "0,"),
        ("[[", "{},"),
        ('{"messages": [', "[], "),
        (lines([user("Hi")]), '{"a": 1}\n'),
    ],
)
def test_a_large_file_of_nothing_is_refused_after_its_first_megabyte(opening, unit):
    file = io.BytesIO((opening + unit * 2_000_000).encode())
    with pytest.raises(MessageError, match=r"empty|no message"):
        list(read_stream(file, "f"))
    assert file.tell() < 1 << 20


@pytest.mark.parametrize(
    ("member", "error"),
    [('{"wet": 1}', "there is no message in this JSON"), ('{"content": 1}', "100,000 keys")],
)
def test_a_large_object_of_other_data_is_refused(member, error):
    text = "{" + ",".join(f'"k{n}": {member}' for n in range(100_000)) + "}"
    with pytest.raises(MessageError, match=error):
        list(read_stream(io.BytesIO(text.encode()), "f"))


def test_messages_are_found_behind_megabytes_of_other_data():
    assert texts(read({"weights": [0.25] * 600_000, "messages": [user("Hi")]})) == ["Hi"]


def test_a_message_may_hold_any_number_of_brackets():
    assert texts(read({"messages": [user("[]," * 200_000)]})) == ["[]," * 200_000]


def test_dashscopes_blocks_are_not_called_bedrocks():
    with pytest.raises(MessageError) as caught:
        read([user([{"image": "https://example.com/hay.png"}, {"text": "Dry?"}])])
    assert "Bedrock" not in str(caught.value)
