"""What the official clients' tests share. RETAKE_BIN names the program."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import anthropic
import ollama
import openai

ROOT = Path(__file__).resolve().parents[2]
BINARY = os.environ.get("RETAKE_BIN", str(ROOT / "target/release/retake"))
THINKER = str(ROOT / "tests/fixtures/models/qwen3_5")
KEY = "sesame"


class Serving(unittest.TestCase):
    """A server with these flags, and a client of each kind. The clients check each response against their types."""

    flags = ("-m", THINKER)

    @classmethod
    def setUpClass(cls):
        home = tempfile.TemporaryDirectory()
        cls.addClassCleanup(home.cleanup)
        cls.environment = {**os.environ, "RETAKE_HOME": home.name}
        command = [BINARY, "serve", "--port", "0", "--json", "--api-key", KEY, "--only-given-models", *cls.flags]
        server = subprocess.Popen(command, env=cls.environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        cls.addClassCleanup(server.communicate)
        cls.addClassCleanup(server.terminate)
        cls.url = json.loads(server.stdout.readline())["url"]
        strict = {"api_key": KEY, "max_retries": 0, "_strict_response_validation": True}
        cls.openai = openai.OpenAI(base_url=f"{cls.url}/v1", **strict)
        cls.anthropic = anthropic.Anthropic(base_url=cls.url, **strict)
        cls.to_ollama = []
        hooks = {"response": [lambda response: cls.to_ollama.append(response.read())]}
        cls.ollama = ollama.Client(cls.url, headers={"Authorization": f"Bearer {KEY}"}, event_hooks=hooks)
        for client in (cls.openai, cls.anthropic, cls.ollama):
            cls.addClassCleanup(client.close)

    def last_line_to_ollama(self):
        """That client's types drop the fields that are our own."""
        return json.loads(self.to_ollama[-1].splitlines()[-1])

    @classmethod
    def cold(cls, row, *flags):
        """The command line's reply to one row of a prompt file, with no cache and no drafts."""
        command = [BINARY, "batch", "-", "--no-cache", "--no-draft", *cls.flags, *flags]
        ran = subprocess.run(
            command, env=cls.environment, input=json.dumps(row), capture_output=True, text=True, check=True
        )
        return json.loads(ran.stdout)
