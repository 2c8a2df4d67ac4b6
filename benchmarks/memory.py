"""Time the memory prompt and edits on local disk, at a usual size and at ten and a hundred times that.

python benchmarks/memory.py
"""

import tempfile
import time
import timeit
from pathlib import Path

from holdall import Workspace


def best(function, number: int) -> float:
    return min(timeit.repeat(function, number=number, repeat=5)) / number


def measure(root: Path, facts: int) -> str:
    (root / "memories").mkdir()
    lines = (
        f"\n## Topic {n}\n\n" * (n % 10 == 0) + f"- Fact {n} is about this long, more or less.\n" for n in range(facts)
    )
    (root / "memories/AGENTS.md").write_text("".join(lines))
    for number in range(5):
        (root / f"memories/note-{number}.md").write_text("# A note\n")
    memory = Workspace(root).memory

    def edit() -> None:
        memory.add(f"It is now {time.time_ns()}.", "Topic 0")

    added, both = best(edit, 1), best(lambda: (edit(), memory.prompt(8000)), 1)
    time.sleep(0.1)
    unchanged = best(lambda: memory.prompt(8000), 500)
    return f"{facts:>6,} {unchanged * 1e6:>10.0f} µs {added * 1e3:>7.1f} ms {both * 1e3:>12.1f} ms"


if __name__ == "__main__":
    print(" facts     unchanged        add  add and prompt")
    for facts in (100, 1_000, 10_000):
        with tempfile.TemporaryDirectory() as folder:
            print(measure(Path(folder), facts))
