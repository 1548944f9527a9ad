"""Scores Granite's tool calls on the Berkeley Function Calling Leaderboard, beside llama.cpp's server.

Usage: bfcl.py FOLDER [retake|llama_server ...], where FOLDER has BFCL v4's sets and their `possible_answer`.
Both read the same GGUF file, are greedy, and must make a call. LLAMA_SERVER names that program.
"""

import hashlib
import itertools
import json
import re
import shutil
import sys
import urllib.error
from pathlib import Path
from typing import Any

import jsonschema
from harness import WORK, Record, home, main, post, report, run
from peer_server import MODEL, PEER, check_model, serving

# How many cases of each set are taken, from its start.
SETS = {"simple_python": 100, "multiple": 50, "parallel": 50}
TYPES = {"dict": "object", "float": "number", "tuple": "array"}
SETTINGS = {"tool_choice": "required", "temperature": 0, "max_tokens": 320}


def read_lines(path: Path) -> list[Record]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def json_schema(schema: Record) -> Record:
    """The sets name types as Python does."""
    converted = dict(schema)
    if schema.get("type") == "any":
        del converted["type"]
    elif "type" in schema:
        converted["type"] = TYPES.get(schema["type"], schema["type"])
    if "properties" in schema:
        converted["properties"] = {name: json_schema(one) for name, one in schema["properties"].items()}
    if "items" in schema:
        converted["items"] = json_schema(schema["items"])
    return converted


def cases_of(name: str) -> list[Record]:
    folder = Path(sys.argv[1])
    answers = {row["id"]: row["ground_truth"] for row in read_lines(folder / f"possible_answer/BFCL_v4_{name}.json")}
    cases = []
    for row in read_lines(folder / f"BFCL_v4_{name}.json")[: SETS[name]]:
        functions = [{**function, "parameters": json_schema(function["parameters"])} for function in row["function"]]
        tools = [{"type": "function", "function": function} for function in functions]
        cases.append({"request": {"messages": row["question"][0], "tools": tools}, "truth": answers[row["id"]]})
    return cases


def is_same(value: Any, accepted: Any) -> bool:
    """Strings are compared as the leaderboard does: in any case, and without spaces and punctuation."""
    if isinstance(accepted, dict):
        return isinstance(value, dict) and has_arguments(value, accepted)
    if isinstance(accepted, list):
        return isinstance(value, list) and len(value) == len(accepted) and all(map(is_same, value, accepted))
    if isinstance(accepted, str) and isinstance(value, str):
        one, other = (re.sub(r"[ ,./\-_*^]", "", text).lower() for text in (value, accepted))
        return one == other
    return bool(value == accepted) and isinstance(value, bool) == isinstance(accepted, bool)


def has_arguments(given: Record, accepted: Record) -> bool:
    """Each name has a list of accepted values, among which "" means that it may be left out."""
    return given.keys() <= accepted.keys() and all(
        any(is_same(given[name], one) for one in values) if name in given else "" in values
        for name, values in accepted.items()
    )


def is_right(calls: list[Record], truth: list[Record]) -> bool:
    def answers(call: Record, wanted: Record) -> bool:
        return call["name"] in wanted and is_same(call["arguments"], wanted[call["name"]])

    return len(calls) == len(truth) and any(all(map(answers, order, truth)) for order in itertools.permutations(calls))


def fits(call: Record, tools: list[Record]) -> bool:
    schemas = [tool["function"]["parameters"] for tool in tools if tool["function"]["name"] == call["name"]]
    return any(jsonschema.Draft202012Validator(schema).is_valid(call["arguments"]) for schema in schemas)


def score(program: str, name: str, cases: list[Record], replies: list[list[Record]]) -> None:
    pairs = list(zip(cases, replies, strict=True))
    report(
        f"{program} {name}",
        cases=len(cases),
        right=sum(is_right(calls, case["truth"]) for case, calls in pairs),
        without_a_call=sum(not calls for calls in replies),
        calls=sum(map(len, replies)),
        unfitting_calls=sum(not fits(call, case["request"]["tools"]) for case, calls in pairs for call in calls),
    )


def retake() -> None:
    for name in SETS:
        cases = cases_of(name)
        rows = "".join(json.dumps({**case["request"], **SETTINGS}) + "\n" for case in cases)
        with home() as where:
            records = run(where, "batch", "-", "-m", MODEL, feed=rows)
        score("retake", name, cases, [record.get("tool_calls", []) for record in records])


def ask(url: str, request: Record) -> Record:
    """The server's message, or its refusal."""
    try:
        return dict(post(url, {**request, **SETTINGS, "parallel_tool_calls": True})["choices"][0]["message"])
    except urllib.error.HTTPError as refusal:
        return {"error": refusal.read().decode()}


def calls_in(message: Record) -> list[Record]:
    """Arguments that aren't JSON were cut by the limit, so that call isn't finished."""
    calls = []
    for call in message.get("tool_calls", []):
        try:
            calls.append({"name": call["function"]["name"], "arguments": json.loads(call["function"]["arguments"])})
        except json.JSONDecodeError:
            continue
    return calls


def calls_left_as_text(message: Record) -> list[Record]:
    """What a client could still get from a reply whose calls the server didn't recognize."""
    text = message.get("content") or ""
    try:
        listed, _ = json.JSONDecoder().raw_decode(text, text.index("["))
    except ValueError:
        return []
    return [call for call in listed if isinstance(call, dict) and call.keys() >= {"name", "arguments"}]


def llama_server() -> None:
    """It is slow, so its messages are kept, and a later run with the same inputs goes on from them."""
    program = Path(shutil.which(PEER) or PEER)
    inputs = [SETTINGS, *(f"{path} {path.stat().st_mtime_ns}" for path in (program, MODEL))]
    with serving(4096) as url:
        for name in SETS:
            cases = cases_of(name)
            kept = WORK / f"bfcl-{name}-{hashlib.sha256(json.dumps([inputs, cases]).encode()).hexdigest()[:8]}.jsonl"
            kept.touch()
            for case in cases[len(read_lines(kept)) :]:
                message = ask(f"{url}/v1/chat/completions", case["request"])
                with kept.open("a") as out:
                    print(json.dumps(message), file=out)
            messages = read_lines(kept)
            score("llama-server", name, cases, [calls_in(message) for message in messages])
            lenient = [calls_in(message) or calls_left_as_text(message) for message in messages]
            score("llama-server, with calls read from its text", name, cases, lenient)


if __name__ == "__main__":
    check_model()
    main([retake, llama_server], sys.argv[2:])
