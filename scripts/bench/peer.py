"""retake beside llama.cpp, on the same GGUF files and threads, taking turns: peer.py [BENCHMARK ...]"""

import json
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import harness
import llama_cpp
import numpy as np
from harness import THREADS, home, report, run, seconds
from smollm_gguf import of_one_type, quantized

ROUNDS = 5
DECODE = 64


def load(path: Path, context: int, **options: bool) -> llama_cpp.Llama:
    features = llama_cpp.llama_print_system_info().decode()
    if not any(f"{name} = 1" in features for name in ("AVX2", "NEON")):
        raise SystemExit("this llama.cpp has no vector kernels; build it for this processor")
    settings: harness.Record = {"n_threads": THREADS, "n_threads_batch": THREADS, "verbose": False, **options}
    return llama_cpp.Llama(str(path), n_ctx=context, **settings)


def compare(path: Path, prefill: int = 512, depth: int = 0) -> None:
    """For each figure, llama.cpp gets whichever of its two attention paths is faster in a trial."""
    tokens = [(100 + 7919 * index) % 49152 for index in range(depth + prefill)]

    def rate(model: llama_cpp.Llama, count: int, at_once: int) -> float:
        model.n_tokens = depth
        pieces = [tokens[start : start + at_once] for start in range(depth, depth + count, at_once)]
        return count / sum(seconds(partial(model.eval, piece)) for piece in pieces)

    models = [load(path, len(tokens) + 32, flash_attn=flash) for flash in (False, True)]
    for model in models:
        model.eval(tokens[: depth or 4])
    reader = max(models, key=lambda model: rate(model, 128, 128))
    writer = max(models, key=lambda model: rate(model, 24, 1))
    rounds = []
    with home() as where:
        for _ in range(ROUNDS):
            their_prefill = rate(reader, prefill, prefill)
            sizes = ["--prefill", prefill, "--decode", DECODE, "--depth", depth]
            (ours,) = run(where, "bench", "-m", path, *sizes, "--runs", 1, "--bandwidth")
            their_decode = rate(writer, DECODE, 1)
            rounds.append(
                {
                    "prefill": ours["prefill_tps"],
                    "peer_prefill": their_prefill,
                    "prefill_ratio": ours["prefill_tps"] / their_prefill,
                    "decode": ours["decode_tps"],
                    "peer_decode": their_decode,
                    "decode_ratio": ours["decode_tps"] / their_decode,
                    "bandwidth_share": ours["decode_bandwidth_share"],
                    "memory_gb_per_s": ours["memory_gb_per_s"],
                }
            )
    report(f"{path.stem} at depth {depth}", **{key: statistics.median(one[key] for one in rounds) for key in rounds[0]})


def small() -> None:
    for kind in ("q8_0", "q4_0"):
        compare(quantized("360M", kind))


def large() -> None:
    for kind in ("q8_0", "q4_0", "q4_k_m"):
        compare(quantized("1.7B", kind))


def deep() -> None:
    for size in ("135M", "360M"):
        compare(quantized(size, "q8_0"), prefill=256, depth=4096)


def experts() -> None:
    compare(quantized("granite", "q8_0"))


def types() -> None:
    for kind in ("Q4_1", "Q5_1", "Q2_K", "Q3_K", "IQ4_NL", "IQ4_XS", "MXFP4"):
        compare(of_one_type(kind), prefill=256)


def perplexity() -> None:
    """One window of 1,024 tokens. Also checks that all three tokenizers give the same ids."""
    text = harness.text_of(1024)
    with home() as where:
        ids: Callable[[object], list[int]] = lambda model: run(
            where, "run", "--raw", "-m", model, "--max-tokens", 1, "--logprobs", 1, feed=text[:1500] + " naïve 12345 ☃"
        )[0]["prompt_token_ids"]
        files = [("360M", kind) for kind in ("q8_0", "q4_0", "q4_k_m")]
        for size, kind in files + [("135M", kind) for kind in ("q3_k_m", "q5_k_m", "iq4_xs")]:
            path = quantized(size, kind)
            model = load(path, 1056, logits_all=True)
            tokens = model.tokenize(text.encode(), add_bos=False)
            model.eval(tokens)
            logits = model.scores[: len(tokens) - 1].astype(np.float64)
            logprobs = logits[np.arange(len(logits)), tokens[1:]] - np.log(np.exp(logits).sum(axis=1))
            theirs = math.exp(-logprobs.mean())
            (ours,) = run(where, "score", "-", "-m", path, feed=text)
            same = ours["tokens"] == len(tokens) - 1 and ids(path) == ids("smollm2-360m")
            report(
                f"perplexity {size} {kind}",
                ours=ours["perplexity"],
                peer=theirs,
                ratio=ours["perplexity"] / theirs,
                same_ids=same,
            )
        scores = {
            quant: run(where, "score", "-", "-m", "smollm2-360m", "--quant", quant, feed=text)[0]["perplexity"]
            for quant in ("none", "q8_0", "q4_0")
        }
        report("perplexity 360M safetensors", **scores)


FIRST_TOKEN = """
import json, sys, time, llama_cpp
began = time.perf_counter()
model = llama_cpp.Llama(sys.argv[1], n_ctx=512, n_threads={threads}, n_threads_batch={threads}, verbose=False)
model.create_chat_completion([dict(role="user", content="Hello")], max_tokens=1)
print(json.dumps(time.perf_counter() - began))
"""


def startup() -> None:
    """retake's whole process against llama.cpp's load and first token, without Python's own start."""
    for size in ("360M", "1.7B"):
        path = quantized(size, "q8_0")
        script = [sys.executable, "-c", FIRST_TOKEN.format(threads=THREADS), str(path)]
        with home() as where:
            ours = partial(seconds, partial(run, where, "run", "Hello", "-m", path, "--max-tokens", 1, "--no-cache"))
            ours()
            time.sleep(1)
            theirs = partial(lambda command: float(json.loads(subprocess.check_output(command))), script)
            report(f"seconds to first token, second start, {size}", **harness.alternate(5, ours, theirs))


def candle() -> None:
    with home() as where:
        arguments = ["bench", "-m", "smollm2-360m", "--decode", 32, "--runs", 1]
        pairs = [(run(where, *arguments)[0], run(where, *arguments, "--reference")[0]) for _ in range(ROUNDS)]
    for key in ("prefill_tps", "decode_tps"):
        report(
            f"360M {key} beside stock candle in F32",
            peer=statistics.median(b[key] for _, b in pairs),
            ratio=statistics.median(a[key] / b[key] for a, b in pairs),
        )


if __name__ == "__main__":
    harness.main([small, large, deep, types, perplexity, startup, candle, experts], sys.argv[1:])
