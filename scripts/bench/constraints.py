"""What a schema costs, or saves, above all on a made-up model of Qwen2.5-0.5B's shape with 151,936 tokens."""

import json
import random
import sys
import time
from functools import cache, partial
from pathlib import Path

import generated
import harness
from harness import WORK, Record, alternate, decode_tps, home, post, report, run, served
from huggingface_hub import hf_hub_download

TOKENS = 151936
ROUNDS = 5
LINE_BIAS = 10

TEXT = {"type": "string", "maxLength": 200}
COUNT = {"type": "integer", "minimum": 0, "maximum": 999}


def record(**properties: Record) -> Record:
    return {"type": "object", "properties": properties, "required": list(properties)}


TYPICAL = record(
    title=TEXT,
    status={"enum": ["open", "closed", "waiting"]},
    people={"type": "array", "items": record(name=TEXT, age=COUNT), "minItems": 2, "maxItems": 3},
    summary={"type": "string"},
)
FLAGS = ("is_in_stock", "needs_signature", "has_been_returned", "ships_from_abroad", "was_paid_by_card")
MOSTLY_KEYS = record(
    order_number=COUNT,
    delivery_method={"enum": ["post", "courier"]},
    **{name: {"type": "boolean"} for name in FLAGS},
    number_of_parcels=COUNT,
)
LINES = {"type": "grammar", "syntax": "lark", "definition": r'start: ("+" /.+/ "\n")+ "end"'}


@cache
def model() -> Path:
    """Its tokenizer is SmolLM3's 128,000 tokens, and random pairs of those for the rest."""
    folder = generated.llama(WORK / "generated-896-worded", 896, 4864, 24, 14, 2, TOKENS)
    tokenizer = json.loads(Path(hf_hub_download("HuggingFaceTB/SmolLM3-3B", "tokenizer.json")).read_text())
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    added = json.loads(Path(harness.TINY, "tokenizer.json").read_text())["added_tokens"]
    words = [word for word in vocabulary if word.isalpha()]
    generator = random.Random(0)
    while len(vocabulary) < TOKENS - len(added):
        pair = generator.sample(words, 2)
        if vocabulary.setdefault("".join(pair), len(vocabulary)) == len(vocabulary) - 1:
            merges.append(pair)
    tokenizer["added_tokens"] = [{**token, "id": len(vocabulary) + index} for index, token in enumerate(added)]
    tokenizer["post_processor"] = None
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


def reply(*flags: str) -> Record:
    with home() as where:
        return run(where, "run", "Hello", "-m", model(), "--seed", 1, "--max-tokens", 160, *flags)[0]


def speed(*flags: str) -> float:
    return decode_tps(reply(*flags))


def compare(name: str, *flags: str) -> None:
    """Free decoding has no drafts, since made-up weights repeat themselves."""
    report(name, **alternate(ROUNDS, partial(speed, *flags), partial(speed, "--no-draft")))


def typical() -> None:
    compare("a typical schema, with a step for every token", "--schema", json.dumps(TYPICAL), "--no-draft")


def fixed_keys() -> None:
    compare("a schema of mostly fixed keys", "--schema", json.dumps(MOSTLY_KEYS))


def fixed_keys_on_the_default_model() -> None:
    def own_speed(*flags: str) -> float:
        with home() as where:
            question = "Make up an order from a web shop, as JSON."
            return decode_tps(run(where, "run", question, "--seed", 1, "--max-tokens", 80, *flags)[0])

    held = partial(own_speed, "--schema", json.dumps(MOSTLY_KEYS), "--draft-model", "none")
    report("the same on SmolLM2-1.7B", **alternate(ROUNDS, held, partial(own_speed, "--no-draft")))


def custom_tool() -> None:
    """Made-up weights seldom end a line, so a bias makes them. Both sides get the same prompt, from the cache."""
    with home() as where, served(where, "-m", model(), "--no-draft") as url:
        (line_end,) = post(f"{url}/tokenize", {"content": r"\n"})["tokens"]
        tool = {"type": "custom", "name": "patch", "format": LINES}
        asked = {"input": "Hello", "tools": [tool], "max_output_tokens": 160, "logit_bias": {line_end: LINE_BIAS}}
        sampled = {"seed": 1, "temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0}

        def own_speed(choice: str) -> float:
            began = time.perf_counter()
            usage = post(f"{url}/v1/responses", {**asked, **sampled, "tool_choice": choice})["usage"]
            return float(usage["output_tokens"] / (time.perf_counter() - began))

        report("a custom tool's input", **alternate(ROUNDS, partial(own_speed, "required"), partial(own_speed, "auto")))


if __name__ == "__main__":
    harness.main([typical, fixed_keys, fixed_keys_on_the_default_model, custom_tool], sys.argv[1:])
