"""Each private or undocumented part of a library that haymow relies on.

When one of these fails after an upgrade, the module that its name gives has to follow. The patches
to componentize-py's runtime have tests of their own, in authoring/test_patches.py.
"""

import _signal
import asyncio
import ctypes
import signal
from types import SimpleNamespace

import agents
import anthropic
import httpx2
import openai
import pydantic
import pydantic_ai
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from google import genai
from wasmtime import Store, WasmtimeError, _ffi, component

from haymow import Message, Role, Text
from haymow.host._calls._native import StringCall
from haymow.host._calls._protocol import remember_type
from haymow.host._engine import engines
from haymow.host._sandbox import NEVER
from haymow.messages import text_message


def test_signals_can_use_the_c_module_behind_signal():
    assert _signal.valid_signals() == signal.valid_signals()
    previous = _signal.signal(signal.SIGTERM, print)
    try:
        assert signal.getsignal(signal.SIGTERM) is _signal.getsignal(signal.SIGTERM) is print
    finally:
        _signal.signal(signal.SIGTERM, previous)


def test_assemble_fills_every_slot_that_pydantic_has():
    slots = {"__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__"}
    assert set(pydantic.BaseModel.__slots__) == slots
    ours = text_message("user", "Hi", False)
    theirs = Message(role="user", content=Text(text="Hi"), final=False)
    assert ours.__getstate__() == theirs.__getstate__()


def test_model_init_is_not_called_for_nested_parts():
    Text(text="The schema is built on first use.")
    assert Text.__pydantic_custom_init__ is False
    assert Text.__pydantic_fields__ == Text.model_fields


def test_to_wit_can_read_an_enums_value_without_its_property():
    assert Role.USER._value_ == "user"


def test_remember_type_is_what_wasmtime_asks_on_each_call():
    text = """(component (core module $m (func (export "f") (result i32) (i32.const 7)))
      (core instance $i (instantiate $m))
      (func (export "f") (result u32) (canon lift (core func $i "f"))))"""
    engine = engines.current()
    store = Store(engine)
    store.set_epoch_deadline(NEVER)
    instance = component.Linker(engine).instantiate(store, component.Component(engine, text))
    function = remember_type(store, instance.get_func(store, "f"))
    assert function(store) == 7
    function.type = lambda store: SimpleNamespace()
    with pytest.raises(AttributeError, match=r"params|result"):
        function(store)


def test_native_can_lend_wasmtime_a_string_and_get_a_number_or_an_error():
    text = """(component
      (core module $m (memory (export "memory") 1)
        (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 8))
        (func (export "f") (param $at i32) (param $size i32) (result i32)
          (i32.div_u (i32.load (local.get $at)) (local.get $size))))
      (core instance $i (instantiate $m))
      (func (export "f") (param "text" string) (result u32) (canon lift (core func $i "f")
        (memory (core memory $i "memory")) (realloc (core func $i "realloc")))))"""
    engine = engines.current()
    store = Store(engine)
    store.set_epoch_deadline(NEVER)
    instance = component.Linker(engine).instantiate(store, component.Component(engine, text))
    function = instance.get_func(store, "f")
    call = StringCall(store, function)
    for lent in (b"h", b"hay!", b"a\0b\0 and more"):
        assert call(store, lent) == function(store, lent.decode())
    with pytest.raises(WasmtimeError, match="divide by zero"):
        call(store, b"")
    store.close()
    with pytest.raises(ValueError, match="closed"):
        call(store, b"hay")


def test_watchdog_can_be_asked_at_a_deadline_whether_a_guest_may_go_on():
    kinds = _ffi.dll.wasmtime_store_epoch_deadline_callback.argtypes
    assert [kind.__name__ for kind in kinds[1:]] == ["CFunctionType", "c_void_p", "CFunctionType"]
    assert kinds[1]._restype_ is ctypes.c_size_t
    assert kinds[1]._argtypes_[2] is ctypes.POINTER(ctypes.c_uint64)


def test_tools_can_validate_arguments_without_calling_the_function():
    def add(a: int, b: int = 2) -> None: ...

    validator = pydantic_ai.Tool(add, takes_ctx=False).function_schema.validator
    assert validator.validate_json('{"a": "1"}') == {"a": 1, "b": 2}


def test_openai_runs_sees_a_resumed_run_before_its_tool_and_its_request():
    class Config(agents.RunConfig):
        def __getattribute__(self, name):
            seen.append(name)
            return super().__getattribute__(name)

    class Session(agents.SQLiteSession):
        run_compaction = property(lambda _: seen.append("run_compaction"))

    @agents.function_tool(needs_approval=True)
    def mow():
        seen.append("the tool")

    async def main():
        state = (await agents.Runner.run(agent, "Go.", **memory)).to_state()
        state.approve(state.get_interruptions()[0])
        seen.clear()
        await agents.Runner.run(agent, state, **memory)

    seen = []
    script = [[function_call("mow", "{}", call_id="c1")], [assistant_message("Done.")]]
    agent = agents.Agent("a", model=ScriptedModel(script), tools=[mow])
    memory = {"session": Session("s"), "run_config": Config(tracing_disabled=True)}
    asyncio.run(main())
    memory["session"].close()
    order = ["tracing_disabled", "reasoning_item_id_policy", "tool_execution", "the tool"]
    assert sorted(order, key=seen.index) == order
    last_turn = seen[seen.index("call_model_input_filter", seen.index("the tool")) :]
    assert last_turn.count("run_compaction") == 2  # Before the request, and after the write.


def test_wrap_clients_finds_each_sdks_own_http_client():
    http, async_http = httpx2.Client(), httpx2.AsyncClient()
    assert openai.OpenAI(api_key="dummy", http_client=http)._client is http
    assert anthropic.Anthropic(api_key="dummy", http_client=http)._client is http
    options = {"httpx_client": http, "httpx_async_client": async_http, "timeout": 7}
    api = genai.Client(vertexai=True, api_key="dummy", http_options=options)._api_client
    assert (api._httpx_client, api._async_httpx_client) == (http, async_http)
    assert (api._http_options.timeout, api.api_key, api._credentials) == (7, "dummy", None)
