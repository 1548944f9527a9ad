"""Records the README's chat as an animated SVG: record.py target/release/retake docs/demo.svg

It types into a real chat on a pseudo-terminal, with the default model, and needs `pip install pexpect pyte`.
"""

import itertools
import os
import sys
import tempfile
import time
from html import escape
from pathlib import Path

import pexpect
import pyte

COLUMNS, ROWS = 92, 24
CELL_WIDTH, CELL_HEIGHT, MARGIN = 8.4, 18, 14
FLAGS = ["-s", "cats", "--seed", "1", "--system", "Answer in one short sentence."]
# Each line, with the seconds that its result stays in view.
SCRIPT = [
    ("My cat is called Mochi.", 0.5),
    ("Name a planet.", 0.5),
    ("What is my cat called?", 1.0),
    ("/blame", 2.5),
    ("/edit 1 My cat is called Pixel.", 1.0),
    ("/retry", 1.5),
    ("Write a slogan for her.", 0.5),
    ("/takes 3", 3.0),
    ("/pick 3", 0.5),
    ("/tree", 3.0),
    ("/verify", 4.0),
]
KEY_SECONDS = 0.04
FRAME_SECONDS = 0.08
# The line editor turns bracketed paste on when it is ready for a line.
READY = "\x1b[?2004h"
COLORS = {"default": "#d8dee9", "red": "#f47067", "green": "#8ddb8c", "brown": "#e3b341", "cyan": "#76e3ea"}


class Recording:
    def __init__(self, binary: str, home: str) -> None:
        environment = {**os.environ, "RETAKE_HOME": home, "TERM": "xterm"}
        self.chat = pexpect.spawn(binary, FLAGS, env=environment, dimensions=(ROWS, COLUMNS), encoding="utf-8")
        self.chat.delaybeforesend = None
        self.screen = pyte.Screen(COLUMNS, ROWS)
        self.stream = pyte.Stream(self.screen)
        self.frames: list[tuple[float, list[str]]] = []

    def watch(self, seconds: float) -> str:
        """Returns what the chat wrote meanwhile."""
        output = ""
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            try:
                output += self.chat.read_nonblocking(4096, left)
            except pexpect.TIMEOUT:
                break
        # pyte has no dim text, so italics stand for that.
        self.stream.feed(output.replace("\x1b[2m", "\x1b[3m"))
        lines = [line_of(self.screen, row) for row in range(ROWS)]
        if not self.frames or lines != self.frames[-1][1]:
            self.frames.append((time.monotonic(), lines))
        return output

    def wait_for_prompt(self) -> None:
        output = ""
        while READY not in output:
            output += self.watch(FRAME_SECONDS)

    def type(self, line: str, pause_seconds: float) -> None:
        for key in line:
            self.chat.send(key)
            self.watch(KEY_SECONDS)
        self.chat.send("\r")
        self.wait_for_prompt()
        self.watch(FRAME_SECONDS)
        self.watch(pause_seconds)


def line_of(screen: pyte.Screen, row: int) -> str:
    """Each run of one style is held to its cells, whatever the reader's font."""
    parts = []
    column = 0
    cells = (screen.buffer[row][column] for column in range(COLUMNS))
    for (color, is_bold, is_dim), run in itertools.groupby(cells, lambda cell: (cell.fg, cell.bold, cell.italics)):
        whole = "".join(cell.data for cell in run)
        if text := whole.strip():
            classes = " ".join([color] + ["bold"] * is_bold + ["dim"] * is_dim)
            place = f'x="{(column + whole.index(text)) * CELL_WIDTH:.1f}" textLength="{len(text) * CELL_WIDTH:.1f}"'
            # Some viewers collapse plain spaces.
            shown = escape(text).replace(" ", "\u00a0")
            parts.append(f'<text class="{classes}" {place}>{shown}</text>')
        column += len(whole)
    return "".join(parts)


def svg_of(frames: list[tuple[float, list[str]]], end: float) -> str:
    """A line is drawn once for each stretch of time that it stays in its row."""
    begin = frames[0][0]
    total = end - begin
    moments = [(moment - begin) / total for moment, _ in frames] + [1.0]
    ids: dict[str, int] = {}
    uses = []
    for row in range(ROWS):
        for line, run in itertools.groupby(range(len(frames)), [lines[row] for _, lines in frames].__getitem__):
            indices = list(run)
            if not line:
                continue
            times = f"0;{moments[indices[0]]:.4f};{moments[indices[-1] + 1]:.4f}"
            # Where nothing is animated, the last frame shows.
            still = "" if indices[-1] == len(frames) - 1 else ' opacity="0"'
            uses.append(
                f'<use href="#l{ids.setdefault(line, len(ids))}" y="{(row + 0.75) * CELL_HEIGHT}"{still}>'
                f'<animate attributeName="opacity" values="0;1;0" keyTimes="{times}" calcMode="discrete" '
                f'dur="{total:.1f}s" repeatCount="indefinite"/></use>'
            )
    width, height = round(COLUMNS * CELL_WIDTH + 2 * MARGIN), ROWS * CELL_HEIGHT + 2 * MARGIN
    colors = "".join(f".{name}{{fill:{value}}}" for name, value in COLORS.items())
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">',
            "<style>text{font-family:Menlo,Consolas,'DejaVu Sans Mono',monospace;font-size:14px}",
            f".bold{{font-weight:bold}}.dim{{opacity:.6}}{colors}</style>",
            '<rect width="100%" height="100%" rx="8" fill="#1c2128"/>',
            "<defs>",
            *(f'<g id="l{number}">{line}</g>' for line, number in ids.items()),
            f'</defs><g transform="translate({MARGIN} {MARGIN})">',
            *uses,
            "</g></svg>\n",
        ]
    )


def main(binary: str, output: str) -> None:
    with tempfile.TemporaryDirectory() as home:
        recording = Recording(binary, home)
        recording.wait_for_prompt()
        # It begins once the model is loaded.
        recording.frames.clear()
        recording.watch(FRAME_SECONDS)
        for line, pause_seconds in SCRIPT:
            recording.type(line, pause_seconds)
        Path(output).write_text(svg_of(recording.frames, time.monotonic()))
        recording.chat.sendeof()
        recording.chat.expect(pexpect.EOF)


if __name__ == "__main__":
    main(*sys.argv[1:])
