"""Gemini's generateContent, on Google AI or Vertex.

A signature belongs to one part, and is kept as an `Opaque` part just before it.
"""

import base64
import mimetypes
import os
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from holdall.formats.arguments import as_object
from holdall.messages import Json, Media, Message, Opaque, Part, Text, ToolCall, Usage
from holdall.models import failures, schemas, wire
from holdall.models.adapter import Adapter
from holdall.models.endpoint import Service
from holdall.models.replies import Collector, Delta, keeping
from holdall.models.sdk import GenaiTransport
from holdall.models.streams import Transport
from holdall.request import Request, ToolSpec

_SIGNATURE = "thoughtSignature"
_NO_SIGNATURE = "skip_thought_signature_validator"  # Google's stand-in, for a step that Gemini did not write
_OWN_ID = "gemini_"
"""Marks the id of a call that Gemini numbered itself. No other id goes back: endpoints that give none refuse them."""
_TOP_LEVEL_SETTINGS = ("safetySettings", "toolConfig", "cachedContent", "labels", "serviceTier")
_SOURCES = ("citationMetadata", "groundingMetadata")


class GeminiCollector(Collector):
    def __init__(self) -> None:
        self._envelope: dict[str, Any] = {}
        self._candidate: dict[str, Any] = {}
        self._parts: list[Json] = []

    def add(self, event: Json) -> Delta:
        self._envelope |= wire.without_none(event)
        candidate = (event.get("candidates") or [{}])[0]
        self._candidate |= {key: value for key, value in candidate.items() if value}
        parts = _parts(candidate)
        self._parts += parts
        return _readable(parts)

    def reply(self) -> Json | None:
        if not self._candidate.get("finishReason") and not _block_reason(self._envelope):
            return None
        return {**self._envelope, "candidates": [{**self._candidate, "content": {"parts": self._parts}}]}


class Gemini(Adapter):
    """Google's generateContent API, which `gemini:NAME` stands for."""

    provider = "gemini"
    vendor = "google"
    service = Service(
        default_url="https://generativelanguage.googleapis.com",
        url_variable="GOOGLE_GEMINI_BASE_URL",
        key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        key_headers=("x-goog-api-key",),
    )
    output_settings = ("maxOutputTokens", "max_output_tokens", "max_tokens")
    id_pattern = r".+"
    user_at_ends = True
    mimes = Adapter.mimes - {"image/gif"} | {"image/heic", "image/heif"}
    messages_field = b"contents"
    reply_field = "candidates"
    collector = GeminiCollector

    @property
    def _model_path(self) -> str:
        version = os.environ.get("GOOGLE_GENAI_API_VERSION") or "v1"
        if version == "beta":
            version = "v1beta"
        name = self.model if "/" in self.model else f"models/{self.model}"
        return f"/{version}/{quote(name)}"

    def _path(self, stream: bool) -> str:
        method = "streamGenerateContent?alt=sse" if stream else "generateContent"
        return f"{self._model_path}:{method}"

    def _sdk_transport(self, client: Any) -> Transport:
        return GenaiTransport(client, self.model)

    def _served_window(self) -> int | None:
        return int(self._transport().get(self._model_path)["inputTokenLimit"])

    def _schema(self, parameters: Json) -> Json:
        """Gemini follows `$ref` only within limits, which differ between its endpoints."""
        return schemas.inlined(schemas.repaired(parameters))

    def _prompt(self, system: Sequence[str], tools: Sequence[ToolSpec]) -> Json:
        fields: dict[str, Any] = {}
        if system:
            fields["systemInstruction"] = {"parts": [{"text": "\n\n".join(system)}]}
        if tools:
            fields["tools"] = [{"functionDeclarations": [wire.declare(tool, "parametersJsonSchema") for tool in tools]}]
        return fields

    def _piece(self, message: Message, answered: ToolCall | None) -> wire.Piece:
        if answered:
            response = {"error" if message.is_error else "output": message.text or wire.ATTACHED}
            answer = {"functionResponse": {**_id_field(answered), "name": answered.name, "response": response}}
            return wire.Piece("tool", wire.encode(answer), wire.items(map(_dump_part, wire.attachments(message))))

        parts: list[dict[str, Any]] = []
        signature: Json = {}
        for part in message.parts:
            if isinstance(part, Opaque) and list(part.data) == [_SIGNATURE]:
                signature = part.data
            else:
                parts.append({**_dump_part(part), **signature})
                signature = {}
        calls = [part for part in parts if "functionCall" in part]
        if calls:
            calls[0].setdefault(_SIGNATURE, _NO_SIGNATURE)
        return wire.Piece("model" if message.role == "assistant" else "user", wire.items(parts))

    def _conversation(self, request: Request, pieces: list[wire.Piece]) -> list[bytes]:
        # Results get a user turn to themselves: Gemini refuses text or media after them in the same one.
        turns = [("user" if role == "tool" else role, parts) for role, parts in wire.turns(pieces)]
        return wire.turn_objects(turns, b"parts")

    def _fields(self, request: Request, pieces: list[wire.Piece], limit: int | None, stream: bool) -> dict[str, Any]:
        settings = {_camel_case(name): value for name, value in wire.without_none(self.settings).items()}
        fields = {name: settings.pop(name) for name in _TOP_LEVEL_SETTINGS if name in settings}
        config = {**settings.pop("generationConfig", {}), **settings}
        if limit:
            config["maxOutputTokens"] = limit
        fields["generationConfig"] = config or None
        if not request.tools:
            fields["toolConfig"] = None
        elif not request.use_tools:
            fields["toolConfig"] = {"functionCallingConfig": {"mode": "NONE"}}
        return fields

    def _parse(self, reply: Json) -> Message:
        if blocked := _block_reason(reply):
            raise failures.withheld(self.name, blocked)
        candidate = reply["candidates"][0]
        cut = self._was_cut(candidate)
        parts = [parsed for part in _joined(_parts(candidate)) for parsed in self._parse_part(part)]
        sources: list[Json] = [{key: candidate[key]} for key in _SOURCES if candidate.get(key)]
        counts = wire.without_none(reply.get("usageMetadata"))
        usage = Usage(
            input=counts.get("promptTokenCount", 0),
            cached=counts.get("cachedContentTokenCount", 0),
            output=counts.get("candidatesTokenCount", 0) + counts.get("thoughtsTokenCount", 0),
        )
        return Message("assistant", tuple(parts), usage=usage, truncated=cut, extra=keeping(sources))

    def _was_cut(self, candidate: Json) -> bool:
        reason = candidate.get("finishReason") or "STOP"
        if reason in ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL"):
            raise failures.malformed_call(f"{reason.lower()}.", candidate.get("finishMessage"))
        cut = failures.was_cut(self.name, reason)
        if not cut and reason != "STOP":  # its filters have many names
            raise failures.withheld(self.name, reason)
        return cut

    def _parse_part(self, part: Json) -> list[Part]:
        signature: list[Part] = []
        if part.get(_SIGNATURE):
            signature.append(Opaque(self.name, {_SIGNATURE: part[_SIGNATURE]}))
        if call := part.get("functionCall"):
            call_id = _OWN_ID + call["id"] if call.get("id") else None
            return [*signature, wire.new_call(call_id, call["name"], call.get("args"))]
        if part.get("text", "").strip() and not part.get("thought"):
            return [*signature, Text(part["text"])]
        if part.get("text") == "" and not signature:
            return []
        return [Opaque(self.name, part)]

    def _reasoning(self, reply: Json) -> str:
        return _readable(_parts(reply["candidates"][0])).reasoning


def _block_reason(reply: Json) -> str | None:
    reason: str | None = (reply.get("promptFeedback") or {}).get("blockReason")
    return reason


def _parts(candidate: Json) -> list[Json]:
    content = candidate.get("content") or {}
    return [wire.without_none(part) for part in content.get("parts") or ()]


def _readable(parts: list[Json]) -> Delta:
    text = "".join(part.get("text", "") for part in parts if not part.get("thought"))
    reasoning = "".join(part.get("text", "") for part in parts if part.get("thought"))
    return Delta(text, reasoning)


def _joined(parts: list[Json]) -> list[Json]:
    """A stream's pieces of text as one part."""
    joined: list[Json] = []
    for part in parts:
        last = joined[-1] if joined else {}
        same_kind = last.get("text") and part.get("text") and last.get("thought") == part.get("thought")
        both_signed = _SIGNATURE in last and _SIGNATURE in part
        if same_kind and not both_signed:
            joined[-1] = {**last, **part, "text": last["text"] + part["text"]}
        else:
            joined.append(part)
    return joined


def _id_field(call: ToolCall) -> Json:
    return {"id": call.id.removeprefix(_OWN_ID)} if call.id.startswith(_OWN_ID) else {}


def _dump_part(part: Part) -> Json:
    match part:
        case Text():
            return {"text": part.text}
        case ToolCall():
            return {"functionCall": {**_id_field(part), "name": part.name, "args": as_object(part.arguments)}}
        case Media(url=str(url)):
            mime = part.mime
            if "*" in mime:
                mime = mimetypes.guess_type(url.partition("?")[0])[0] or "image/jpeg"
            return {"fileData": {"mimeType": mime, "fileUri": url}}
        case Media():
            return {"inlineData": {"mimeType": part.mime, "data": base64.b64encode(part.data).decode()}}
    return part.data


def _camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)
