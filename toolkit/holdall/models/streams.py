"""Read a response: one JSON body, server-sent events, or lines of JSON. A cancelled run hangs up on it."""

import json
import socket
import threading
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Protocol, Self

from holdall.concurrency import Scope, check_cancelled, current
from holdall.messages import Json


class Whole(NamedTuple):
    """A reply that came in one piece. A server may send one even when it was asked for a stream."""

    reply: Json


class Transport(Protocol):
    """Carries JSON to one server. It raises what its library raises, and the adapter classifies that."""

    def get(self, path: str) -> Any: ...

    def post(self, path: str, body: bytes, stream: bool) -> Generator[Json | Whole, None, None]:
        """Yield the whole reply, or the events of its stream. Closing the generator closes the response."""
        ...


class Refused(Exception):
    """A response whose status is not a success."""

    def __init__(self, status_code: int, body: str, headers: Mapping[str, str]) -> None:
        super().__init__(status_code)
        self.status_code = status_code
        self.body = body
        self.headers = headers


class HangUp:
    """Shuts the socket of one request when the current run is cancelled, so that the provider stops generating.

    The thread that waits on the socket then wakes, and leaves this block with `Cancelled`.
    """

    def __init__(self) -> None:
        self._socket: socket.socket | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        check_cancelled()
        if run := current.get():
            # A scope of our own is freed with this request. A callback on the run's scope would outlive it.
            self._scope = Scope(parent=run)
            self._scope.on_cancel(self._shut)
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        with self._lock:
            self._socket = None  # it may serve another run next
        if error is None or isinstance(error, Exception):
            check_cancelled()

    def watch(self, connection: socket.socket | None) -> None:
        with self._lock:
            self._socket = connection
        check_cancelled()

    def watch_response(self, response: Any) -> None:
        """Watch the socket of a response from httpx. An HTTP/2 socket is left alone: other requests share it."""
        stream = response.extensions.get("network_stream")
        if stream is not None and response.http_version != "HTTP/2":
            self.watch(stream.get_extra_info("socket"))

    def _shut(self) -> None:
        with self._lock, suppress(OSError):
            if self._socket is not None:
                # Not `SSLSocket.shutdown`, which would turn encryption off under a thread that is still sending.
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


def read(response: Any, stream: bool) -> Iterator[Json | Whole]:
    """What an httpx response holds. Its content decides, since servers label it loosely."""
    if not response.is_success:
        body = response.read().decode(errors="replace")
        raise Refused(response.status_code, body, response.headers)

    if stream and "application/json" not in response.headers.get("content-type", ""):
        yield from _events(response.iter_bytes())
        return

    content = response.read()
    try:
        reply = json.loads(content)
    except json.JSONDecodeError:
        if not content.lstrip().startswith((b"data:", b"event:", b":", b"{")):
            raise
        yield from _events([content])
    else:
        yield Whole(reply)


def _events(chunks: Iterable[bytes]) -> Iterator[Json]:
    """The JSON objects of a stream, each as soon as it is complete."""
    name = ""
    data = b""
    for line in _lines(chunks):
        field, _, value = line.partition(b":")
        if line.startswith(b"{"):
            data = line
        elif field == b"event":
            name = value.strip().decode()
            continue
        elif field == b"data":
            data += value.strip()
        elif field == b"error":  # older llama.cpp
            name = "error"
            data = value.strip()
        elif line:
            continue  # a comment, or a field that only browsers use
        else:
            _check_nothing_is_lost(name, data)
            name = ""
            data = b""
            continue

        if data == b"[DONE]":
            return
        try:
            event = json.loads(data)
        except json.JSONDecodeError:
            if line.startswith(b"{"):
                raise
            continue  # an event's data may go on in the next line
        data = b""
        if isinstance(event, dict):
            yield {"type": name, **event} if name else event
    _check_nothing_is_lost(name, data)


def _check_nothing_is_lost(name: str, unread: bytes) -> None:
    """Skipping an event that is not JSON would leave a hole in the reply."""
    if unread and name == "error":
        raise Refused(200, unread.decode(errors="replace"), {})
    if unread and name not in ("ping", "keepalive"):
        raise ConnectionError(f"an event in the stream is not JSON: {unread[:80]!r}")


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Split bytes, not text: text has more kinds of line break, and JSON strings may hold them."""
    unfinished: list[bytes] = []
    for chunk in chunks:
        *finished, rest = chunk.split(b"\n")
        for end in finished:
            yield b"".join([*unfinished, end]).strip()
            unfinished.clear()
        unfinished.append(rest)
    yield b"".join(unfinished).strip()
