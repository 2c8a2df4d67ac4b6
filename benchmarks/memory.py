"""CPU time of memory's work on local disk, at a usual size and at ten and a hundred times that.

python benchmarks/memory.py
"""

import itertools
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from holdall import Workspace
from holdall.tools.remember import remember_tool

RANDOM = random.Random(0)
WORDS = ["".join(RANDOM.choices("abcdefghijklmnopqrstuvwxyz", k=RANDOM.randint(3, 9))) for _ in range(5_000)]
FREQUENCIES = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def sentence(length: int) -> str:
    """Made-up words, with the frequencies of real ones."""
    return " ".join(RANDOM.choices(WORDS, cum_weights=FREQUENCIES, k=length)).capitalize() + "."


def milliseconds(function: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return statistics.median(times) * 1e3


def measure(root: Path, facts: int) -> list[float]:
    lines = []
    for number in range(facts):
        if number % 50 == 0:
            lines.append(f"\n## Topic {number}\n")
        lines.append(f"- {sentence(12)} <!-- 2026-03-{number % 28 + 1:02}, in chat-{number // 5}#3 -->")
    (root / "memories").mkdir()
    (root / "memories/AGENTS.md").write_text("\n".join(lines) + "\n")
    ws = Workspace(root)
    remember = remember_tool(ws, "today").function

    def turn() -> None:
        section = ws.memory.prompt(8_000).text
        ws.memory.recall(sentence(30), 3_000, [section])

    first = milliseconds(turn, 1)
    time.sleep(0.1)  # a file that was just written is looked at again
    return [
        first,
        milliseconds(lambda: ws.memory.prompt(8_000), 500),
        milliseconds(turn, 50),
        milliseconds(lambda: ws.memory.add(sentence(12)), 5),
        milliseconds(lambda: (remember(fact=sentence(12)), turn()), 5),
    ]


if __name__ == "__main__":
    print("| Facts | First turn | Step | Warm turn | `add` | `remember`, then a turn |")
    for facts in (100, 1_000, 10_000):
        with tempfile.TemporaryDirectory() as folder:
            cells = " | ".join(f"{taken:,.2f} ms" for taken in measure(Path(folder), facts))
        print(f"| {facts:,} | {cells} |")
