"""Ollama's own chat API: unlike its OpenAI endpoint, it can be told the window, and not to truncate."""

import base64
import re
from collections.abc import Sequence
from typing import Any

from holdall.errors import InvalidRequest, Overflow
from holdall.formats.arguments import as_object
from holdall.messages import Json, Media, Message, Opaque, Part, Text, ToolCall, Usage
from holdall.models import failures, repairs, schemas, wire
from holdall.models.adapter import Adapter
from holdall.models.endpoint import Service
from holdall.models.replies import Collector, Delta
from holdall.models.sdk import OllamaTransport
from holdall.models.streams import Transport, Whole
from holdall.request import Request, ToolSpec

LARGEST_DEFAULT_WINDOW = 32_768
"""A model's whole window may not fit in memory, so more than this has to be asked for."""

_TOP_LEVEL_SETTINGS = ("think", "keep_alive", "format")


class OllamaCollector(Collector):
    def __init__(self) -> None:
        self._deltas: list[Delta] = []
        self._calls: list[Json] = []
        self._last: Json = {}

    def add(self, event: Json) -> Delta:
        message = event.get("message") or {}
        self._deltas.append(Delta(message.get("content") or "", message.get("thinking") or ""))
        self._calls += message.get("tool_calls") or ()
        self._last = event
        return self._deltas[-1]

    def reply(self) -> Json | None:
        if not self._last.get("done"):
            return None
        content = "".join(delta.text for delta in self._deltas)
        thinking = "".join(delta.reasoning for delta in self._deltas)
        return {**self._last, "message": {"content": content, "thinking": thinking, "tool_calls": self._calls}}


class Ollama(Adapter):
    """Ollama's own chat API, which `ollama:NAME` stands for."""

    provider = "ollama"
    vendor = "ollama"
    service = Service(
        default_url="http://127.0.0.1:11434",
        url_variable="OLLAMA_HOST",
        key_variables=("OLLAMA_API_KEY",),
        default_port=11434,
    )
    output_settings = ("num_predict", "max_tokens")
    mimes = frozenset({"image/png", "image/jpeg", "image/webp"})
    reply_field = "message"
    collector = OllamaCollector

    _known_facts: Json | None = None

    def body(self, request: Request, *, stream: bool = False) -> bytes:
        window = self._served_window()
        if request.tokens > window:
            raise Overflow(f"{self.name} runs with a window of {window} tokens.", window)
        return super().body(request, stream=stream)

    def _path(self, stream: bool) -> str:
        return "/api/chat"

    def _sdk_transport(self, client: Any) -> Transport:
        return OllamaTransport(client)

    def _served_window(self) -> int:
        """The window that every request asks for: the user's, the Modelfile's, or else the model's own."""
        return int(self._options().get("num_ctx") or _default_window(self._facts()))

    def _facts(self) -> Json:
        """What the server knows of the model. It is asked once."""
        if self._known_facts is None:
            self._known_facts = self._ask_for_facts()
        return self._known_facts

    def _ask_for_facts(self) -> Json:
        try:
            with self._translating():
                [answer] = self._transport().post("/api/show", wire.encode({"model": self.model}), stream=False)
        except InvalidRequest:
            return {}  # if the model is missing, the chat request will say so
        return answer.reply if isinstance(answer, Whole) and isinstance(answer.reply, dict) else {}

    def _can_show(self, media: Media) -> bool:
        """Ollama fetches no URL. It may drop an image that its model cannot see, and say nothing."""
        return not media.url and "vision" in self._facts().get("capabilities", ["vision"])

    def _options(self) -> dict[str, Any]:
        options = {**self.settings.get("options", {}), **self.settings}
        return {name: value for name, value in options.items() if name not in (*_TOP_LEVEL_SETTINGS, "options")}

    def _schema(self, parameters: Json) -> Json:
        return schemas.simplified(schemas.inlined(schemas.repaired(parameters)))

    def _prompt(self, system: Sequence[str], tools: Sequence[ToolSpec]) -> Json:
        """Tools cannot be forbidden here. Leaving them out of a summary's request would void the cached prompt."""
        return {"tools": wire.functions(tools)}

    def _piece(self, message: Message, answered: ToolCall | None) -> wire.Piece:
        lines = [message.text]
        images = []
        for media in message.media:
            if self._can_show(media):
                images.append(base64.b64encode(media.data).decode())
            else:
                lines.append(repairs.cannot_show(media))
        calls = [{"function": {"name": call.name, "arguments": as_object(call.arguments)}} for call in message.calls]
        data: dict[str, Any] = {
            "role": message.role,
            "content": "\n".join(filter(None, lines)),
            "images": images or None,
            "tool_calls": calls or None,
            "tool_name": answered.name if answered else None,
        }
        for part in message.parts:
            if isinstance(part, Opaque):
                data |= part.data
        return wire.Piece(message.role, wire.encode(wire.without_none(data)))

    def _conversation(self, request: Request, pieces: list[wire.Piece]) -> list[bytes]:
        return [*wire.system_messages(request.system), *(piece.items for piece in pieces)]

    def _fields(self, request: Request, pieces: list[wire.Piece], limit: int | None, stream: bool) -> dict[str, Any]:
        options = {**self._options(), "num_ctx": self._served_window()}
        if limit:
            options["num_predict"] = limit
        chosen = {name: self.settings.get(name) for name in _TOP_LEVEL_SETTINGS}
        return {"model": self.model, "stream": stream, "truncate": False, "shift": False, "options": options, **chosen}

    def _check_read(self, request: Request, reply: Json) -> None:
        failures.check_read(self.name, request, reply.get("prompt_eval_count"))

    def _parse(self, reply: Json) -> Message:
        message = reply["message"]
        if reply.get("done") is False:
            raise failures.broke_off(self.name, "not done")
        cut = failures.was_cut(self.name, reply.get("done_reason"))
        parts: list[Part] = []
        if message.get("thinking"):
            parts.append(Opaque(self.name, {"thinking": message["thinking"]}))
        if message.get("content"):
            parts.append(Text(message["content"]))
        for call in message.get("tool_calls") or ():
            parts.append(wire.new_call(call.get("id"), call["function"]["name"], call["function"].get("arguments")))
        usage = Usage(
            input=reply.get("prompt_eval_count") or 0,
            cached=reply.get("prompt_eval_cached_count") or 0,
            output=reply.get("eval_count") or 0,
        )
        if usage.output > 1 and not parts and not cut:  # Ollama drops a call that it cannot read, and says nothing
            raise failures.malformed_call("the server could not read it.")
        return Message("assistant", tuple(parts), usage=usage, truncated=cut)

    def _reasoning(self, reply: Json) -> str:
        return str(reply["message"].get("thinking") or "")


def _default_window(facts: Json) -> int:
    in_modelfile = re.search(r"^num_ctx\s+(\d+)", facts.get("parameters") or "", re.MULTILINE)
    wanted = int(in_modelfile[1]) if in_modelfile else LARGEST_DEFAULT_WINDOW
    for name, size in (facts.get("model_info") or {}).items():
        if name.endswith(".context_length"):
            return min(wanted, int(size))
    return wanted
