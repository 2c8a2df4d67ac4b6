"""CPU time of one model call through each adapter and its SDK: python -m benchmarks.providers

The server is the tests' scripted one on loopback. It runs in other threads, whose time is not counted.
"""

import os
from statistics import median
from time import thread_time

from holdall.messages import assistant, result, user
from holdall.models import resolve
from holdall.testing import call
from tests.support.provider import Provider
from tests.support.provider_requests import ask

MODELS = ["openai:gpt-5", "openai-chat:gpt-5", "anthropic:claude-sonnet-4-5", "gemini:gemini-2.5-flash", "ollama:m"]


def step(number):
    made = call("look", key=str(number))
    return [assistant(made), result(made, f"Line {number} of the report is here.\n" * 110)]


def measure(name, provider):
    model = resolve(name)
    model.settings |= {"num_ctx": provider.window} if name.startswith("ollama") else {}
    earlier = [user("Go"), *(message for number in range(49) for message in step(number))]
    times = []
    for number in range(41):
        request = ask(*earlier, *step(number))
        start = thread_time()
        model.complete(request)
        times.append(thread_time() - start)
    print(f"{name:30} {provider.requests[-1].tokens:,} tokens  {median(times) * 1000:.2f} ms")


if __name__ == "__main__":
    with Provider(lambda seen: call("look")) as provider:
        os.environ.update(provider.env)
        for name in MODELS:
            measure(name, provider)
