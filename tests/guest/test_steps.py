"""`Steps`, as a policy's author uses it. tests/components holds it to each provider's rules."""

import pytest

from haymow_guest import Message, Opaque, Reasoning, Steps, ToolCall, ToolResult, estimate_tokens

USER, ANSWER = Message.user("Is it dry?"), Message.assistant("Nearly.")
CALL = Message.assistant(ToolCall(id="c", name="probe"))
RESULT = Message.tool(ToolResult(call_id="c", content="12 %"))


def holding(*messages, **options):
    steps = Steps(**options)
    for message in messages:
        steps.add(message)
    return steps


def positions(steps):
    return [list(step.messages) for step in steps]


def test_a_call_and_its_result_are_one_step():
    assert positions(holding(Message.system("Hi."), USER, CALL, RESULT)) == [[0], [1], [2, 3]]


def test_evict_returns_what_went_and_then_nothing():
    steps = holding(USER, CALL, RESULT, ANSWER, USER)
    assert [positions(steps.evict()) for _ in range(3)] == [[[1, 2]], [[0], [3]], []]
    assert (steps.view, steps.tokens) == ({4: USER}, estimate_tokens(USER))


def test_evict_passes_over_what_is_pinned_or_kept():
    steps = holding(USER, ANSWER)
    steps.add(ANSWER, pinned=True)
    steps.add(ANSWER)
    steps.add(ANSWER)
    assert positions(steps.evict(keep=[list(steps)[1]])) == [[3]]


def test_replace_changes_the_view_and_its_size():
    steps, longer = holding(USER, ANSWER), Message.assistant("Nearly, " * 50)
    steps.replace(1, longer)
    assert (steps.messages(), steps.tokens) == ([USER, longer], estimate_tokens([USER, longer]))


@pytest.mark.parametrize(
    ("call", "result"),
    [
        ({"type": "mcp_tool_use", "id": "s"}, {"type": "mcp_tool_result", "tool_use_id": "s"}),
        ({"type": "program", "call_id": "s"}, {"type": "program_output", "call_id": "s"}),
        (
            {"type": "server_tool_call", "id": "s"},
            {"type": "server_tool_result", "tool_call_id": "s"},
        ),
        (
            {"part_kind": "builtin-tool-call", "tool_call_id": "s"},
            {"part_kind": "builtin-tool-return", "tool_call_id": "s"},
        ),
    ],
)
def test_a_hosted_tools_call_and_its_later_result_are_one_step(call, result):
    asks, answers = (Message.assistant(Opaque(extra={"x": item})) for item in (call, result))
    assert positions(holding(USER, asks, ANSWER, answers)) == [[0], [1, 3], [2]]


def test_a_change_drops_thinking_from_the_whole_of_a_response_in_several_messages():
    thought = Message.assistant(Reasoning(text="Hm.", extra={"anthropic": {"signature": "c2ln"}}))
    steps = holding(USER, thought)
    steps.replace(0, Message.user("Dry?"))
    for message in (thought, CALL, RESULT, thought):
        steps.add(message)
    assert steps.messages()[1:] == [CALL, RESULT, thought]
    assert steps.tokens == estimate_tokens(steps.messages())
