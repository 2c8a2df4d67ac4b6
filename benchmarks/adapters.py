"""What a step costs in each framework, bare and with Holdall, after 100 and 1,000 steps.

    python -m benchmarks.adapters [STEPS ...]

The real framework and its OpenAI client talk to the loopback provider, whose replies are scripted. Each earlier step
is a call and a result of about 300 tokens. The figure is the median CPU time of a step, less the provider's own.
"""

import asyncio
import json
import statistics
import sys
import tempfile
import time

from langchain_core.messages import convert_to_messages
from pydantic_ai import ModelRequest, ModelResponse, ToolCallPart, ToolReturnPart

from holdall import Policy, Workspace
from holdall.integrations.frameworks.adapter import Conversation
from holdall.testing import call
from tests.support.frameworks import HOSTS, LangChain, PydanticAI
from tests.support.provider import Provider

MEASURED = 15


def fetch(number: int) -> str:
    """Fetch one report."""
    return "\n".join(f"Report {number}, shop {shop}: sold {number * shop % 97} crates" for shop in range(22))


def earlier(host, steps):
    """The framework's list after so many steps."""
    rounds = [(f"call_{n}", json.dumps({"number": n}), fetch(n)) for n in range(steps)]
    if host is PydanticAI:
        yield ModelRequest.user_text_prompt("Read the reports.")
    else:
        yield {"role": "user", "content": "Read the reports."}
    for id_, arguments, text in rounds:
        if host is PydanticAI:
            yield ModelResponse([ToolCallPart("fetch", arguments, id_)])
            yield ModelRequest([ToolReturnPart("fetch", text, id_)])
        elif host is LangChain:
            asked = {
                "role": "ai",
                "content": "",
                "tool_calls": [{"id": id_, "name": "fetch", "args": json.loads(arguments)}],
            }
            yield from convert_to_messages([asked, {"role": "tool", "tool_call_id": id_, "content": text}])
        else:
            yield {"type": "function_call", "call_id": id_, "name": "fetch", "arguments": arguments}
            yield {"type": "function_call_output", "call_id": id_, "output": text}


class Timed(Provider):
    """Notes this process's CPU time between one reply and the next request."""

    def __init__(self):
        super().__init__(self._reply, window=10**7)
        self.spans, self._left = [], None

    def _reply(self, seen):
        return call("fetch", number=seen.number) if seen.number <= MEASURED else "Done."

    def _answer(self, *request):
        if self._left:
            self.spans.append(time.process_time() - self._left)
        answer = super()._answer(*request)
        self._left = time.process_time()
        return answer


def timing(method, spans):
    def timed(*values):
        start = time.thread_time()
        result = method(*values)
        spans.append(time.thread_time() - start)
        return result

    return timed


def measure(host, steps, with_holdall):
    with tempfile.TemporaryDirectory() as folder, Timed() as provider, asyncio.Runner() as runner:
        runner.get_loop()
        ws = Workspace(folder) if with_holdall else None
        agent = host(provider, ws, [fetch], "chat", window=128_000, policy=Policy(summary=0))
        agent.turn("Go on.", list(earlier(host, steps)))
    return statistics.median(provider.spans) * 1000


def main(sizes):
    prepared, replied = [], []
    Conversation.prepare = timing(Conversation.prepare, prepared)
    Conversation.replied = timing(Conversation.replied, replied)
    print("| Framework | Steps | Bare | With Holdall | Holdall's part | Taking in |\n|---|--:|--:|--:|--:|--:|")
    for host in HOSTS:
        for steps in sizes:
            prepared.clear(), replied.clear()
            bare, whole = measure(host, steps, False), measure(host, steps, True)
            own = (statistics.median(prepared) + statistics.median(replied)) * 1000
            figures = " | ".join(f"{figure:,.1f} ms" for figure in (bare, whole, own, prepared[0] * 1000))
            print(f"| {host.__name__} | {steps:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [100, 1_000])
