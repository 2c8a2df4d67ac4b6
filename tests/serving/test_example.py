"""The FastAPI example, started as its documentation says, with two workers on one MinIO."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import psutil
import pytest

from holdall.testing import call
from tests.support.provider import Failure, Provider, Reply
from tests.support.s3 import *  # noqa: F403
from tests.support.s3 import free_port

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds each connection's worker as Linux shows it")

APP = Path(__file__).parents[2] / "examples/chat_service/app.py"
PATIENCE_SECONDS = 90


class Worker:
    """Sends requests to one of the server's workers, by connecting until that one accepts."""

    def __init__(self, process, port):
        self.process = process
        self.port = port

    def open(self, method, path, user, text=None):
        connection = self._connect()
        headers = {"Authorization": f"Bearer token-of-{user}", "Content-Type": "application/json"}
        connection.request(method, path, None if text is None else json.dumps({"text": text}), headers)
        return connection

    def ask(self, method, path, user, text=None):
        """The status, and the body: JSON, or a stream as a list of each event's kind and text."""
        with closing(self.open(method, path, user, text)) as connection:
            response = connection.getresponse()
            body = response.read().decode()
        if response.headers.get_content_type() == "application/json":
            return response.status, json.loads(body)
        events = [event.split("\ndata: ") for event in body.split("\n\n") if event.startswith("event: ")]
        return response.status, [(kind.removeprefix("event: "), json.loads(data)) for kind, data in events]

    def _connect(self):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            connection = HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_SECONDS)
            connection.request("GET", "/")
            connection.getresponse().read()
            address = connection.sock.getsockname()
            if any(tuple(accepted.raddr) == address for accepted in self.process.net_connections()):
                return connection
            connection.close()
        raise TimeoutError("The worker accepts no connection.")


def listening_workers(server, port):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        children = psutil.Process(server.pid).children()
        serving = [child for child in children if any(c.laddr.port == port for c in child.net_connections())]
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            if len(serving) == 2:
                return [Worker(child, port) for child in serving]
        time.sleep(0.2)
    raise RuntimeError("The example did not start.")


@pytest.fixture
def start(minio, tmp_path):
    with ExitStack() as stack:

        def start_with(script):
            provider = stack.enter_context(Provider(script))
            port = free_port()
            settings = {
                "HOLDALL_MODEL": "openai-chat:test",
                "HOLDALL_WORKSPACE": minio,
                "CHAT_LOGINS": json.dumps({"token-of-ann": "ann", "token-of-bob": "bob"}),
                "PORT": str(port),
            }
            environment = os.environ | provider.env | settings
            server = stack.enter_context(subprocess.Popen([sys.executable, APP], env=environment, cwd=tmp_path))
            stack.callback(server.terminate)
            return provider, *listening_workers(server, port)

        yield start_with


def test_two_workers_serve_two_users(start):
    is_waiting = threading.Event()
    may_answer = threading.Event()

    def script(seen):
        if seen.messages[-1].role == "tool":
            if seen.last_user.endswith("I may leave."):
                may_answer.wait(PATIENCE_SECONDS)
            return f"Answer {seen.number}."
        if seen.last_user.endswith("I like tea."):
            return Reply("One\n\nmoment.", [call("remember", fact="Likes tea.")], reasoning="A preference.")
        if seen.last_user.endswith("Fail."):
            return Failure(400, "The key sk-secret is out of credit.")
        if seen.last_user.endswith("Take your time."):
            is_waiting.set()
            may_answer.wait(PATIENCE_SECONDS)
        return call("grep", pattern="Likes", path="/")

    provider, first, second = start(script)
    assert first.ask("POST", "/chats/one/messages", "eve", "Hello")[0] == 401
    assert first.ask("POST", "/chats/one/messages", "ann", " ")[0] == 400

    _, events = first.ask("POST", "/chats/one/messages", "ann", "I like tea.")
    assert "".join(text for kind, text in events if kind == "text") == "One\n\nmoment.Answer 2."
    assert ("tool", "remember") in events and events[-1] == ("done", "Answer 2.")

    # The other worker goes on with the conversation, and the first then retries that answer.
    assert second.ask("POST", "/chats/one/messages", "ann", "What do I like?")[1][-1] == ("done", "Answer 4.")
    assert "Likes tea." in provider.requests[-1].last_result
    assert first.ask("POST", "/chats/one/retry", "ann")[1][-1] == ("done", "Answer 6.")
    said = [message["text"] for message in second.ask("GET", "/chats/one", "ann")[1]]
    assert said == ["I like tea.", "One\n\nmoment.", "Answer 2.", "What do I like?", "Answer 6."]

    assert second.ask("GET", "/chats/one", "bob")[0] == 404
    first.ask("POST", "/chats/one/messages", "bob", "What do I like?")
    assert not provider.requests[-1].shows("Likes tea")
    assert [chat["title"] for chat in second.ask("GET", "/chats", "bob")[1]] == ["What do I like?"]
    assert second.ask("POST", "/chats/two/messages", "bob", "Fail.") == (500, [])

    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(first.ask, "POST", "/chats/one/messages", "ann", "Take your time.")
        assert is_waiting.wait(PATIENCE_SECONDS)
        for worker in (first, second):
            assert worker.ask("POST", "/chats/one/messages", "ann", "Hello?")[0] == 409
            assert worker.ask("POST", "/chats/one/retry", "ann")[0] == 409
        assert second.ask("POST", "/chats/one/cancel", "ann")[1] == {"cancelled": True}
        assert slow.result() == (200, [("stopped", "cancelled")])

    # A client that hangs up stops its run, though the model has not answered.
    with closing(first.open("POST", "/chats/one/messages", "ann", "I may leave.")) as connection:
        assert connection.getresponse().readline() == b"event: tool\n"
    deadline = time.monotonic() + PATIENCE_SECONDS / 3
    while second.ask("POST", "/chats/one/messages", "ann", "I am back.")[0] == 409:
        assert time.monotonic() < deadline
    may_answer.set()
    assert not provider.refused
