"""Compares a real model, at `--quant none`, with transformers in F32.

    pip install torch transformers==5.17.0
    python scripts/check_real.py target/release/retake REPOSITORY

It prints how far the top three log-probabilities are from transformers' at each step of
three greedy replies. transformers is also run with keys and values in F16, as retake keeps
them: with experts, that alone can change a row's route.
"""

import json
import statistics
import subprocess
import sys
from collections import defaultdict
from typing import Any

import torch
import transformers
from make_checkpoints import new_cache

QUESTIONS = [
    "What is the capital of Norway? Answer in a sentence.",
    "Write a Python function that reverses a string.",
    "Traduis en français : « The naïve cat paid 12345 € for 東京. »",
]
FLAGS = ["--device", "cpu", "--quant", "none", "--temperature", "0", "--max-tokens", "32", "--logprobs", "3", "--json"]


def main() -> None:
    binary, repository = sys.argv[1:]
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    model = transformers.AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32)
    distances: dict[str, list[float]] = defaultdict(list)
    for question in QUESTIONS:
        reply = json.loads(subprocess.check_output([binary, "run", question, "-m", repository, *FLAGS]))
        messages = [{"role": "user", "content": question}]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
        assert prompt == reply["prompt_token_ids"], "the prompts differ"
        exact, rounded = (logprobs(model, prompt, reply["token_ids"], f16) for f16 in (False, True))
        assert exact.argmax(-1).tolist() == reply["token_ids"], "the replies differ"
        for step, top in enumerate(reply["top_logprobs"]):
            tokens = [token for token, _ in top]
            ours = torch.tensor([logprob for _, logprob in top])
            pairs = {
                "retake from transformers": (ours, exact[step, tokens]),
                "retake from transformers with F16 K/V": (ours, rounded[step, tokens]),
                "transformers with F16 K/V from itself": (rounded[step, tokens], exact[step, tokens]),
            }
            for name, (one, other) in pairs.items():
                distances[name].append(float((one - other).abs().max()))
    for name, each in distances.items():
        close = sum(distance < 0.1 for distance in each)
        print(
            f"{name}: median {statistics.median(each):.3f}, at most {max(each):.3f}, {close} of {len(each)} within 0.1"
        )


@torch.no_grad()
def logprobs(model: Any, prompt: list[int], reply: list[int], f16_cache: bool) -> torch.Tensor:
    cache = new_cache(model, f16_cache)
    logits = model(torch.tensor([prompt + reply[:-1]]), past_key_values=cache).logits
    return logits[0, len(prompt) - 1 :].log_softmax(-1)


if __name__ == "__main__":
    main()
