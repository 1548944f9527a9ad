"""A streamed tool loop and a structured reply through each official client's own helpers, on SmolLM2-135M.

Each dialect holds the same conversation, so each reply's logits must be those of the command line's cold run.
"""

import json

from pydantic import BaseModel
from serving import Serving

MODEL = "smollm2-135m"
SYSTEM = "Be brief."
# A model this small calls a tool only once it has seen that done.
EARLIER = {"Lima": "sunny", "Rome": "windy"}
RESULT, ANSWER = "rainy", "It is rainy in Oslo."
NAME = "get_weather"
PARAMETERS = {"type": "object", "required": ["city"], "properties": {"city": {"type": "string"}}}
FUNCTION = {"name": NAME, "description": "Gives the weather in a city.", "parameters": PARAMETERS}
TOOLS = [{"type": "function", "function": FUNCTION}]
DESCRIBING = [{"role": "user", "content": "Write as JSON: Zoë is 31 years old."}]


class Person(BaseModel):
    name: str
    age: int


ZOE = Person(name="Zoë", age=31)


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def conversation(call_and_result):
    """Up to the last question, with a dialect's own messages for each earlier call and its result."""
    messages = []
    for city, weather in EARLIER.items():
        messages += [said("user", f"What is the weather in {city}?"), *call_and_result(city, weather)]
        messages.append(said("assistant", f"It is {weather} in {city}."))
    return [*messages, said("user", "What is the weather in Oslo?")]


def as_openai(city, weather):
    call = {"id": city, "type": "function", "function": {"name": NAME, "arguments": json.dumps({"city": city})}}
    return [said("assistant", None, tool_calls=[call]), said("tool", weather, tool_call_id=city)]


def as_items(city, weather):
    call = {"type": "function_call", "call_id": city, "name": NAME, "arguments": json.dumps({"city": city})}
    return [call, {"type": "function_call_output", "call_id": city, "output": weather}]


def as_anthropic(city, weather):
    call = {"type": "tool_use", "id": city, "name": NAME, "input": {"city": city}}
    return [said("assistant", [call]), said("user", [{"type": "tool_result", "tool_use_id": city, "content": weather}])]


def as_ollama(city, weather):
    call = {"function": {"name": NAME, "arguments": {"city": city}}}
    return [said("assistant", "", tool_calls=[call]), said("tool", weather, tool_name=NAME)]


OPENING = [said("system", SYSTEM), *conversation(as_openai)]


class Tools(Serving):
    flags = ("-m", MODEL, "--temperature", "0", "--max-tokens", "60")

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.first = cls.cold({"messages": OPENING, "tools": TOOLS})
        cls.second = cls.cold({"messages": OPENING + as_openai("Oslo", RESULT), "tools": TOOLS})

    def assert_loop(self, call, answer, hashes, cached_tokens):
        """The second reply must also have reused the first prompt, and all of the call that had been computed."""
        self.assertEqual((call, answer), ((NAME, {"city": "Oslo"}), ANSWER))
        self.assertEqual(hashes, [self.first["logits_hash"], self.second["logits_hash"]])
        self.assertEqual(cached_tokens, self.first["prompt_tokens"] + len(self.first["token_ids"]) - 1)

    def test_chat_completions(self):
        def step(messages):
            options = {"tools": TOOLS, "stream_options": {"include_usage": True}, "extra_body": {"cache_salt": "chat"}}
            with self.openai.chat.completions.stream(model=MODEL, messages=messages, **options) as stream:
                choices = [one for event in stream if event.type == "chunk" for one in event.chunk.choices]
                return stream.get_final_completion(), choices[-1].logits_hash

        first, first_hash = step(OPENING)
        self.assertEqual(first.choices[0].finish_reason, "tool_calls")
        (call,) = first.choices[0].message.tool_calls
        second, second_hash = step([*OPENING, first.choices[0].message, said("tool", RESULT, tool_call_id=call.id)])
        self.assert_loop(
            (call.function.name, json.loads(call.function.arguments)),
            second.choices[0].message.content,
            [first_hash, second_hash],
            second.usage.prompt_tokens_details.cached_tokens,
        )
        whole = self.openai.chat.completions.create(model=MODEL, messages=OPENING, tools=TOOLS).choices[0].message
        self.assertEqual((whole.content, whole.tool_calls[0].id), (None, call.id))

        with self.openai.chat.completions.stream(model=MODEL, messages=DESCRIBING, response_format=Person) as stream:
            self.assertEqual(stream.get_final_completion().choices[0].message.parsed, ZOE)

    def test_responses(self):
        def step(**fields):
            options = {"instructions": SYSTEM, "tools": [{"type": "function", **FUNCTION}], **fields}
            with self.openai.responses.stream(model=MODEL, extra_body={"cache_salt": "responses"}, **options) as stream:
                deltas = [event.delta for event in stream if event.type == "response.function_call_arguments.delta"]
                return stream.get_final_response(), "".join(deltas)

        first, arguments = step(input=conversation(as_items))
        (call,) = first.output
        output = {"type": "function_call_output", "call_id": call.call_id, "output": RESULT}
        second, _ = step(input=[output], previous_response_id=first.id)
        self.assert_loop(
            (call.name, json.loads(arguments)),
            second.output_text,
            [first.logits_hash, second.logits_hash],
            second.usage.input_tokens_details.cached_tokens,
        )
        self.assertEqual(step(input=[*conversation(as_items), call, output])[0].logits_hash, second.logits_hash)

        with self.openai.responses.stream(model=MODEL, input=DESCRIBING, text_format=Person) as stream:
            self.assertEqual(stream.get_final_response().output_parsed, ZOE)

    def test_anthropic(self):
        def step(messages):
            tool = {"name": NAME, "description": FUNCTION["description"], "input_schema": PARAMETERS}
            options = {"system": SYSTEM, "tools": [tool], "max_tokens": 60, "extra_body": {"cache_salt": "messages"}}
            with self.anthropic.messages.stream(model=MODEL, messages=messages, **options) as stream:
                (logits_hash,) = [event.logits_hash for event in stream if event.type == "message_delta"]
                return stream.get_final_message(), logits_hash

        opening = conversation(as_anthropic)
        first, first_hash = step(opening)
        self.assertEqual(first.stop_reason, "tool_use")
        (call,) = first.content
        result = said("user", [{"type": "tool_result", "tool_use_id": call.id, "content": RESULT}])
        second, second_hash = step([*opening, said("assistant", first.content), result])
        cached = second.usage.cache_read_input_tokens
        self.assert_loop((call.name, call.input), second.content[0].text, [first_hash, second_hash], cached)

        describing = {"model": MODEL, "messages": DESCRIBING, "max_tokens": 60, "output_format": Person}
        with self.anthropic.messages.stream(**describing) as stream:
            self.assertEqual(stream.get_final_message().parsed_output, ZOE)

    def test_ollama(self):
        opening = [said("system", SYSTEM), *conversation(as_ollama)]
        parts = self.ollama.chat(MODEL, opening, tools=TOOLS, stream=True)
        (calling,) = [part.message for part in parts if part.message.tool_calls]
        (call,) = calling.tool_calls
        first = self.last_line_to_ollama()
        result = said("tool", RESULT, tool_name=call.function.name)
        parts = self.ollama.chat(MODEL, [*opening, calling, result], tools=TOOLS, stream=True)
        answer = "".join(part.message.content for part in parts)
        second = self.last_line_to_ollama()
        hashes = [first["logits_hash"], second["logits_hash"]]
        self.assert_loop((call.function.name, call.function.arguments), answer, hashes, second["cached_tokens"])

        parts = self.ollama.chat(MODEL, DESCRIBING, format=Person.model_json_schema(), stream=True)
        self.assertEqual(Person.model_validate_json("".join(part.message.content for part in parts)), ZOE)
