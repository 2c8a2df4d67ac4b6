"""Holdall beside Deep Agents, both with default settings: uv run python -m benchmarks.compare [--seed N] [PART...]

Each product is installed in an environment of its own, and talks to a scripted model behind the tests' strict loopback
server. This measures the machinery, not any model. docs/benchmarks.md has the method.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from pydoc_data.topics import topics
from statistics import mean, median

from holdall.testing import call
from tests.support.provider import Provider, count

ROOT = Path(__file__).parent.parent
PACKAGES = {"holdall": [ROOT], "deepagents": ["deepagents==0.7.32"]}
TO_RUN_THE_PEER = ["langchain-openai", "langgraph-checkpoint-sqlite"]
CACHED, UNCACHED, OUTPUT = 0.1, 1.25, 5  # prices, with a plain input token as 1
PROSE = [paragraph for topic in topics.values() for paragraph in topic.split("\n\n") if len(paragraph) > 200]


def documents(rng, number, typical, spread=0.0, tables=0.0):
    """Prose and tables of log-normal sizes in tokens. Each has a label in its middle."""
    for index in range(number):
        size, lines, table = min(typical * rng.lognormvariate(0, spread), 40_000), [], rng.random() < tables
        while size > 0:
            row = f"{rng.getrandbits(40):010x},{rng.randrange(10**4)},{rng.uniform(0, 9999):.2f}"
            lines.append(row if table else " ".join(rng.choice(PROSE).split()))
            size -= count(lines[-1]) + 1
        lines.insert(len(lines) // 2, f"<label {index}>")
        yield "\n".join(lines)


@dataclass
class Reader:
    """Opens each document in turn. Now and then it wants an earlier one, and opens it again if it is out of view."""

    total: int
    look_back: float
    rng: random.Random
    opened: int = 0
    decided: int = 0
    in_view: list[bool] = field(default_factory=list)

    def __call__(self, seen):
        if seen.is_summary:
            return "The documents are being read in order, and nothing stands out so far. " * 25
        if self.decided < self.opened:
            self.decided = self.opened
            if self.rng.random() < self.look_back:
                wanted = self.opened - int(self.opened ** self.rng.random())  # log-uniform: mostly a recent one
                self.in_view.append(seen.shows(f"<label {wanted}>"))
                if not self.in_view[-1]:
                    return call("open_document", number=wanted)
        self.opened += 1
        return call("open_document", number=self.opened - 1) if self.opened <= self.total else "All read."


class Meter(Provider):
    """Bills each request, and times the product from each reply to the next request."""

    def __init__(self, script, window):
        super().__init__(script, window=window)
        self.billed, self.sizes, self.gaps, self._since = 0.0, [], [], time.perf_counter()

    def _next(self, seen):
        reply = super()._next(seen)
        self.billed += seen.cached * CACHED + (seen.tokens - seen.cached) * UNCACHED + reply.tokens * OUTPUT
        self.sizes.append(seen.tokens)
        self.requests.clear()
        return reply

    def _answer(self, *request):
        self.gaps.append(time.perf_counter() - self._since)
        answer = super()._answer(*request)
        self._since = time.perf_counter()
        return answer


def run(product, texts, window, seed, look_back=0.0, told=None):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for inner in ("documents", "state/workspace/skills", "state/workspace/memories"):
            (folder / inner).mkdir(parents=True)
        (folder / "state/workspace/memories/AGENTS.md").write_text("- Use bullet points.\n")
        for number, text in enumerate(texts):
            (folder / f"documents/{number}").write_text(text)
        reader = Reader(len(texts), look_back, random.Random(seed))
        with Meter(reader, window) as meter:
            command = [python(product), ROOT / "benchmarks/compare_run.py", product, folder, str(told or window)]
            subprocess.run(command, env=os.environ | meter.env | {"LANGSMITH_TRACING": "false"}, check=True)
        assert reader.opened > len(texts), f"{product} did not finish"
        meter.stored, meter.in_view = size_of(folder / "state") / size_of(folder / "documents"), reader.in_view
    return meter


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def python(product):
    return Path(environments, product, "bin/python")


def pip(product, *arguments):
    done = subprocess.run(["uv", "pip", *arguments, "-q", "-p", python(product)], check=True, stdout=subprocess.PIPE)
    return done.stdout.decode()


def show(measure, ours, theirs, unit, digits=0):
    print(f"| {measure} | {ours:,.{digits}f}{unit} | {theirs:,.{digits}f}{unit} | {theirs / ours:.2f}x |", flush=True)


def install():
    sizes = []
    for product, packages in PACKAGES.items():
        subprocess.run(["uv", "venv", "-q", "-p", sys.executable, Path(environments, product)], check=True)
        pip(product, "install", "--no-config", *packages)
        library = Path(environments, product, "lib")
        sizes.append((len(list(library.glob("*/*/*.dist-info"))), size_of(library) / 1e6))
        pip(product, "install", "--compile-bytecode", *packages, *TO_RUN_THE_PEER * (product != "holdall"))
    show("Base install, packages", sizes[0][0], sizes[1][0], "")
    show("Base install", sizes[0][1], sizes[1][1], " MB")


def cost(seed, window, steps):
    texts = list(documents(random.Random(seed), steps, typical=750, spread=1.3, tables=0.25))
    ours, theirs = (run(product, texts, window, seed, look_back=0.2) for product in PACKAGES)
    rows = {f"{window:,} window": theirs}
    if window == 200_000:  # Deep Agents' peak is set by telling it of a smaller window
        told = (int(max(ours.sizes) * factor) for factor in (0.86, 0.93, 1.0, 1.07, 1.14))
        tries = [run("deepagents", texts, window, seed, look_back=0.2, told=size) for size in told]
        rows["same peak"] = min(tries, key=lambda peer: abs(max(peer.sizes) - max(ours.sizes)))
    for label, peer in rows.items():
        show(f"Billed tokens, {steps} documents, {label}", ours.billed / 1e6, peer.billed / 1e6, " M", 2)
        print(f"| - largest request | {max(ours.sizes):,} | {max(peer.sizes):,} | |")
        print(f"| - look-backs in view | {mean(ours.in_view):.2f} | {mean(peer.in_view):.2f} | |")
        print(f"| - requests refused | {len(ours.refused)} | {len(peer.refused)} | |")


def steady(seed):
    texts = list(documents(random.Random(seed), 1_000, typical=400))
    pairs = [[run(product, texts, 200_000, seed) for product in PACKAGES] for _ in range(3)]
    times = (median(mean(meter.gaps[1:]) for meter in runs) * 1e3 for runs in zip(*pairs, strict=True))
    show("Time per step, mean of 1,000, median of 3 runs", *times, " ms", 1)
    ours, theirs = pairs[0]
    show("Fixed prompt", ours.sizes[0], theirs.sizes[0], " tokens")
    show("Bytes stored over bytes of results", ours.stored, theirs.stored, "", 2)


def start(seed):
    starts = [[run(product, ["Hello"], 200_000, seed).gaps[0] for product in PACKAGES] for _ in range(7)]
    show("Process start to first request, median of 7", *map(median, zip(*starts, strict=True)), " s", 2)


def flat(seed):
    gaps = run("holdall", list(documents(random.Random(seed), 10_000, typical=400)), 200_000, seed).gaps
    for label, part in (("1 to 1,000", gaps[1:1_000]), ("9,001 to 10,000", gaps[-1_000:])):
        print(f"| Time per step, steps {label} of one run | {mean(part) * 1e3:.1f} ms | | |")


PARTS = {
    "cost-200k": lambda seed: cost(seed, 200_000, 300),
    "cost-1m": lambda seed: cost(seed, 1_000_000, 600),
    "steady": steady,
    "start": start,
    "flat": flat,
    "files": lambda _: subprocess.run([sys.executable, Path(__file__).with_name("files.py")], check=True),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"By default all: {', '.join(PARTS)}")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as environments:
        print("| Measure | Holdall | Deep Agents | Ratio |\n|---|---|---|---|")
        install()
        for part in options.parts or PARTS:
            PARTS[part](options.seed)
