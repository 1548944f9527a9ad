"""Writes tests/fixtures/models: tiny random checkpoints and transformers' answers.

    pip install torch accelerate transformers==5.17.0
    python scripts/make_checkpoints.py [NAME ...]

Each checkpoint takes the first seed whose greedy reply is varied, clear of near ties
and barely moved by F16 keys and values, so that tests can hold tight tolerances.
"""

import json
import re
import shutil
import sys
from datetime import date
from pathlib import Path
from typing import Any

import tiny_compression as compression
import torch
import transformers
from safetensors.torch import save_file
from tiny_families import FAMILIES, Family
from tiny_tokenizers import write_tokenizer
from tokenizers import Tokenizer

MODELS = Path(__file__).resolve().parent.parent / "tests/fixtures/models"
MESSAGES = [
    {"role": "system", "content": "You are a helpful assistant."},
    {"role": "user", "content": "What is 127 + 2025?"},
    {"role": "assistant", "content": "It is 2152."},
    {"role": "user", "content": "Thanks! Is the café in 東京 open at 9:30?"},
]
TODAY = date(2025, 1, 15)
REPLY_TOKENS = 6
LOGIT_DEVIATION = 1.75
MIN_GREEDY_MARGIN = 0.1
MAX_F16_DRIFT = 0.006
NORM_NAME = re.compile(r"norm(_\d)?\.weight$")
TOWER_NAME = re.compile(r"model\.(\w*(?:vision|visual|audio|multi_modal)\w*)\.")

Weights = dict[str, torch.Tensor]


def main() -> None:
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for name in sys.argv[1:] or FAMILIES:
        write_checkpoint(FAMILIES[name], MODELS / name)


@torch.no_grad()
def write_checkpoint(family: Family, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    tokenizer = write_tokenizer(family.tokenizer, folder)
    write_configs(family, tokenizer, folder)
    prompt = encode_prompt(tokenizer, folder)

    config = transformers.AutoConfig.from_pretrained(folder, attn_implementation="eager")
    model = getattr(transformers, family.architecture)(config).float().eval()
    # Some norms store their scale less one, and so start from zero.
    offsets = {
        name: 1.0 - float(tensor.mean()) for name, tensor in model.state_dict().items() if NORM_NAME.search(name)
    }
    ordinary = set(range(tokenizer.get_vocab_size()))
    ordinary -= set(tokenizer.get_added_tokens_decoder())
    for seed in range(family.first_seed, 2000):
        torch.manual_seed(seed)
        randomize(model, family, offsets, prompt)
        reply, logprobs = generate(model, prompt)
        best = logprobs.topk(2).values
        if (
            len(set(reply)) < REPLY_TOKENS
            or not ordinary.issuperset(reply)
            or (best[:, 0] - best[:, 1]).min() < MIN_GREEDY_MARGIN
        ):
            continue
        drift = (generate(model, prompt, f16_cache=True)[1] - logprobs).abs().max()
        if 0 < drift < MAX_F16_DRIFT:
            break
    else:
        raise RuntimeError(f"no seed gives {folder.name} a usable reply")

    write_weights(published_weights(model, family), family, folder)
    reloaded_reply, reloaded_logprobs = generate(load(folder), prompt)
    assert reloaded_reply == reply
    assert torch.allclose(reloaded_logprobs, logprobs, atol=1e-4)
    expected = {
        "messages": MESSAGES,
        "prompt_token_ids": prompt,
        "token_ids": reply,
        "logprobs": reloaded_logprobs.double().round(decimals=4).tolist(),
    }
    text = json.dumps(expected, ensure_ascii=False, separators=(",", ":"))
    (folder / "expected.json").write_text(text + "\n", encoding="utf-8")
    print(
        f"{folder.name}: seed {seed}, {len(prompt)} prompt tokens, "
        f"logit deviation {logprobs.std(dim=1).mean():.2f}, F16 drift {drift:.4f}"
    )


def write_configs(family: Family, tokenizer: Tokenizer, folder: Path) -> None:
    token_ids: dict[str, Any] = {}
    for role in ("bos_token", "pad_token"):
        token = family.tokenizer.roles.get(role)
        token_ids[f"{role}_id"] = tokenizer.token_to_id(token) if token else None
    ends = [tokenizer.token_to_id(token) for token in family.end_tokens]
    token_ids["eos_token_id"] = ends if len(ends) > 1 else ends[0]

    size = tokenizer.get_vocab_size()
    if family.padded_vocabulary:
        size += -size % 32
    config = family.text | token_ids | {"vocab_size": size, "eos_token_id": ends[0]}
    if "hidden_size_per_layer_input" in config:
        config["vocab_size_per_layer_input"] = size
    if family.wrapper:
        config = family.wrapper | {"text_config": config}
    config |= {"architectures": [family.architecture], "torch_dtype": family.dtype}
    write_json(folder / "config.json", config)
    if family.resaved:
        transformers.AutoConfig.from_pretrained(folder).save_pretrained(folder)
    given = {key: value for key, value in token_ids.items() if value is not None}
    write_json(folder / "generation_config.json", given | family.sampling)


def encode_prompt(tokenizer: Tokenizer, folder: Path) -> list[int]:
    loaded = transformers.AutoTokenizer.from_pretrained(folder)
    options = {"add_generation_prompt": True, "strftime_now": TODAY.strftime}
    prompt = loaded.apply_chat_template(MESSAGES, return_dict=False, **options)
    # transformers rebuilds some tokenizers from their class; the file must agree.
    text = loaded.apply_chat_template(MESSAGES, tokenize=False, **options)
    assert prompt == tokenizer.encode(text, add_special_tokens=False).ids
    assert 70 <= len(prompt) <= 130, len(prompt)
    return list(prompt)


def randomize(model: Any, family: Family, offsets: dict[str, float], prompt: list[int]) -> None:
    """Fills every tensor with values that the checkpoint's type holds exactly."""
    dtype = getattr(torch, family.dtype)
    tensors = model.state_dict()
    for name, tensor in tensors.items():
        if TOWER_NAME.match(name):
            tensor.normal_()
        elif name != "lm_head.weight" or not is_tied(model):
            values = draw(name, tensor.shape, family) - offsets.get(name, 0.0)
            if compression.is_compressed(family.compression, name):
                values = compression.rounded(family.compression, values)
            tensor.copy_(values.to(dtype))

    # The last norm sets the spread of the logits.
    name = next(name for name in tensors if name.endswith("model.norm.weight"))
    deviation = model(torch.tensor([prompt])).logits.std(dim=-1).mean()
    scale = (tensors[name] + offsets[name]) * round(LOGIT_DEVIATION / float(deviation), 2)
    tensors[name].copy_((scale - offsets[name]).to(dtype))


def draw(name: str, shape: torch.Size, family: Family) -> torch.Tensor:
    """Random values that give attention scores a deviation near 2."""
    is_gemma = family.architecture.startswith("Gemma")
    spread = torch.empty(shape).uniform_(0.6, 1.4)
    normal = torch.randn(shape)
    if name.endswith(("q_norm.weight", "k_norm.weight")):
        # Gemma 4 doesn't divide its scores by the root of the head's size.
        is_unscaled = family.architecture.startswith("Gemma4")
        return spread * 1.35 * (shape[0] ** -0.25 if is_unscaled else 1.0)
    if is_gemma and re.search(r"\.post_\w+norm\.weight", name):
        return spread * 0.5
    if NORM_NAME.search(name) or name.endswith(("layer_scalar", "per_expert_scale")):
        return spread
    if name.endswith("router.scale"):
        return spread * shape[0] ** 0.5
    if name.endswith("sinks"):
        return normal + 3.0
    if family.architecture.startswith("GptOss") and name.endswith("_proj"):
        # Its inputs come first. Some gates must reach the clamp.
        return normal * (4.0 if name.endswith("gate_up_proj") else 0.05) * shape[1] ** -0.5
    if name.endswith("A_log"):
        return torch.empty(shape).uniform_(-4.0, 0.0)
    if name.endswith("bias"):
        return normal * (0.7 if name.endswith("dt_bias") else 0.25)
    if "embed_tokens" in name:
        # A wide tied model with a large embedding only repeats its input.
        hidden = family.text["hidden_size"]
        size = 0.2 if hidden <= 64 else 0.04
        # Gemma multiplies its embeddings by the root of their size.
        return normal * size * (hidden**-0.5 if is_gemma else 1) / family.text.get("embedding_multiplier", 1)
    gain = 1.35 if name.endswith(("q_proj.weight", "k_proj.weight", "qkv_proj.weight")) else 1.0
    if name.endswith("o_proj.weight") and family.architecture.startswith("Qwen3_5"):
        # Its one attention layer is gated and comes last; make it count.
        gain = 5.0
    return normal * gain * shape[-1] ** -0.5


def is_tied(model: Any) -> bool:
    return model.lm_head.weight is model.get_input_embeddings().weight


@torch.no_grad()
def generate(model: Any, prompt: list[int], f16_cache: bool = False) -> tuple[list[int], torch.Tensor]:
    """The greedy reply, and the log-probabilities that chose each of its tokens."""
    cache = new_cache(model, f16_cache)
    reply: list[int] = []
    rows = []
    for _ in range(REPLY_TOKENS):
        inputs = torch.tensor([reply[-1:] or prompt])
        logits = model(inputs, past_key_values=cache, use_cache=True).logits[0, -1]
        rows.append(logits.log_softmax(-1))
        reply.append(int(logits.argmax()))
    return reply, torch.stack(rows)


def new_cache(model: Any, f16_cache: bool) -> Any:
    cache = transformers.DynamicCache(config=model.config)
    if f16_cache:
        update = cache.update
        cache.update = lambda keys, values, *rest, **named: update(
            keys.half().float(), values.half().float(), *rest, **named
        )
    return cache


def load(folder: Path) -> Any:
    architecture = json.loads((folder / "config.json").read_text())["architectures"][0]
    model = getattr(transformers, architecture).from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager"
    )
    # On a CPU, compressed weights are widened as they are read, but only to BF16.
    return model.float()


def published_weights(model: Any, family: Family) -> Weights:
    """The tensors under their published names, with those a text runtime must skip."""
    weights: Weights = {}
    towers: list[str] = []
    for name, tensor in model.state_dict().items():
        if tower := TOWER_NAME.match(name):
            towers.append(tower[1])
            if towers.count(tower[1]) > 2:
                continue
        if name != "lm_head.weight" or not is_tied(model):
            weights[name] = tensor

    if family.separate_experts:
        return with_separate_experts(weights)
    if family.architecture == "GraniteMoeForCausalLM":
        return {
            name.replace("experts.gate_up_proj", "input_linear.weight")
            .replace("experts.down_proj", "output_linear.weight")
            .replace("router.weight", "router.layer.weight"): tensor
            for name, tensor in weights.items()
        }
    if family.architecture == "Mistral3ForConditionalGeneration":
        return {
            name.removeprefix("model.").replace("language_model.", "language_model.model."): tensor
            for name, tensor in weights.items()
        }
    if family.architecture == "Gemma3ForConditionalGeneration":
        return {
            name.removeprefix("model.")
            .replace("language_model.", "language_model.model.")
            .replace("vision_tower.", "vision_tower.vision_model."): tensor
            for name, tensor in weights.items()
        }
    layers = "model.language_model.layers"
    count = family.text["num_hidden_layers"]
    # Gemma 4 ships unused key and value weights for the layers that share a cache.
    for layer in range(count - family.text.get("num_kv_shared_layers", 0), count):
        kinds = family.text["layer_types"]
        for part in ("k_proj", "v_proj", "k_norm"):
            like = f"{layers}.{kinds.index(kinds[layer])}.self_attn.{part}.weight"
            unused = torch.randn_like(weights[like])
            weights[f"{layers}.{layer}.self_attn.{part}.weight"] = unused
    # Qwen 3.5 ships one more full layer, which drafts the token after next.
    if "mtp_num_hidden_layers" in family.text:
        last = f"{layers}.{count - 1}."
        for name in [name for name in weights if name.startswith(last)]:
            unused = torch.randn_like(weights[name])
            weights[name.replace(last, "mtp.layers.0.")] = unused
        hidden = family.text["hidden_size"]
        weights["mtp.fc.weight"] = torch.randn(hidden, 2 * hidden)
        for norm in ("norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden"):
            weights[f"mtp.{norm}.weight"] = torch.randn(hidden)
    return weights


def with_separate_experts(weights: Weights) -> Weights:
    separate = {name: tensor for name, tensor in weights.items() if ".experts." not in name}
    for name in weights.keys() - separate.keys():
        experts, _, fused = name.rpartition(".")
        parts = ["gate_proj", "up_proj"] if fused == "gate_up_proj" else [fused]
        for expert, matrices in enumerate(weights[name]):
            for part, matrix in zip(parts, matrices.chunk(len(parts)), strict=True):
                separate[f"{experts}.{expert}.{part}.weight"] = matrix.clone()
    return separate


def write_weights(weights: Weights, family: Family, folder: Path) -> None:
    dtype = getattr(torch, family.dtype)
    weights = {name: tensor.to(dtype) for name, tensor in weights.items()}
    for name in [name for name in weights if compression.is_compressed(family.compression, name)]:
        weights |= compression.stored(family.compression, name, weights.pop(name))
    weights = {name: tensor.contiguous() for name, tensor in weights.items()}
    files = dict.fromkeys(weights, "model.safetensors")
    if family.sharded:
        files = {name: f"model-{1 + 2 * at // len(weights):05}-of-00002.safetensors" for at, name in enumerate(weights)}
        size = sum(tensor.nbytes for tensor in weights.values())
        index = {"metadata": {"total_size": size}, "weight_map": files}
        write_json(folder / "model.safetensors.index.json", index)
    for file in set(files.values()):
        shard = {name: weights[name] for name in weights if files[name] == file}
        save_file(shard, folder / file, metadata={"format": "pt"})


def write_json(path: Path, value: dict[str, Any]) -> None:
    path.write_text(json.dumps(value, indent=2, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
