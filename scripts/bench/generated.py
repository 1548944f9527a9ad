"""Checkpoints with a real model's shape and made-up weights, from the standard library alone."""

import json
import math
import random
import shutil
import struct
from pathlib import Path

from harness import TINY


def llama(folder: Path, hidden: int, inner: int, layers: int, heads: int, kv_heads: int, vocabulary: int) -> Path:
    if (folder / "config.json").exists():
        return folder
    kv = hidden // heads * kv_heads
    per_layer = {
        "self_attn.q_proj": [hidden, hidden],
        "self_attn.k_proj": [kv, hidden],
        "self_attn.v_proj": [kv, hidden],
        "self_attn.o_proj": [hidden, hidden],
        "mlp.gate_proj": [inner, hidden],
        "mlp.up_proj": [inner, hidden],
        "mlp.down_proj": [hidden, inner],
        "input_layernorm": [hidden],
        "post_attention_layernorm": [hidden],
    }
    shapes = {"embed_tokens": [vocabulary, hidden], "norm": [hidden]}
    shapes |= {f"layers.{layer}.{name}": shape for layer in range(layers) for name, shape in per_layer.items()}
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        header[f"model.{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}

    # A block of prime length, repeated, gives rows that all differ.
    generator = random.Random(0)
    noise = b"".join(struct.pack("<f", generator.gauss(0, 0.03))[2:] for _ in range(1_000_003))
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "model.safetensors", "wb") as out:
        text = json.dumps(header).encode()
        text += b" " * (-len(text) % 8)
        out.write(struct.pack("<Q", len(text)) + text)
        for shape in shapes.values():
            block = noise if len(shape) > 1 else struct.pack("<f", 1)[2:] * hidden
            whole, rest = divmod(2 * math.prod(shape), len(block))
            out.writelines([block] * whole + [block[:rest]])
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(Path(TINY, name), folder)
    config = {
        "model_type": "llama",
        "hidden_size": hidden,
        "intermediate_size": inner,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "vocab_size": vocabulary,
        "max_position_embeddings": 8192,
        "rms_norm_eps": 1e-5,
        "tie_word_embeddings": True,
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder
