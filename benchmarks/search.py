"""Search quality and speed.

    python benchmarks/search.py locomo FILE [--semantic] [--keep FOLDER]
    python benchmarks/search.py beam FILE [--semantic] [--keep FOLDER]
    python benchmarks/search.py xquad FILE... [--semantic] [--keep FOLDER]
    python benchmarks/search.py scale LOCOMO_FILE [--megabytes 100] [--conversations 100] [--skills 0]

LoCoMo (Maharana et al. 2024, CC BY-NC 4.0) is published at github.com/snap-research/locomo, and XQuAD (Artetxe et al.
2020, CC BY-SA 4.0) at github.com/google-deepmind/xquad.
BEAM is published at github.com/mohammadtavakoli78/BEAM. Give it as a JSON list, which may be gzipped, of chats with
`messages` and `questions`, whose `evidence` is the numbers of messages.
The ranking's weights were chosen on the first, third and fifth conversation of LoCoMo and every other one of BEAM.
`--keep` reuses workspaces and indexes, so embeds only once.
"""

import argparse
import gzip
import json
import os
import random
import re
import resource
import sqlite3
import statistics
import tempfile
import time
from datetime import datetime
from pathlib import Path

from holdall import Workspace


def stored(folder, messages, semantic):
    ws = Workspace(folder, semantic=semantic)
    if not ws.sessions():
        ws.session("chat").extend(messages)
    return ws


def turns(sample):
    """Each turn's id, and the turn as a message."""
    talk = sample["conversation"]
    for key in filter(re.compile(r"session_\d+").fullmatch, talk):
        when = datetime.strptime(talk[f"{key}_date_time"], "%I:%M %p on %d %B, %Y").isoformat()
        for turn in talk[key]:
            role = "user" if turn["speaker"] == talk["speaker_a"] else "assistant"
            yield turn["dia_id"], {"role": role, "name": turn["speaker"], "timestamp": when, "content": turn["text"]}


def report_shares(title, by_conversation):
    """Each question is a list that says which of its evidence was found."""
    print(title)
    for label, part in (
        ("tuned on", by_conversation[::2]),
        ("others", by_conversation[1::2]),
        ("all", by_conversation),
    ):
        questions = [found for conversation in part for found in conversation]
        each = statistics.mean(map(statistics.mean, questions))
        pooled = sum(map(sum, questions)) / sum(map(len, questions))
        print(f"  {label:8} {len(questions):4} questions: {each:.3f} per question, {pooled:.3f} of all evidence")


def locomo(args, folder):
    results = []
    for sample in json.loads(args.files[0].read_text()):
        messages = dict(turns(sample))
        ws = stored(folder / sample["sample_id"], messages.values(), args.semantic)
        results.append([])
        for question in sample["qa"]:
            evidence = [messages[turn]["content"].strip() for turn in question["evidence"] if turn in messages]
            if question["category"] <= 4 and evidence:
                shown = "\n".join(hit.text for hit in ws.search(question["question"], 200))[:8000]
                results[-1].append([text in shown for text in evidence])
    report_shares("Evidence in the first 8,000 characters", results)


def plain_bm25(messages):
    """SQLite's own BM25 over pieces of 1,200 characters. It returns the ten best pieces for a question."""
    db = sqlite3.connect(":memory:")
    db.execute("CREATE VIRTUAL TABLE pieces USING fts5 (text)")
    for text in (message["content"] for message in messages):
        db.executemany("INSERT INTO pieces VALUES (?)", ([text[at : at + 1200]] for at in range(0, len(text), 1200)))

    def search(question):
        words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", question))
        return [text for (text,) in db.execute("SELECT text FROM pieces(?) ORDER BY rank LIMIT 10", [words])]

    return search


def beam(args, folder):
    data = args.files[0].read_bytes()
    chats = json.loads(gzip.decompress(data) if args.files[0].suffix == ".gz" else data)
    ours = [[] for _ in chats]
    plain = [[] for _ in chats]
    for number, chat in enumerate(chats):
        ws = stored(folder / f"beam-{number}", chat["messages"], args.semantic)
        baseline = plain_bm25(chat["messages"])
        for question in chat["questions"]:
            evidence = [chat["messages"][place]["content"] for place in question["evidence"]]
            hits = [hit.text for hit in ws.search(question["question"], 10)]
            for results, texts in ((ours, hits), (plain, baseline(question["question"]))):
                results[number].append([any(text in message for text in texts) for message in evidence])
    report_shares("Evidence messages in ten hits", ours)
    report_shares("The same with plain BM25", plain)


def xquad(args, folder):
    for file in args.files:
        paragraphs = [p for article in json.loads(file.read_text())["data"] for p in article["paragraphs"]]
        messages = []
        for number, paragraph in enumerate(paragraphs):
            call = {"id": f"c{number}", "type": "function", "function": {"name": "fetch", "arguments": "{}"}}
            messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": paragraph["context"]})
        ws = stored(folder / file.stem, messages, args.semantic)
        found = [
            any(
                qa["answers"][0]["text"] in hit.text and hit.text in p["context"]
                for hit in ws.search(qa["question"], 5)
            )
            for p in paragraphs
            for qa in p["qas"]
        ]
        print(f"{file.name}: {len(found)} questions. Answer in the top 5: {statistics.mean(found):.3f}")


def scale(args, folder):
    """History made of LoCoMo's turns in random order, each with a unique number. No word but those is rare."""
    samples, rng = json.loads(args.files[0].read_text()), random.Random(0)
    said = [message for sample in samples for _, message in turns(sample)]
    questions = rng.sample([qa["question"] for sample in samples for qa in sample["qa"]], 60)
    ws = Workspace(folder / "scale")
    if not ws.sessions():
        for number in range(args.conversations):
            messages, size = [], 0
            while size < args.megabytes * 1e6 / args.conversations:
                message = rng.choice(said)
                messages.append(message | {"content": f"{message['content']} ref-{rng.getrandbits(32):x}"})
                size += len(messages[-1]["content"]) + 175  # what a record adds
            ws.session(f"c{number}").extend(messages)
        for number in range(args.skills):
            (skill := folder / f"scale/skills/skill-{number}").mkdir(parents=True)
            about, *steps = (message["content"] for message in rng.sample(said, 12))
            text = f"---\nname: skill-{number}\ndescription: {json.dumps(about)}\n---\n" + "\n".join(steps)
            (skill / "SKILL.md").write_text(text)
        time.sleep(2)  # a folder that has only just changed is listed on every query

    def timed(query, **filters):
        wall, cpu = time.perf_counter(), time.process_time()
        assert ws.search(query, **filters) or filters
        return (time.perf_counter() - wall) * 1000, (time.process_time() - cpu) * 1000

    def report(title, times):
        wall, cpu = map(statistics.median, zip(*times, strict=True))
        print(f"{title}: {wall:,.0f} ms ({cpu:,.0f} ms of CPU)")

    size = sum(info.size for info in ws.files.walk("/conversation_history"))
    print(f"{size / 1e6:.0f} MB in {len(ws.sessions()):,} conversations, {len(ws.skills.list()):,} skills")
    report("First query", [timed("painting")])
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")
    print(f"Index: {sum(file.stat().st_size for file in folder.glob('cache/holdall/search/*')) / 1e6:.0f} MB")
    report("Warm query, median", map(timed, questions))
    for filters in ({"session": "c1"}, {"since": "2023-08"}, {"kind": "skills"}):
        report(f"With {filters}", (timed(question, **filters) for question in questions[:20]))
    added = []
    for _ in range(5):
        ws.session("c0").extend([{"role": "user", "content": (word := f"new{time.time_ns()}")}])
        added.append(timed(word))
    report("Finding a new message", added)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=["locomo", "beam", "xquad", "scale"])
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--semantic", action="store_true")
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--megabytes", type=int, default=100)
    parser.add_argument("--conversations", type=int, default=100)
    parser.add_argument("--skills", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (args.keep or Path(scratch)).resolve()
        os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
        {"locomo": locomo, "beam": beam, "xquad": xquad, "scale": scale}[args.benchmark](args, folder)
