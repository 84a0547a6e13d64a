import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_model_call
from langchain_core.messages import (
    AIMessage,
    ChatMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

import haymow
from haymow import Message, ToolCall
from haymow._frameworks.langchain import decode, encode
from haymow.adapters.langchain import HaymowMiddleware
from support.corpus import PNG, PNG_URL
from support.frameworks import ADDRESS, Call, langchain_model

CONFIG = {"configurable": {"thread_id": "t"}}


def look_up(who: str) -> str:
    """Find a person."""
    return f"found {who}"


def agent_for(threads, script, *others, tools=(look_up,), checkpointer=None, **options):
    model = langchain_model(script)
    middleware = [HaymowMiddleware(threads, **options), *others]
    return create_agent(model, tools, middleware=middleware, checkpointer=checkpointer), model


def said(thread):
    return [message.text or message.content[0].type for message in thread.history()]


def called(*blocks, who="Ada", **fields):
    call = {"id": "c1", "name": "look_up", "args": {"who": who}}
    return [
        AIMessage(list(blocks), tool_calls=[call], **fields),
        ToolMessage("No.", tool_call_id="c1", name="look_up", status="error", id="m2"),
    ]


HISTORIES = {
    "roles": [
        SystemMessage("Be brief.", additional_kwargs={"__openai_role__": "developer"}),
        HumanMessage("", name="ada", id="m1"),
        HumanMessage([]),
        ChatMessage("Hm.", role="critic"),
        AIMessage(""),
        AIMessage("Hi.", additional_kwargs={"reasoning_content": "Greet."}),
    ],
    "media": [
        HumanMessage(
            [
                "Look:",
                {"type": "text", "text": "here", "cache_control": {"type": "ephemeral"}},
                {"type": "image", "base64": PNG, "mime_type": "image/png"},
                {"type": "image", "url": "https://example.com/a"},
                {"type": "image_url", "image_url": {"url": PNG_URL, "detail": "low"}},
                {"type": "image_url", "image_url": PNG_URL},
                {
                    "type": "image",
                    "source": {"type": "base64", "media_type": "image/png", "data": PNG},
                },
                {"type": "file", "file_id": "file-1"},
                {"json": {"no": "type"}},
            ]
        )
    ],
    "anthropic's blocks": called(
        {"type": "thinking", "thinking": "Hm.", "signature": "sig"},
        {"type": "tool_use", "id": "c1", "name": "look_up", "input": {"who": "Ada"}},
        response_metadata={"model_provider": "anthropic", "usage": {"input_tokens": 1}},
        usage_metadata={"input_tokens": 1, "output_tokens": 2, "total_tokens": 3},
    ),
    "openai's blocks": called(
        {"type": "reasoning", "id": "rs_1", "summary": []},
        {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "look_up"}
        | {"arguments": '{"who":  "Ada"}'},
    ),
    "openai's items beside the content": called(
        additional_kwargs={
            "reasoning": {"id": "rs_1", "summary": [{"text": f"Look for {ADDRESS}."}]},
            "tool_outputs": [{"type": "web_search_call", "action": {"query": ADDRESS}}],
        },
        who=ADDRESS,
    ),
    "standard blocks": called(
        {"type": "reasoning", "reasoning": "Hm."},
        {"type": "tool_call", "id": "c1", "name": "look_up", "args": {"who": "Ada"}},
    ),
    "a result with no name": [called()[0], ToolMessage("", tool_call_id="c1")],
    "an invalid call": [
        AIMessage("", invalid_tool_calls=[{"id": "c1", "name": "look_up", "args": '{"who'}])
    ],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("history", HISTORIES.values(), ids=HISTORIES)
def test_messages_come_back_equal_from_a_thread(thread, history):
    thread.extend(decode(history))
    assert encode(thread.messages()) == history


def test_media_are_real_parts():
    [message] = decode(HISTORIES["media"])
    kinds = ["text", "text", "blob", "link", "blob", "blob", "blob", "opaque", "opaque"]
    assert [part.type for part in message.content] == kinds


def test_no_copy_of_the_content_outlives_a_policy_that_knows_nothing_of_extra():
    raw = json.dumps({"who": ADDRESS})
    history = called(
        {"type": "text", "text": ADDRESS, "parsed": {"to": ADDRESS}},
        {"type": "tool_use", "id": "c1", "input": {"who": ADDRESS}, "partial_json": raw},
        who=ADDRESS,
        additional_kwargs={"function_call": {"arguments": raw}, "audio": {"transcript": ADDRESS}},
        response_metadata={"message": f"<{ADDRESS}>", "logprobs": [*ADDRESS], "model_name": "m"},
        invalid_tool_calls=[{"id": "c2", "name": "f", "args": raw[:-1], "error": f"Bad: {raw}"}],
    )
    history[1].artifact = {"rows": [ADDRESS]}
    messages = decode(history)
    extras = json.dumps([[m.extra, *(part.extra for part in m.content)] for m in messages])
    assert "@" not in extras
    assert "model_name" in extras


def test_a_run_without_a_thread_id_is_told_what_to_pass(threads):
    agent, _ = agent_for(threads, [])
    with pytest.raises(ValueError, match="thread_id"):
        agent.invoke({"messages": "Hello"})


def test_the_scope_can_come_from_the_runs_context(threads):
    agent, model = agent_for(threads, ["a", "b"], scope=lambda runtime: runtime.context["user"])
    for user in "ada", "bob":
        agent.invoke({"messages": user}, CONFIG, context={"user": user})
    assert said(threads.open("t", scope="bob")) == ["bob", "b"]
    assert [len(request) for request in model.requests] == [1, 1]


def test_messages_that_the_caller_passes_back_are_not_stored_again(threads, thread):
    agent, _ = agent_for(threads, ["a", "b"])
    result = agent.invoke({"messages": "yes"}, CONFIG)
    assert list(result) == ["messages"]
    agent.invoke({"messages": [*result["messages"], HumanMessage("yes")]}, CONFIG)
    assert said(thread) == ["yes", "a", "yes", "b"]


def test_a_new_message_before_one_that_is_sent_every_time_is_not_lost(threads, thread):
    agent, _ = agent_for(threads, ["a", "b"])
    reminder = SystemMessage("Be kind.")  # LangGraph gives it an id, in place.
    for prompt in "One", "Two":
        agent.invoke({"messages": [HumanMessage(prompt), reminder]}, CONFIG)
    assert said(thread) == ["One", "Be kind.", "a", "Two", "b"]


def test_a_checkpoint_does_not_bring_back_what_a_summary_replaced(threads, thread):
    saver = InMemorySaver()
    agent_for(threads, ["a"], checkpointer=saver)[0].invoke({"messages": "One"}, CONFIG)
    thread.replace([Message.user("A summary.")])
    agent_for(threads, ["b"], checkpointer=saver)[0].invoke({"messages": "Two"}, CONFIG)
    assert said(thread) == ["A summary.", "Two", "b"]


def test_a_conversation_that_began_in_a_checkpointer_moves_into_the_thread(threads, thread):
    saver = InMemorySaver()
    create_agent(langchain_model(["a"]), checkpointer=saver).invoke({"messages": "One"}, CONFIG)
    agent_for(threads, ["b"], checkpointer=saver)[0].invoke({"messages": "Two"}, CONFIG)
    assert said(thread) == ["One", "a", "Two", "b"]


@pytest.mark.parametrize("checkpointer", [None, InMemorySaver])
def test_the_agent_can_be_a_node_of_a_graph(threads, thread, checkpointer):
    agent, model = agent_for(threads, ["a", "b"])
    builder = StateGraph(MessagesState).add_node("agent", agent).add_edge(START, "agent")
    graph = builder.compile(checkpointer=checkpointer and checkpointer())
    for _ in range(2):
        graph.invoke({"messages": "yes"}, CONFIG)
    assert said(thread) == ["yes", "a", "yes", "b"]
    assert len(model.requests[1]) == 3


def test_a_run_that_ends_on_a_tools_result_stores_it(threads, thread):
    agent, _ = agent_for(threads, [[Call("c1")]], tools=[tool(look_up, return_direct=True)])
    agent.invoke({"messages": "Go."}, CONFIG)
    assert said(thread) == ["Go.", "tool_call", "tool_result"]


def test_a_call_is_stored_as_a_person_edited_it(threads, thread):
    review = HumanInTheLoopMiddleware({"look_up": True})
    agent, _ = agent_for(threads, [[Call("c1")], "Done."], review, checkpointer=InMemorySaver())
    agent.invoke({"messages": "Go."}, CONFIG)
    edit = {"type": "edit", "edited_action": {"name": "look_up", "args": {"who": "Bob"}}}
    state = agent.invoke(Command(resume={"decisions": [edit]}), CONFIG)
    assert encode(thread.history()) == state["messages"]
    assert "found Bob" in thread.history()[2].content[0].text


def test_langchains_answer_to_an_invalid_call_is_stored_once(threads, thread):
    broken = HISTORIES["an invalid call"][0].model_copy()
    agent, model = agent_for(threads, [broken, "a", "b"], checkpointer=InMemorySaver())
    for prompt in "One", "Two":
        state = agent.invoke({"messages": prompt}, CONFIG)
    assert [m.content for m in model.requests[-1]] == [m.content for m in state["messages"][:-1]]
    assert said(thread).count("tool_result") == 1


def test_later_middleware_edits_the_view_and_earlier_middleware_is_refused(threads, thread):
    @wrap_model_call
    def remind(request, handler):
        return handler(request.override(messages=[*request.messages, HumanMessage("Be kind.")]))

    agent, model = agent_for(threads, ["a"], remind)
    agent.invoke({"messages": "One"}, CONFIG)
    assert [message.content for message in model.requests[0]] == ["One", "Be kind."]
    agent = create_agent(model, middleware=[remind, HaymowMiddleware(threads)])
    with pytest.raises(ValueError, match="List HaymowMiddleware first"):
        agent.invoke({"messages": "Two"}, CONFIG)
    assert said(thread) == ["One", "a"]


def test_reasoning_that_a_policy_changed_is_not_sent_with_its_old_signature():
    message, result = decode(HISTORIES["anthropic's blocks"])
    thought, call = message.content
    changed = [thought.model_copy(update={"text": "[gone]"}), call]
    with pytest.warns(haymow.formats.FormatWarning, match="signature"):
        sent, _ = encode([message.model_copy(update={"content": changed}), result])
    assert [block["type"] for block in sent.content] == ["tool_use"]


def test_arguments_that_are_cut_short_make_an_invalid_call():
    [message] = encode([Message.assistant(ToolCall(id="c1", name="f", arguments='{"a'))])
    assert (message.tool_calls, message.invalid_tool_calls[0]["args"]) == ([], '{"a')
