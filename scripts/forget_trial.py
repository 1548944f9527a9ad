"""Kills `/forget` at random moments, and runs it beside a process that is replying in the same chat.

After each trial, every byte of the home is searched for the forgotten text and for its token ids.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

SECRET = "xylophone-plum"
MODEL = Path(__file__).parent.parent / "tests/fixtures/models/llama"
FLAGS = ["--json", "--seed", "1", "--threads", "1"]
COMMANDS = ["/forget 2", f"/forget --text {SECRET}"]
# However pages cut the secret, one run of this many of its ids is whole.
RUN_TOKENS = 4


class Retake:
    """The command, with a home of its own."""

    def __init__(self, binary: Path, model: str, home: Path) -> None:
        self.binary = binary
        self.home = home
        self.environment = {**os.environ, "RETAKE_HOME": str(home), "RETAKE_MODEL": model}

    def run(self, *arguments: str, text: str = "") -> list[Any]:
        command = [str(self.binary), *arguments, *FLAGS]
        done = subprocess.run(command, input=text, env=self.environment, capture_output=True, text=True, check=True)
        return [json.loads(line) for line in done.stdout.splitlines()]

    def has_secret_in_view(self) -> bool:
        return SECRET in json.dumps(self.run("sessions", "export", "a"))


class Chat:
    """An open chat that has answered once, so that its start is behind it."""

    def __init__(self, retake: Retake, max_tokens: int) -> None:
        command = [str(retake.binary), "chat", "-s", "a", "--max-tokens", str(max_tokens), *FLAGS]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=retake.environment, text=True
        )
        self.send("/history")
        self.receive()

    def send(self, line: str) -> None:
        assert self.process.stdin
        print(line, file=self.process.stdin, flush=True)

    def receive(self) -> Any:
        assert self.process.stdout
        return json.loads(self.process.stdout.readline())

    def end(self) -> list[Any]:
        """Returns the records that were still unread."""
        output, _ = self.process.communicate()
        return [json.loads(line) for line in output.splitlines(keepends=True) if line.endswith("\n")]


class Trials:
    """Each trial starts from the same chat, whose second turn holds the secret."""

    def __init__(self, retake: Retake, seed: int) -> None:
        self.retake = retake
        self.random = random.Random(seed)
        self.original = retake.home.with_name("original")
        probe = ["run", "--raw", SECRET, "--no-cache", "--logprobs", "0", "--max-tokens", "1"]
        ids = retake.run(*probe)[0]["prompt_token_ids"]
        runs = [ids[start : start + RUN_TOKENS] for start in range(len(ids) - RUN_TOKENS + 1)]
        self.needles = [SECRET.encode(), *(struct.pack(f"<{RUN_TOKENS}I", *run) for run in runs)]

        retake.run("chat", "-s", "a", "--max-tokens", "8", text=f"hello\nthe word is\t{SECRET}\nlast\n")
        assert any(path.suffix == ".kv" for path in self.traces()), "the search can't find what is there"
        shutil.copytree(retake.home, self.original)

    def traces(self) -> list[Path]:
        contents = {path: path.read_bytes() for path in self.retake.home.rglob("*") if path.is_file()}
        return [path for path, content in contents.items() if any(needle in content for needle in self.needles)]

    def restore(self) -> None:
        shutil.rmtree(self.retake.home)
        shutil.copytree(self.original, self.retake.home)

    def seconds_to_forget(self) -> float:
        self.restore()
        chat = Chat(self.retake, 8)
        started = time.perf_counter()
        chat.send(COMMANDS[0])
        chat.receive()
        seconds = time.perf_counter() - started
        chat.end()
        return seconds

    def kill(self, within_seconds: float) -> str:
        self.restore()
        chat = Chat(self.retake, 8)
        chat.send(self.random.choice(COMMANDS))
        time.sleep(self.random.uniform(0, within_seconds))
        chat.process.kill()
        if chat.end():
            return "FAILED: said forgotten, and left a trace" if self.traces() else "done before the kill"
        had_traces = bool(self.traces())
        self.retake.run("run", "an unrelated question", "--max-tokens", "1")
        has_traces = bool(self.traces())
        if self.retake.has_secret_in_view():
            return "nothing forgotten"
        if has_traces:
            return "FAILED: gone from the chat, and left a trace"
        return "finished by the next start" if had_traces else "gone, but not yet acknowledged"

    def race(self) -> str:
        self.restore()
        replier = Chat(self.retake, 200)
        forgetter = Chat(self.retake, 8)
        replier.send("\n".join(f"question {number}\n/rewind 2" for number in range(10)))
        replier.receive()
        time.sleep(self.random.uniform(0, 0.01))
        forgetter.send(self.random.choice(COMMANDS))
        said = forgetter.end()
        records = replier.end()
        if said[0]["type"] != "ok" or self.traces():
            return "FAILED: not forgotten, or left a trace"
        was_overtaken = any("has forgotten" in record.get("message", "") for record in records)
        return "forgotten during a reply" if was_overtaken else "forgotten between replies"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--races", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        trials = Trials(Retake(arguments.binary, str(MODEL), Path(folder) / "home"), arguments.seed)
        # A little longer than it takes, so that the kills are spread over all of it.
        window = 1.2 * statistics.median(trials.seconds_to_forget() for _ in range(5))
        outcomes = Counter(f"kill: {trials.kill(window)}" for _ in range(arguments.kills))
        outcomes.update(f"race: {trials.race()}" for _ in range(arguments.races))
    for outcome, count in sorted(outcomes.items()):
        print(f"{count:5} {outcome}")
    return int(any("FAILED" in outcome for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
