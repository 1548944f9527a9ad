"""retake serve beside llama_cpp.server, on MT-bench's chats: serve.py QUESTION_JSONL [EVERY_NTH_CHAT]

Each chat asks its two turns, regenerates the second reply, and then edits the second question.
"""

import json
import socket
import statistics
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import THREADS, Record, home, report, served
from smollm_gguf import quantized

STEPS = ["first turn", "second turn", "regenerate", "edit"]


def ask(url: str, messages: list[Record], seed: int) -> Record:
    body = {"messages": messages, "stream": True, "max_tokens": 64, "temperature": 0.7, "seed": seed}
    request = urllib.request.Request(
        f"{url}/v1/chat/completions", json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    began, times, text = time.perf_counter(), [], ""
    with urllib.request.urlopen(request) as response:
        for line in response:
            if line.startswith(b"data: {") and (piece := json.loads(line[6:])["choices"][0]["delta"].get("content")):
                times.append(time.perf_counter() - began)
                text += piece
    total = time.perf_counter() - began
    return {"first": min(times, default=total), "total": total, "pieces": len(times), "text": text}


def converse(url: str, first: str, second: str) -> list[Record]:
    opening = [{"role": "user", "content": first}]
    reply = ask(url, opening, 1)
    history = [*opening, {"role": "assistant", "content": reply["text"]}]
    later = [(second, 1), (second, 2), (f"Briefly: {second}", 1)]
    return [reply, *(ask(url, [*history, {"role": "user", "content": question}], seed) for question, seed in later)]


@contextmanager
def servers(model: Path) -> Iterator[list[str]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = {
        "model": model,
        "host": "127.0.0.1",
        "port": port,
        "n_threads": THREADS,
        "n_threads_batch": THREADS,
        "n_ctx": 2048,
        "flash_attn": True,
        "logits_all": False,
        "verbose": False,
    }
    command = [sys.executable, "-m", "llama_cpp.server", *(f"--{key}={value}" for key, value in options.items())]
    with (
        home() as where,
        served(where, "-m", model) as ours,
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as theirs,
    ):
        try:
            assert theirs.stderr and any("running on" in line for line in theirs.stderr)
            yield [ours, f"http://127.0.0.1:{port}"]
        finally:
            theirs.terminate()


def main(questions: Path, every: int) -> None:
    chats = [json.loads(line)["turns"] for line in questions.read_text().splitlines()][::every]
    with servers(quantized("360M", "q8_0")) as urls:
        results = [[converse(url, *chat) for url in urls] for chat in chats]
    for index, step in enumerate(STEPS):
        pairs = [(ours[index]["first"], theirs[index]["first"]) for ours, theirs in results]
        ours_ms, peer_ms = (1000 * statistics.median(column) for column in zip(*pairs))
        report(
            f"first token, {step}", ours_ms=ours_ms, peer_ms=peer_ms, ratio=statistics.median(b / a for a, b in pairs)
        )
    for side, name in enumerate(["retake", "llama_cpp.server"]):
        replies = [reply for result in results for reply in result[side]]
        report(
            f"{name}, {len(chats)} chats",
            seconds=sum(reply["total"] for reply in replies),
            pieces=sum(reply["pieces"] for reply in replies),
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1)
