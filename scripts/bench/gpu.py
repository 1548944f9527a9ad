"""Checks a GPU with no network: gpu.py [gpu[:N]|cuda|metal|candle-cpu] [--small]

Runs verify on every tiny checkpoint, and then checks and measures made-up weights of SmolLM2-1.7B's shape. Our shaders
run them in Q8_0 beside our CPU kernels, and a candle device unquantized beside stock candle-transformers. Where
transformers is installed, it runs them in BF16. RETAKE_BIN names the binary.
"""

import importlib.util
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import generated
from harness import ROOT, WORK, Record, home, report, run, say, start

PREFILL, DECODE, ROUNDS = 512, 128, 3
# What our shaders are meant to reach on a discrete GPU, as multiples of a rival's speed.
TARGETS = {("our CPU kernels", "prefill_tps"): 10.0, ("transformers", "decode_tps"): 1.5}

Contestant = Callable[[], Record]


def verify(device: str, model: Path, quant: str) -> bool:
    with home() as where:
        process = start(where, "verify", "-m", model, "--device", device, "--quant", quant)
        rows = map(json.loads, process.communicate()[0].splitlines())
    failed = [row["stage"] for row in rows if row.get("result") == "FAIL"]
    report(f"verify {model.name} {quant}", passed=process.returncode == 0, failed=failed)
    return process.returncode == 0


def tiny_models() -> list[tuple[Path, str]]:
    fixtures = ROOT / "tests/fixtures"
    checkpoints = [(model, quant) for model in fixtures.glob("models/*") for quant in ("none", "q8_0")]
    return sorted(checkpoints + [(model, "none") for model in fixtures.glob("gguf/*.gguf")])


def retake(*flags: object) -> Contestant:
    def speeds() -> Record:
        with home() as where:
            return run(where, "bench", "--prefill", PREFILL, "--decode", DECODE, *flags, every_core=True)[0]

    return speeds


def transformers_on_gpu(device: str, folder: Path) -> Contestant | None:
    if not importlib.util.find_spec("transformers"):
        return None
    import torch
    import transformers

    places = {"cpu": device == "candle-cpu", "cuda": torch.cuda.is_available(), "mps": torch.mps.is_available()}
    place = next((name for name, is_fit in places.items() if is_fit), None)
    if place is None:
        return None
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16).to(place)

    def rate(count: int, at_once: int) -> float:
        cache, began = None, time.perf_counter()
        for piece in torch.arange(100, 100 + count, device=place).split(at_once):
            with torch.inference_mode():
                output = model(piece[None], past_key_values=cache, logits_to_keep=1)
            cache, _ = output.past_key_values, output.logits.cpu()
        return count / (time.perf_counter() - began)

    rate(PREFILL, PREFILL)
    return lambda: {"prefill_tps": rate(PREFILL, PREFILL), "decode_tps": rate(DECODE, 1)}


def compare(ours: Contestant, rivals: dict[str, Contestant], targets: dict[tuple[str, str], float]) -> None:
    rounds = [(ours(), {name: rival() for name, rival in rivals.items()}) for _ in range(ROUNDS)]
    for name in rivals:
        for key in ("prefill_tps", "decode_tps"):
            pairs = [(own[key], others[name][key]) for own, others in rounds]
            report(
                f"{key} on {rounds[0][0]['device']} beside {name}",
                ours=statistics.median(own for own, _ in pairs),
                other=statistics.median(other for _, other in pairs),
                ratio=statistics.median(own / other for own, other in pairs),
                target=targets.get((name, key)),
            )


def measure_rollback(*flags: object) -> None:
    with home() as where, start(where, "chat", "--ephemeral", "--no-background", "--max-tokens", 1, *flags) as chat:
        cold, _, undo, again = (say(chat, line) for line in ["word " * PREFILL, "one", "/undo", "other"])
    undo_ms = 1000 * undo["seconds"]
    report("rollback", cold_ms=cold["first_token_ms"], undo_ms=undo_ms, after_undo_ms=again["first_token_ms"])


def main(device: str, small: bool) -> None:
    shape = (256, 512, 2, 4, 4, 1024) if small else (2048, 8192, 24, 32, 32, 49152)
    model = generated.llama(WORK / f"generated-{shape[0]}", *shape)
    has_our_shaders = device.startswith("gpu")
    quant = "q8_0" if has_our_shaders else "none"
    verdicts = [verify(device, *subject) for subject in [*tiny_models(), (model, quant)]]

    flags = ["-m", model, "--quant", quant]
    if has_our_shaders:
        rivals = {"our CPU kernels": retake(*flags, "--device", "cpu")}
    else:
        rivals = {"stock candle": retake(*flags, "--device", device, "--reference")}
    if rival := transformers_on_gpu(device, model):
        rivals["transformers"] = rival
    else:
        print("left out: transformers, which isn't installed or has no GPU", file=sys.stderr)
    compare(retake(*flags, "--device", device), rivals, TARGETS if has_our_shaders else {})
    measure_rollback(*flags, "--device", device)
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main(next((word for word in sys.argv[1:] if word != "--small"), "gpu"), "--small" in sys.argv)
