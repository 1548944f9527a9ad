"""Replays a coding agent's session on Granite, against retake serve and llama.cpp's server: agent.py [ROUNDS]

The session has a long system prompt with tools, and 20 steps that each add a call and its result. The server is
restarted after step 10, and after step 15 the agent goes back three steps. Each request asks for one token, so its time
is that to the first. Starting a server isn't timed.
"""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from harness import Record, home, post, prose, report, served
from peer_server import MODEL, check_model, serving

CONTEXT = 8192
STEPS = 20
RESTART_AFTER = 10
REWIND_AFTER, REWOUND_STEPS = 15, 3
SYSTEM_CHARS, RESULT_CHARS = 12200, 500

TEXT = {"type": "string"}
FUNCTIONS = {
    "read_file": ("Gives some lines of a file.", {"path": TEXT, "first_line": {"type": "integer"}}),
    "list_folder": ("Lists the files in a folder.", {"path": TEXT}),
    "search": ("Finds the lines that match a regular expression.", {"pattern": TEXT, "path": TEXT}),
    "edit_file": ("Replaces one text in a file with another.", {"path": TEXT, "old": TEXT, "new": TEXT}),
    "run": ("Runs a shell command, and gives what it prints.", {"command": TEXT}),
}
TOOLS = [
    {
        "type": "function",
        "function": {"name": name, "description": about, "parameters": {"type": "object", "properties": properties}},
    }
    for name, (about, properties) in FUNCTIONS.items()
]


def session() -> list[Record]:
    """The body of each request."""
    text = prose()
    messages: list[Record] = [
        {"role": "system", "content": f"You are a coding agent. These are the project's notes: {text[:SYSTEM_CHARS]}"},
        {"role": "user", "content": "Find where the manual explains assignment, and mend any mistake there."},
    ]
    bodies = []
    for step in range(1, STEPS + 1):
        bodies.append({"messages": list(messages), "tools": TOOLS, "max_tokens": 1, "temperature": 0})
        if step == REWIND_AFTER:
            del messages[-2 * REWOUND_STEPS :]
        arguments = json.dumps({"path": f"manual/part{step}.txt", "first_line": 10 * step})
        call = {"id": f"call{step}", "type": "function", "function": {"name": "read_file", "arguments": arguments}}
        result = text[SYSTEM_CHARS + step * RESULT_CHARS :][:RESULT_CHARS]
        messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return bodies


def retake(where: Path) -> AbstractContextManager[str]:
    return served(where, "-m", MODEL, "--ctx", CONTEXT)


def replay(server: Callable[[], AbstractContextManager[str]]) -> Record:
    seconds, computed = [], 0
    bodies = session()
    for part in (bodies[:RESTART_AFTER], bodies[RESTART_AFTER:]):
        with server() as url:
            for body in part:
                began = time.perf_counter()
                usage = post(f"{url}/v1/chat/completions", body)["usage"]
                seconds.append(time.perf_counter() - began)
                computed += usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"]
    return {"seconds": sum(seconds), "after_restart": seconds[RESTART_AFTER], "computed": computed}


def count_new_tokens() -> None:
    """A token is new if no earlier prompt had it, with all before it."""
    with home() as where, retake(where) as url:
        prompts = [post(f"{url}/tokenize", body)["tokens"] for body in session()]
    new = 0
    for index, prompt in enumerate(prompts):
        new += len(prompt) - max((len(os.path.commonprefix([prompt, one])) for one in prompts[:index]), default=0)
    report("tokens", first_prompt=len(prompts[0]), last_prompt=len(prompts[-1]), new=new)


def main(rounds: int) -> None:
    check_model()
    count_new_tokens()
    ratios, ratios_but_for_restart = [], []
    for number in range(1, rounds + 1):
        with home() as where:
            ours = replay(partial(retake, where))
        theirs = replay(partial(serving, CONTEXT))
        report(f"round {number}", retake=ours, llama_server=theirs)
        ratios.append(theirs["seconds"] / ours["seconds"])
        own, other = (side["seconds"] - side["after_restart"] for side in (ours, theirs))
        ratios_but_for_restart.append(other / own)
    report("median ratios", whole=statistics.median(ratios), but_for_restart=statistics.median(ratios_but_for_restart))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
