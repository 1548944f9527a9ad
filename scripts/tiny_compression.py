"""MXFP4 and eight-bit floats, as published checkpoints store them.

`make_checkpoints.py` imports this module; it is not run on its own. It rounds its
weights through here first, and transformers must read the same values from the file.
"""

import re

import torch

Weights = dict[str, torch.Tensor]

COMPRESSED = {
    "mxfp4": re.compile(r"experts\.\w+_proj$"),
    "fp8": re.compile(r"language_model\..*layers\..*_proj\.weight$"),
}
MXFP4_SIZES = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])


def is_compressed(method: str | None, name: str) -> bool:
    return method is not None and COMPRESSED[method].search(name) is not None


def rounded(method: str | None, values: torch.Tensor) -> torch.Tensor:
    """Nearby values that the method holds exactly."""
    if method == "fp8":
        codes, scale = to_fp8(values)
        return codes.float() * scale
    codes, exponents = to_mxfp4(values)
    blocks = torch.cat([MXFP4_SIZES, -MXFP4_SIZES])[codes] * 2.0 ** exponents[..., None]
    return blocks.flatten(2).mT


def stored(method: str | None, name: str, values: torch.Tensor) -> Weights:
    """The tensors that stand for one."""
    if method == "fp8":
        codes, scale = to_fp8(values)
        activation_scale = name.removesuffix("weight") + "activation_scale"
        return {name: codes, f"{name}_scale_inv": scale.bfloat16(), activation_scale: torch.tensor(0.5).bfloat16()}
    codes, exponents = to_mxfp4(values)
    pairs = codes[..., 0::2] | codes[..., 1::2] << 4
    return {f"{name}_blocks": pairs.to(torch.uint8), f"{name}_scales": (exponents + 127).to(torch.uint8)}


def to_fp8(values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    scale = 2.0 ** (values.float().abs().max() / 448).log2().ceil()
    return (values.float() / scale).to(torch.float8_e4m3fn), scale


def to_mxfp4(values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """From `[expert][input][row]`, the codes of `[expert][row][block]` and each block's exponent."""
    blocks = values.float().mT.unflatten(2, (-1, 32))
    exponents = (blocks.abs().amax(-1) / 6).log2().ceil()
    scaled = blocks / 2.0 ** exponents[..., None]
    sizes = (scaled.abs()[..., None] - MXFP4_SIZES).abs().argmin(-1)
    return sizes + 8 * (scaled < 0), exponents
