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
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from pydoc_data.topics import topics

PATTERNS = {"rare first letter": "vault code", "common letters": "error table", "regex": r"\d{4}-\d\d-\d\d"}


def make_files(root: Path, megabytes: int) -> int:
    """English prose, as files of 100 kB and as one file. Returns the lines in that one."""
    prose, rng, lines = "\n".join(topics.values()).encode("ascii", "ignore").splitlines(True), random.Random(0), 0
    (root / "files").mkdir()
    with open(root / "files/large.txt", "wb") as large:
        for number in range(megabytes * 10):
            text = b"".join(rng.choices(prose, k=4000))[:99_999] + b"\n"
            text += b"vault code, error table, 2026-01-31\n" * (number % 400 == 7)
            path = root / f"files/many/{number // 100}/{number}.txt"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text)
            large.write(text)
            lines += text.count(b"\n")
    return lines


def holdall(root: Path, job: str, path: str, argument):
    from holdall import Workspace
    from holdall.tools.files import file_tools

    tools = {tool.name: tool.function for tool in file_tools(Workspace(root), None, lambda: 8000)}
    if job == "grep":
        return lambda: tools["grep"](argument, path)
    return lambda: tools["read_file"](path, argument, 100)


def deep_agents(root: Path, job: str, path: str, argument):
    from deepagents.backends import FilesystemBackend

    os.environ["PATH"] = ""  # its own search, not ripgrep's
    backend = FilesystemBackend(root)
    if job == "grep":
        return lambda: backend.grep(argument, path).matches
    return lambda: backend.read(path, argument, 100).file_data


def ripgrep(root: Path, program: str, path: str, pattern: str):
    return lambda: subprocess.run([program, "-n", pattern, f"{root}{path}"], capture_output=True, check=True).stdout


def processor_time() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def measure(product, root: Path, job: str, path: str, argument) -> str:
    run, times = product(root, job, path, argument), []
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for _ in range(7):
        if job == "read":
            os.utime(f"{root}{path}")  # a new version, so that nothing is known about it
        start = processor_time()
        answer = run()
        times.append(processor_time() - start)
        assert answer and answer != "No matches."
    memory = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    return f"{min(times):.4f} s" + f", {memory:.0f} MB" * (product is not ripgrep)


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
        root, large = Path(folder), "/files/large.txt"
        late = make_files(root, options.megabytes) - 1000
        peer = not options.alone
        rows = [("late page", "read", large, late, peer), ("late page again", "reread", large, late, peer)]
        # Deep Agents takes plain text only, and skips files over 10 MB.
        rows += [(f"grep, {n}", "grep", "/files/many", p, peer and n != "regex") for n, p in PATTERNS.items()]
        rows += [("grep, one file", "grep", large, "vault code", False)]
        print("| Measure | Holdall | Deep Agents | ripgrep |\n|---|---|---|---|")
        for name, job, path, argument, compare in rows:
            runs = [(holdall, job), compare and (deep_agents, job)]
            runs.append(job == "grep" and options.ripgrep and (ripgrep, options.ripgrep))
            cells = [fresh.submit(measure, r[0], root, r[1], path, argument).result() if r else "" for r in runs]
            print("| " + " | ".join([name, *cells]) + " |", flush=True)


if __name__ == "__main__":
    main()
