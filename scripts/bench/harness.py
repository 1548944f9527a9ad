"""What the benchmarks share: running retake in a scratch home, and talking to a piped chat or a server."""

import json
import os
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BINARY = os.environ.get("RETAKE_BIN", str(ROOT / "target/release/retake"))
WORK = Path(os.environ.get("RETAKE_BENCH_DIR", ROOT / "target/bench"))
THREADS = int(os.environ.get("RETAKE_BENCH_THREADS", "2"))
TINY = str(ROOT / "tests/fixtures/models/llama")
SHARED = ("weights", "hashes", "gpu")

Record = dict[str, Any]


@contextmanager
def home() -> Iterator[Path]:
    """An empty home, except that converted weights and the checks of GPUs are shared between runs."""
    for name in SHARED:
        (WORK / name).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        for name in SHARED:
            Path(folder, name).symlink_to(WORK / name)
        yield Path(folder)


def start(where: Path, *arguments: object, every_core: bool = False) -> "subprocess.Popen[str]":
    threads = [] if every_core or "--threads" in arguments else ["--threads", str(THREADS)]
    device = [] if "--device" in arguments else ["--device", "cpu"]
    command = [BINARY, *map(str, arguments), "--json", *threads, *device]
    environment = {**os.environ, "RETAKE_HOME": str(where)}
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=environment, text=True, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)


def output(where: Path, *arguments: object, feed: str = "", every_core: bool = False) -> str:
    process = start(where, *arguments, every_core=every_core)
    printed, _ = process.communicate(feed)
    if process.returncode != 0:
        raise RuntimeError(f"retake {arguments} exited with {process.returncode}")
    return printed


def run(where: Path, *arguments: object, feed: str = "", every_core: bool = False) -> list[Record]:
    return [json.loads(line) for line in output(where, *arguments, feed=feed, every_core=every_core).splitlines()]


def say(chat: "subprocess.Popen[str]", line: str) -> Record:
    """Sends one line to a piped chat, and adds the round trip's seconds to its answer."""
    assert chat.stdin and chat.stdout
    began = time.perf_counter()
    print(line, file=chat.stdin, flush=True)
    record: Record = json.loads(chat.stdout.readline())
    if record["type"] == "error":
        raise RuntimeError(record["message"])
    return {**record, "seconds": time.perf_counter() - began}


@contextmanager
def served(where: Path, *flags: object) -> Iterator[str]:
    """The URL of a server with these flags."""
    with start(where, "serve", "--port", 0, *flags) as server:
        try:
            assert server.stdout
            yield json.loads(server.stdout.readline())["url"]
        finally:
            server.terminate()


def post(url: str, body: Record) -> Record:
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.urlopen(request) as response:
        return dict(json.load(response))


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def alternate(rounds: int, ours: Callable[[], float], other: Callable[[], float]) -> Record:
    """The medians of two measurements that take turns, and the median of their ratios."""
    pairs = [(ours(), other()) for _ in range(rounds)]
    columns = {"ours": [a for a, _ in pairs], "other": [b for _, b in pairs], "ratio": [a / b for a, b in pairs]}
    return {name: statistics.median(values) for name, values in columns.items()}


def decode_tps(reply: Record) -> float:
    return float(1000 * (len(reply["token_ids"]) - 1) / (reply["total_ms"] - reply["first_token_ms"]))


def prose() -> str:
    """A long English text that comes with Python: its language reference."""
    from pydoc_data.topics import topics

    return " ".join(" ".join(topics[name] for name in sorted(topics)).split())


def text_of(tokens: int, skip_tokens: int = 0) -> str:
    """That many of SmolLM2's tokens of prose, on one line."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json"))
    return str(tokenizer.decode(tokenizer.encode(prose()[:60000]).ids[skip_tokens : skip_tokens + tokens])).strip()


def report(name: str, **figures: object) -> None:
    print(
        json.dumps({"name": name, **json.loads(json.dumps(figures), parse_float=lambda x: float(f"{float(x):.5g}"))}),
        flush=True,
    )


def main(benchmarks: list[Callable[[], None]], names: list[str]) -> None:
    known = {benchmark.__name__: benchmark for benchmark in benchmarks}
    for name in names or known:
        if name not in known:
            raise SystemExit(f"there is no benchmark {name}; choose among {', '.join(known)}")
        known[name]()
