"""A loopback server whose every byte a test decides, for what happens below a provider's format."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HELLO = {"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}


class Exchange(BaseHTTPRequestHandler):
    """One request. `body` is what was posted."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with suppress(ConnectionError):
            self.server.answer(self)

    def do_GET(self):
        self.do_POST()

    def reply(self, body=HELLO, status=200, content_type="application/json", **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": content_type, "Content-Length": len(data), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def begin_stream(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.close_connection = True

    def client_hangs_up(self, seconds=10):
        self.close_connection = True
        self.connection.settimeout(seconds)
        try:
            return self.connection.recv(1) == b""
        except OSError as error:
            return not isinstance(error, TimeoutError)

    def log_message(self, *_):
        pass


@contextmanager
def raw_server(answer, tls=None):
    """Yield the URL of a server that passes each `Exchange` to `answer`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Exchange) as server:
        server.answer = answer
        server.handle_error = lambda *_: None
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
