"""Count what a step costs on S3, early and late in one conversation. The model is scripted; all else is real.

python -m benchmarks.s3 --minio PATH [--steps 2000] [--think SECONDS]

It starts the MinIO binary on loopback. Each step calls a tool whose result has about 1 kB.
"""

import argparse
import os
import time
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from holdall import Agent, Workspace
from holdall.storage.paths import HOLD
from holdall.testing import ScriptedModel, call
from tests.support.s3 import environment, minio_endpoint, new_bucket


class Sent(NamedTuple):
    step: int
    kind: str
    size: int


def by_kind(requests: Iterable[Sent]) -> dict[str, int]:
    return dict(Counter(request.kind for request in requests))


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

    began: dict[int, float] = {}
    sent: list[Sent] = []

    def note(request, event_name, **_):
        size = request.headers.get("X-Amz-Decoded-Content-Length") or request.headers.get("Content-Length") or 0
        kind = "lease" if HOLD in request.url else event_name.rpartition(".")[2]
        sent.append(Sent(len(began), kind, int(size)))

    def script(_):
        step = len(began) + 1
        began[step] = time.perf_counter()
        model.requests.clear()
        time.sleep(options.think)
        return call("fetch", page=step) if step <= options.steps else "Done."

    ws.root.fs.s3.meta.events.register("before-send.s3", note)
    model = ScriptedModel(script, window=200_000)
    Agent(model, workspace=ws, tools=[fetch]).run("Fetch every page.", session="long")

    print("steps         requests  uploaded kB  largest kB     ms  (each a step; then all requests by kind)")
    for first, last in sorted({(11, 30), (options.steps - 19, options.steps), (1, options.steps)}):
        steps = last - first + 1
        requests = [request for request in sent if first <= request.step <= last]
        sizes = [request.size / 1000 for request in requests]
        ms = (began[last + 1] - began[first]) * 1000 / steps
        figures = f"{len(requests) / steps:10.2f} {sum(sizes) / steps:12.0f} {max(sizes):11.0f} {ms:6.0f}"
        print(f"{first:>5}-{last:<5} {figures}  {by_kind(requests)}")
    print("before the first step:", by_kind(request for request in sent if not request.step))


if __name__ == "__main__":
    main()
