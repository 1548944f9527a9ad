"""What takes cost, what blame finds, and how long a search is: editing.py [BENCHMARK ...]"""

import json
import random
import statistics
import sys
from collections import Counter
from functools import partial

import harness
from harness import TINY, Record, home, output, prose, report, run, say, seconds, start

TASKS = [
    "Write a short story about a lighthouse keeper.",
    "Explain how tides work.",
    "Write a Python function that merges two sorted lists, and explain it.",
    "Draft an email that asks a landlord to mend a heater.",
    "Suggest a weekend in Lisbon.",
]
SEEDS = (1, 101, 201)
SMALL_TALK = [
    "Name a fruit.",
    "What is the capital of Italy?",
    "How many legs does a spider have?",
    "Give me a tip for sleeping well.",
    "I went for a long walk today.",
    "Which planet is the largest?",
    "My neighbour plays the trumpet.",
    "What rhymes with moon?",
]
# A statement, the question that it answers, and what may stand in it.
FACTS = [
    ("My cat is called {}.", "What is my cat called?", ["Mochi", "Pixel", "Biscuit", "Juniper"]),
    ("I live in {}.", "Where do I live?", ["Tartu", "Porto", "Nagoya", "Halifax"]),
    ("My locker number is {}.", "What is my locker number?", ["482", "917", "305", "764"]),
    ("I work as a {}.", "What is my job?", ["beekeeper", "welder", "translator", "florist"]),
    ("My favourite colour is {}.", "What is my favourite colour?", ["teal", "crimson", "ochre", "violet"]),
]
# What comes before the statement and before the question. A small model recalls a fact more often when it is told to.
WORDINGS = {"in passing": ("", ""), "pointed out": ("Remember this: ", "I told you earlier. ")}


def time_takes(seed: int, flags: list[str]) -> list[Record]:
    """For each task, `/takes 4` between two of `/retry`."""
    rounds = []
    with home() as where, start(where, "chat", "--seed", seed, "--max-tokens", 96, *flags) as chat:
        for task in TASKS:
            say(chat, "/clear")
            say(chat, task)
            before, four, after = say(chat, "/retry"), say(chat, "/takes 4"), say(chat, "/retry")
            one_s = statistics.mean([before["seconds"], after["seconds"]])
            one_tokens = statistics.mean(len(reply["token_ids"]) for reply in (before, after))
            longest = max(len(take["token_ids"]) for take in four["takes"][-4:])
            ratio = four["seconds"] / one_s
            rounds.append({"one_s": one_s, "ratio": ratio, "ratio_by_length": ratio * one_tokens / longest})
    return rounds


def takes() -> None:
    """The seconds of `/takes 4` over those of `/retry`, on the default model, with replies of up to 96 tokens."""
    for name, flags in (("with drafts", []), ("--no-draft", ["--no-draft"])):
        rounds = [one for seed in SEEDS for one in time_takes(seed, flags)]
        medians = {key: statistics.median(one[key] for one in rounds) for key in rounds[0]}
        report(f"four takes over one reply, {name}", **medians, ratios=[one["ratio"] for one in rounds])


def blame_chats(seed: int, before_statement: str, before_question: str) -> Record:
    """Twenty chats of six turns and a question that one of them answers, with the model's reply and with the right one."""
    rng = random.Random(seed)
    flags = ["-m", "smollm2-360m", "--temperature", 0, "--max-tokens", 32, "--system", "Answer in one short sentence."]
    counts: Counter[str] = Counter()
    times = []
    with home() as where, start(where, "chat", *flags) as chat:
        for statement, question, values in FACTS:
            for value in values:
                lines = rng.sample(SMALL_TALK, 5)
                place = rng.randrange(len(lines) + 1)
                lines.insert(place, before_statement + statement.format(value))
                say(chat, "/clear")
                reply = [say(chat, line) for line in [*lines, before_question + question]][-1]
                own = say(chat, "/blame")
                is_found = own["turns"][0]["turn"] == place + 1
                has_fact = value.lower() in reply["text"].lower()
                counts.update(own_found=int(is_found), own_with_fact=int(has_fact), both=int(is_found and has_fact))
                times.append(own["seconds"])
                right = statement.format(value).replace("My", "Your").replace("I ", "You ")
                say(chat, f"/edit-reply {len(lines) + 1} {right}")
                counts.update(right_found=int(say(chat, "/blame")["turns"][0]["turn"] == place + 1))
    return {"chats": len(times), **counts, "median_s": statistics.median(times)}


def blame() -> None:
    """How often the turn with a planted fact ranks first."""
    for name, wording in WORDINGS.items():
        for seed in SEEDS:
            report(f"a fact {name}", seed=seed, **blame_chats(seed, *wording))


def search() -> None:
    """2,000 chats of ten turns, with 200 characters in a question and 1,000 in a reply, and each reply's record."""
    rng = random.Random(1)
    text = prose()

    def piece(length: int) -> str:
        return text[(begin := rng.randrange(len(text) - length)) : begin + length]

    with home() as where:
        run(where, "chat", "-s", "seed", "-m", TINY, "--max-tokens", 1, feed="hello\n" * 10)
        (archive,) = run(where, "sessions", "export", "seed", "--format", "retake")
        lines = []
        for number in range(2000):
            for turn in archive["turns"]:
                turn["question"], turn["answer"][0]["content"] = piece(200), piece(1000)
                turn["origin"]["token_ids"] = [rng.randrange(49152) for _ in range(230)]
            archive["turns"][3]["question"] += " a Xylophone" if number % 500 == 0 else ""
            lines.append(json.dumps(archive | {"name": f"chat {number}"}))
        import_s = seconds(partial(run, where, "sessions", "import", "-", feed="\n".join(lines)))
        megabytes = (where / "chats.sqlite").stat().st_size / 1e6
        for word in ("xylophone", "the"):
            # Parsing many thousand lines here would add a third to the time.
            searching = partial(output, where, "sessions", "search", word)
            median_s = statistics.median(seconds(searching) for _ in range(7))
            report(f"searching for {word}", hits=len(searching().splitlines()), seconds=median_s)
        report("importing them", seconds=import_s, store_mb=megabytes)


if __name__ == "__main__":
    harness.main([takes, blame, search], sys.argv[1:])
