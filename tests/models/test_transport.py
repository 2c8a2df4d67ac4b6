"""Addresses, headers, proxies, certificates, cancelling and forks."""

import asyncio
import json
import logging
import os
import queue
import ssl
import subprocess
import sys

import openai
import pytest

from holdall import Agent
from holdall.concurrency import Cancelled, Scope
from holdall.errors import InvalidInput, InvalidRequest, ModelError, Overflow, Unavailable
from holdall.models import PROVIDERS, Ollama, OpenAIChat, resolve
from tests.support.provider import KEY
from tests.support.provider_raw import raw_server
from tests.support.provider_requests import ask


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """The file of a certificate for 127.0.0.1, and a server's context that uses it."""
    path = tmp_path_factory.mktemp("tls") / "server.pem"
    options = "-x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    key = path.with_suffix(".key")
    subprocess.run(["openssl", "req", *options.split(), "-out", path, "-keyout", key], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path, key)
    return str(path), context


def test_each_provider_gets_its_key_where_it_reads_it(kind, serve):
    provider = serve()
    resolve(f"{kind}:m").complete(ask())
    expected = {
        "anthropic": {"authorization": f"Bearer {KEY}", "x-api-key": KEY},
        "gemini": {"x-goog-api-key": KEY},
        "ollama": {},
    }.get(kind, {"authorization": f"Bearer {KEY}"})
    assert {name: value for name, value in provider.requests[0].headers.items() if KEY in value} == expected


def test_an_anthropic_token_is_only_a_bearer(serve, monkeypatch):
    provider = serve()
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "a-token")
    resolve("anthropic:m").complete(ask())
    assert provider.requests[0].headers["authorization"] == "Bearer a-token"
    assert "x-api-key" not in provider.requests[0].headers


def test_headers_come_from_the_environment_but_its_credentials_stay_with_its_address(serve, monkeypatch):
    provider = serve()
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj-1")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: tea\r\nX-Gateway-Key: private\n")
    OpenAIChat("m").complete(ask())
    OpenAIChat("m", base_url=provider.url, headers={"X-Team": "coffee"}).complete(ask())
    names = ("openai-organization", "openai-project", "x-team", "x-gateway-key")
    usual, other = ([seen.headers.get(name) for name in names] for seen in provider.requests)
    assert usual == ["org-1", "proj-1", "tea", "private"]
    assert other == ["org-1", "proj-1", "coffee", None]


def test_an_address_keeps_its_path_and_query_and_its_password_is_not_logged(serve, caplog):
    provider = serve()
    url = provider.url.replace("//", "//ann:hunter2@") + "/team%20a/v1/?api-version=7"
    with caplog.at_level(logging.DEBUG):
        OpenAIChat("m", base_url=url).complete(ask())
    assert provider.requests[0].path == "/team%20a/v1/chat/completions?api-version=7"
    assert provider.requests[0].headers["authorization"] == "Basic YW5uOmh1bnRlcjI="
    assert "HTTP Request" in caplog.text and "hunter2" not in caplog.text


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("box", "http://box:11434"),
        ("box:80/ollama", "http://box:80/ollama"),
        (":8080", "http://127.0.0.1:8080"),
        ("[::1]", "http://[::1]:11434"),
        ("https://box", "https://box"),
    ],
)
def test_ollamas_host_may_be_short(host, url, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert Ollama("m").url == url


def test_a_bad_address_or_header_is_named(serve):
    provider = serve()
    with pytest.raises(InvalidInput, match="must start with http"):
        OpenAIChat("m", base_url=provider.url.removeprefix("http://")).complete(ask())
    with pytest.raises(InvalidInput, match="'x-key'") as caught:
        OpenAIChat("m", headers={"X-Key": "private\r\nX-Other: 1"}).complete(ask())
    assert "private" not in str(caught.value) and not provider.requests


def test_a_proxy_is_used_unless_the_host_is_excepted(serve, monkeypatch):
    provider = serve()
    asked = []
    with raw_server(lambda exchange: (asked.append(exchange.path), exchange.reply())) as proxy:
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "")
        assert resolve("openai-chat:m").complete(ask()).text == "Hi"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert resolve("openai-chat:m").complete(ask()).text == "Done."
    assert asked == [f"{provider.url}/v1/chat/completions"]


def test_a_certificate_is_checked_and_can_be_trusted(certificate, monkeypatch):
    path, context = certificate
    with raw_server(lambda exchange: exchange.reply(), context) as url:
        with pytest.raises(ModelError, match="SSL_CERT_FILE") as caught:
            OpenAIChat("m", base_url=url).complete(ask())
        assert not isinstance(caught.value, Unavailable)
        monkeypatch.setenv("SSL_CERT_FILE", path)
        assert OpenAIChat("m", base_url=url).complete(ask()).text == "Hi"


@pytest.mark.parametrize("kind", ["openai-chat", "anthropic", "gemini"])
def test_a_redirect_is_followed_and_the_key_stays_with_its_server(kind, serve):
    provider = serve()
    keyed = []

    def redirect(exchange):
        keyed.append("private-key" in str(exchange.headers))
        moved = exchange.path.startswith("/moved")
        exchange.reply(b"", 307, Location=provider.url + exchange.path if moved else f"/moved{exchange.path}")

    with raw_server(redirect) as url:
        assert PROVIDERS[kind]("m", base_url=url, api_key="private-key").complete(ask()).text == "Done."
    assert keyed == [True, True] and "private-key" not in str(provider.requests[0].headers)


def test_endless_redirects_end():
    with raw_server(lambda exchange: exchange.reply(b"", 307, Location="/again")) as url, pytest.raises(InvalidRequest):
        OpenAIChat("m", base_url=url).complete(ask())


def test_a_silent_server_times_out():
    with raw_server(lambda exchange: exchange.client_hangs_up()) as url, pytest.raises(Unavailable, match="timed out"):
        OpenAIChat("m", base_url=url, timeout=0.05).complete(ask())


def test_one_connection_serves_many_steps_and_carries_no_cookie():
    seen = []

    def answer(exchange):
        seen.append((exchange.client_address, exchange.headers["cookie"]))
        exchange.reply(**{"Set-Cookie": "who=ann"})

    with raw_server(answer) as url:
        model = OpenAIChat("m", base_url=url)
        for _ in range(3):
            model.complete(ask())
    assert seen == [(seen[0][0], None)] * 3


FIRST = '{"choices": [{"delta": {"content": "H\u2028"}}]}'
LAST = '{"choices": [{"delta": {"content": "é"}, "finish_reason": "stop"}]}'
STREAMS = {
    "comments": f": waiting\n\nid: 1\ndata: {FIRST}\n\nevent: ping\ndata: ping\n\ndata: {LAST}\n\ndata: [DONE]\n\n",
    "crlf": f"data:{FIRST}\r\n\r\ndata:{LAST}\r\n\r\n",
    "no-blank-lines": f"data: {FIRST}\ndata: {LAST}",
    "data-in-two-lines": f"data: {FIRST[:12]}\ndata: {FIRST[12:]}\n\ndata: {LAST}\n\n",
    "json-lines": f"{FIRST}\n{LAST}\n",
}


@pytest.mark.parametrize("content_type", ["text/event-stream", "application/json"])
@pytest.mark.parametrize("spelling", STREAMS)
def test_streams_as_servers_spell_them(spelling, content_type):
    with raw_server(lambda exchange: exchange.reply(STREAMS[spelling].encode(), 200, content_type)) as url:
        assert OpenAIChat("m", base_url=url).complete(ask(), print).text == "H\u2028é"


@pytest.mark.parametrize(
    ("stream", "error"),
    [
        (f"data: {FIRST[:20]}\n\ndata: {LAST}\n\n", Unavailable),
        ("<html>Please sign in</html>", Unavailable),
        ("event: error\ndata: prompt is too long\n\n", Overflow),
        ('error: {"code": 400, "message": "prompt is too long"}\n\n', Overflow),
    ],
)
def test_a_damaged_stream_or_an_error_in_it_is_never_an_answer(stream, error):
    with raw_server(lambda exchange: exchange.reply(stream.encode(), 200, "text/plain")) as url, pytest.raises(error):
        OpenAIChat("m", base_url=url).complete(ask(), print)


@pytest.mark.parametrize(
    ("entry", "window"),
    [
        ({"id": "m", "max_context_length": 131_072}, 131_072),
        ({"id": "m-2508", "aliases": ["m"], "max_context_length": 131_072}, 131_072),
        ({"id": "m", "max_context_length": 131_072, "loaded_context_length": 4096}, 4096),
        ({"id": "m", "capabilities": {"limits": {"max_prompt_tokens": 64_000}}}, 64_000),
        ({"id": "m", "meta": {"n_ctx_train": 131_072}}, None),
        ({"id": "other", "context_length": 8192}, None),
    ],
)
def test_the_window_in_a_list_of_models(entry, window):
    for listing in ({"data": [entry]}, [entry]):
        with raw_server(lambda exchange, listing=listing: exchange.reply(listing)) as url:
            assert OpenAIChat("m", base_url=url).window == window


class Stalling:
    """A server that answers once, and then never finishes. `events` tells when it waits, and if the client hung up."""

    def __init__(self, begins_stream):
        self.begins_stream = begins_stream
        self.events = queue.Queue()

    def __call__(self, exchange):
        if b"stall" not in exchange.body:
            return exchange.reply()
        if self.begins_stream and json.loads(exchange.body).get("stream"):
            exchange.begin_stream()
            exchange.wfile.write(b'data: {"choices": [{"delta": {"reasoning_content": "Hmm"}}]}\n\n')
        self.events.put("waiting")
        return self.events.put(exchange.client_hangs_up())

    def cancel(self, model, on_text=None):
        scope = Scope()
        call = scope.start(lambda: model.complete(ask(system=("stall",)), on_text))
        assert self.events.get(timeout=10) == "waiting"
        scope.cancel()
        assert self.events.get(timeout=15) is True
        assert isinstance(call.exception(timeout=10), Cancelled)


@pytest.mark.parametrize("begins_stream", [False, True], ids=["silent", "reasoning"])
def test_cancelling_hangs_up(kind, on_text, begins_stream):
    server = Stalling(begins_stream)
    with raw_server(server) as url:
        server.cancel(PROVIDERS[kind]("m", base_url=url), on_text)


def test_cancelling_hangs_up_on_a_reused_tls_connection_and_harms_no_other_run(certificate, monkeypatch):
    path, context = certificate
    monkeypatch.setenv("SSL_CERT_FILE", path)
    server = Stalling(begins_stream=False)
    with raw_server(server, context) as url:
        model = OpenAIChat("m", base_url=url)
        finished = Scope()
        assert finished.start(lambda: model.complete(ask())).result().text == "Hi"
        waiting = Scope().start(lambda: model.complete(ask(system=("stall",))))
        assert server.events.get(timeout=10) == "waiting"
        finished.cancel()  # its connection now serves the run that waits
        server.cancel(model)
        assert not waiting.done() and model.complete(ask()).text == "Hi"


def test_cancelling_hangs_up_through_an_sdks_client(on_text):
    server = Stalling(begins_stream=True)
    with raw_server(server) as url:
        server.cancel(OpenAIChat("m", client=openai.OpenAI(api_key="k", base_url=url)), on_text)


def test_cancelling_arun_hangs_up(ws):
    server = Stalling(begins_stream=True)

    async def cancel(agent):
        run = asyncio.create_task(agent.arun("Please stall."))
        assert await asyncio.to_thread(server.events.get, timeout=10) == "waiting"
        run.cancel()
        await asyncio.gather(run, return_exceptions=True)

    with raw_server(server) as url:
        asyncio.run(cancel(Agent(OpenAIChat("m", base_url=url), workspace=ws, window=50_000)))
        assert server.events.get(timeout=15) is True


FORKING = """
import os, sys, openai
from holdall.errors import InvalidInput
from holdall.messages import user
from holdall.models import OpenAIChat
from holdall.request import Request

def make():
    return openai.OpenAI(api_key="k", base_url=sys.argv[1])

def port(model):
    try:
        return model.complete(Request((), (user("Hi"),))).text
    except InvalidInput as error:
        return str(error)

models = [OpenAIChat("m", base_url=sys.argv[1]), OpenAIChat("m", client=make), OpenAIChat("m", client=make())]
before = [port(model) for model in models]
if os.fork() == 0:
    own, made, shared = [port(model) for model in models]
    assert own.isdigit() and made.isdigit() and not {own, made} & set(before)
    assert "a function that makes one" in shared
    sys.exit(0)
assert os.wait()[1] == 0
assert [port(model) for model in models] == before
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
def test_a_forked_child_makes_its_own_connections_and_leaves_its_parents_open():
    def tell_port(exchange):
        exchange.reply({"choices": [{"message": {"content": str(exchange.client_address[1])}}]})

    with raw_server(tell_port) as url:
        subprocess.run([sys.executable, "-c", FORKING, url], check=True, timeout=60)
