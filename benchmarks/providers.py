"""Start and step time with each provider: python -m benchmarks.providers [STEPS]

An agent with default settings runs in a fresh process, and fetches one 400-token document at each step. The server is
the tests' scripted one on loopback. Times are the agent's CPU time, so they leave out the server and the wait for the
disk.
"""

import json
import os
import subprocess
import sys
import tempfile
from statistics import median

from holdall.testing import call
from tests.support.provider import Provider

MODELS = ["openai:gpt-5", "openai-chat:gpt-5", "anthropic:claude-sonnet-4-5", "gemini:gemini-2.5-flash", "ollama:m"]
STARTS = 7

AGENT = '''
import json, sys, time

marks = {"calls": []}

def note_first_connection(event, _):
    if event == "socket.connect":
        marks.setdefault("start", time.process_time())

if sys.argv[4] == "0":  # an audit hook would slow the steps
    sys.addaudithook(note_first_connection)

from holdall import Agent

def fetch(number: int) -> str:
    """Return the document with this number."""
    marks["calls"].append(time.process_time())
    return "".join(f"Line {line} of report {number} is here.\\n" for line in range(40))

Agent(sys.argv[1], workspace=sys.argv[2], tools=[fetch], window=int(sys.argv[3])).run("Read the reports.")
print(json.dumps(marks))
'''


def run(model: str, steps: int) -> dict:
    """The CPU time at which the agent first connected, and at each of its tool calls."""
    window = 32_768 if model.startswith("ollama") else 200_000
    script = [*(call("fetch", number=number) for number in range(steps)), "Done."]
    with Provider(script, window=window) as provider, tempfile.TemporaryDirectory() as folder:
        environment = os.environ | provider.env | {"XDG_CACHE_HOME": f"{folder}/cache"}
        command = [sys.executable, "-c", AGENT, model, f"{folder}/workspace", str(window), str(steps)]
        return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def main(steps: int) -> None:
    for model in MODELS:
        start = median(run(model, 0)["start"] for _ in range(STARTS))
        calls = run(model, steps)["calls"]
        step = (calls[-1] - calls[0]) / (len(calls) - 1)
        print(f"{model:30} start {start * 1000:4.0f} ms   step {step * 1000:.2f} ms")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 300)
