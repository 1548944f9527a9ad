"""Under strain: a huge prompt beside a stream, a soak of the server, many chats, and many K/V files."""

import http.client
import json
import random
import resource
import shutil
import socket
import sqlite3
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import pairwise
from pathlib import Path

import harness
from harness import TINY, Record, alternate, home, report, run, seconds

ROUTE = "/v1/chat/completions"


class Server:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        assert process.stdout
        self.pid = process.pid
        self.port = int(json.loads(process.stdout.readline())["url"].rsplit(":", 1)[1])

    def send(self, body: str) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection.request("POST", ROUTE, body.encode())
        return connection

    def megabytes(self, field: str) -> float:
        """One of the kernel's figures for its memory, such as RssAnon."""
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1000


@contextmanager
def serving(*flags: object) -> Iterator[Server]:
    with home() as where:
        process = harness.start(where, "serve", "--port", 0, *flags)
        try:
            yield Server(process)
        finally:
            process.kill()
            process.wait()


@contextmanager
def peak_memory(server: Server) -> Iterator[list[float]]:
    """Collects readings of the memory that no file backs."""
    readings: list[float] = []
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.005):
            readings.append(server.megabytes("RssAnon"))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield readings
    finally:
        done.set()
        watcher.join()


def chat(prompt: str, **fields: object) -> str:
    return json.dumps({"messages": [{"role": "user", "content": prompt}], "seed": 1, **fields})


def huge_prompt() -> None:
    size = 8_000_000
    thought = {"role": "assistant", "content": "a", "reasoning_content": "<" * size}
    bodies = {
        "prose": chat((harness.prose().replace('"', "") * 40).encode("ascii", "ignore").decode()[: size - 200_000]),
        "one word": chat("x" * size),
        "spaces": chat(" " * size + "."),
        "markers": chat("<" * size),
        "many messages": json.dumps({"messages": [{"role": "user", "content": "a"}] * (size // 34)}),
        "long messages": json.dumps({"messages": [{"role": "user", "content": "<" * (size // 64)}] * 64}),
        "reasoning": json.dumps({"messages": [thought, {"role": "user", "content": "word " * 40_000}]}),
    }
    story = chat("Write a long story about a dragon, in ten chapters.", stream=True, max_tokens=400, temperature=0)
    model = with_context(32_768)
    for kind, huge in bodies.items():
        with serving("-m", model, "--no-draft") as server, ThreadPoolExecutor() as pool:
            events = server.send(story).getresponse()
            arrivals = pool.submit(arrival_times, events)
            time.sleep(0.5)
            with peak_memory(server) as readings:
                began = time.perf_counter()
                status = server.send(huge).getresponse().status
                ended = time.perf_counter()
                time.sleep(0.05)
            gaps = list(pairwise(arrivals.result()))
            during = [later - earlier for earlier, later in gaps if later > began and earlier < ended]
            before = [later - earlier for earlier, later in gaps[2:] if later < began]
            report(
                f"8 MB of {kind}",
                status=status,
                seconds=ended - began,
                peak_megabytes=max(readings),
                usual_gap_ms=1000 * statistics.mean(before),
                gap_during_ms=1000 * statistics.mean(during),
                longest_gap_ms=1000 * max(during),
            )


def with_context(tokens: int) -> Path:
    """SmolLM2-135M, with a context so long that a prompt's size alone doesn't rule it out."""
    with home() as where:
        original = Path(run(where, "models", "pull", "smollm2-135m")[0]["path"])
    copy = harness.WORK / "long-context"
    shutil.copytree(original, copy, dirs_exist_ok=True)
    config = json.loads((original / "config.json").read_text())
    (copy / "config.json").write_text(json.dumps({**config, "max_position_embeddings": tokens}))
    return copy


def arrival_times(events: http.client.HTTPResponse) -> list[float]:
    return [time.perf_counter() for line in events if line.startswith(b"data")]


def soak() -> None:
    """72,000 requests from 32 clients, of which a fifth are abandoned. Each client also leaves sockets idle."""
    prompts = [f"{'shared words ' * (index % 9)}question {index}" for index in range(500)]
    with home() as where:
        cold = run(
            where, "batch", "-", "-m", TINY, "--no-cache", "--seed", 1, "--max-tokens", 16, feed="\n".join(prompts)
        )
    expected = {prompt: record["logits_hash"] for prompt, record in zip(prompts, cold, strict=True)}
    idle: list[socket.socket] = []
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(8192, most_files), most_files))

    def client(server: Server, seed: int) -> list[bool]:
        chance = random.Random(seed)
        checked = []
        for _ in range(125):
            prompt = chance.choice(prompts)
            is_abandoned = chance.random() < 0.2
            if chance.random() < 0.04:
                idle.append(socket.create_connection(("127.0.0.1", server.port)))
            connection = server.send(chat(prompt, stream=chance.random() < 0.5, max_tokens=300 if is_abandoned else 16))
            if is_abandoned:
                time.sleep(chance.uniform(0, 0.02))
            else:
                checked.append(expected[prompt].encode() in connection.getresponse().read())
            connection.close()
        return checked

    checked = []
    megabytes = []
    with serving("-m", TINY, "--cache-size", "1MiB", "--disk-cache-size", "4MiB") as server:
        for part in range(18):
            with ThreadPoolExecutor(32) as pool:
                for outcomes in pool.map(partial(client, server), range(32 * part, 32 * part + 32)):
                    checked += outcomes
            megabytes.append(server.megabytes("RssAnon"))
    report("soak", finished=len(checked), unlike_cold=checked.count(False), idle_sockets=len(idle), megabytes=megabytes)


def deaf_clients() -> None:
    """A hundred clients that each ask for megabytes, and read none."""
    body = chat("hi", stream=True, n=16, max_tokens=300, logprobs=True, top_logprobs=20)
    with serving("-m", TINY, "--cache-size", "1MiB") as server:
        before = server.megabytes("VmRSS")
        connections = []
        for _ in range(100):
            with suppress(ConnectionError):
                connections.append(server.send(body))
            time.sleep(0.05)
        time.sleep(5)
        other = seconds(lambda: server.send(chat("hello", max_tokens=8)).getresponse().read())
        report("deaf clients", megabytes=[before, server.megabytes("VmRSS")], other_client_seconds=other)


def many_choices() -> None:
    body = chat("Tell a story.", n=128, max_tokens=64, logprobs=True, top_logprobs=20)
    with serving("-m", "smollm2-135m", "--cache-size", "16MiB") as server, ThreadPoolExecutor() as pool:
        with peak_memory(server) as readings:
            answer = pool.submit(lambda: len(server.send(body).getresponse().read()))
            time.sleep(2)
            other = seconds(lambda: server.send(chat("hello", max_tokens=1)).getresponse().read())
            response_bytes = answer.result()
        report("128 choices", response_bytes=response_bytes, peak_megabytes=max(readings), other_client_seconds=other)


def copy_chat(where: Path, count: int) -> None:
    """Makes `count` chats of the one that is there. Its log names texts by number, so each copy has none."""
    with sqlite3.connect(where / "chats.sqlite") as store:
        for number in range(2, count + 1):
            store.execute(
                "INSERT INTO sessions (id, name, owner, model, quant, context, updated_ms)"
                " SELECT ?1, ?1, ?1, model, quant, context, ?1 FROM sessions WHERE id = 1",
                [number],
            )
            store.execute(
                "INSERT INTO operations SELECT ?, number, body, checksum FROM operations WHERE session = 1", [number]
            )


def many_chats() -> None:
    with home() as few, home() as many:
        for where, count in ((few, 2_000), (many, 20_000)):
            run(where, "chat", "-s", "first", "-m", TINY, feed="/mark a\n/fork b\n")
            copy_chat(where, count)
            assert len(run(where, "sessions", "list")) == count
        listing = [partial(seconds, partial(run, where, "sessions", "list")) for where in (many, few)]
        report("listing 20,000 chats and 2,000", **alternate(7, *listing))


def many_files() -> None:
    def start(where: Path) -> list[Record]:
        return run(where, "run", "hi", "-m", TINY, "--max-tokens", 1)

    with home() as empty, home() as full:
        start(empty)
        # A batch writes only the pages that its rows share, so each row comes twice.
        rows = "\n".join(f"{number // 2} {'word ' * 60}" for number in range(2 * 21_000))
        run(full, "batch", "-", "-m", TINY, "--max-tokens", 1, "--parallel", 1, feed=rows)
        files = sum(1 for _ in full.glob("kv/*/*.kv"))
        starts = [partial(seconds, partial(start, where)) for where in (full, empty)]
        report("a start with many K/V files and with few", files=files, **alternate(21, *starts))


if __name__ == "__main__":
    harness.main([huge_prompt, soak, deaf_clients, many_choices, many_chats, many_files], sys.argv[1:])
