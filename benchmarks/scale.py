"""The engine at usual and ten times usual size: python -m benchmarks.scale [--minio BINARY] [PART...]

The model is scripted and answers at once. Each figure is from a process of its own.
"""

import argparse
import asyncio
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pydoc_data.topics import topics

from holdall import Agent, Workspace
from holdall.messages import assistant
from holdall.testing import call

PROSE = " ".join("".join(topics.values()).split())


def fetch(number: int) -> str:
    """Return about 400 tokens."""
    return PROSE[number * 997 % 300_000 :][:1_800]


class Reader:
    """Calls `fetch` this many times in each conversation. Unlike a ScriptedModel it keeps no requests."""

    name, window = "reader", 200_000

    def __init__(self, steps, tool="fetch"):
        self.steps, self.tool, self.done = steps, tool, {}

    def complete(self, request, on_text=None):
        if not request.use_tools or (done := self.done.get(request.cache_key, 0)) == self.steps:
            return assistant("Read.")
        self.done[request.cache_key] = done + 1
        return assistant(call(self.tool, number=done))


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def steps(place, number):
    run = timed(lambda: Agent(Reader(number), place, tools=[fetch]).run("Read.", "s"))
    resume = min(timed(lambda: Agent(Reader(0), place, tools=[fetch]).run("Go on.", "s")) for _ in range(3))
    return f"{run / number * 1e3:.2f} ms a step; going on in a new agent {resume * 1e3:.0f} ms"


def messages(place, number):
    said = [{"role": ("user", "assistant")[n % 2], "content": fetch(n)[:300]} for n in range(number)]
    session = Workspace(place).session("s")
    extend, export = timed(lambda: session.extend(said)), timed(session.export)
    first, later = (timed(lambda: Agent(Reader(0), place).run("Go on.", "s")) for _ in range(2))
    return f"extend {extend:.2f} s; export {export:.2f} s; first run on it {first:.2f} s, the next {later:.2f} s"


def conversations(place, number):
    agent = Agent(Reader(1), place, tools=[fetch])
    each = timed(lambda: [agent.run("Read.", f"s{n}") for n in range(number)]) / number
    return f"{each * 1e3:.1f} ms for each; listing {timed(agent.workspace.sessions) * 1e3:.0f} ms"


def streamed(place, megabytes):
    def export(number: int):
        """Yield 50 kB at a time."""
        yield from (f"{PROSE[:49_999]}\n" for _ in range(megabytes * 20))

    return f"{timed(lambda: Agent(Reader(1, 'export'), place, tools=[export]).run('Export.')):.2f} s"


def agents(place, number):
    async def together():
        agent = Agent(Reader(50), place, tools=[fetch])
        await asyncio.gather(*(agent.arun("Read.") for _ in range(number)))

    return f"{timed(lambda: asyncio.run(together())) / number / 50 * 1e3:.2f} ms a step, over all"


def commands(place, number):
    """CPU time of each command's process. `run` is one turn, with a scripted provider on loopback."""
    from tests.support.provider import Provider

    Agent(Reader(number), place, tools=[fetch]).run("Read.", "s")

    def seconds(command):
        words = [sys.executable, "-m", "holdall", "-w", place, *command.split()]
        before = children_cpu()
        subprocess.run(words, check=True, capture_output=True, stdin=subprocess.DEVNULL, env=os.environ | provider.env)
        return children_cpu() - before

    names = ["sessions list", "sessions export s", "inspect s", "doctor", "search loop", "search class", "memory add A"]
    turn = f"run Continue. -m openai:test --window {Reader.window}"
    names += [f"{turn} -s new", f"{turn} -s s"]
    with Provider(window=Reader.window) as provider:
        return "; ".join(f"`{command}` {seconds(command):.2f} s" for command in names)


PARTS = {
    "steps": (steps, "steps in one run", 1_000),
    "messages": (messages, "imported messages", 10_000),
    "conversations": (conversations, "conversations of two steps", 1_000),
    "streamed": (streamed, "MB from a streaming tool", 100),
    "agents": (agents, "agents at once, 50 steps each", 20),
    "commands": (commands, "steps, then commands", 1_000),
}


def measure(part, size, url):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = f"{folder}/.cache"
        figures = PARTS[part][0](f"{url}/{os.urandom(4).hex()}" if url else folder, size)
    return f"{figures} | {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"By default all: {', '.join(PARTS)}")
    parser.add_argument("--minio", metavar="BINARY", help="Start this server and use it, in place of a folder.")
    options, bucket = parser.parse_args(), None
    if options.minio:
        from tests.support import s3

        os.environ |= s3.environment(endpoint := s3.minio_endpoint(options.minio))
        bucket = s3.new_bucket(endpoint)
    print("| Job | Time | Peak memory |\n|---|---|---|")
    for part in options.parts or PARTS:
        _, label, usual = PARTS[part]
        for size in (usual, usual * 10):
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                figures = pool.submit(measure, part, size, bucket).result()
            print(f"| {size:,} {label} | {figures} |", flush=True)
