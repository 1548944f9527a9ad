"""The official OpenAI client against `retake serve`: openai_client.py PATH_TO_RETAKE"""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import openai

BINARY = sys.argv.pop(1)
MODEL = str(Path(__file__).parent / "fixtures/models/qwen3_5")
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


class Client(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        home = tempfile.TemporaryDirectory()
        cls.addClassCleanup(home.cleanup)
        cls.environment = {**os.environ, "RETAKE_HOME": home.name, "RETAKE_MODEL": MODEL}
        command = [BINARY, "serve", "--port", "0", "--json", "--api-key", "sesame"]
        server = subprocess.Popen(command, env=cls.environment, stdout=subprocess.PIPE)
        cls.addClassCleanup(server.communicate)
        cls.addClassCleanup(server.terminate)
        url = json.loads(server.stdout.readline())["url"]
        cls.client = openai.OpenAI(base_url=f"{url}/v1", api_key="sesame", max_retries=0)
        cls.addClassCleanup(cls.client.close)

    def test_a_reply_equals_the_command_lines_and_is_then_cached(self):
        flags = ["--system", "Be brief.", "--seed", "5", "--max-tokens", "12", "--think", "off", "--no-cache"]
        command = [BINARY, "run", "Hello\nthere", "--json", *flags]
        expected = json.loads(subprocess.check_output(command, env=self.environment, stdin=subprocess.DEVNULL))
        for salt, cached in [("a", 0), ("a", expected["prompt_tokens"] - 1), ("b", 0)]:
            reply = self.client.chat.completions.create(**PLAIN, extra_body={"cache_salt": salt})
            self.assertEqual(reply.choices[0].message.content, expected["text"])
            self.assertEqual(reply.choices[0].logits_hash, expected["logits_hash"])
            self.assertEqual(reply.usage.prompt_tokens_details.cached_tokens, cached)

    def test_a_stream_joins_to_the_whole_replies(self):
        options = {**PLAIN, "n": 2, "logprobs": True, "top_logprobs": 3}
        whole = self.client.chat.completions.create(**options)
        *chunks, last = self.client.chat.completions.create(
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
        message = self.client.chat.completions.create(**ASK).choices[0].message
        deltas = [chunk.choices[0].delta for chunk in self.client.chat.completions.create(**ASK, stream=True)]
        self.assertTrue(message.reasoning_content)
        self.assertEqual(
            "".join(getattr(delta, "reasoning_content", "") for delta in deltas), message.reasoning_content
        )

    def test_plain_completions_and_models(self):
        options = {"model": self.client.models.list().data[0].id, "temperature": 0}
        whole = self.client.completions.create(**options, prompt=["Once", [40, 41]], logprobs=2)
        text = whole.choices[0].text
        self.assertEqual(sum(len(choice.logprobs.tokens) for choice in whole.choices), whole.usage.completion_tokens)
        chunks = self.client.completions.create(**options, prompt="Once", stream=True, stop=text[3:6])
        self.assertEqual("".join(chunk.choices[0].text for chunk in chunks), text[: text.index(text[3:6])])
        self.assertEqual(self.client.models.retrieve(options["model"]).id, "qwen3_5")

    def test_errors(self):
        image = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]
        cases = {
            "tools": {"tools": [{"type": "function", "function": {"name": "f"}}]},
            "response_format": {"response_format": {"type": "json_object"}},
            "image_url": {"messages": image},
            "temperature": {"temperature": -1},
            "4096": {"messages": [{"role": "user", "content": "~" * 5000}], "stream": True},
        }
        for words, options in cases.items():
            with self.assertRaisesRegex(openai.BadRequestError, words):
                self.client.chat.completions.create(**{**ASK, **options})
        self.assertRaises(openai.AuthenticationError, self.client.with_options(api_key="wrong").models.list)
        self.assertRaises(openai.NotFoundError, self.client.models.retrieve, "other")


unittest.main()
