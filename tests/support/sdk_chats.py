"""A conversation on each official SDK, which keeps its own history as any program does."""

import asyncio
import json

import anthropic
import openai
from google import genai
from google.genai import types

SCHEMA = {"type": "object", "properties": {"email": {"type": "string"}}}
RULES = "Be brief. Escalate to boss@example.com."


class Chat:
    """`ask` returns the reply's text and calls, and adds the reply to `history`."""

    def __init__(self, client, stream=False):
        self.client, self.stream, self.history, self.streamed = client, stream, [], []
        self.loop = None

    def say(self, text):
        self.history.append({"role": "user", "content": text})
        return self.ask()

    def wait(self, value):
        return self.loop.run_until_complete(value) if self.loop else value

    def events(self, stream):
        if not self.loop:
            yield from stream
            return
        stream = aiter(stream)
        while (event := self.wait(anext(stream, None))) is not None:
            yield event

    def read(self, manager, text_of, final):
        """Read an SDK's own accumulating stream."""
        stream = self.wait(manager.__aenter__()) if self.loop else manager.__enter__()
        try:
            for event in self.events(stream):
                self.streamed += filter(None, [text_of(event)])
            return self.wait(getattr(stream, final)())
        finally:
            self.wait(stream.close())

    def on_new_loop(self):
        self.loop = asyncio.new_event_loop()
        return self


class OpenAIChat(Chat):
    @staticmethod
    def connect(url, is_async=False, key="dummy"):
        kind = openai.AsyncOpenAI if is_async else openai.OpenAI
        return kind(base_url=f"{url}/v1", api_key=key)

    def ask(self):
        tools = [{"type": "function", "function": {"name": "find", "parameters": SCHEMA}}]
        messages = [{"role": "system", "content": RULES}, *self.history]
        request, api = {"model": "m", "messages": messages, "tools": tools}, self.client.chat
        if self.stream:
            response = self.read(
                api.completions.stream(**request),
                lambda event: event.type == "content.delta" and event.delta,
                "get_final_completion",
            )
        else:
            response = self.wait(api.completions.create(**request))
        reply = response.choices[0].message
        self.calls = reply.tool_calls or []
        self.history.append(reply.model_dump(exclude_none=True))
        return reply.content or "", [json.loads(it.function.arguments) for it in self.calls]

    def answer(self, text):
        for call in self.calls:
            self.history.append({"role": "tool", "tool_call_id": call.id, "content": text})
        return self.ask()


class OpenAIResponses(OpenAIChat):
    def ask(self):
        tools = [{"type": "function", "name": "find", "parameters": SCHEMA, "strict": False}]
        request = {"model": "m", "instructions": RULES, "input": self.history, "tools": tools}
        if self.stream:
            response = self.read(
                self.client.responses.stream(**request),
                lambda event: event.type == "response.output_text.delta" and event.delta,
                "get_final_response",
            )
        else:
            response = self.wait(self.client.responses.create(**request))
        self.calls = [it for it in response.output if it.type == "function_call"]
        self.history += [it.model_dump(exclude_none=True) for it in response.output]
        return response.output_text, [json.loads(it.arguments) for it in self.calls]

    def answer(self, text):
        for it in self.calls:
            self.history.append(
                {"type": "function_call_output", "call_id": it.call_id, "output": text}
            )
        return self.ask()


class Anthropic(Chat):
    @staticmethod
    def connect(url, is_async=False, key="dummy"):
        kind = anthropic.AsyncAnthropic if is_async else anthropic.Anthropic
        return kind(base_url=url, api_key=key)

    def ask(self):
        request = {"model": "m", "max_tokens": 99, "system": RULES, "messages": self.history}
        request["tools"] = [{"name": "find", "input_schema": SCHEMA}]
        if self.stream:
            response = self.read(
                self.client.messages.stream(**request),
                lambda event: event.type == "text" and event.text,
                "get_final_message",
            )
        else:
            response = self.wait(self.client.messages.create(**request))
        blocks = response.content
        self.calls = [it for it in blocks if it.type == "tool_use"]
        self.history.append({"role": "assistant", "content": blocks})
        return "".join(it.text for it in blocks if it.type == "text"), [
            it.input for it in self.calls
        ]

    def answer(self, text):
        results = [
            {"type": "tool_result", "tool_use_id": it.id, "content": text} for it in self.calls
        ]
        self.history.append({"role": "user", "content": results})
        return self.ask()


class Gemini(Chat):
    @staticmethod
    def connect(url, is_async=False, key="dummy"):
        return genai.Client(vertexai=False, api_key=key, http_options={"base_url": url})

    def say(self, text):
        self.history.append(types.UserContent(text))
        return self.ask()

    def ask(self):
        function = types.FunctionDeclaration(name="find", parameters_json_schema=SCHEMA)
        config = {"system_instruction": RULES, "tools": [{"function_declarations": [function]}]}
        request = {"model": "m", "contents": self.history, "config": config}
        models = self.client.aio.models if self.loop else self.client.models
        if self.stream:
            chunks = self.events(self.wait(models.generate_content_stream(**request)))
        else:
            chunks = [self.wait(models.generate_content(**request))]
        contents = []  # As in the SDK's own chats, each chunk is a turn of the history.
        for chunk in chunks:
            contents.append(chunk.candidates[0].content)
            self.streamed += [it.text for it in contents[-1].parts if it.text and not it.thought]
        self.history += contents
        parts = [part for content in contents for part in content.parts]
        self.calls = [it.function_call for it in parts if it.function_call]
        text = "".join(it.text for it in parts if it.text and not it.thought)
        return text, [it.args for it in self.calls]

    def answer(self, text):
        response = {"output": text}
        parts = [
            types.Part.from_function_response(name=it.name, response=response) for it in self.calls
        ]
        self.history.append(types.UserContent(parts))
        return self.ask()


CHATS = [OpenAIChat, OpenAIResponses, Anthropic, Gemini]
ERRORS = (openai.APIError, anthropic.APIError, genai.errors.APIError)
