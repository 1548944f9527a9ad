"""Writes tests/fixtures/gguf/*.gguf with llama.cpp's own converter and quantizer.

    pip install torch transformers==5.17.0 sentencepiece protobuf llama-cpp-python
    python scripts/make_gguf.py LLAMA_CPP_SOURCE_DIR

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
}
SENTENCEPIECE_MODELS = ("mistral", "gemma3")
QUANTIZED_TYPES = {
    "attn_q": "Q4_0",
    "attn_k": "Q8_0",
    "attn_v": "Q5_0",
    "attn_output": "Q5_K",
    "ffn_gate": "Q4_K",
    "ffn_up": "Q4_K",
    "ffn_down": "Q6_K",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama_cpp_source_dir", type=Path)
    source = parser.parse_args().llama_cpp_source_dir.resolve()
    sys.path[:0] = [str(source), str(source / "gguf-py")]
    OUTPUT.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        for name, pre_tokenizer in PRE_TOKENIZERS.items():
            folder = shutil.copytree(MODELS / name, scratch / name)
            if name in SENTENCEPIECE_MODELS:
                write_sentencepiece_model(folder)
            kind = "f16" if FAMILIES[name].dtype == "float16" else "bf16"
            convert(folder, pre_tokenizer, kind, OUTPUT / f"{name}.gguf")

        write_checkpoint(WIDE_LLAMA, scratch / "llama_k")
        convert(scratch / "llama_k", "llama-bpe", "bf16", scratch / "llama_k.gguf")
        quantize(scratch / "llama_k.gguf", OUTPUT / "llama_k.gguf")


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


def quantize(source: Path, output: Path) -> None:
    types = importlib.import_module("gguf").GGMLQuantizationType
    # The last entry stays null, which ends the list.
    overrides = (llama_cpp.llama_model_tensor_override * (len(QUANTIZED_TYPES) + 1))()
    for index, (tensor, kind) in enumerate(QUANTIZED_TYPES.items()):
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
