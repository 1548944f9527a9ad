"""Writes tests/fixtures/gguf/*.gguf with llama.cpp's own converter and quantizer.

    pip install torch transformers==5.17.0 sentencepiece protobuf llama-cpp-python
    python scripts/make_gguf.py LLAMA_CPP_SOURCE_DIR [NAME ...]

Run `make_checkpoints.py` before this and `gguf_logits.py` after it.
"""

import argparse
import ctypes
import importlib
import json
import shutil
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import llama_cpp
from make_checkpoints import MODELS, write_checkpoint
from sentencepiece import sentencepiece_model_pb2
from tiny_families import FAMILIES, WIDE_LLAMA

OUTPUT = MODELS.parent / "gguf"
# The converter knows a pre-tokenizer by a hash of its output, which a tiny vocabulary
# can't reproduce. These are the names that the published models get.
PRE_TOKENIZERS = {
    "llama": "llama-bpe",
    "mistral": None,
    "qwen2": "qwen2",
    "qwen3": "qwen2",
    "smollm3": "smaug-bpe",
    "gemma3": None,
    "gemma4": None,
    "gemma4_text": None,
    "qwen3_5": "qwen35",
    "qwen3_moe": "qwen2",
    "qwen3_5_moe": "qwen35",
    "gemma4_moe": None,
    "gemma4_unified": None,
    "gpt_oss": "gpt-4o",
    "gpt_oss_mxfp4": "gpt-4o",
    "granite": "refact",
    "granitemoe": "refact",
    "ministral3": "tekken",
    "phi3": None,
    "phi4": "gpt-4o",
}
SENTENCEPIECE_MODELS = ("mistral", "gemma3", "phi3")
MATRICES = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
# Between them, these files have a matrix of every quantized type that we run.
QUANTIZED_TYPES = {
    "llama_k": ("Q4_0", "Q8_0", "Q5_0", "Q5_K", "Q4_K", "Q4_K", "Q6_K"),
    "llama_iq": ("Q4_1", "Q5_1", "IQ4_NL", "IQ4_XS", "Q2_K", "Q3_K", "MXFP4"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama_cpp_source_dir", type=Path)
    parser.add_argument("names", nargs="*", default=[*PRE_TOKENIZERS, *QUANTIZED_TYPES])
    arguments = parser.parse_args()
    source = arguments.llama_cpp_source_dir.resolve()
    sys.path[:0] = [str(source), str(source / "gguf-py")]
    OUTPUT.mkdir(exist_ok=True)
    for name in arguments.names:
        with tempfile.TemporaryDirectory() as temporary:
            write_gguf(name, Path(temporary) / name)


def write_gguf(name: str, folder: Path) -> None:
    output = OUTPUT / f"{name}.gguf"
    if name in QUANTIZED_TYPES:
        write_checkpoint(WIDE_LLAMA, folder)
        convert(folder, "llama-bpe", "bf16", folder / output.name)
        quantize(folder / output.name, QUANTIZED_TYPES[name], output)
        return
    shutil.copytree(MODELS / name, folder)
    if name.startswith("gpt_oss"):
        # llama.cpp rounds the ends of YaRN's ramp whatever the file says, so these files ask for that.
        config = folder / "config.json"
        config.write_text(config.read_text().replace('"truncate": false', '"truncate": true'))
    if name in SENTENCEPIECE_MODELS:
        write_sentencepiece_model(folder)
    convert(folder, PRE_TOKENIZERS[name], "f16" if FAMILIES[name].dtype == "float16" else "bf16", output)


def convert(folder: Path, pre_tokenizer: str | None, kind: str, output: Path) -> None:
    converter = importlib.import_module("convert_hf_to_gguf")
    text_model = importlib.import_module("conversion.base").TextModel
    arguments = ["convert", str(folder), "--outtype", kind, "--outfile", str(output)]
    with (
        patch.object(sys, "argv", arguments),
        patch.object(text_model, "get_vocab_base_pre", return_value=pre_tokenizer),
    ):
        converter.main()


def write_sentencepiece_model(folder: Path) -> None:
    """Adds the tokenizer.model that the published checkpoints give their scores in."""
    tokenizer = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))
    control = {token["content"] for token in tokenizer["added_tokens"]}
    vocabulary = tokenizer["model"]["vocab"]
    model = sentencepiece_model_pb2.ModelProto()
    model.trainer_spec.model_type = model.trainer_spec.BPE
    model.trainer_spec.byte_fallback = True
    rank = 0
    for text in sorted(vocabulary, key=vocabulary.get):
        piece = model.pieces.add(piece=text)
        if text == "<unk>":
            piece.type = piece.UNKNOWN
        elif text in control:
            piece.type = piece.CONTROL
        elif text.startswith("<0x"):
            piece.type = piece.BYTE
        else:
            piece.score = -rank
            rank += 1
    (folder / "tokenizer.model").write_bytes(model.SerializeToString())


def quantize(source: Path, kinds: tuple[str, ...], output: Path) -> None:
    types = importlib.import_module("gguf").GGMLQuantizationType
    # The last entry stays null, which ends the list.
    overrides = (llama_cpp.llama_model_tensor_override * (len(MATRICES) + 1))()
    for index, (tensor, kind) in enumerate(zip(MATRICES, kinds, strict=True)):
        overrides[index].pattern = rf"\.{tensor}\.weight".encode()
        overrides[index].type = types[kind]
    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_K_M
    options.token_embedding_type = types["Q6_K"]
    options.tt_overrides = overrides
    if llama_cpp.llama_model_quantize(bytes(source), bytes(output), ctypes.pointer(options)):
        raise RuntimeError(f"llama.cpp could not quantize {source.name}")


if __name__ == "__main__":
    main()
