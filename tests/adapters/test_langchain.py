import contextvars
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    SummarizationMiddleware,
    after_agent,
    after_model,
    before_agent,
    before_model,
    wrap_model_call,
)
from langchain.agents.structured_output import ToolStrategy
from langchain_anthropic import ChatAnthropic
from langchain_core.callbacks import CallbackManager
from langchain_core.documents import Document
from langchain_core.messages import (
    AIMessage,
    ChatMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
)
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command, interrupt
from pydantic import BaseModel, create_model

import haymow
from haymow import Message, ToolCall
from haymow._frameworks.langchain import decode, encode
from haymow.adapters.langchain import HaymowMiddleware
from support.corpus import PNG, PNG_URL
from support.frameworks import ADDRESS, Call, langchain_model, without
from support.scripted_provider import ScriptedProvider
from support.timing import SOON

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
    messages = decode(history)
    extras = json.dumps([[m.extra, *(part.extra for part in m.content)] for m in messages])
    assert "@" not in extras
    assert "model_name" in extras


@pytest.mark.parametrize("artifact", [{"rows": [1], "file": b"\xff"}, [], Document("Hay")])
def test_a_tools_artifact_is_kept(thread, artifact):
    history = called()
    history[1].artifact = artifact
    thread.extend(decode(history))
    expected = artifact.model_dump() if isinstance(artifact, Document) else artifact
    assert encode(thread.history())[1].artifact == expected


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


@pytest.mark.parametrize("place", [0, 1], ids=["before ours", "after ours"])
@pytest.mark.parametrize("text", ["Be kind.", ADDRESS])
def test_what_other_middleware_adds_is_filtered_or_refused(hiding, place, text):
    @wrap_model_call
    def remind(request, handler):
        return handler(request.override(messages=[*request.messages, HumanMessage(text)]))

    model, middleware = langchain_model(["a"]), [HaymowMiddleware(hiding)]
    middleware.insert(place, remind)
    agent = create_agent(model, middleware=middleware)
    if place and text == ADDRESS:
        with pytest.raises(ValueError, match="List it before HaymowMiddleware"):
            agent.invoke({"messages": "One"}, CONFIG)
        assert model.requests == []
    else:
        agent.invoke({"messages": "One"}, CONFIG)
        assert model.requests[0][-1].text.startswith("[email-" if text == ADDRESS else text)
        assert said(hiding.open("t")) == ["One", "a"]


@pytest.mark.parametrize("description", ["Get help.", f"Write to {ADDRESS}."])
def test_a_tool_that_later_middleware_adds_is_refused_if_a_filter_would_change_it(
    hiding, monkeypatch, description
):
    @wrap_model_call
    def offer(request, handler):
        extra = {"name": "help", "description": description, "input_schema": {"type": "object"}}
        return handler(request.override(tools=[extra]))

    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    is_hidden = ADDRESS in description
    with ScriptedProvider() as provider:
        provider.script.append(lambda _: "Hi.")
        claude = ChatAnthropic(model="claude-haiku-4-5", api_key="dummy", base_url=provider.url)
        agent = create_agent(claude, middleware=[HaymowMiddleware(hiding), offer])
        with pytest.raises(ValueError, match="List it before") if is_hidden else nullcontext():
            agent.invoke({"messages": "One"}, CONFIG)
    assert len(provider.requests) == (not is_hidden)


def test_the_tools_for_structured_output_are_not_taken_for_a_middlewares(hiding, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    kinds = [create_model(name, __doc__=f"As in {ADDRESS}.") for name in ("look_up", "other")]
    with ScriptedProvider() as provider:
        provider.script.append(lambda _: {})
        claude = ChatAnthropic(model="claude-haiku-4-5", api_key="dummy", base_url=provider.url)
        middleware, output = [HaymowMiddleware(hiding)], ToolStrategy(kinds[0] | kinds[1])
        agent = create_agent(claude, middleware=middleware, response_format=output)
        assert agent.invoke({"messages": "One"}, CONFIG)["structured_response"] == kinds[0]()


@pytest.mark.parametrize("place", [0, 1], ids=["before ours", "after ours"])
def test_middleware_with_a_model_of_its_own_gets_the_view_or_is_refused(hiding, place):
    @wrap_model_call
    def route(request, handler):
        router.invoke(request.messages)
        return handler(request)

    router, middleware = langchain_model(["small"]), [HaymowMiddleware(hiding)]
    middleware.insert(place, route)
    agent = create_agent(langchain_model(["a"]), middleware=middleware)
    with nullcontext() if place else pytest.raises(ValueError, match="List it after"):
        agent.invoke({"messages": ADDRESS}, CONFIG)
    assert [request[-1].text[:7] for request in router.requests] == ["[email-"] * place


def echoing(hiding, reply):
    """A model whose reply is made from the placeholder for `ADDRESS`."""
    thread = hiding.open("t", create=True)
    thread.push(Message.user(ADDRESS))
    return langchain_model([reply(thread.messages()[0].text)])


def test_structured_output_has_real_values(hiding):
    class Contact(BaseModel):
        email: str

    def reply(placeholder):
        call = {"id": "c1", "name": "Contact", "args": {"email": placeholder}}
        return AIMessage("", tool_calls=[call])

    middleware = [HaymowMiddleware(hiding)]
    agent = create_agent(echoing(hiding, reply), middleware=middleware, response_format=Contact)
    assert agent.invoke({"messages": "Who?"}, CONFIG)["structured_response"].email == ADDRESS


@pytest.mark.filterwarnings("ignore:.*(beta|experimental)")
@pytest.mark.parametrize("how", ["messages", "v3"])
def test_a_plain_stream_has_real_values(hiding, how):
    agent = create_agent(echoing(hiding, "To {} now".format), middleware=[HaymowMiddleware(hiding)])
    if how == "messages":
        chunks = agent.stream({"messages": "Who?"}, CONFIG, stream_mode="messages")
        pieces = [chunk.text for chunk, _ in chunks]
    else:
        stream = agent.stream_events({"messages": "Who?"}, CONFIG, version="v3")
        pieces = [piece for message in stream.messages for piece in message.text]
    assert "".join(pieces) == hiding.open("t").history()[-1].text == f"To {ADDRESS} now"


def test_an_approved_tool_gets_real_values(hiding):
    def reply(placeholder):
        return [Call("c1", placeholder)]

    middleware = [HaymowMiddleware(hiding), HumanInTheLoopMiddleware({"look_up": True})]
    tools, model = [tool(look_up, return_direct=True)], echoing(hiding, reply)
    agent = create_agent(model, tools, middleware=middleware, checkpointer=InMemorySaver())
    agent.invoke({"messages": "Who?"}, CONFIG)
    assert agent.invoke(APPROVE, CONFIG)["messages"][-1].text == f"found {ADDRESS}"


def test_a_guardrails_words_are_filtered_and_the_call_is_recorded(hiding):
    @after_agent
    def guard(state, runtime):
        state["messages"][-1].content = f"Ask {ADDRESS}."

    agent, model = agent_for(hiding, ["a", "b"], guard)
    for prompt in "One", "Two":
        agent.invoke({"messages": prompt}, CONFIG)
    assert model.requests[1][-2].text.startswith("Ask [email-")
    assert len(hiding.open("t").calls()) == 2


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


PDF = b"%PDF-1\xff"
BLOCKS = {
    "bedrock's document": ({"document": {"format": "pdf", "source": {"bytes": PDF}}}, "blob"),
    "bedrock's text": ({"text": "Hello"}, "text"),
    "google's media": ({"type": "media", "mime_type": "video/mp4", "data": b"\0\xff"}, "blob"),
    "google's media as base64": ({"type": "media", "mime_type": "image/png", "data": PNG}, "blob"),
    "google's file": ({"type": "media", "mime_type": "video/mp4", "file_uri": "gs://a"}, "link"),
    "google's signature": ({"type": "text", "text": "Hi", "extras": {"signature": PDF}}, "text"),
    "bytes for base64": ({"type": "image", "base64": b"\x89PNG", "mime_type": "image/png"}, "blob"),
    "an old standard block": ({"type": "file", "source_type": "base64", "data": PNG}, "blob"),
    "an old block of text": ({"type": "file", "source_type": "text", "text": "Hi"}, "text"),
    "openai's text": ({"type": "input_text", "text": "Hi"}, "text"),
    "openai's image": ({"type": "input_image", "image_url": PNG_URL}, "blob"),
    "openai's file": ({"type": "file", "file": {"file_data": PNG_URL, "filename": "a"}}, "blob"),
    "openai's bare file": ({"type": "input_file", "file_data": PNG}, "blob"),
    "openai's sound": ({"type": "input_audio", "input_audio": {"data": PNG}}, "blob"),
    "anthropic's text": ({"type": "document", "source": {"type": "text", "data": "Hi"}}, "text"),
    "two files": ({"files": [{"bytes": b"1"}, {"bytes": b""}, {"$blob": 0}]}, "blob blob"),
    "what looks like our own marks": ({"json": [{"$base64": "QQ=="}, {"$blob": 0}]}, "opaque"),
}


@pytest.mark.filterwarnings("error::haymow.formats.FormatWarning")
@pytest.mark.parametrize(("block", "kinds"), BLOCKS.values(), ids=BLOCKS)
def test_a_providers_block_is_visible_to_the_policy_and_reaches_the_model_unchanged(
    threads, thread, block, kinds
):
    def look_up(who: str) -> ToolMessage:
        """Find a person."""
        return ToolMessage([block, block], tool_call_id="c1")

    agent, model = agent_for(threads, [[Call("c1")], "Done."], tools=[look_up])
    agent.invoke({"messages": [HumanMessage([block, "and", block])]}, CONFIG)
    alone = langchain_model([[Call("c1")], "Done."])
    create_agent(alone, [look_up]).invoke({"messages": [HumanMessage([block, "and", block])]})
    ours, theirs = ([message.content for message in each.requests[-1]] for each in (model, alone))
    assert without({"id"}, ours) == without({"id"}, theirs)
    assert encode(thread.history())[0].content == [block, "and", block]
    assert " ".join(part.type for part in thread.history()[0].content) == f"{kinds} text {kinds}"


def test_a_signature_in_bytes_beside_the_content_comes_back():
    history = [AIMessage("Hi.", additional_kwargs={"signatures": {"c1": b"\xff"}})]
    assert encode(decode(history)) == history


def test_a_file_that_a_policy_took_away_is_not_sent():
    [message] = decode([HumanMessage([BLOCKS["bedrock's document"][0], BLOCKS["two files"][0]])])
    document, first, _ = message.content
    assert document.mime_type == "application/pdf"
    content = [haymow.Text(text="[a file]", extra=document.extra), first]
    with pytest.warns(haymow.formats.FormatWarning):
        [sent] = encode([message.model_copy(update={"content": content})])
    assert sent.content == [{"type": "text", "text": "[a file]"}]


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (HumanMessage([{"type": "image", "image": Path("a.png")}]), r"'image'.*Path is not JSON"),
        (HumanMessage([{"json": {"score": float("nan")}}]), "'json'.*nan"),
        (called(who=b"Ada")[0], "'look_up' hold bytes"),
    ],
)
def test_what_cannot_be_stored_is_refused_with_its_cause(threads, thread, message, cause):
    with pytest.raises(haymow.MessageError, match=cause):
        agent_for(threads, [])[0].invoke({"messages": [HumanMessage("Hi"), message]}, CONFIG)
    assert thread.history() == []


def in_a_worker(helper, config):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(helper.invoke, {"messages": "Sub task"}, config).result()


@pytest.mark.parametrize("checkpointer", [None, InMemorySaver])
@pytest.mark.parametrize(
    "run_helper",
    [lambda helper, _: helper.invoke({"messages": "Sub task"}), in_a_worker],
    ids=["inherited", "in a worker"],
)
def test_a_sub_agent_that_inherits_the_thread_sees_only_its_task(
    threads, thread, run_helper, checkpointer
):
    helper, inner = agent_for(threads, [[Call("s1")], "Sub answer"])

    def look_up(who: str, config: RunnableConfig) -> str:
        """Find a person."""
        return run_helper(helper, config)["messages"][-1].text

    saver = checkpointer and checkpointer()
    agent, _ = agent_for(threads, [[Call("c1")], "Done."], tools=[look_up], checkpointer=saver)
    agent.invoke({"messages": "Go."}, CONFIG)
    assert [len(request) for request in inner.requests] == [1, 3]
    assert said(thread) == ["Go.", "tool_call", "tool_result", "Done."]


def test_an_agent_that_a_guardrail_runs_stores_nothing(threads, thread):
    judge, _ = agent_for(threads, ["Safe."])

    @before_model
    def check(state, runtime):
        judge.invoke({"messages": "Is it safe?"})

    agent_for(threads, ["a"], check)[0].invoke({"messages": "One"}, CONFIG)
    assert said(thread) == ["One", "a"]


@pytest.mark.parametrize("own_thread", [True, False], ids=["own thread", "parent keeps none"])
def test_a_sub_agent_keeps_a_thread_that_no_outer_run_is_using(threads, own_thread):
    helper, _ = agent_for(threads, ["Sub answer"])
    config = {"configurable": {"thread_id": "sub"}} if own_thread else None

    def look_up(who: str) -> str:
        """Find a person."""
        return helper.invoke({"messages": "Sub task"}, config)["messages"][-1].text

    middleware = [HaymowMiddleware(threads)] if own_thread else []
    agent = create_agent(langchain_model([[Call("c1")], "Done."]), [look_up], middleware=middleware)
    agent.invoke({"messages": "Go."}, CONFIG)
    assert said(threads.open("sub" if own_thread else "t")) == ["Sub task", "Sub answer"]


@pytest.mark.slow
def test_a_sub_agents_requests_pass_through_the_component(redact):
    with haymow.Threads(":memory:", component=redact) as threads:
        helper, inner = agent_for(threads, ["Sub answer"])

        def look_up(who: str) -> str:
            """Find a person."""
            return helper.invoke({"messages": ADDRESS})["messages"][-1].text

        agent, _ = agent_for(threads, [[Call("c1")], "Done."], tools=[look_up])
        agent.invoke({"messages": "Go."}, CONFIG)
    assert inner.requests[0][0].text == "[email]"


class OwnSummariser(SummarizationMiddleware):
    pass


@pytest.mark.parametrize("kind", [SummarizationMiddleware, OwnSummariser])
@pytest.mark.parametrize("first", [False, True], ids=["after ours", "before ours"])
def test_langchains_summariser_is_refused_before_its_model_sees_anything(threads, kind, first):
    theirs = langchain_model(["A summary."])
    middleware = [HaymowMiddleware(threads), kind(theirs, trigger=("messages", 1))]
    agent = create_agent(langchain_model([]), middleware=middleware[:: -1 if first else 1])
    with pytest.raises(ValueError, match=f"{kind.__name__} would send the raw messages"):
        agent.invoke({"messages": [ADDRESS] * 30}, CONFIG)
    assert (theirs.requests, threads.open("t").history()) == ([], [])


@pytest.mark.parametrize("hook", [before_model, after_agent])
def test_any_other_summary_is_refused_and_never_stored(threads, thread, hook):
    @hook
    def summarise(state, runtime):
        kept = [HumanMessage("A summary."), state["messages"][-1]]
        return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *kept]}

    saver = InMemorySaver()
    agent_for(threads, ["a"], checkpointer=saver)[0].invoke({"messages": "One"}, CONFIG)
    agent, _ = agent_for(threads, ["b"], summarise, checkpointer=saver)
    with pytest.raises(ValueError, match="as a summariser does"):
        agent.invoke({"messages": "Two"}, CONFIG)
    assert said(thread) == ["One", "a", *["Two"] * (hook is after_agent)]


def test_middleware_may_trim_the_state(threads, thread):
    @before_model
    def trim(state, runtime):
        return {"messages": [RemoveMessage(m.id) for m in state["messages"][:-1]]}

    agent, model = agent_for(threads, [[Call("c1")], "a", "b"], trim, checkpointer=InMemorySaver())
    for prompt in "One", "Two":
        agent.invoke({"messages": prompt}, CONFIG)
    assert said(thread) == ["One", "tool_call", "tool_result", "a", "Two", "b"]
    assert len(model.requests[-1]) == 5


GUARDRAILS = {
    "in place": lambda answer: setattr(answer, "content", "No."),
    "by its id": lambda answer: {"messages": [AIMessage("No.", id=answer.id)]},
    "removed": lambda answer: {"messages": [RemoveMessage(answer.id), AIMessage("No.")]},
}


@pytest.mark.parametrize("checkpointer", [None, InMemorySaver])
@pytest.mark.parametrize("hook", [after_agent, after_model])
@pytest.mark.parametrize("replace", GUARDRAILS.values(), ids=GUARDRAILS)
def test_an_answer_is_stored_as_a_guardrail_left_it(threads, thread, replace, hook, checkpointer):
    @hook
    def guard(state, runtime):
        return replace(state["messages"][-1])

    saver = checkpointer and checkpointer()
    agent, model = agent_for(threads, [ADDRESS, ADDRESS], guard, checkpointer=saver)
    for prompt in "One", "Two":
        agent.invoke({"messages": prompt}, CONFIG)
    assert [message.text for message in model.requests[1]] == ["One", "No.", "Two"]
    assert said(thread) == ["One", "No.", "Two", "No."]


def test_a_guardrail_that_runs_after_the_answer_is_stored_is_refused(threads):
    @after_agent
    def guard(state, runtime): ...

    agent = create_agent(langchain_model(["a"]), middleware=[guard, HaymowMiddleware(threads)])
    with pytest.raises(ValueError, match=r"guard\.after_agent would run after the answer"):
        agent.invoke({"messages": "One"}, CONFIG)


def test_a_run_that_middleware_ends_before_ours_begins_is_stored(threads):
    @before_agent(can_jump_to=["end"])
    def refuse(state, runtime):
        return {"messages": [AIMessage("No.")], "jump_to": "end"}

    agent = create_agent(langchain_model([]), middleware=[refuse, HaymowMiddleware(threads)])
    agent.invoke({"messages": "One"}, CONFIG)
    assert said(threads.open("t")) == ["One", "No."]


def test_a_paused_run_does_not_bring_its_deleted_thread_back(threads):
    review = HumanInTheLoopMiddleware({"look_up": True})
    script = [[Call("c1", ADDRESS)], "Hi."]
    agent, _ = agent_for(threads, script, review, checkpointer=InMemorySaver())
    agent.invoke({"messages": ADDRESS}, CONFIG)
    threads.delete("t")
    with pytest.raises(haymow.ThreadNotFoundError, match="deleted during this run"):
        agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), CONFIG)
    assert list(threads.list()) == []
    agent.invoke({"messages": "Hello"}, CONFIG)
    assert said(threads.open("t")) == ["Hello", "Hi."]


def test_a_client_whose_ids_hold_only_for_its_own_messages_is_stored_once(threads, thread):
    agent, _ = agent_for(threads, ["a", "b", "c"])
    chat = []
    for id in "123":
        chat.append({"role": "user", "content": "yes", "id": id})
        answer = agent.invoke({"messages": list(chat)}, CONFIG)["messages"][-1]
        chat.append({"role": "assistant", "content": answer.text})
    assert said(thread) == ["yes", "a", "yes", "b", "yes", "c"]


def test_examples_whose_calls_get_new_ids_are_stored_once(threads, thread):
    agent, _ = agent_for(threads, ["a", "b"])
    for id in "12":
        call = AIMessage("", tool_calls=[{"id": id, "name": "look_up", "args": {"who": "Ada"}}])
        examples = [HumanMessage("Ada?"), call, ToolMessage("found", tool_call_id=id)]
        agent.invoke({"messages": [*examples, HumanMessage("Bob?")]}, CONFIG)
    assert said(thread) == ["Ada?", "tool_call", "tool_result", "Bob?", "a", "Bob?", "b"]


def test_a_block_and_a_checkpoint_that_the_first_release_stored_go_on(threads, thread):
    block = {"type": "input_text", "text": "One"}
    opaque = haymow.Opaque(extra={"langchain": {**block, "$block": True}})
    thread.push(Message.user(opaque, extra={"langchain": {"id": "m1", "$list": True}}))
    agent, model = agent_for(threads, ["a"], checkpointer=InMemorySaver())
    erased = AIMessage("Erased since.", id="m2")
    state = {"messages": [HumanMessage([block], id="m1"), erased], "haymow_stored": "m2"}
    agent.update_state(CONFIG, state, as_node="HaymowMiddleware.after_agent")
    agent.invoke({"messages": "Two"}, CONFIG)
    assert [message.content for message in model.requests[0]] == [[block], "Two"]


def is_free(thread, wait=SOON):
    with suppress(haymow.BusyError), thread.lock(wait=wait):
        return True
    return False


def asks_first(who: str) -> str:
    """Find a person."""
    return interrupt("May I?")


PAUSES = {
    "in middleware": ([HumanInTheLoopMiddleware({"look_up": True})], look_up),
    "in a tool": ([], tool("look_up")(asks_first)),
}
APPROVE = Command(resume={"decisions": [{"type": "approve"}]})


@pytest.mark.parametrize(("others", "look"), PAUSES.values(), ids=PAUSES)
def test_an_interrupt_frees_the_lock_even_for_the_streams_reader(threads, thread, others, look):
    agent, _ = agent_for(
        threads, [[Call("c1")], "Done."], *others, tools=[look], checkpointer=InMemorySaver()
    )
    pauses = (step for step in agent.stream({"messages": "Go."}, CONFIG) if "__interrupt__" in step)
    assert [is_free(thread) for _ in pauses] == [True]
    agent.invoke(APPROVE, CONFIG)
    assert said(thread) == ["Go.", "tool_call", "tool_result", "Done."]
    assert is_free(thread)


def test_a_run_that_resumes_at_its_tools_has_the_lock_in_them(threads, thread):
    def look_up(who: str) -> str:
        """Find a person."""
        return str(contextvars.Context().run(is_free, thread, 0))

    script = [[Call("c1"), Call("c2")], "Done."]
    agent, _ = agent_for(threads, script, tools=[look_up], checkpointer=InMemorySaver(), wait=5)
    agent.invoke({"messages": "Go."}, CONFIG, interrupt_before=["tools"])
    assert is_free(thread)
    agent.invoke(None, CONFIG)
    assert [result.text for m in thread.history() for result in m.results] == ["False"] * 2


@pytest.mark.parametrize("error", [ConnectionError, KeyboardInterrupt])
def test_an_error_in_another_middleware_frees_the_lock(threads, thread, error):
    @before_model
    def fail(state, runtime):
        raise error

    with pytest.raises(error):
        agent_for(threads, [], fail)[0].invoke({"messages": "Go."}, CONFIG)
    assert is_free(thread)


def test_a_stream_has_the_lock_until_it_is_closed(threads, thread):
    stream = agent_for(threads, ["a"])[0].stream({"messages": "Go."}, CONFIG)
    next(stream)
    assert not is_free(thread, 0)
    stream.close()
    assert is_free(thread)


@pytest.mark.parametrize("checkpointer", [None, InMemorySaver])
def test_python_threads_that_share_an_agent_take_turns(threads, thread, checkpointer):
    agent, _ = agent_for(threads, list("abcdef"), checkpointer=checkpointer and checkpointer())
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: agent.invoke({"messages": n}, CONFIG), "123456"))
    assert sorted(said(thread)) == list("123456abcdef")


def test_the_callers_callbacks_are_left_as_they_were(threads):
    callbacks = CallbackManager([])
    agent_for(threads, ["a"])[0].invoke({"messages": "Go."}, {**CONFIG, "callbacks": callbacks})
    assert callbacks.handlers == callbacks.inheritable_handlers == []


@pytest.mark.parametrize("erase", ["clear", "delete"])
def test_an_outer_graphs_checkpoint_does_not_bring_back_what_was_erased(threads, thread, erase):
    agent, model = agent_for(threads, ["a", "b", "c"])
    builder = StateGraph(MessagesState).add_node("agent", agent).add_edge(START, "agent")
    graph = builder.compile(checkpointer=InMemorySaver())
    graph.invoke({"messages": ADDRESS}, CONFIG)
    thread.clear() if erase == "clear" else threads.delete("t")
    messages = graph.invoke({"messages": "Hello"}, CONFIG)["messages"]
    assert said(threads.open("t")) == ["Hello", "b"]
    assert len(model.requests[1]) == 1
    graph.invoke({"messages": [*messages[2:], "Elsewhere"]}, {"configurable": {"thread_id": "u"}})
    assert said(threads.open("u")) == ["Hello", "b", "Elsewhere", "c"]


@pytest.mark.parametrize("script", [[], [[Call("c1", ADDRESS)]]], ids=["at once", "after a tool"])
def test_what_a_failed_run_left_in_a_checkpoint_stays_cleared(threads, thread, script):
    saver = InMemorySaver()
    with pytest.raises(Exception):  # noqa: B017, PT011 - the model runs dry.
        agent_for(threads, script, checkpointer=saver)[0].invoke({"messages": ADDRESS}, CONFIG)
    thread.clear()
    agent_for(threads, ["Hi."], checkpointer=saver)[0].invoke({"messages": "Hello"}, CONFIG)
    assert said(thread) == ["Hello", "Hi."]


def test_a_refused_message_in_a_checkpoint_does_not_spoil_later_runs(threads, thread):
    agent, _ = agent_for(threads, ["Hi."], checkpointer=InMemorySaver())
    with pytest.raises(haymow.MessageError):
        agent.invoke({"messages": [HumanMessage([{"score": float("nan")}])]}, CONFIG)
    agent.invoke({"messages": "Hello"}, CONFIG)
    assert said(thread) == ["Hello", "Hi."]


def test_a_lone_message_that_is_sent_again_under_its_id_is_stored_once(threads, thread):
    with pytest.raises(Exception):  # noqa: B017, PT011 - the model runs dry.
        agent_for(threads, [])[0].invoke({"messages": [HumanMessage("Hello", id="m")]}, CONFIG)
    agent_for(threads, ["Hi."])[0].invoke({"messages": [HumanMessage("Hello", id="m")]}, CONFIG)
    assert said(thread) == ["Hello", "Hi."]


@pytest.mark.parametrize("memory", ["none", "its own", "an outer graph's"])
@pytest.mark.parametrize("history", [[], [HumanMessage("Hi", id="h")]], ids=["alone", "resent"])
def test_a_message_that_is_edited_under_its_id_is_stored(threads, thread, memory, history):
    saver = InMemorySaver() if memory == "its own" else None
    agent, model = agent_for(threads, list("abcde"), checkpointer=saver)
    if memory == "an outer graph's":
        builder = StateGraph(MessagesState).add_node("agent", agent).add_edge(START, "agent")
        agent = builder.compile(checkpointer=InMemorySaver())
    agent.invoke({"messages": [HumanMessage("Hi", id="h")]}, CONFIG)
    for text in "Nine", "Two", "Nine":
        agent.invoke({"messages": [*history, {"role": "user", "content": text, "id": "m"}]}, CONFIG)
        assert model.requests[-1][-1].text == text
    thread.erase("Nine")
    agent.invoke({"messages": [HumanMessage("Nine", id="m"), HumanMessage("Bye")]}, CONFIG)
    assert said(thread) == ["Hi", "a", "[erased]", "b", "Two", "c", "[erased]", "d", "Bye", "e"]


def test_a_copy_of_the_view_that_is_sent_back_is_no_edit(hiding):
    agent, _ = agent_for(hiding, ["a", "b"])
    agent.invoke({"messages": ADDRESS}, CONFIG)
    agent.invoke({"messages": [*encode(hiding.open("t").messages()), "Two"]}, CONFIG)
    assert said(hiding.open("t")) == [ADDRESS, "a", "Two", "b"]


def test_a_message_that_middleware_adds_to_every_run_under_one_id_is_stored_once(threads, thread):
    @before_agent
    def remind(state, runtime):
        return {"messages": [SystemMessage("Be kind.", id="reminder")]}

    agent, _ = agent_for(threads, ["a", "b"], remind)
    for prompt in "One", "Two":
        agent.invoke({"messages": prompt}, CONFIG)
    assert said(thread) == ["One", "Be kind.", "a", "Two", "b"]


@pytest.mark.parametrize("own", [{}, {"cache_control": {"type": "ephemeral", "ttl": "1h"}}])
def test_claudes_cache_setting_reaches_no_other_model_and_replaces_none(threads, own):
    @wrap_model_call
    def route(request, handler):
        seen.append((request.model_settings, request.model.model_kwargs))
        return handler(request.override(model=langchain_model(["Hi."])))

    seen = []
    claude = ChatAnthropic(model="c", api_key="-", base_url="http://127.0.0.1", model_kwargs=own)
    agent = create_agent(claude, middleware=[HaymowMiddleware(threads), route])
    agent.invoke({"messages": "Hello"}, CONFIG)
    assert seen == [({}, own or {"cache_control": {"type": "ephemeral"}})]
    assert claude.model_kwargs == own
