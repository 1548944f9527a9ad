"""SmolLM2 as GGUF files that llama.cpp quantized, made on first use."""

import ctypes
import json
from functools import partial
from pathlib import Path

import gguf
import llama_cpp
import ml_dtypes  # noqa: F401  (teaches NumPy BF16)
import numpy as np
from harness import WORK
from huggingface_hub import hf_hub_download
from safetensors import safe_open

FIRST_LAYERS = 6


def quantized(size: str, kind: str) -> Path:
    """A file with llama.cpp's usual mix of types for that name."""
    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = vars(llama_cpp)["LLAMA_FTYPE_MOSTLY_" + kind.upper()]
    return made(size, WORK / f"{size}-{kind}.gguf", settings)


def of_one_type(kind: str) -> Path:
    """The first layers of the 1.7B model, with every matrix in one type. The others' rows are too short for some."""
    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0
    settings.token_embedding_type = settings.output_tensor_type = gguf.GGMLQuantizationType[kind]
    # The second entry stays null, which ends the list.
    overrides = (llama_cpp.llama_model_tensor_override * 2)()
    overrides[0].pattern, overrides[0].type = b"weight", gguf.GGMLQuantizationType[kind]
    settings.tt_overrides = overrides
    return made("cut", WORK / f"cut-{kind}.gguf", settings)


def made(size: str, path: Path, settings: llama_cpp.llama_model_quantize_params) -> Path:
    source = WORK / f"{size}-f16.gguf"
    if path.exists():
        return path
    if not source.exists():
        if size == "granite":
            raise SystemExit(f"make {source} from Granite 3.1 1B with llama.cpp's convert_hf_to_gguf.py")
        convert(size, source)
    if llama_cpp.llama_model_quantize(bytes(source), bytes(path), ctypes.byref(settings)):
        raise RuntimeError(f"llama.cpp couldn't quantize {source}")
    return path


def convert(size: str, path: Path) -> None:
    fetch = partial(hf_hub_download, f"HuggingFaceTB/SmolLM2-{'1.7B' if size == 'cut' else size}-Instruct")
    config, tokenizer, extras = (
        json.loads(Path(fetch(f"{name}.json")).read_text()) for name in ("config", "tokenizer", "tokenizer_config")
    )
    if size == "cut":
        config["num_hidden_layers"] = FIRST_LAYERS
    path.parent.mkdir(parents=True, exist_ok=True)
    out = gguf.GGUFWriter(path, "llama")
    head_dim = config["hidden_size"] // config["num_attention_heads"]
    sizes = {
        "block_count": "num_hidden_layers",
        "context_length": "max_position_embeddings",
        "embedding_length": "hidden_size",
        "feed_forward_length": "intermediate_size",
        "attention.head_count": "num_attention_heads",
        "attention.head_count_kv": "num_key_value_heads",
    }
    for key, name in sizes.items():
        out.add_uint32(f"llama.{key}", config[name])
    for key, name in {"rope.freq_base": "rope_theta", "attention.layer_norm_rms_epsilon": "rms_norm_eps"}.items():
        out.add_float32(f"llama.{key}", config[name])

    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    markers = {token["id"] for token in tokenizer["added_tokens"]}
    vocabulary = {
        "tokens": [by_id[number] for number in range(len(by_id))],
        "token_type": [3 if number in markers else 1 for number in range(len(by_id))],
        "merges": [" ".join(pair) if isinstance(pair, list) else pair for pair in tokenizer["model"]["merges"]],
    }
    for key, values in vocabulary.items():
        out.add_array(f"tokenizer.ggml.{key}", values)
    for key, text in {"ggml.model": "gpt2", "ggml.pre": "smollm", "chat_template": extras["chat_template"]}.items():
        out.add_string(f"tokenizer.{key}", text)
    for key in ("bos_token_id", "eos_token_id"):
        out.add_uint32(f"tokenizer.ggml.{key}", config[key])
    out.add_bool("tokenizer.ggml.add_bos_token", False)

    renamer = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    with safe_open(fetch("model.safetensors"), "numpy") as checkpoint:
        for name in sorted(checkpoint.keys()):
            if ".layers." in name and int(name.split(".")[2]) >= config["num_hidden_layers"]:
                continue
            values = checkpoint.get_tensor(name).astype(np.float32)
            if ".q_proj." in name or ".k_proj." in name:
                # llama.cpp wants each rotary pair in neighbouring rows.
                rows = np.arange(len(values))
                values = values[rows - rows % head_dim + rows % head_dim // 2 + rows % 2 * (head_dim // 2)]
            out.add_tensor(
                f"{renamer.get_name(name.removesuffix('.weight'))}.weight",
                values.astype(np.float16 if values.ndim > 1 else np.float32),
            )
    for write in (out.write_header_to_file, out.write_kv_data_to_file, out.write_tensors_to_file, out.close):
        write()
