"""Holdall's overhead beside Deep Agents', both with default settings: python -m benchmarks.compare [PART...]

Each product is installed in an environment of its own, and talks to a scripted model behind the tests' strict loopback
server. This measures the machinery, not any model. recorded.py compares what they cost, on runs of real agents.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics
from statistics import mean, median

from holdall.testing import call
from tests.support.provider import Provider, count

ROOT = Path(__file__).parent.parent
WINDOW = 200_000
DOCUMENT_TOKENS = 400
PROSE = [paragraph for topic in topics.values() for paragraph in topic.split("\n\n") if len(paragraph) > 200]


def documents(number, seed):
    """Prose from Python's own manual."""
    rng = random.Random(seed)
    for index in range(number):
        lines = [f"Document {index}"]
        size = 0
        while size < DOCUMENT_TOKENS:
            lines.append(" ".join(rng.choice(PROSE).split()))
            size += count(lines[-1]) + 1
        yield "\n".join(lines)


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


class Reader:
    """A model that opens each document in turn."""

    def __init__(self, total):
        self.unopened = list(reversed(range(total)))

    def __call__(self, seen):
        if seen.is_summary:
            return "The documents are being read in order, and nothing stands out so far. " * 25
        if self.unopened:
            return call("open_document", number=self.unopened.pop())
        return "All read."


class TimingProvider(Provider):
    """Times the product from each reply to its next request."""

    def __init__(self, script):
        super().__init__(script, window=WINDOW)
        self.sizes = []
        self.gaps = []
        self._since = time.perf_counter()

    def _next(self, seen):
        reply = super()._next(seen)
        self.sizes.append(seen.tokens)
        self.requests.clear()  # Thousands of them would fill the memory.
        return reply

    def _answer(self, *request):
        self.gaps.append(time.perf_counter() - self._since)
        answer = super()._answer(*request)
        self._since = time.perf_counter()
        return answer


@dataclass(frozen=True)
class Job:
    start: float
    """Seconds from the start of the process to its first request."""
    steps: list[float]
    """Seconds from each reply to the next request."""
    first_request: int
    stored: float
    """Bytes stored for one byte of results."""


@dataclass(frozen=True)
class Product:
    name: str
    environment: Path

    @property
    def python(self):
        return self.environment / "bin/python"

    def install(self, package, needed_to_run=()):
        """Return the number of packages and the megabytes of the base install."""
        subprocess.run(["uv", "venv", "-q", "-p", sys.executable, self.environment], check=True)
        install = ["uv", "pip", "install", "-q", "-p", self.python]
        subprocess.run([*install, "--no-config", package], check=True)
        library = self.environment / "lib"
        packages = len(list(library.glob("*/*/*.dist-info")))
        megabytes = size_of(library) / 1e6
        subprocess.run([*install, "--compile-bytecode", package, *needed_to_run], check=True)
        return packages, megabytes

    def run(self, texts):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            for inner in ("documents", "state/workspace/skills", "state/workspace/memories"):
                (folder / inner).mkdir(parents=True)
            (folder / "state/workspace/memories/AGENTS.md").write_text("- Use bullet points.\n")
            for number, text in enumerate(texts):
                (folder / f"documents/{number}").write_text(text)

            reader = Reader(len(texts))
            with TimingProvider(reader) as provider:
                command = [self.python, ROOT / "benchmarks/compare_run.py", self.name, folder, str(WINDOW)]
                subprocess.run(command, env=os.environ | provider.env | {"LANGSMITH_TRACING": "false"}, check=True)
            assert not reader.unopened, f"{self.name} did not finish."
            stored = size_of(folder / "state") / size_of(folder / "documents")
        return Job(provider.gaps[0], provider.gaps[1:], provider.sizes[0], stored)


def show(measure, ours, theirs, unit, digits=0):
    print(f"| {measure} | {ours:,.{digits}f}{unit} | {theirs:,.{digits}f}{unit} | {theirs / ours:.2f}x |", flush=True)


def in_turn(holdall, peer, texts, times):
    """The jobs of each. They alternate, so that a busy spell of the machine slows both."""
    ours = []
    theirs = []
    for _ in range(times):
        ours.append(holdall.run(texts))
        theirs.append(peer.run(texts))
    return ours, theirs


def steady(holdall, peer, seed):
    def milliseconds(jobs):
        return median(mean(job.steps) for job in jobs) * 1e3

    ours, theirs = in_turn(holdall, peer, list(documents(1_000, seed)), times=3)
    show("Time per step, mean of 1,000, median of 3 runs", milliseconds(ours), milliseconds(theirs), " ms", 1)
    show("First request", ours[0].first_request, theirs[0].first_request, " tokens")
    show("Bytes stored over bytes of results", ours[0].stored, theirs[0].stored, "", 2)


def start(holdall, peer, seed):
    def seconds(jobs):
        return median(job.start for job in jobs)

    ours, theirs = in_turn(holdall, peer, ["Hello"], times=7)
    show("Process start to first request, median of 7", seconds(ours), seconds(theirs), " s", 2)


def flat(holdall, peer, seed):
    steps = holdall.run(list(documents(10_000, seed))).steps
    for label, part in (("1 to 1,000", steps[:1_000]), ("9,001 to 10,000", steps[-1_000:])):
        print(f"| Time per step, steps {label} of one run | {mean(part) * 1e3:.1f} ms | | |")


PARTS = {"steady": steady, "start": start, "flat": flat}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"By default all: {', '.join(PARTS)}")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    parts = [PARTS[name] for name in options.parts or PARTS]
    with tempfile.TemporaryDirectory() as folder:
        holdall = Product("holdall", Path(folder, "holdall"))
        peer = Product("deepagents", Path(folder, "deepagents"))
        our_packages, our_megabytes = holdall.install(ROOT)
        packages, megabytes = peer.install("deepagents==0.7.32", ["langchain-openai", "langgraph-checkpoint-sqlite"])

        print("| Measure | Holdall | Deep Agents | Ratio |\n|---|---|---|---|")
        show("Base install, packages", our_packages, packages, "")
        show("Base install", our_megabytes, megabytes, " MB")
        for part in parts:
            part(holdall, peer, options.seed)


if __name__ == "__main__":
    main()
