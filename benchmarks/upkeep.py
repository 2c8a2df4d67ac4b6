"""Time what looks after conversations, on local disk, at a usual size and at ten times that. Times are CPU time.

python benchmarks/upkeep.py
"""

import os
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

from holdall import Workspace, upkeep
from holdall.messages import ToolCall, assistant, result, user

CONVERSATIONS = 200
SKILLS = 500
TURNS = 25


def fill(root: Path, scale: int) -> None:
    """A conversation has 100 messages in 75 kB, and one is `scale` times as long. Each skill has a dead link."""
    ws = Workspace(root)
    for number in range(CONVERSATIONS * scale):
        messages = []
        for turn in range(TURNS * (scale if number == 0 else 1)):
            call = ToolCall(f"call_{turn}", "look_up", f'{{"order": "{number}x{turn}"}}')
            messages.append(user(f"Where is order {number}x{turn}? It was placed by Ana Ferreira."))
            messages.append(assistant(call))
            messages.append(result(call, f"Parcel {turn} left the depot on time.\n" * 60))
            messages.append(assistant("It is on its way. " * 10))
        ws.session(f"day-{number}").extend(messages)
    for number in range(SKILLS * scale):
        folder = root / f"skills-only/skills/skill-{number}"
        folder.mkdir(parents=True)
        (folder / "SKILL.md").write_text(f"---\ndescription: Handle case {number}.\n---\nSteps.\n")
        (folder / "helper").symlink_to("nowhere")


def measure(root: Path, scale: int) -> dict[str, float]:
    ws = Workspace(root)
    skills = Workspace(root / "skills-only")
    tasks: dict[str, Callable[[], object]] = {
        "write them all": lambda: fill(root, scale),
        "list the latest 20": lambda: ws.conversations(20),
        "list all, with titles": ws.conversations,
        "export the long one": lambda: ws.session("day-0").export(),
        "branch the long one": lambda: ws.session("day-0").branch("other"),
        "rename one": lambda: ws.session("other").rename("third"),
        "delete one": lambda: upkeep.delete(ws, "third"),
        "doctor": lambda: list(upkeep.examine(ws)),
        "gc, showing all": lambda: upkeep.find_garbage(ws, timedelta(0)),
        "copy": lambda: upkeep.copy(ws, Workspace(root / "copy")),
        "copy skills with dead links": lambda: upkeep.copy(skills, Workspace(root / "skills-copy")),
        "erase, in one conversation": lambda: ws.erase("order 17x3?"),
        "erase, in all": lambda: ws.erase("Ana Ferreira"),
    }
    seconds = {}
    for name, task in tasks.items():
        start = time.process_time()
        task()
        seconds[name] = time.process_time() - start
    return seconds


def main() -> None:
    columns = []
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["XDG_CACHE_HOME"] = f"{folder}/cache"
            columns.append(measure(Path(folder), scale))
    print(f"| | {CONVERSATIONS:,} conversations | {CONVERSATIONS * 10:,} |\n|---|--:|--:|")
    for name in columns[0]:
        print(f"| {name} | {columns[0][name]:.2f} s | {columns[1][name]:.2f} s |")


if __name__ == "__main__":
    main()
