"""Time `holdall sessions sync` and the start hook, as commands, in a scratch HOME.

python benchmarks/clients.py LOGS [MEGABYTES]

LOGS is a folder with real Claude Code logs, such as those published in handgemacht-ai/claude-code-log. They are copied,
with new ids, until there are MEGABYTES of them (1,000 by default).
"""

import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import time
from itertools import count
from pathlib import Path

HOLDALL = Path(sysconfig.get_path("scripts"), "holdall")
UUID_START = re.compile(rb"[0-9a-f]{8}(?=-[0-9a-f]{4}-[0-9a-f]{4}-)")


def run(home: Path, *words: str) -> tuple[float, float, float]:
    """Seconds, seconds of CPU, and the most memory in MB."""
    start = time.perf_counter()
    command = [HOLDALL, *words, "-w", home / "ws"]
    process = subprocess.Popen(
        command, env={"HOME": str(home)}, cwd=home, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def show(label: str, figures: tuple[float, float, float]) -> None:
    print("{}: {:.2f} s, {:.2f} s of CPU, {:.0f} MB".format(label, *figures))


def copy_of(log: bytes, number: int) -> bytes:
    return UUID_START.sub(lambda found: b"%08x" % (int(found[0], 16) ^ number), log)


def write_logs(home: Path, logs: list[bytes], size: float, in_one: bool = False) -> list[Path]:
    folder = home / ".claude/projects/project"
    folder.mkdir(parents=True)
    written = 0
    for number in count():
        with (folder / f"{0 if in_one else number}.jsonl").open("ab") as file:
            written += file.write(copy_of(logs[number % len(logs)], number))
        if written >= size:
            break
    return sorted(folder.iterdir())


def main(source: Path, megabytes: int) -> None:
    logs = [path.read_bytes() for path in sorted(source.rglob("*.jsonl")) if not path.name.startswith("agent-")]
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        files = write_logs(home, logs, megabytes * 1e6)
        show(f"First sync of {megabytes:,} MB in {len(files):,} logs", run(home, "sessions", "sync"))
        show(f"{len(files):,} unchanged logs", min(run(home, "sessions", "sync") for _ in range(3)))
    for size in (megabytes // 50, megabytes // 5):
        with tempfile.TemporaryDirectory() as scratch:
            home = Path(scratch)
            (file,) = write_logs(home, logs, size * 1e6, in_one=True)
            show(f"One log of {size:,} MB", run(home, "sessions", "sync"))
            with file.open("ab") as growing:
                growing.write(copy_of(logs[0], 1 << 30))
            show("  after it has grown a little", run(home, "sessions", "sync"))
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            home = Path(scratch)
            for number in range(30 * scale):
                folder = home / f"ws/skills/skill-{number}"
                folder.mkdir(parents=True)
                (folder / "SKILL.md").write_text(
                    f"---\nname: skill-{number}\ndescription: Case {number}.\n---\nSteps.\n"
                )
            (home / "ws/memories").mkdir()
            (home / "ws/memories/AGENTS.md").write_text(
                "".join(f"- Fact {n} is this long.\n" for n in range(100 * scale))
            )
            run(home, "connect", "claude", "--yes")
            hooks = [run(home, "hook", "start", "claude", "--shared") for _ in range(5)]
            show(f"Start hook, {30 * scale} skills and {100 * scale} facts", min(hooks, key=lambda figures: figures[1]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1000)
