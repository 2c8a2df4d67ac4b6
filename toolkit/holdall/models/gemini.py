"""Gemini's generateContent, on Google AI or Vertex.

A signature belongs to one part, and is kept as an `Opaque` part just before it.
"""

import base64
import json
import mimetypes
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from holdall.errors import ModelError, needs_extra
from holdall.formats.arguments import as_object
from holdall.messages import Json, Media, Message, Opaque, Part, Text, ToolCall, Usage
from holdall.models import failures, wire
from holdall.models.adapter import TIMEOUT, Adapter
from holdall.request import Request, ToolSpec

_SIGNATURE = "thoughtSignature"
_NO_SIGNATURE = "skip_thought_signature_validator"  # Google's stand-in, for a step that Gemini did not write
_TOP_LEVEL = ("safetySettings", "toolConfig", "cachedContent", "labels", "serviceTier")


class Gemini(Adapter):
    provider = "gemini"
    vendor = "google"
    default_url = "https://generativelanguage.googleapis.com"
    url_variable = "GOOGLE_GEMINI_BASE_URL"
    key_variables = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
    output_fields = ("maxOutputTokens", "max_output_tokens", "max_tokens")
    id_pattern = r".+"
    user_at_ends = True
    mimes = Adapter.mimes - {"image/gif"} | {"image/heic", "image/heif"}

    def _connect(self, key: str | None) -> Any:
        with needs_extra("gemini"):
            from google.genai import Client
        key = self._required(key)
        return Client(vertexai=False, api_key=key, http_options={"base_url": self.url, "timeout": TIMEOUT * 1000})

    def _send(self, body: bytes, stream: bool) -> Json | Iterator[Json]:
        # The layer under `client.models`, which would convert every message again on every step.
        api, folder = self._client._api_client, "publishers/google/models" if self._client.vertexai else "models"
        path = self.model if "/" in self.model else f"{folder}/{self.model}"
        if not stream:
            return dict(json.loads(api.request("post", f"{path}:generateContent", json.loads(body)).body))
        chunks = api.request_streamed("post", f"{path}:streamGenerateContent?alt=sse", json.loads(body))
        return (json.loads(chunk.body) for chunk in chunks)

    def _served_window(self) -> int | None:
        with suppress(ModelError), self._translating():
            model = self._client.models.get(model=self.model, config={"http_options": {"timeout": 10_000}})
            return int(model.input_token_limit)
        return None

    def _head(self, system: Sequence[str], tools: Sequence[ToolSpec]) -> Json:
        functions = [wire.declare(tool, "parametersJsonSchema") for tool in tools]
        return {
            "systemInstruction": {"parts": [{"text": "\n\n".join(system)}]} if system else None,
            "tools": [{"functionDeclarations": functions}] if functions else None,
        }

    def _piece(self, message: Message, call: ToolCall | None) -> wire.Piece:
        if call:
            response = {"error" if message.is_error else "output": message.text or wire.ATTACHED}
            answer = {"functionResponse": {**_id(call), "name": call.name, "response": response}}
            return wire.Piece("tool", wire.encode(answer), wire.items(map(_dump, wire.attachments(message))))
        parts: list[dict[str, Any]] = []
        signature: Json = {}
        for part in message.parts:
            if isinstance(part, Opaque) and list(part.data) == [_SIGNATURE]:
                signature = part.data
            else:
                parts.append({**_dump(part), **signature})
                signature = {}
        calls = [part for part in parts if "functionCall" in part]
        if calls:
            calls[0].setdefault(_SIGNATURE, _NO_SIGNATURE)
        return wire.Piece("model" if message.role == "assistant" else "user", wire.items(parts))

    def _conversation(self, request: Request, pieces: list[wire.Piece]) -> bytes:
        # Results get a user turn to themselves: Gemini refuses text or media after them in the same one.
        turns = [("user" if role == "tool" else role, parts) for role, parts in wire.runs(pieces)]
        return wire.join_turns(b"contents", b"parts", turns)

    def _fields(self, request: Request, pieces: list[wire.Piece], limit: int | None, stream: bool) -> Json:
        config = {_camel(name): value for name, value in self.settings.items() if value is not None}
        fields = {name: config.pop(name) for name in _TOP_LEVEL if name in config}
        config = {**config.pop("generationConfig", {}), **config, **({"maxOutputTokens": limit} if limit else {})}
        if not (request.tools and request.use_tools):
            fields["toolConfig"] = {"functionCallingConfig": {"mode": "NONE"}} if request.tools else None
        return fields | {"generationConfig": config or None}

    def _gather(self, events: Iterator[Json]) -> Iterator[str | Json]:
        reply: dict[str, Any] = {}
        parts: list[Json] = []
        finish = None
        for event in events:
            reply |= _given(event)
            candidate = (event.get("candidates") or [{}])[0]
            finish = candidate.get("finishReason") or finish
            for part in _parts(candidate):
                parts.append(part)
                yield "" if part.get("thought") else part.get("text", "")
        if finish or reply.get("promptFeedback", {}).get("blockReason"):
            yield reply | {"candidates": [{"content": {"parts": parts}, "finishReason": finish}]}

    def _parse(self, reply: Json) -> Message:
        if blocked := (reply.get("promptFeedback") or {}).get("blockReason"):
            raise failures.withheld(self.name, blocked)
        candidate = reply["candidates"][0]
        finish = candidate.get("finishReason") or "STOP"
        if not (cut := failures.was_cut(self.name, finish)) and finish != "STOP":  # its filters have many names
            raise failures.withheld(self.name, finish)
        parts: list[Part] = []
        for part in _joined(_parts(candidate)):
            call = part.get("functionCall")
            if call or (part.get("text", "").strip() and not part.get("thought")):
                parts += [Opaque(self.name, {_SIGNATURE: part[_SIGNATURE]})] if part.get(_SIGNATURE) else []
                id_ = f"gemini_{call['id']}" if call and call.get("id") else None
                parts.append(wire.new_call(id_, call["name"], call.get("args")) if call else Text(part["text"]))
            elif part.get("text") != "" or part.get(_SIGNATURE):
                parts.append(Opaque(self.name, part))
        counts = _given(reply.get("usageMetadata"))
        usage = Usage(
            input=counts.get("promptTokenCount", 0),
            cached=counts.get("cachedContentTokenCount", 0),
            output=counts.get("candidatesTokenCount", 0) + counts.get("thoughtsTokenCount", 0),
        )
        return Message("assistant", tuple(parts), usage=usage, truncated=cut)


def _parts(candidate: Json) -> list[Json]:
    return list(map(_given, _given(candidate.get("content")).get("parts", ())))


def _given(fields: Json | None) -> Json:
    return {name: value for name, value in (fields or {}).items() if value is not None}


def _joined(parts: list[Json]) -> list[Json]:
    """A stream's pieces of text as one part."""
    joined: list[Json] = []
    for part in parts:
        last = joined[-1] if joined else {}
        same = last.get("text") and part.get("text") and last.get("thought") == part.get("thought")
        if same and not (_SIGNATURE in last and _SIGNATURE in part):
            part = {**joined.pop(), **part, "text": last["text"] + part["text"]}
        joined.append(part)
    return joined


def _id(call: ToolCall) -> Json:
    """Only Gemini's own ids go back to it: endpoints that give none refuse the field."""
    return {"id": call.id.removeprefix("gemini_")} if call.id.startswith("gemini_") else {}


def _dump(part: Part) -> Json:
    match part:
        case Text():
            return {"text": part.text}
        case ToolCall():
            return {"functionCall": {**_id(part), "name": part.name, "args": as_object(part.arguments)}}
        case Media(url=str(url)):
            mime = (mimetypes.guess_type(url.partition("?")[0])[0] or "image/jpeg") if "*" in part.mime else part.mime
            return {"fileData": {"mimeType": mime, "fileUri": url}}
        case Media():
            return {"inlineData": {"mimeType": part.mime, "data": base64.b64encode(part.data).decode()}}
    return part.data


def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.title, rest))
