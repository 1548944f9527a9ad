"""Checks a GPU with no network: gpu.py [cuda|metal|candle-cpu] [--small]

Runs verify on every tiny checkpoint, then measures made-up weights of SmolLM2-1.7B's shape beside stock
candle-transformers and, where it is installed, transformers. RETAKE_BIN names a binary built for the device.
"""

import importlib.util
import json
import sys
import time
from pathlib import Path

import generated
from harness import ROOT, WORK, home, report, run, say, start


def verify(device: str) -> bool:
    fixtures = ROOT / "tests/fixtures"
    passed = True
    for model in sorted([*fixtures.glob("models/*"), *fixtures.glob("gguf/*.gguf")]):
        for quant in ["none"] if model.is_file() else ["none", "q8_0"]:
            with home() as where:
                process = start(where, "verify", "-m", model, "--device", device, "--quant", quant)
                failed = [
                    row["stage"]
                    for row in map(json.loads, process.communicate()[0].splitlines())
                    if row.get("result") == "FAIL"
                ]
            report(f"verify {model.name} {quant}", passed=process.returncode == 0, failed=failed)
            passed &= process.returncode == 0
    return passed


def measure(device: str, model: Path, prefill: int, decode: int) -> None:
    flags = ["-m", model, "--device", device, "--quant", "none"]
    with home() as where:
        for _ in range(3):
            sizes = ["--prefill", prefill, "--decode", decode]
            ours, stock = (run(where, "bench", *flags, *sizes, *extra)[0] for extra in ([], ["--reference"]))
            for key in ("prefill_tps", "decode_tps"):
                report(
                    f"{key} on {ours['device']}", ours=ours[key], stock_candle=stock[key], ratio=ours[key] / stock[key]
                )
        with start(where, "chat", "--ephemeral", "--no-background", "--max-tokens", 1, *flags) as chat:
            cold, _, undo, again = (say(chat, line) for line in ["word " * prefill, "one", "/undo", "other"])
        report(
            "rollback",
            cold_ms=cold["first_token_ms"],
            undo_ms=1000 * undo["seconds"],
            after_undo_ms=again["first_token_ms"],
        )


def measure_transformers(device: str, folder: Path, prefill: int, decode: int) -> None:
    import torch
    import transformers

    place = {"metal": "mps", "candle-cpu": "cpu"}.get(device, device)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16).to(place)

    def rate(count: int, at_once: int) -> float:
        cache, began = None, time.perf_counter()
        for piece in torch.arange(100, 100 + count, device=place).split(at_once):
            with torch.inference_mode():
                output = model(piece[None], past_key_values=cache, logits_to_keep=1)
            cache, _ = output.past_key_values, output.logits.cpu()
        return count / (time.perf_counter() - began)

    rate(prefill, prefill)
    report("transformers", prefill_tps=rate(prefill, prefill), decode_tps=rate(decode, 1))


def main(device: str, small: bool) -> None:
    passed = verify(device)
    shape = (256, 512, 2, 4, 4, 1024) if small else (2048, 8192, 24, 32, 32, 49152)
    model = generated.llama(WORK / f"generated-{shape[0]}", *shape)
    measure(device, model, 512, 128)
    if importlib.util.find_spec("transformers"):
        measure_transformers(device, model, 512, 128)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main(next((word for word in sys.argv[1:] if word != "--small"), "cuda"), "--small" in sys.argv)
