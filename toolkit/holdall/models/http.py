"""The HTTP client that every adapter sends through, unless the user passed an SDK's."""

import socket
import ssl
import weakref
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Any

import httpx2

from holdall.errors import InvalidInput
from holdall.messages import Json
from holdall.models import streams
from holdall.models.streams import HangUp, Whole

CONNECT_SECONDS = 5
LOOKUP_SECONDS = 5
"""How long to wait for a server's list of models. A run can do without it."""
MAX_IDLE_CONNECTIONS = 32
MAX_REDIRECTS = 5
KEEPALIVE_SECONDS = 60

_PLAIN_HEADERS = {
    "content-type": "application/json",
    "accept": "application/json",
    "accept-encoding": "gzip",
    "user-agent": "holdall",
}


class Connection:
    """An httpx client with one socket, lent to one request at a time.

    In a shared pool, nobody can tell which socket a request waits on until the response begins. A cancelled run has
    to close it before that.
    """

    def __init__(self, tls: ssl.SSLContext) -> None:
        self._client = httpx2.Client(verify=tls, limits=httpx2.Limits(max_connections=1))
        self._socket: socket.socket | None = None

    def send(self, request: httpx2.Request, hang_up: HangUp) -> httpx2.Response:
        def trace(event: str, details: Json) -> None:
            if event.endswith(("connect_tcp.complete", "start_tls.complete")):
                self._socket = details["return_value"].get_extra_info("socket")
                hang_up.watch(self._socket)
                _keep_alive(self._socket)

        hang_up.watch(self._socket)
        request.extensions = {**request.extensions, "trace": trace}
        return self._client.send(request, stream=True)

    def close(self) -> None:
        self._client.close()


class HttpTransport:
    """Proxies and certificates come from the environment, as they do for the providers' SDKs."""

    def __init__(
        self, url: str, headers: Mapping[str, str], private_headers: Mapping[str, str], timeout: float
    ) -> None:
        """`private_headers` may hold keys, and do not follow a redirect to another server."""
        try:
            self._base = httpx2.URL(url)
        except httpx2.InvalidURL as error:
            raise InvalidInput(f"The server's address is not a URL: {error}.") from None
        self._headers = httpx2.Headers({**_PLAIN_HEADERS, **headers, **private_headers})
        self._private_names = list(private_headers)
        self._timeout = timeout
        self._urls: dict[str, httpx2.URL] = {}
        self._tls: ssl.SSLContext | None = None
        self._idle: dict[str, list[Connection]] = defaultdict(list)  # by scheme
        weakref.finalize(self, _close_all, self._idle)

    def get(self, path: str) -> Any:
        with HangUp() as hang_up:
            request = self._request("GET", path, None, LOOKUP_SECONDS)
            with self._response(request, hang_up) as response:
                [whole] = streams.read(response, stream=False)
        return whole.reply if isinstance(whole, Whole) else whole

    def post(self, path: str, body: bytes, stream: bool) -> Generator[Json | Whole, None, None]:
        request = self._request("POST", path, body, self._timeout)
        if stream and request.url.scheme == "http":
            # llama.cpp hangs up after a stream, just as the next request sets out.
            request.headers["connection"] = "close"
        with HangUp() as hang_up, self._response(request, hang_up) as response:
            yield from streams.read(response, stream)

    def _request(self, method: str, path: str, body: bytes | None, seconds: float) -> httpx2.Request:
        if path not in self._urls:
            self._urls[path] = _join(self._base, path)
        timeout = {"connect": min(CONNECT_SECONDS, seconds), "read": seconds, "write": seconds, "pool": seconds}
        url = self._urls[path]
        return httpx2.Request(method, url, headers=self._headers, content=body, extensions={"timeout": timeout})

    @contextmanager
    def _response(self, request: httpx2.Request, hang_up: HangUp) -> Iterator[httpx2.Response]:
        """Send the request, and follow its redirects."""
        for redirects_left in range(MAX_REDIRECTS, -1, -1):
            with self._borrow(request.url.scheme, hang_up) as connection:
                response = connection.send(request, hang_up)
                with closing(response):
                    if response.next_request is None or not redirects_left:
                        yield response
                        return
            request = self._without_stray_keys(response.next_request)

    def _without_stray_keys(self, redirected: httpx2.Request) -> httpx2.Request:
        """httpx keeps only `Authorization` from another server, but keys travel in other headers too."""
        base = self._base
        url = redirected.url
        same_origin = (url.scheme, url.port) == (base.scheme, base.port)
        upgraded = url.scheme == "https" and url.port is None and base.port is None
        if not (url.host == base.host and (same_origin or upgraded)):
            for name in self._private_names:
                redirected.headers.pop(name, None)
        return redirected

    @contextmanager
    def _borrow(self, scheme: str, hang_up: HangUp) -> Iterator[Connection]:
        idle = self._idle[scheme]
        try:
            connection = idle.pop()
        except IndexError:
            connection = Connection(self._tls_for(scheme))
        try:
            yield connection
            hang_up.watch(None)
        except BaseException:
            connection.close()
            raise
        if len(idle) < MAX_IDLE_CONNECTIONS:
            idle.append(connection)
        else:
            connection.close()

    def _tls_for(self, scheme: str) -> ssl.SSLContext:
        if scheme != "https":
            # Loading certificates takes longer than the rest of a first request. This context trusts nobody.
            return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if self._tls is None:
            self._tls = httpx2.create_ssl_context()
        return self._tls


def _join(base: httpx2.URL, path: str) -> httpx2.URL:
    """`path` under the base URL. Either may have a query, as Azure's `?api-version=` is."""
    path, _, query = path.partition("?")
    folder = base.raw_path.decode().partition("?")[0].rstrip("/")
    queries = [part for part in (base.query.decode(), query) if part]
    return base.copy_with(path=folder + path, query="&".join(queries).encode() or None)


def _keep_alive(connection: socket.socket | None) -> None:
    """Routers drop a silent connection, and a model can think for minutes before it answers."""
    if connection is None:
        return
    with suppress(OSError):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"):  # each system has some of these
            if hasattr(socket, name):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), KEEPALIVE_SECONDS)


def _close_all(idle: Mapping[str, list[Connection]]) -> None:
    for connections in idle.values():
        for connection in connections:
            connection.close()
