"""Draws the output of `features.py first_token`, read from standard input, as SVG on standard output."""

import json
import math
import sys

SERIES = [("cold_ms", "cold", "#c2410c"), ("disk_ms", "from disk", "#2563eb"), ("memory_ms", "from memory", "#15803d")]


def x_of(tokens: int) -> float:
    return round(80 + 105 * math.log2(tokens / 250), 1)


def y_of(milliseconds: float) -> float:
    return round(290 - 75 * math.log10(milliseconds / 10), 1)


def label(x: float, y: float, text: str, anchor: str = "middle", color: str = "#444") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{color}">{text}</text>'


def main() -> None:
    rows = {int(row["name"].split()[0]): row for row in map(json.loads, sys.stdin)}
    parts = [
        '<rect width="620" height="340" fill="white"/>',
        label(300, 20, "Time to first token"),
        label(290, 332, "tokens of history"),
    ]
    for value, text in [(10, "10 ms"), (100, "100 ms"), (1000, "1 s"), (10000, "10 s")]:
        parts += [f'<path d="M80 {y_of(value)}H500" stroke="#ddd"/>', label(70, y_of(value) + 4, text, "end")]
    parts += [label(x_of(tokens), 310, f"{tokens:,}") for tokens in rows]
    for key, name, color in SERIES:
        points = " ".join(f"{x_of(tokens)},{y_of(row[key])}" for tokens, row in rows.items())
        parts.append(f'<polyline points="{points}" fill="none" stroke="{color}" stroke-width="2.5"/>')
        parts.append(label(510, y_of(rows[max(rows)][key]) + 4, name, "start", color))
    opening = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 620 340" width="620" font-family="sans-serif" font-size="14">'
    print(opening, *parts, "</svg>", sep="\n")


if __name__ == "__main__":
    main()
