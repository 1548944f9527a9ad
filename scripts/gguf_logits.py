"""Writes tests/fixtures/gguf/*.json: llama.cpp's answer for each GGUF beside them.

    pip install llama-cpp-python
    python scripts/gguf_logits.py [NAME ...]

The files have the shape of a checkpoint's expected.json, and the same messages.
llama.cpp rounds activations to match the type of the weights, which would blur the
reference, so it first widens each file to F32; keys and values are cached as F32 too.
Each line printed compares the answer with transformers'.
"""

import ctypes
import json
import sys
import tempfile
from datetime import date
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np
from jinja2.sandbox import ImmutableSandboxedEnvironment

FIXTURES = Path(__file__).resolve().parent.parent / "tests/fixtures"
TODAY = date(2025, 1, 15)
REPLY_TOKENS = 6


def main() -> None:
    messages = read_json(FIXTURES / "models/llama/expected.json")["messages"]
    named = [FIXTURES / f"gguf/{name}.gguf" for name in sys.argv[1:]]
    for path in named or sorted((FIXTURES / "gguf").glob("*.gguf")):
        with tempfile.TemporaryDirectory() as scratch:
            answer = run(widen(path, Path(scratch) / path.name), messages)
        text = json.dumps(answer, ensure_ascii=False, separators=(",", ":"))
        path.with_suffix(".json").write_text(text + "\n", encoding="utf-8")
        reference = FIXTURES / "models" / path.stem / "expected.json"
        if reference.exists():
            print(f"{path.stem}: {compare(answer, read_json(reference))}")


def widen(source: Path, output: Path) -> Path:
    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = llama_cpp.LLAMA_FTYPE_ALL_F32
    options.allow_requantize = True
    if llama_cpp.llama_model_quantize(bytes(source), bytes(output), ctypes.pointer(options)):
        raise RuntimeError(f"llama.cpp could not widen {source.name}")
    return output


def run(path: Path, messages: list[dict[str, str]]) -> dict[str, Any]:
    model = llama_cpp.Llama(
        str(path),
        n_ctx=256,
        n_threads=1,
        n_threads_batch=1,
        logits_all=True,
        type_k=llama_cpp.GGML_TYPE_F32,
        type_v=llama_cpp.GGML_TYPE_F32,
        verbose=False,
    )
    text = render(model, messages)
    prompt = model.tokenize(text.encode(), add_bos=False, special=True)
    reply: list[int] = []
    rows = []
    for _ in range(REPLY_TOKENS):
        model.eval(reply[-1:] or prompt)
        logits = model.scores[model.n_tokens - 1].astype(np.float64)
        rows.append((logits - np.logaddexp.reduce(logits)).round(4).tolist())
        reply.append(int(logits.argmax()))
    model.close()
    return {
        "messages": messages,
        "prompt_token_ids": prompt,
        "token_ids": reply,
        "logprobs": rows,
    }


def render(model: llama_cpp.Llama, messages: list[dict[str, str]]) -> str:
    def spell(token: int) -> str:
        return model.detokenize([token], special=True).decode() if token >= 0 else ""

    environment = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(model.metadata["tokenizer.chat_template"]).render(
        messages=messages,
        add_generation_prompt=True,
        bos_token=spell(model.token_bos()),
        eos_token=spell(model.token_eos()),
        strftime_now=TODAY.strftime,
    )


def compare(answer: dict[str, Any], reference: dict[str, Any]) -> str:
    if answer["prompt_token_ids"] != reference["prompt_token_ids"]:
        return "the prompt's ids differ"
    if answer["token_ids"] != reference["token_ids"]:
        return "the replies differ"
    distance = np.abs(np.subtract(answer["logprobs"], reference["logprobs"])).max()
    return f"same ids, log-probabilities within {distance:.4f}"


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


if __name__ == "__main__":
    main()
