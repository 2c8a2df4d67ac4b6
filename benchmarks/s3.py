"""Count what a step costs on S3, early and late in one conversation. The model is scripted; all else is real.

python -m benchmarks.s3 --minio PATH [--steps 2000] [--think SECONDS]

It starts the MinIO binary on loopback. Each step calls a tool whose result has about 1 kB.
"""

import argparse
import os
import time
from collections import Counter
from itertools import count

from holdall import Agent, Workspace
from holdall.testing import ScriptedModel, call
from tests.support.s3 import environment, minio_endpoint, new_bucket


def fetch(page: int) -> str:
    """Fetch a page."""
    return f"Page {page}. " + "The figures of this quarter are in line with the plan. " * 18


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minio", required=True, help="the server's binary")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--think", type=float, default=0, help="seconds that each reply takes")
    options = parser.parse_args()
    endpoint = minio_endpoint(options.minio)
    os.environ.update(environment(endpoint))
    ws = Workspace(new_bucket(endpoint))
    ws.memory.add("Use bullet points.")
    ws.storage.write("/skills/report/SKILL.md", b"---\nname: report\ndescription: Write a report.\n---\nSteps.\n")

    step, steps, began = 0, count(1), dict[int, float]()
    sent: list[tuple[int, str, int]] = []

    def note(request, event_name, **_):
        size = request.headers.get("X-Amz-Decoded-Content-Length") or request.headers.get("Content-Length") or 0
        sent.append((step, event_name.rpartition(".")[2], int(size)))

    def script(_):
        nonlocal step
        began[step := next(steps)] = time.perf_counter()
        model.requests.clear()
        time.sleep(options.think)
        return call("fetch", page=step) if step <= options.steps else "Done."

    ws.root.fs.s3.meta.events.register("before-send.s3", note)
    model = ScriptedModel(script, window=200_000)
    Agent(model, workspace=ws, tools=[fetch]).run("Fetch every page.", session="long")

    print("steps         requests  uploaded kB  largest kB     ms  (each a step; then all requests by kind)")
    for first, last in sorted({(11, 30), (options.steps - 19, options.steps), (1, options.steps)}):
        some, n = [(kind, size) for at, kind, size in sent if first <= at <= last], last - first + 1
        sizes, kinds = [size / 1000 for _, size in some], dict(Counter(kind for kind, _ in some))
        ms = (began[last + 1] - began[first]) * 1000 / n
        print(
            f"{first:>5}-{last:<5} {len(some) / n:10.2f} {sum(sizes) / n:12.0f} {max(sizes):11.0f} {ms:6.0f}  {kinds}"
        )
    print("before the first step:", dict(Counter(kind for at, kind, _ in sent if not at)))


if __name__ == "__main__":
    main()
