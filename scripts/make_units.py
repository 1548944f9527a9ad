"""Writes tests/fixtures/units: random units of the formats that candle can't read.

    pip install gguf
    python scripts/make_units.py

Each record is a unit as GGUF stores it, and then its weights in F32, as llama.cpp's
`gguf` package reads them.
"""

from pathlib import Path

import gguf
import numpy as np

OUTPUT = Path(__file__).resolve().parent.parent / "tests/fixtures/units"
WEIGHTS = 2048


def main() -> None:
    OUTPUT.mkdir(exist_ok=True)
    random = np.random.default_rng(1)
    for name in ("IQ4_NL", "IQ4_XS", "MXFP4"):
        kind = gguf.GGMLQuantizationType[name]
        unit_weights, unit_bytes = gguf.GGML_QUANT_SIZES[kind]
        units = random.integers(256, size=(WEIGHTS // unit_weights, unit_bytes), dtype=np.uint8)
        # Scales are of a usual size: a power of two in the first byte, or an F16 of either sign.
        if name == "MXFP4":
            units[:, 0] = 120 + units[:, 0] % 12
        else:
            units[:, 1] = units[:, 1] & 0x83 | 0x20
        weights = gguf.dequantize(units, kind).astype("<f4")
        (OUTPUT / f"{name.lower()}.bin").write_bytes(np.hstack([units, weights.view(np.uint8)]).tobytes())


if __name__ == "__main__":
    main()
