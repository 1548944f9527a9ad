"""The official OpenAI client's completions, on a tiny model."""

import openai
from serving import Serving

ASK = {
    "model": "any",
    "messages": [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Hello"}, {"type": "text", "text": "there"}]},
    ],
    "seed": 5,
    "max_completion_tokens": 12,
}
PLAIN = {**ASK, "reasoning_effort": "none"}


class Completions(Serving):
    def test_a_reply_equals_the_command_lines_and_is_then_cached(self):
        row = {"system": "Be brief.", "prompt": "Hello\nthere", "seed": 5, "max_tokens": 12}
        expected = self.cold(row, "--think", "off")
        for salt, cached in [("a", 0), ("a", expected["prompt_tokens"] - 1), ("b", 0)]:
            reply = self.openai.chat.completions.create(**PLAIN, extra_body={"cache_salt": salt})
            self.assertEqual(reply.choices[0].message.content, expected["text"])
            self.assertEqual(reply.choices[0].logits_hash, expected["logits_hash"])
            self.assertEqual(reply.usage.prompt_tokens_details.cached_tokens, cached)

    def test_a_stream_joins_to_the_whole_replies(self):
        options = {**PLAIN, "n": 2, "logprobs": True, "top_logprobs": 3}
        whole = self.openai.chat.completions.create(**options)
        *chunks, last = self.openai.chat.completions.create(
            **options, stream=True, stream_options={"include_usage": True}
        )
        self.assertNotEqual(whole.choices[0].message.content, whole.choices[1].message.content)
        self.assertEqual(last.usage.total_tokens, whole.usage.total_tokens)
        for choice in whole.choices:
            own = [chunk.choices[0] for chunk in chunks if chunk.choices[0].index == choice.index]
            self.assertEqual((own[0].delta.role, own[-1].finish_reason), ("assistant", choice.finish_reason))
            self.assertEqual("".join(part.delta.content or "" for part in own), choice.message.content)
            self.assertEqual(
                [token for part in own if part.logprobs for token in part.logprobs.content], choice.logprobs.content
            )
            self.assertEqual(len(choice.logprobs.content[0].top_logprobs), 3)

    def test_reasoning_comes_apart(self):
        message = self.openai.chat.completions.create(**ASK).choices[0].message
        deltas = [chunk.choices[0].delta for chunk in self.openai.chat.completions.create(**ASK, stream=True)]
        self.assertTrue(message.reasoning_content)
        self.assertEqual(
            "".join(getattr(delta, "reasoning_content", "") for delta in deltas), message.reasoning_content
        )

    def test_plain_completions_and_models(self):
        options = {"model": self.openai.models.list().data[0].id, "temperature": 0}
        whole = self.openai.completions.create(**options, prompt=["Once", [40, 41]], logprobs=2)
        text = whole.choices[0].text
        self.assertEqual(sum(len(choice.logprobs.tokens) for choice in whole.choices), whole.usage.completion_tokens)
        # The client's type has no `null` for a finish, which OpenAI's own chunks have too.
        lenient = openai.OpenAI(base_url=self.openai.base_url, api_key=self.openai.api_key)
        self.addCleanup(lenient.close)
        chunks = lenient.completions.create(**options, prompt="Once", stream=True, stop=text[3:6])
        self.assertEqual("".join(chunk.choices[0].text for chunk in chunks), text[: text.index(text[3:6])])
        self.assertEqual(self.openai.models.retrieve(options["model"]).id, "qwen3_5")

    def test_errors(self):
        image = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]
        cases = {
            "`tools`": {"tools": [{"type": "function", "function": {"name": "a b"}}]},
            "`response_format`": {"response_format": {"type": "json_schema", "json_schema": {"schema": {"not": {}}}}},
            "image_url": {"messages": image},
            "temperature": {"temperature": -1},
            "4096": {"messages": [{"role": "user", "content": "~" * 5000}], "stream": True},
        }
        for words, options in cases.items():
            with self.assertRaisesRegex(openai.BadRequestError, words):
                self.openai.chat.completions.create(**{**ASK, **options})
        self.assertRaises(openai.AuthenticationError, self.openai.with_options(api_key="wrong").models.list)
        self.assertRaises(openai.NotFoundError, self.openai.models.retrieve, "other")
