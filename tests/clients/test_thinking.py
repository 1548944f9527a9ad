"""Reasoning, limits, models and errors as each official client sees them, on a tiny model that thinks."""

import anthropic
import ollama
import openai
from serving import THINKER, Serving

HELLO = [{"role": "user", "content": "Hello"}]
LONG = [{"role": "user", "content": "~" * 5000}]


class Thinking(Serving):
    flags = ("-m", THINKER, "--seed", "5", "--max-tokens", "20")

    def test_responses(self):
        expected = self.cold({"messages": HELLO})
        *events, last = self.openai.responses.create(
            model="any", input="Hello", reasoning={"effort": "low"}, stream=True
        )
        deltas = [event.delta for event in events if event.type == "response.reasoning_text.delta"]
        self.assertEqual("".join(deltas), expected["reasoning"])
        self.assertEqual([event.sequence_number for event in events], list(range(len(events))))
        self.assertEqual(
            (last.type, last.response.incomplete_details.reason), ("response.incomplete", "max_output_tokens")
        )
        stored = self.openai.responses.retrieve(last.response.id)
        self.assertEqual(stored.output[0].content[0].text, expected["reasoning"])
        self.assertGreater(stored.usage.output_tokens_details.reasoning_tokens, 0)

        plain = {"model": "any", "input": "Hello", "reasoning": {"effort": "none"}}
        text = self.openai.responses.create(**plain, top_logprobs=2).output[0].content[0]
        self.assertEqual(len(text.logprobs[0].top_logprobs), 2)
        with self.assertRaisesRegex(openai.BadRequestError, "`background`"):
            self.openai.responses.create(**plain, background=True)
        counted = self.openai.responses.input_tokens.count(model="any", input="Hello")
        self.assertEqual(counted.input_tokens, stored.usage.input_tokens)
        self.assertRaises(openai.BadRequestError, self.openai.responses.retrieve, stored.id, stream=True)
        self.assertRaises(openai.BadRequestError, self.openai.responses.input_items.list, stored.id)
        self.assertRaises(openai.NotFoundError, self.openai.responses.retrieve, "resp_0")

    def test_anthropic(self):
        ask = {"model": "any", "messages": HELLO, "max_tokens": 20}
        unasked = self.anthropic.messages.create(**ask)
        self.assertEqual(
            [block.text for block in unasked.content], [self.cold({"messages": HELLO}, "--think", "off")["text"]]
        )
        counted = self.anthropic.messages.count_tokens(model="any", messages=HELLO).input_tokens
        self.assertEqual(counted, unasked.usage.input_tokens + unasked.usage.cache_read_input_tokens)

        thinking = {"type": "enabled", "budget_tokens": 6}
        with self.anthropic.messages.stream(**ask, thinking=thinking) as stream:
            streamed = stream.get_final_message()
        whole = self.anthropic.messages.create(**ask, thinking=thinking)
        self.assertEqual([block.type for block in whole.content], ["thinking", "text"])
        self.assertEqual((streamed.content[0], streamed.content[1].text), (whole.content[0], whole.content[1].text))
        self.assertEqual((whole.usage.input_tokens, whole.stop_reason), (1, streamed.stop_reason))

        self.assertEqual([model.id for model in self.anthropic.models.list()], ["qwen3_5"])
        self.assertGreater(self.anthropic.messages.count_tokens(model="any", messages=LONG).input_tokens, 5000)
        with self.assertRaisesRegex(anthropic.BadRequestError, "prompt is too long"):
            self.anthropic.messages.create(**{**ask, "messages": LONG})
        with self.assertRaises(anthropic.AuthenticationError) as raised:
            self.anthropic.with_options(api_key="wrong").messages.create(**ask)
        self.assertEqual(raised.exception.body["error"]["type"], "authentication_error")

    def test_ollama(self):
        expected = self.cold({"messages": HELLO})
        *parts, last = self.ollama.generate("any", "Hello", stream=True, options={"num_predict": 20, "num_ctx": 2048})
        self.assertEqual("".join(part.thinking or "" for part in parts), expected["reasoning"])
        self.assertEqual((last.done, last.done_reason, last.eval_count), (True, "length", 20))
        plain = self.ollama.chat("any", HELLO, think=False, logprobs=True, top_logprobs=2)
        self.assertEqual((plain.message.thinking, len(plain.logprobs)), (None, plain.eval_count))

        self.assertEqual([model.model for model in self.ollama.list().models], ["qwen3_5"])
        self.assertEqual([model.context_length for model in self.ollama.ps().models], [4096])
        self.assertEqual(self.ollama.show("qwen3_5:latest").capabilities, ["completion", "tools", "thinking"])
        self.assertEqual(self.ollama.chat("any").done_reason, "load")
        with self.assertRaisesRegex(ollama.ResponseError, "`mirostat`"):
            list(self.ollama.chat("any", HELLO, stream=True, options={"mirostat": 2}))
        with self.assertRaisesRegex(ollama.ResponseError, "no embeddings"):
            self.ollama.embed("any", "Hello")
