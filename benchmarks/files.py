"""Time read_file and grep on large inputs, beside Deep Agents and, if it is there, ripgrep.

python benchmarks/files.py [--ripgrep PATH] [--megabytes 200]

Each figure is from a process of its own, with the files in the page cache and imports done. Times are processor time,
the best of 7; memory is how far the process's peak rose.
"""

import argparse
import os
import random
import resource
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from pydoc_data.topics import topics
from typing import NamedTuple

LARGE = "/files/large.txt"
MANY = "/files/many"
REPEATS = 7

Run = Callable[[], object]


class Case(NamedTuple):
    name: str
    path: str
    pattern: str | None = None
    """What to search for. Without one, a page is read."""
    offset: int = 0
    is_first_read: bool = False
    suits_deep_agents: bool = True
    """It takes plain text only, and skips files over 10 MB."""


def make_files(root: Path, megabytes: int) -> int:
    """English prose, as files of 100 kB and as one file. Returns the lines in that one."""
    prose = "\n".join(topics.values()).encode("ascii", "ignore").splitlines(keepends=True)
    rng = random.Random(0)
    lines = 0
    (root / "files").mkdir()
    with open(f"{root}{LARGE}", "wb") as large:
        for number in range(megabytes * 10):
            text = b"".join(rng.choices(prose, k=4000))[:99_999] + b"\n"
            if number % 400 == 7:
                text += b"vault code, error table, 2026-01-31\n"
            path = Path(f"{root}{MANY}/{number // 100}/{number}.txt")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text)
            large.write(text)
            lines += text.count(b"\n")
    return lines


def holdall(root: Path, case: Case) -> Run:
    from holdall import Workspace
    from holdall.tools.files import file_tools

    tools = {tool.name: tool.function for tool in file_tools(Workspace(root), None, lambda: 8000)}
    tools["grep"]("warm up", "/memories")
    if case.pattern:
        return lambda: tools["grep"](case.pattern, case.path)
    return lambda: tools["read_file"](case.path, case.offset, 100)


def deep_agents(root: Path, case: Case) -> Run:
    from deepagents.backends import FilesystemBackend

    os.environ["PATH"] = ""  # So that it uses its own search, and not ripgrep.
    backend = FilesystemBackend(root)
    if case.pattern:
        return lambda: backend.grep(case.pattern, case.path).matches
    return lambda: backend.read(case.path, case.offset, 100).file_data


def ripgrep(program: str, root: Path, case: Case) -> Run:
    return lambda: subprocess.check_output([program, "-n", case.pattern, f"{root}{case.path}"])


def processor_time() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(product: Callable[[Path, Case], Run], root: Path, case: Case, with_memory: bool = True) -> str:
    run = product(root, case)
    before = peak_megabytes()
    times = []
    for _ in range(REPEATS):
        if case.is_first_read:
            os.utime(f"{root}{case.path}")  # That makes a new version, about which nothing is known.
        start = processor_time()
        answer = run()
        times.append(processor_time() - start)
        assert answer and answer != "No matches."
    if with_memory:
        return f"{min(times):.4f} s, {peak_megabytes() - before:.0f} MB"
    return f"{min(times):.4f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ripgrep", default=shutil.which("rg"))
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--alone", action="store_true", help="leave out Deep Agents")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh,
    ):
        root = Path(folder)
        late = make_files(root, options.megabytes) - 1000
        cases = [
            Case("late page", LARGE, offset=late, is_first_read=True),
            Case("late page again", LARGE, offset=late),
            Case("grep, rare first letter", MANY, "vault code"),
            Case("grep, common letters", MANY, "error table"),
            Case("grep, regex", MANY, r"\d{4}-\d\d-\d\d", suits_deep_agents=False),
            Case("grep, one file", LARGE, "vault code", suits_deep_agents=False),
        ]
        print("| Measure | Holdall | Deep Agents | ripgrep |\n|---|---|---|---|")
        for case in cases:
            cells = [case.name, fresh.submit(measure, holdall, root, case).result(), "", ""]
            if case.suits_deep_agents and not options.alone:
                cells[2] = fresh.submit(measure, deep_agents, root, case).result()
            if case.pattern and options.ripgrep:
                cells[3] = fresh.submit(measure, partial(ripgrep, options.ripgrep), root, case, False).result()
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
