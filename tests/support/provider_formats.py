"""What the loopback provider's formats share. Their rules come from each provider's documents and SDK types."""

import base64
import hashlib
import json
import re
import uuid

from tests.support.provider_view import require

NAME = r"[a-zA-Z0-9_-]{1,64}"
IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def new_id(prefix):
    return prefix + uuid.uuid4().hex[:20]


def only(data, allowed):
    unknown = set(data) - set(allowed.split())
    require(not unknown, f"Unknown parameter: {', '.join(sorted(unknown))}. Extra inputs are not permitted.")


def url_type(url):
    if not url.startswith("data:"):
        return "url"
    mime, data = url[5:].split(";base64,")
    require(base64.b64decode(data, validate=True), "Empty file.")
    return mime


def declared(name, description, schema):
    require(re.fullmatch(NAME, name), f"Invalid tool name {name!r}: it does not match {NAME}.")
    return {"name": name, "description": description, "parameters": schema}


class Format:
    stream_type = "text/event-stream"

    def __init__(self, secret, window):
        self.secret = secret
        self.window = window

    def sign(self, seen, thought):
        """A signature holds its thought, and is good only for this format, model and secret."""
        seal = hashlib.sha256(repr((self.secret, self.name, seen.model, thought)).encode()).digest()
        return base64.b64encode(seal + thought.encode()).decode()

    def open(self, seen, signature, complaint):
        data = base64.urlsafe_b64decode(signature + "==")
        thought = data[32:].decode(errors="replace")
        require(base64.b64decode(self.sign(seen, thought)) == data, complaint)
        return thought

    def caches(self, seen):
        return True

    def event(self, data):
        if isinstance(data, str):
            return f"data: {data}\n\n"
        return (f"event: {data['type']}\n" if "type" in data else "") + f"data: {json.dumps(data)}\n\n"

    def error(self, refusal):
        kind = "server_error" if refusal.status >= 500 or refusal.status == 200 else "invalid_request_error"
        return {"error": {"message": str(refusal), "type": kind, "param": None, "code": refusal.code}}


def arguments(call):
    return json.loads(call.arguments)
