"""Three wire formats against a real llama.cpp server. `.ci/llama` installs it and builds the model."""

import json
import os
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from urllib.request import urlopen

import pytest

from holdall import Agent
from holdall.errors import MediaRefused, Overflow
from holdall.messages import assistant, result, user
from holdall.models import PROVIDERS
from holdall.request import Request, ToolSpec
from holdall.testing import call
from tests.support.provider_requests import PNG

SERVER = os.environ.get("HOLDALL_TEST_LLAMA_SERVER")
MODEL = os.environ.get("HOLDALL_TEST_LLAMA_MODEL")
WINDOW = 4096
WEATHER = ToolSpec(
    "weather", "The weather in a city.", {"properties": {"city": {"type": "string"}}, "required": ["city"]}
)

pytestmark = [
    pytest.mark.skipif(not (SERVER and MODEL), reason="set HOLDALL_TEST_LLAMA_SERVER and HOLDALL_TEST_LLAMA_MODEL"),
    pytest.mark.parametrize("kind", ["openai-chat", "openai", "anthropic"]),
]


@contextmanager
def llama(model, log):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --ctx-size {WINDOW} --parallel 1 --threads 1 --temp 0 --jinja --offline"
    with log.open("w") as output:
        process = subprocess.Popen([SERVER, "--model", model, *options.split()], stdout=output, stderr=output)
    try:
        for _ in range(600):
            assert process.poll() is None, log.read_text()
            with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
                break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    with llama(MODEL, tmp_path_factory.mktemp("llama") / "log") as url:
        yield url


@pytest.fixture(scope="module")
def shallow(tmp_path_factory):
    quick = Path(MODEL).with_suffix(".shallow.gguf")
    with llama(quick if quick.exists() else MODEL, tmp_path_factory.mktemp("llama") / "log") as url:
        yield url


def connect(kind, url, max_tokens):
    base_url = url if kind == "anthropic" else f"{url}/v1"
    return PROVIDERS[kind]("smol", base_url=base_url, settings={"max_tokens": max_tokens})


def test_the_model_calls_a_tool_and_reads_its_result(kind, whole, on_text):
    messages = []
    for city, sky in (("Paris", "rain"), ("Cairo", "sun")):  # a model this small needs examples
        example = replace(call("weather", city=city), id=f"functions.weather:{city}")
        messages += [user(f"Weather in {city}?"), assistant(example), result(example, sky), assistant(f"It is {sky}.")]
    model = connect(kind, whole, 40)
    request = Request(("Use the tool.",), (*messages, user("Weather in Oslo?")), (WEATHER,), cache_key="k")
    reply = model.complete(request, on_text)
    assert [(made.name, json.loads(made.arguments)) for made in reply.calls] == [("weather", {"city": "Oslo"})]

    pieces = []
    messages = (*request.messages, reply, result(reply.calls[0], "snow"))
    answer = model.complete(replace(request, messages=messages), on_text and pieces.append)
    assert "snow" in answer.text and not answer.truncated
    assert answer.usage.input > reply.usage.input and answer.usage.cached > 100
    assert not on_text or (len(pieces) > 1 and "".join(pieces) == answer.text)


def test_the_window_is_reported_and_overflow_is_recognised(kind, shallow, on_text):
    model = connect(kind, shallow, 8)
    assert model.window == WINDOW
    with pytest.raises(Overflow) as caught:
        model.complete(Request((), (user("word " * 5000),)), on_text)
    assert caught.value.limit == WINDOW and 5000 < caught.value.size < 5100


def test_a_model_that_reads_only_text_refuses_an_image(kind, shallow, on_text):
    with pytest.raises(MediaRefused):
        connect(kind, shallow, 8).complete(Request((), (user("What is this?", PNG),)), on_text)


def test_a_reply_cut_by_the_output_limit_says_so(kind, whole, on_text):
    reply = connect(kind, whole, 4).complete(Request((), (user("Tell me a long story."),)), on_text)
    assert reply.truncated and reply.usage.output == 4


class Steered:
    """The real server counts, templates and answers each request; a script then picks the next step."""

    def __init__(self, model, steps):
        self.model = model
        self.name = model.name
        self.window = model.window
        self.steps = iter(steps)

    def complete(self, request, on_text=None):
        reply = self.model.complete(request, on_text)
        step = next(self.steps) if request.tools and request.use_tools else "Pages were read."
        return replace(reply, parts=assistant(step).parts, truncated=False)


def test_a_run_longer_than_the_window(kind, shallow, ws):
    def page(number: int) -> str:
        """Read one page."""
        return f"Page {number}. " + " ".join(f"Item {number}-{item} is in stock." for item in range(30))

    model = Steered(connect(kind, shallow, 2), [*(call("page", number=number) for number in range(20)), "All read."])
    *_, outcome = Agent(model, workspace=ws, tools=[page]).stream("Read every page.", session="long")
    stored = ws.session("long").export()
    assert outcome.text == "All read."
    assert [message["content"] for message in stored if message["role"] == "tool"] == [page(n) for n in range(20)]
    with pytest.raises(Overflow):
        model.model.complete(Request((), (user(*map(page, range(20))),)))
