"""Time `holdall sessions sync` and the start hook, as commands, in a scratch HOME.

python -m benchmarks.clients LOGS [MEGABYTES] [--small]

LOGS is a folder with real Claude Code logs, such as those published in handgemacht-ai/claude-code-log. They are copied,
with new ids, until there are MEGABYTES of them (1,000 by default). `--small` times many small logs of each of the four
clients instead: the same conversations, cut into short pieces and written in each client's format.
"""

import argparse
import os
import re
import sqlite3
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path
from typing import NamedTuple

from holdall.clients.syncing import read_log
from holdall.errors import InvalidInput
from holdall.messages import Message
from tests.support.client_logs import Claude, Codex, Gemini, OpenCode

HOLDALL = Path(sysconfig.get_path("scripts"), "holdall")
UUID_START = re.compile(rb"[0-9a-f]{8}(?=-[0-9a-f]{4}-[0-9a-f]{4}-)")
REPLIES_IN_A_SMALL_LOG = 10
SMALL_LOGS = 1_000

Reply = tuple[str, list[tuple[str, str, str]]]
"""Its text, and the id, arguments and result of each call."""


class Figures(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float


class FastOpenCode(OpenCode):
    """It writes through one open connection."""

    def __init__(self, database: sqlite3.Connection, home: Path, id: str) -> None:
        self.database = database
        super().__init__(home, id)

    def sql(self, statement: str, *values: object) -> None:
        if not statement.startswith("pragma"):
            self.database.execute(statement, values)


def run(home: Path, *words: str) -> Figures:
    start = time.perf_counter()
    command = [HOLDALL, *words, "-w", home / "ws"]
    process = subprocess.Popen(
        command, env={"HOME": str(home)}, cwd=home, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return Figures(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def show(label: str, figures: Figures) -> None:
    print(f"{label}: {figures.seconds:.2f} s, {figures.cpu_seconds:.2f} s of CPU, {figures.peak_megabytes:.0f} MB")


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


def replies_in(messages: list[Message]) -> Iterator[Reply]:
    results = {message.call_id: message.text for message in messages if message.role == "tool"}
    for message in messages:
        if message.role == "assistant":
            yield message.text, [(call.id, call.arguments, results.get(call.id, "")) for call in message.calls]


def real_replies(source: Path) -> Iterator[Reply]:
    for path in sorted(source.rglob("*.jsonl")):
        with suppress(InvalidInput):  # a log with no messages
            for messages in read_log(path) or ():
                yield from replies_in(messages)


def write_small_logs(home: Path, client: str, replies: list[Reply]) -> None:
    database_path = home / ".local/share/opencode/opencode.db"
    database_path.parent.mkdir(parents=True)
    with closing(sqlite3.connect(database_path)) as database, database:
        writers = {"claude": Claude, "codex": Codex, "gemini": Gemini, "opencode": partial(FastOpenCode, database)}
        endless = cycle(replies)
        for number in range(SMALL_LOGS):
            log = writers[client](home, f"log-{number}")
            log.seconds = number * 1_000  # or all would seem copies of the first
            log.user(f"Do task {number}.")
            for text, calls in islice(endless, REPLIES_IN_A_SMALL_LOG):
                log.reply(text, *calls)
        if client == "opencode":  # as OpenCode's own database has them
            database.execute("create unique index by_id on message (id)")
            database.execute("create index by_session on message (session_id, time_created, id)")
            database.execute("create index by_message on part (message_id, id)")
            database.execute("create index parts_by_session on part (session_id)")


def time_small_logs(source: Path) -> None:
    replies = list(real_replies(source))
    for client in ("claude", "codex", "gemini", "opencode"):
        with tempfile.TemporaryDirectory() as scratch:
            home = Path(scratch)
            write_small_logs(home, client, replies)
            megabytes = sum(path.stat().st_size for path in home.rglob("*") if path.is_file()) / 1e6
            figures = run(home, "sessions", "sync", "--client", client)
            show(f"{client}, {megabytes:.0f} MB in {SMALL_LOGS:,} logs", figures)
            print(f"  {megabytes / figures.seconds:.1f} MB a second, {megabytes / figures.cpu_seconds:.1f} by CPU time")
            show("  unchanged", run(home, "sessions", "sync", "--client", client))


def time_large_logs(source: Path, megabytes: int) -> None:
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


def time_start_hook() -> None:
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
            best = min(hooks, key=lambda figures: figures.cpu_seconds)
            show(f"Start hook, {30 * scale} skills and {100 * scale} facts", best)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path)
    parser.add_argument("megabytes", type=int, nargs="?", default=1000)
    parser.add_argument("--small", action="store_true")
    arguments = parser.parse_args()
    if arguments.small:
        time_small_logs(arguments.logs)
    else:
        time_large_logs(arguments.logs, arguments.megabytes)
        time_start_hook()
