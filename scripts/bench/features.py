"""What rollback, the cache, batching and drafts cost and save: features.py [BENCHMARK ...]"""

import json
import math
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest import mock

import generated
import harness
from harness import ROOT, TINY, WORK, Record, alternate, decode_tps, home, report, run, say, seconds, start, text_of
from smollm_gguf import quantized

MODEL = ["-m", "smollm2-360m"]
DRAFTING = [["--draft-model", "smollm2-135m"], ["--draft-model", "none"], ["--no-draft"]]
GREEDY = ["--temperature", 0]
TOPICS = ["tides", "yeast", "jazz", "glaciers", "chess", "bees", "inflation", "rainbows", "maps", "sleep"]


def first_token() -> None:
    """Also times the rollback commands and counts the memory of forks, in the chat that is there anyway."""
    for tokens in (250, 1000, 2000, 4000):
        rounds = []
        for _ in range(3):
            flags = ["chat", *MODEL, "-s", "a", "--system", text_of(tokens), "--max-tokens", 1, "--no-background"]
            with home() as where:
                with start(where, *flags) as chat:
                    figures = {"cold_ms": say(chat, "Why?")["first_token_ms"]}
                    time.sleep(1)
                    for line in ("/fork b", "/switch main", "/rewind 0", "/undo"):
                        figures[f"{line.split()[0]}_ms"] = 1000 * say(chat, line)["seconds"]
                    figures["memory_ms"] = say(chat, "How?")["first_token_ms"]
                    before = say(chat, "/stats")["tier_bytes"]["ram"]
                    for number in range(100):
                        say(chat, f"/fork f{number}")
                    figures["memory_after_100_forks"] = say(chat, "/stats")["tier_bytes"]["ram"] / before
                figures["disk_ms"] = run(where, *flags, feed="When?")[0]["first_token_ms"]
            rounds.append(figures | {"cold_over_disk": figures["cold_ms"] / figures["disk_ms"]})
        report(
            f"{tokens} tokens of history", **{key: statistics.median(one[key] for one in rounds) for key in rounds[0]}
        )


def uncached_disk() -> None:
    """Reopens a 4,000-token chat with its K/V files in the system's file cache, and out of it. Linux only."""
    flags = ["chat", *MODEL, "-s", "a", "--system", text_of(4000), "--max-tokens", 1, "--no-background"]
    with home() as where:

        def reopen() -> float:
            return float(run(where, *flags, feed="Why?\n/undo")[0]["first_token_ms"])

        def reopen_uncached() -> float:
            for path in where.glob("kv/*/*.kv"):
                with path.open("rb") as file:
                    os.fsync(file.fileno())
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            return reopen()

        cold_ms = reopen()
        report(
            "first token, files out of the cache and in it", cold_ms=cold_ms, **alternate(5, reopen_uncached, reopen)
        )


def kv_type() -> None:
    def figure(name: str, kind: str, *arguments: object, feed: str = "") -> float:
        with home() as where:
            return float(run(where, *arguments, "--kv-type", kind, feed=feed)[0][name])

    for model in ("smollm2-360m", "smollm2-1.7b"):
        score = ["score", "-", "-m", model]
        scores = {kind: figure("perplexity", kind, *score, feed=text_of(1024)) for kind in ("f16", "q8_0")}
        report(f"perplexity of {model}", **scores, ratio=scores["q8_0"] / scores["f16"])
    bench = ["bench", "-m", quantized("1.7B", "q4_k_m"), "--depth", 4096, "--prefill", 1, "--decode", 48, "--runs", 3]
    speeds = [partial(figure, "decode_tps", kind, *bench) for kind in ("q8_0", "f16")]
    report("1.7B decode after 4,096 tokens, q8_0 K/V over f16", **alternate(3, *speeds))


def instruction_sets() -> None:
    def speeds(kernels: str, *sizes: object) -> Record:
        with home() as where, mock.patch.dict(os.environ, RETAKE_KERNELS=kernels):
            return run(where, "bench", *MODEL, "--decode", 64, "--runs", 1, *sizes)[0]

    for quant in ("q8_0", "q4_0"):
        pairs = [(speeds("", "--quant", quant), speeds("avx2", "--quant", quant)) for _ in range(7)]
        for key in ("prefill_tps", "decode_tps"):
            report(
                f"{quant} {key}, the fastest set over AVX2",
                ours=statistics.median(fastest[key] for fastest, _ in pairs),
                ratio=statistics.median(fastest[key] / avx2[key] for fastest, avx2 in pairs),
            )


def long_log() -> None:
    flags = ["chat", "-m", TINY, "-s", "a", "--ctx", 128, "--max-tokens", 1, "--no-cache"]
    round_of_ten = "one\ntwo\nthree\nfour\n/edit 2 x{0}\n/erase 1\n/mark m{0}\n/retry\n/undo\nfive\n"
    with home() as where:
        for first, end in ((0, 100), (100, 1000)):
            run(where, *flags, feed="".join(map(round_of_ten.format, range(first, end))))
            times = [seconds(partial(run, where, *flags, feed=f"/edit 1 y{number}")) for number in range(9)]
            report(f"open and edit after {10 * end} operations", ms=1000 * statistics.median(times))


def writing() -> None:
    """Decodes right after a 500-token turn, while that turn's pages are being written."""

    def speed(cap: str) -> float:
        with home() as where:
            feed = f"{text_of(500)}\n/set max-tokens 48\nTell a long story."
            return decode_tps(
                run(
                    where, "chat", *MODEL, *GREEDY, "--max-tokens", 1, "--no-draft", "--disk-cache-size", cap, feed=feed
                )[-1]
            )

    report("decode with the disk tier over without", **alternate(7, partial(speed, "8GiB"), partial(speed, "0")))


def tree_size() -> None:
    """Each trace asks for three times the capacity, and a third of its requests are repeats."""
    for pages in (100_000, 1_000_000):
        generator, requests = random.Random(0), 3 * pages // 20
        firsts = (20 * (generator.randint(max(0, n - pages // 20), n) if n % 3 == 0 else n) for n in range(requests))
        trace = "\n".join(json.dumps({"hash_ids": list(range(first, first + 20))}) for first in firsts)
        with home() as where:
            (result,) = run(where, "cache", "replay", "-", "--blocks", pages, feed=trace)
        report(f"{pages} pages", microseconds_per_page=result["microseconds_per_block"])


def batch_seconds(rows: list[str], *flags: object) -> tuple[float, int]:
    with home() as where:
        began = time.perf_counter()
        replies = run(where, "batch", "-", *MODEL, *GREEDY, *flags, feed="\n".join(rows))
        return time.perf_counter() - began, sum(len(reply["token_ids"]) for reply in replies)


def parallel() -> None:
    def speed(width: int) -> float:
        elapsed, tokens = batch_seconds(
            [f"Write an essay on {topic}." for topic in TOPICS[:8]], "--parallel", width, "--max-tokens", 64
        )
        return tokens / elapsed

    report("tokens a second, --parallel 8 over 1", **alternate(3, partial(speed, 8), partial(speed, 1)))


def shared_prompt() -> None:
    rows = [f"Explain {topic} to a {age}-year-old." for topic in TOPICS for age in (5, 9, 14, 30, 80)]
    flags = ["--system", text_of(1000), "--max-tokens", 32]
    cached, cold = (batch_seconds(rows, *flags, *extra)[0] for extra in ([], ["--no-cache"]))
    report("50 questions under 1,000 tokens", seconds=cached, no_cache_seconds=cold, ratio=cold / cached)


def peak_mb(process: "subprocess.Popen[str]") -> float:
    """The peak of memory that no file backs, sampled every 5 ms. Linux only."""
    peak = 0
    while process.poll() is None:
        found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        peak = max(peak, int(found[1]) if found else 0)
        time.sleep(0.005)
    assert process.returncode == 0
    return peak * 1024 / 1e6


def memory() -> None:
    with tempfile.TemporaryDirectory(dir=WORK) as fresh:
        peak = peak_mb(start(Path(fresh), "bench", *MODEL, "--runs", 1, "--decode", 16))
        report(
            "first start and a 512-token prefill",
            peak_mb=peak,
            weights_mb=sum(path.stat().st_size for path in Path(fresh).glob("weights/*")) / 1e6,
        )
    for rows in (10_000, 100_000):
        with home() as where:
            (where / "in.csv").write_text("prompt,note\n" + "".join(f"row {number},x\n" for number in range(rows)))
            flags = ["-m", TINY, "--max-tokens", 1, "--cache-size", "4MiB"]
            report(
                f"{rows} rows",
                peak_mb=peak_mb(start(where, "batch", where / "in.csv", "-o", where / "out.jsonl", *flags)),
            )


def report_gain(name: str, pairs: list[tuple[Record, Record]]) -> None:
    ratios = sorted(decode_tps(ours) / decode_tps(other) for ours, other in pairs)
    ours_ms, other_ms = (sum(reply["total_ms"] - reply["first_token_ms"] for reply in side) for side in zip(*pairs))
    report(
        name,
        median=statistics.median(ratios),
        least=ratios[0],
        most=ratios[-1],
        overall=other_ms / ours_ms,
        decode_tps=statistics.median(decode_tps(ours) for ours, _ in pairs),
        first_token_ratio=statistics.median(ours["first_token_ms"] / other["first_token_ms"] for ours, other in pairs),
    )


def report_drafts(name: str, answers: list[list[Record]]) -> None:
    """Each task has a reply for each of DRAFTING, and all must have the same bits."""
    assert all(len({reply["logits_hash"] for reply in replies}) == 1 for replies in answers)
    answers = [replies for replies in answers if len(replies[0]["token_ids"]) > 1]
    report_gain(f"{name}: all drafts over none", [(both, plain) for both, _, plain in answers])
    report_gain(f"{name}: drafts from the text over none", [(text, plain) for _, text, plain in answers])
    report_gain(f"{name}: all drafts over those from the text", [(both, text) for both, text, _ in answers])


def first_turns(model: str) -> None:
    """Every fourth of MT-bench's questions, each in a process of its own, with default sampling."""
    lines = Path(os.environ["RETAKE_TEST_DATA"], "data/mt_bench_question.jsonl").read_text().splitlines()
    flags = ["run", "-m", model, "--no-cache", "--seed", 1, "--max-tokens", 256]
    with home() as where:
        questions = [json.loads(line)["turns"][0] for line in lines[::4]]
        answers = [[run(where, *flags, *way, feed=question)[0] for way in DRAFTING] for question in questions]
        report_drafts(f"MT-bench's first turns on {model}", answers)


def draft_start() -> None:
    with home() as where:
        flags = ["run", "Hi", "--max-tokens", 1, "--draft-model"]
        starts = [partial(seconds, partial(run, where, *flags, name)) for name in ("auto", "none")]
        report("seconds to the first token, with the catalog's draft model over without", **alternate(15, *starts))


def drafts() -> None:
    first_turns("smollm2-1.7b")


def small_drafts() -> None:
    first_turns("smollm2-360m")


def revising() -> None:
    """The default model and sampling. Three chats take turns at each task, twice."""
    tasks = [json.loads(line)["turns"] for line in (ROOT / "prompts/revising.jsonl").read_text().splitlines()]
    flags = ["chat", "--ephemeral", "--no-background", "--seed", 1, "--max-tokens", 96]
    answers = []
    with home() as where, ExitStack() as stack:
        chats = [stack.enter_context(start(where, *flags, *way)) for way in DRAFTING]
        for first, *later in tasks * 2:
            (where / "task.txt").write_text(first)
            asking = [f"/read {where / 'task.txt'}", "Go ahead."] if "\n" in first else [first]
            answers.append([[say(chat, line) for line in ["/clear", *asking, *later]][-1] for chat in chats])
    report_drafts("revising", answers)


def cpu_seconds(pid: int) -> float:
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")


def background() -> None:
    def after_pause(chat: "subprocess.Popen[str]", pause: float, question: str) -> float:
        time.sleep(pause)
        return float(say(chat, question)["first_token_ms"])

    with home() as where, start(where, "chat", *MODEL, "--ephemeral", "--max-tokens", 1) as chat:
        for turn in range(7):
            say(chat, text_of(150, 150 * turn))
        rounds = []
        for number in range(3):
            ordinary = after_pause(chat, 1, f"{number}, and then?")
            say(chat, "/erase 2")
            rounds.append((ordinary, after_pause(chat, 5, f"{number}, and now?")))
        say(chat, "/erase 2")
        at_once = after_pause(chat, 0, "3, and now?")
        time.sleep(1)
        busy = cpu_seconds(chat.pid)
        time.sleep(2)
        ordinary, erased = (statistics.median(column) for column in zip(*rounds))
        report(
            "first token",
            ordinary_ms=ordinary,
            after_erase_and_pause_ms=erased,
            after_erase_at_once_ms=at_once,
            idle_cpu_seconds=cpu_seconds(chat.pid) - busy,
        )


def shift() -> None:
    """Erases the second of three 100-token turns by shifting, and then exactly."""
    divergences, same_first, same_reply, shift_ms = [], 0, 0, []
    flags = ["chat", *MODEL, *GREEDY, "--ephemeral", "--max-tokens", 16, "--logprobs", 49152, "--no-background"]
    with home() as where, start(where, *flags) as chat:
        for trial in range(10):
            for line in [
                "/clear",
                "/set max-tokens 1",
                *(text_of(100, 300 * trial + 100 * turn) for turn in range(3)),
                "/recompute",
                "/set max-tokens 16",
            ]:
                say(chat, line)
            shift_ms.append(1000 * say(chat, "/erase 2 --shift")["seconds"])
            shifted, _, exact = (
                say(chat, line) for line in ("Summarize what I said.", "/undo", "Summarize what I said.")
            )
            assert shifted["approximate"] and not exact["approximate"]
            theirs = dict(shifted["top_logprobs"][0])
            divergences.append(
                sum(math.exp(logprob) * (logprob - theirs[token]) for token, logprob in exact["top_logprobs"][0])
            )
            same_first += shifted["token_ids"][0] == exact["token_ids"][0]
            same_reply += shifted["token_ids"] == exact["token_ids"]
    report(
        "shifted against exact, of 10",
        median_kl=statistics.median(divergences),
        largest_kl=max(divergences),
        same_first_token=same_first,
        same_16_tokens=same_reply,
        shift_ms=statistics.median(shift_ms),
    )


def sampling() -> None:
    """A made-up model of Qwen2.5-0.5B's shape, with its 151,936 tokens."""
    model = generated.llama(WORK / "generated-896", 896, 4864, 24, 14, 2, 151936)
    with home() as where:
        command = [
            harness.BINARY,
            "batch",
            "-",
            "--device",
            "cpu",
            "-m",
            str(model),
            "--max-tokens",
            "200",
            "--threads",
            str(harness.THREADS),
        ]
        done = subprocess.run(
            command,
            input="Hello",
            text=True,
            capture_output=True,
            check=True,
            env={**os.environ, "RETAKE_HOME": str(where)},
        )
    speeds: Record = dict(re.findall(r"(decode|sampling) \S+ s \((\d+)", done.stderr))
    report(
        "drafting, sampling, hashing and detokenizing", share_of_a_step=int(speeds["decode"]) / int(speeds["sampling"])
    )


def crowded() -> None:
    def speed(threads: int, rivals: int) -> float:
        busy = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(rivals)]
        try:
            with home() as where:
                return float(
                    run(where, "bench", *MODEL, "--prefill", 1, "--decode", 32, "--runs", 1, "--threads", threads)[0][
                        "decode_tps"
                    ]
                )
        finally:
            for rival in busy:
                rival.kill()
                rival.wait()

    usual = partial(speed, harness.THREADS, 0)
    report("decode on 8 times the threads", **alternate(3, partial(speed, 8 * harness.THREADS, 0), usual))
    report(
        "decode beside a busy process for each thread",
        **alternate(3, partial(speed, harness.THREADS, harness.THREADS), usual),
    )


if __name__ == "__main__":
    harness.main(
        [
            first_token,
            uncached_disk,
            kv_type,
            instruction_sets,
            long_log,
            writing,
            tree_size,
            parallel,
            shared_prompt,
            memory,
            drafts,
            small_drafts,
            revising,
            draft_start,
            background,
            shift,
            sampling,
            crowded,
        ],
        sys.argv[1:],
    )
