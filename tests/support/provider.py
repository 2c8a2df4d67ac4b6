"""A strict model server on loopback, which speaks five providers' formats and follows a script.

    with Provider([call("ls", path="/files"), "Nothing there."], window=8_000) as provider:
        for name, value in provider.env.items():  # base URLs and keys for every SDK
            monkeypatch.setenv(name, value)
        Agent("anthropic:test", workspace=ws).run("Look around")
    assert not provider.refused
    assert provider.requests[-1].last_result == ""

It counts o200k tokens, reports usage and cache hits, and streams when asked. It refuses, in the provider's own words,
what that provider's documents say it refuses: an oversized request, a call without its result, an illegal id, empty
text, a signature that it did not issue, an unknown field.

A script is a list of replies, or a function from `Seen` to a reply. A reply is text, a `holdall.testing.call(...)`, a
list of those, a `Reply` or a `Failure`. A list is not consumed by summary requests, which get `summary`; a function
is asked about every request, and can look at `seen.is_summary`. With no script, every reply is "Done."
"""

import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from holdall.messages import ToolCall
from tests.support.provider_anthropic import Anthropic
from tests.support.provider_gemini import Gemini
from tests.support.provider_ollama import Ollama
from tests.support.provider_openai import Chat, Responses
from tests.support.provider_view import Failure, Refusal, Reply, Seen, Turn, count

__all__ = ["KEY", "Failure", "Provider", "Reply", "Seen", "Turn", "count"]

KEY = "sk-loopback-0123456789"
_DROPPED = (None, {}, None)
_ROUTES = {
    "/chat/completions": Chat,
    "/responses": Responses,
    "/messages": Anthropic,
    ":generateContent": Gemini,
    ":streamGenerateContent": Gemini,
    "/api/chat": Ollama,
    **dict.fromkeys((":rawPredict", ":streamRawPredict", "/invoke"), Anthropic),  # Vertex and Bedrock
}


class Provider:
    """
    url         http://127.0.0.1:PORT. OpenAI's clients take `url + "/v1"`, the others `url`.
    env         Environment variables that point every SDK here.
    requests    A `Seen` for each request that passed the rules, in order.
    refused     The reason for each one that did not.
    window      Larger requests are refused as overflow. It is listed at /v1/models only with `advertise=True`.
    reasoning   Put signed reasoning in every reply. Change `secret` to make all earlier signatures invalid.
    key         If given, any other key gets a 401.
    """

    def __init__(
        self,
        script=None,
        *,
        window=128_000,
        summary="A summary of the work so far.",
        reasoning=False,
        advertise=False,
        key=None,
    ):
        self.window = window
        self.summary = summary
        self.reasoning = reasoning
        self.advertise = advertise
        self.key = key
        self.secret = "first"
        self.requests: list[Seen] = []
        self.refused: list[str] = []
        if script is None:
            script = _always_done
        self._script = script if callable(script) else iter(script)
        self._lock = threading.Lock()
        self._prefixes = set()
        self._crashes = []

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self._server.connections = set()
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.env = {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            **dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "OLLAMA_HOST"), self.url),
            **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), self.key or KEY),
        }
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self._server.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self._crashes:  # such as a failed assertion in the script
            raise self._crashes[0]

    def _answer(self, path, headers, raw):
        """A status, headers, and either a JSON body or the bytes of a stream."""
        route = path.partition("?")[0]
        if route.endswith("/api/show"):
            return 200, {}, {"model_info": {"general.architecture": "llama", "llama.context_length": self.window}}
        kind = next((kind for ending, kind in _ROUTES.items() if route.endswith(ending)), None)
        if kind is None:
            return 404, {}, {"error": {"message": f"No such route: {route}"}}
        dialect = kind(self.secret, self.window)
        try:
            seen = self._admit(dialect, path, headers, raw)
        except Refusal as refusal:
            self.refused.append(str(refusal))
            return refusal.status, {}, dialect.error(refusal)
        try:
            reply = self._next(seen)
        except Exception as error:
            self._crashes.append(error)
            reply = Failure(400, f"The script failed: {error!r}")
        if isinstance(reply, Failure):
            return _failure(dialect, seen, reply)
        if not seen.stream:
            return _DROPPED if reply.cut else (200, {}, dialect.reply(seen, reply))
        events = list(dialect.stream(seen, reply))
        if reply.cut:
            events = events[: len(events) // 2]
        return _stream(dialect, events)

    def _admit(self, dialect, path, headers, raw):
        offered = headers.get("x-api-key") or headers.get("x-goog-api-key") or headers.get("authorization", "")
        if self.key and offered.removeprefix("Bearer ") != self.key:
            raise Refusal(f"Incorrect API key provided: {offered.removeprefix('Bearer ')}", status=401)
        try:
            seen = Seen(dialect.name, path, headers, json.loads(raw, parse_constant=int))
            json.dumps(seen.body, ensure_ascii=False).encode()  # no lone surrogates
            dialect.read(seen)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise Refusal(f"Malformed request: {error!r}") from error
        seen.check_pairs()
        dialect.check_size(seen)
        with self._lock:
            prefixes = seen.prefixes() if dialect.caches(seen) else {}
            seen.cached = max((size for prefix, size in prefixes.items() if prefix in self._prefixes), default=0)
            self._prefixes.update(prefixes)
            self.requests.append(seen)
            seen.number = len(self.requests)
        return seen

    def _next(self, seen):
        if callable(self._script):
            reply = self._script(seen)
        elif seen.is_summary and self.summary is not None:
            reply = self.summary
        else:
            with self._lock:
                reply = next(self._script, Failure(400, "The script has no reply left."))
        if isinstance(reply, Failure):
            return reply
        if not isinstance(reply, Reply):
            parts = [reply] if isinstance(reply, str | ToolCall) else list(reply)
            text = "".join(part for part in parts if isinstance(part, str))
            reply = Reply(text, [part for part in parts if isinstance(part, ToolCall)])
        if self.reasoning and not reply.reasoning:
            reply = reply._replace(reasoning=f"Private thought {seen.number}.")
        return reply


def _always_done(seen):
    return "Done."


def _failure(dialect, seen, failure):
    body = failure.body
    if isinstance(body, str):
        body = dialect.error(Refusal(body, status=failure.status))
    if failure.status == 200 and seen.stream:
        return _stream(dialect, body if isinstance(body, list) else [{"type": "error", **body}])
    return failure.status, failure.headers, body


def _stream(dialect, events):
    return 200, {"Content-Type": dialect.stream_type}, "".join(map(dialect.event, events)).encode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = 1 << 16

    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(ConnectionError):
            super().handle()
        self.server.connections.discard(self.connection)

    def do_GET(self):
        provider = self.server.provider
        if provider.advertise and self.path.partition("?")[0].endswith("/models"):
            self._respond(200, {}, {"data": [{"id": "m", "owned_by": "llamacpp", "meta": {"n_ctx": provider.window}}]})
        elif provider.advertise and "/models/" in self.path:
            self._respond(200, {}, {"inputTokenLimit": provider.window})
        else:
            self._respond(404, {}, {"error": {"message": "Not found"}})

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self._respond(*self.server.provider._answer(self.path, headers, raw))

    def _respond(self, status, headers, body):
        if status is None:
            self.close_connection = True
            return
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
