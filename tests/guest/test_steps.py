"""`Steps`, as a policy's author uses it. tests/components holds it to each provider's rules."""

import pytest

import haymow
from haymow_guest import (
    Filter,
    Message,
    Opaque,
    Reasoning,
    Steps,
    ToolCall,
    ToolResult,
    estimate_tokens,
)
from support.policies import to_host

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


def test_evict_all_removes_what_evict_would():
    steps = holding(USER, CALL, RESULT, ANSWER, USER)
    assert positions(steps.evict_all()) == [[1, 2], [0], [3]]


def directive(*content, **fields):
    return Message.system(*content, extra={"anthropic": {"$separate": True, **fields}})


ADD, REMOVE = (
    Opaque(extra={"anthropic": {"type": f"tool_{it}"}}) for it in ("addition", "removal")
)


@pytest.mark.parametrize(
    "directives",
    [
        [directive("Take care.", clear_at="next_user_message")] * 3,
        [directive(output_config={"effort": it}) for it in ("low", "high", "low")],
        [directive(ADD), directive(REMOVE), directive(ADD)],
    ],
    ids=["reminder", "effort", "tools"],
)
def test_a_directive_is_no_repeat_and_its_old_copies_can_go(directives):
    messages = [it for one in directives * 5 for it in (USER, one, ANSWER)]
    steps = holding(*messages)
    assert steps.messages() == messages
    steps.evict_all()
    assert steps.messages()[-2] == directives[-1]
    assert sum(it.role == "system" for it in steps.messages()) <= 2


class HidingOldResults(Filter):
    def messages(self):
        view = self.inner.messages()
        old = [index for index, it in enumerate(view) if it.results][:-2]
        return [it.rewrite(lambda _: "old") if n in old else it for n, it in enumerate(view)]


def test_a_filter_that_changes_the_view_leaves_no_thinking_after_the_change():
    stack = haymow.load([HidingOldResults, "window"], sandbox=False)
    made_from, pushed = {}, to_host([USER])
    with stack.context() as context, stack.context() as replayed:
        context.extend(pushed)
        for n in range(6):
            view = context.messages()
            for index, message in enumerate(view):
                for part in message.content:
                    assert part.type != "reasoning" or made_from[part.text] == view[:index]
            assert n > 2 or view == pushed
            made_from[f"Hm {n}."] = view
            thought = Reasoning(text=f"Hm {n}.", extra={"anthropic": {"signature": "c2ln"}})
            pushed += to_host([CALL.replace(content=[thought, *CALL.content]), RESULT])
            context.extend(pushed[-2:])
        replayed.extend(pushed)
        assert replayed.messages() == context.messages()
