"""python killing.py WORKSPACE LEDGER SEED: do a plan in child processes, and kill each at a random moment.

It prints the number of kills. With the seed 0 there are none.
"""

import multiprocessing
import re
import sys
import time
from hashlib import sha256
from pathlib import Path
from random import Random

from holdall import Agent, tool
from holdall.errors import NotFound
from holdall.plans import load_plan, resume_plan, run_plan
from holdall.testing import ScriptedModel, call

WORKSPACE, LEDGER, SEED = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])


def step(name, *needs):
    rates = {"type": "tool_result", "id": "rates", "freshness": "current", "max_tokens": 300}
    return {"step": name, "requires": [rates, *needs], "produces": f"/files/{name}.md"}


PLAN = load_plan(
    [
        {"phase": "one", "steps": [step("a"), step("b")]},
        {"phase": "two", "steps": [step("c") | {"excludes": "chat_history_older_than_phase"}, step("d")]},
        {"phase": "three", "steps": [step("e", {"type": "artefact", "id": "a", "pinned": True})]},
    ]
)


@tool(read_only=True)
def rates() -> str:
    return "A line of rates.\n" * 500


def pay(step: str) -> str:
    time.sleep(0.005)
    with LEDGER.open("a") as file:
        file.write(f"{step}\n")
    time.sleep(0.005)
    return f"Paid for {step}."


@tool(read_only=True)
def is_paid(step: str) -> str:
    return f"Paid for {step}." if step in LEDGER.read_text().split() else "Not yet."


def model(request):
    """What it writes depends on all that the step was given. It checks a call whose outcome is unknown."""
    time.sleep(0.005)
    given, last = request.messages[0].text, request.messages[-1].text
    name, digest = re.match("# Step: (.*)", given)[1], sha256(f"{request.system}{given}".encode()).hexdigest()
    before = request.messages[-2].calls[0].name if request.messages[1:] else None
    if len(name) > 1 or last.startswith(("Wrote", digest)):
        return f"{name}: {digest}"
    if "outcome is unknown" in last:
        return call("is_paid", step=name) if before == "pay" else call("read_file", file_path=f"/files/{name}.md")
    if last.startswith("Paid") or before == "read_file":
        return call("write_file", file_path=f"/files/{name}.md", content=digest)
    return call("pay", step=name)


def work(ready):
    agent = Agent(ScriptedModel(model), WORKSPACE, tools=[rates, pay, is_paid])
    agent.workspace.sessions()
    ready.set()
    try:
        resume_plan("r", agent)
    except NotFound:
        run_plan(PLAN, agent, "r")


if __name__ == "__main__":
    LEDGER.touch()
    Agent(ScriptedModel([]), "memory://warm", tools=[pay]).context().prepare()  # so that the children start quickly
    random, forks = Random(SEED), multiprocessing.get_context("fork")
    for kills in range(1_000):
        (child := forks.Process(target=work, args=(ready := forks.Event(),))).start()
        ready.wait(60)
        # The first spans are shorter than the plan's own sleeps. They grow, so that a slow machine gets to the end too.
        span = min(0.02 * (1.5 if "://" in WORKSPACE else 1.1) ** kills, 0.2 * (kills + 5))
        child.join(random.uniform(0, span) if SEED else None)
        child.kill()
        child.join()
        if child.exitcode >= 0:
            print(kills)
            sys.exit(child.exitcode)
    sys.exit("The plan did not end.")
