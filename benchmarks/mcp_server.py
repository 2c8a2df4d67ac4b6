"""Time `holdall mcp` through the official client, on local disk, at a usual size and at ten times that.

python benchmarks/mcp_server.py
"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path

from mcp import Client, StdioServerParameters

from holdall import Workspace


def fill(root: Path, scale: int) -> None:
    for number in range(30 * scale):
        (folder := root / f"skills/skill-{number}").mkdir(parents=True)
        (folder / "SKILL.md").write_text(f"---\ndescription: Handle case {number} of the handbook.\n---\nSteps.\n")
    (root / "memories").mkdir()
    (root / "memories/AGENTS.md").write_text("".join(f"- Fact {n} is about this long.\n" for n in range(100 * scale)))
    for number in range(20 * scale):
        texts = (f"Order {number}x{turn} was shipped to the depot on time. " * 10 for turn in range(100))
        turns = [{"role": ("user", "assistant")[turn % 2], "content": text} for turn, text in enumerate(texts)]
        Workspace(root).session(f"day-{number}").extend(turns)
    (root / "files").mkdir()
    (root / "files/log.txt").write_text("A line of a long log, with nothing much in it.\n" * 20_000 * scale)


async def measure(root: Path, cache: str) -> dict[str, float]:
    arguments = ["-c", "from holdall.cli import main; main()", "mcp", "-w", str(root)]
    process = StdioServerParameters(command=sys.executable, args=arguments, env={"XDG_CACHE_HOME": cache})
    start = time.perf_counter()
    async with Client(process) as client:
        await client.list_tools()
        times = {"start and list tools": time.perf_counter() - start}

        async def use(name: str, **arguments: object) -> None:
            result = await client.call_tool(name, arguments)
            assert not result.is_error, result.content

        calls = {
            "overview": lambda: use("overview"),
            "list prompts": client.list_prompts,
            "read memory": lambda: client.read_resource("holdall:///memories/AGENTS.md"),
            "remember": lambda: use("remember", fact=f"It is now {time.time_ns()}."),
            "read_file, a page": lambda: use("read_file", file_path="/files/log.txt"),
            "grep all history": lambda: use("grep", pattern="Order 7x42 ", path="/conversation_history"),
            "search": lambda: use("search", query="order 7x42"),
        }
        for name, call in calls.items():
            taken = []
            for _ in range(6):
                start = time.perf_counter()
                await call()
                taken.append(time.perf_counter() - start)
            times[name] = min(taken)
        return times | {"first search, which builds the index": taken[0]}


if __name__ == "__main__":
    columns = []
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
            fill(Path(folder), scale)
            columns.append(asyncio.run(measure(Path(folder), cache)))
    for name in columns[0]:
        print(f"{name:<38}", *(f"{column[name] * 1e3:>9,.1f} ms" for column in columns))
