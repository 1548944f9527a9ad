"""Writes a fixture of how transformers renders chat templates.

    pip install transformers==5.17.0 jinja2 blake3
    python scripts/render_templates.py TEMPLATE_DIR tests/fixtures/NAME.json

Every *.jinja of the folder is rendered for each case. Only digests are kept, since the
templates and what they print belong to their authors. A null digest means that the
template refuses the conversation, and an empty one that it fails on it.
"""

import argparse
import json
from datetime import date
from pathlib import Path
from typing import Any

from blake3 import blake3
from jinja2 import TemplateError
from transformers.utils.chat_template_utils import render_jinja_template

TODAY = date(2025, 1, 15)


def turn(role: str, content: str, **more: str) -> dict[str, str]:
    return {"role": role, "content": content, **more}


SYSTEM = turn("system", "Answer in one line.")
QUESTION = turn("user", "What is 127 + 2025?")
ANSWER = turn("assistant", "It is 2152.")
REASONED = turn("assistant", "It is 2152.", reasoning_content="2025 + 100 + 27.\n")
FOLLOW_UP = turn("user", "And twice that?")
AWKWARD = [
    turn("system", "  Keep \"quotes\", 'ticks' & <b>tags</b>.\n"),
    turn("user", "\n\tCafé in 東京 🙂 costs \\5 {{ or }} {% so %}  "),
    turn("assistant", "\n Straße <b>½</b>\r\n\n"),
    turn("user", " naïve?\u00a0\n"),
]
CASES: list[dict[str, Any]] = [
    {"messages": [QUESTION], "think": None},
    {"messages": [SYSTEM, QUESTION], "think": True},
    {"messages": [QUESTION, ANSWER, FOLLOW_UP], "think": False},
    {"messages": [SYSTEM, QUESTION, REASONED, FOLLOW_UP], "think": None},
    {"messages": [QUESTION, REASONED, FOLLOW_UP], "think": True},
    {"messages": AWKWARD, "think": False},
    {"messages": [QUESTION, FOLLOW_UP], "think": None},
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("template_dir", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    digests = {
        path.name: [digest(path.read_text(encoding="utf-8"), case) for case in CASES]
        for path in sorted(arguments.template_dir.glob("*.jinja"))
    }
    if not digests:
        parser.error("the folder holds no *.jinja file")
    text = json.dumps({"cases": CASES, "blake3": digests}, ensure_ascii=False, indent=1)
    arguments.output.write_text(text + "\n", encoding="utf-8")


def digest(template: str, case: dict[str, Any]) -> str | None:
    thinking = {} if case["think"] is None else {"enable_thinking": case["think"]}
    try:
        texts, _ = render_jinja_template(
            [case["messages"]],
            chat_template=template,
            add_generation_prompt=True,
            bos_token="<s>",
            eos_token="</s>",
            strftime_now=TODAY.strftime,
            **thinking,
        )
    except (TemplateError, TypeError) as error:
        return None if type(error) is TemplateError else ""
    return blake3(texts[0].encode()).hexdigest()


if __name__ == "__main__":
    main()
