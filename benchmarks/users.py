"""Measure what many users cost one server process, on S3. The model is scripted; all else is real.

python -m benchmarks.users --minio PATH [--users 2000]

It starts the MinIO binary on loopback. Each user sends two messages, in a workspace with 20 skills and instructions.
"""

import argparse
import os
import resource
import statistics
import time

from holdall import Agent, Workspace
from holdall.testing import ScriptedModel
from tests.support.s3 import environment, minio_endpoint, new_bucket

SKILLS = 20


def cpu_ms(agent: Agent, user: str) -> float:
    started = time.process_time()
    agent.run("Hello.", "chat", user=user)
    agent.model.requests.clear()
    return (time.process_time() - started) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minio", required=True, help="the server's binary")
    parser.add_argument("--users", type=int, default=2000)
    options = parser.parse_args()
    endpoint = minio_endpoint(options.minio)
    os.environ.update(environment(endpoint))

    ws = Workspace(new_bucket(endpoint))
    ws.root.write("AGENTS.md", b"Answer briefly.")
    for number in range(SKILLS):
        skill = f"---\nname: task-{number}\ndescription: Do task {number}.\n---\nSteps.\n"
        ws.storage.write(f"/skills/task-{number}/SKILL.md", skill.encode())
    agent = Agent(ScriptedModel(lambda request: "Hello to you.", window=200_000), ws)

    first = []
    later = []
    for number in range(options.users):
        first.append(cpu_ms(agent, f"user-{number}"))
        later.append(cpu_ms(agent, f"user-{number}"))

    print(f"users: {len(ws.users()):,}")
    print(f"median CPU of a user's first request: {statistics.median(first):.1f} ms")
    print(f"median CPU of a later one: {statistics.median(later):.1f} ms")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
