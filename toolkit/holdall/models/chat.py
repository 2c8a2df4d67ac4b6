"""Chat Completions: OpenAI, and every server that speaks it."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

from holdall.formats import openai
from holdall.formats.arguments import parse_object
from holdall.messages import Json, Media, Message, Opaque, Part, Text, ToolCall
from holdall.models import failures, wire
from holdall.models.openai import OpenAIAdapter, read_usage
from holdall.models.replies import Collector, Delta, keeping
from holdall.request import Request, ToolSpec

_REASONING_TEXTS = ("reasoning_content", "reasoning")
_REASONING_FIELDS = (*_REASONING_TEXTS, "reasoning_details")
_SIGNATURES = "extra_content"
"""The field of a call in which Gemini's compatible endpoint puts its signature."""
_USER_TEXT_START = b'{"role":"user","content":"'
_USER_TEXT_END = b'"}'


class ChatCollector(Collector):
    def __init__(self) -> None:
        self._envelope: dict[str, Any] = {}
        self._choice: dict[str, Any] = {}
        self._texts: dict[str, list[str]] = defaultdict(list)
        self._lists: dict[str, list[Any]] = defaultdict(list)

    def add(self, event: Json) -> Delta:
        self._envelope |= {key: value for key, value in event.items() if value}
        if not event.get("choices"):
            if event.get("usage"):  # usage by itself comes only after the last piece
                self._choice.setdefault("finish_reason", "stop")
            return Delta()

        choice = event["choices"][0]
        self._choice |= {key: choice[key] for key in ("finish_reason", "error") if choice.get(key)}
        delta = choice.get("delta") or {}
        self._texts["content"].append(_text(delta))
        for key in _REASONING_TEXTS:
            self._texts[key].append(delta.get(key) or "")
        self._texts["thinking"].append(_thinking(delta))
        for detail in delta.get("reasoning_details") or ():
            _add_detail(self._lists["reasoning_details"], detail)
        for piece in delta.get("tool_calls") or ():
            _add_call(self._lists["tool_calls"], piece)
        for key in ("annotations", "images"):
            self._lists[key] += delta.get(key) or ()
        return Delta(_text(delta), _reasoning(delta))

    def reply(self) -> Json | None:
        if not self._choice:
            return None
        texts = {key: "".join(pieces) for key, pieces in self._texts.items()}
        return {**self._envelope, "choices": [{**self._choice, "message": {**texts, **self._lists}}]}


class OpenAIChat(OpenAIAdapter):
    """Chat Completions, at OpenAI or any compatible server, which `openai-chat:NAME` stands for."""

    provider = "openai-chat"
    output_settings = ("max_completion_tokens", "max_tokens")
    optional_fields: ClassVar = {"stream_options": "stream_options", "prompt_cache_key": "prompt_cache_key"}
    id_pattern = r"[!-~]{1,40}"
    reply_field = "choices"
    collector = ChatCollector

    @property
    def _is_openai(self) -> bool:
        return self._endpoint.official or ".azure.com/" in self.url

    def _path(self, stream: bool) -> str:
        return "/chat/completions"

    def _takes_system_messages(self) -> bool:
        return self._is_openai  # many chat templates take one system message and no more

    def _prompt(self, system: Sequence[str], tools: Sequence[ToolSpec]) -> Json:
        return {"tools": wire.functions(tools)}

    def _piece(self, message: Message, answered: ToolCall | None) -> wire.Piece:
        if message.role == "tool":
            return _result_piece(message)

        own: dict[str, Any] = {}
        shown: list[Part] = []
        for part in message.parts:
            if isinstance(part, Opaque) and part.source == self.name:
                own |= part.data
            elif not isinstance(part, ToolCall):
                shown.append(part)

        data: dict[str, Any] = {"role": message.role, "content": message.text or None}
        if not all(isinstance(part, Text) for part in shown):
            data["content"] = [_dump_part(part) for part in shown]
        signatures = own.pop(_SIGNATURES, {})
        if message.calls:
            data["tool_calls"] = _dump_calls(message.calls, signatures)
        if not self.quirks.refuses_reasoning:
            data |= own
            if self.quirks.needs_reasoning and message.role == "assistant":
                data.setdefault("reasoning_content", " ")
        return wire.Piece(message.role, wire.encode(data))

    def _conversation(self, request: Request, pieces: list[wire.Piece]) -> list[bytes]:
        messages = list(wire.system_messages(request.system))
        previous_role = ""
        for role, items in wire.turns(pieces):
            if role == "user":
                if previous_role == "tool" and self.quirks.needs_alternating_roles:
                    messages.append(b'{"role":"assistant","content":"(Noted.)"}')
                items = _as_one_message(items)
            messages += items
            previous_role = role
        return messages

    def _fields(self, request: Request, pieces: list[wire.Piece], limit: int | None, stream: bool) -> dict[str, Any]:
        fields: dict[str, Any] = {"model": self.model}
        if self._is_openai or self.quirks.renames_max_tokens:
            fields["max_completion_tokens"] = limit
        else:
            fields["max_tokens"] = limit
        if self._endpoint.official:
            fields["prompt_cache_key"] = wire.cache_key(request)
        if stream:
            fields |= {"stream": True, "stream_options": {"include_usage": True}}
        return fields | self.settings | wire.tool_choice(request, "none")

    def _check_read(self, request: Request, reply: Json) -> None:
        if reply.get("system_fingerprint") == "fp_ollama":
            failures.check_read(self.name, request, (reply.get("usage") or {}).get("prompt_tokens"))

    def _parse(self, reply: Json) -> Message:
        choice = reply["choices"][0]
        self._raise_if_error(choice)  # where OpenRouter reports a failure that came after the reply began
        cut = failures.was_cut(self.name, choice.get("finish_reason"))
        message = choice["message"]
        calls = message.get("tool_calls") or ()
        text = _text(message)
        if choice.get("finish_reason") == "tool_calls" and not calls and not text:
            raise failures.malformed_call("the server could not read the call.")

        own = {key: message[key] for key in _REASONING_FIELDS if message.get(key)}
        signatures = {str(place): call[_SIGNATURES] for place, call in enumerate(calls) if call.get(_SIGNATURES)}
        if signatures:
            own[_SIGNATURES] = signatures
        parts: list[Part] = []
        if own:
            parts.append(Opaque(self.name, own))
        if text:
            parts.append(Text(text))
        parts += [openai.parse_part(image) for image in message.get("images") or ()]
        for call in calls:
            function = call["function"]
            parts.append(wire.new_call(call.get("id"), function.get("name"), function.get("arguments")))

        unsent = list(message.get("annotations") or ())
        if thinking := _thinking(message):
            unsent.append({"type": "thinking", "thinking": thinking})
        usage = read_usage(reply, "prompt", "completion")
        return Message("assistant", tuple(parts), usage=usage, truncated=cut, extra=keeping(unsent))

    def _reasoning(self, reply: Json) -> str:
        return _reasoning(reply["choices"][0]["message"])


def _result_piece(result: Message) -> wire.Piece:
    """A result holds only text here, so its media follow in a user message."""
    data = {"role": "tool", "content": result.text or wire.ATTACHED, "tool_call_id": result.call_id}
    attached = [_dump_part(part) for part in wire.attachments(result)]
    after = wire.encode({"role": "user", "content": attached}) if attached else b""
    return wire.Piece("tool", wire.encode(data), after)


def _dump_part(part: Part) -> Json | None:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if isinstance(part, Media) and part.mime == wire.PDF:
        part = replace(part, name=part.name or "document.pdf")
    return openai.dump_part(part)


def _dump_calls(calls: list[ToolCall], signatures: Json) -> list[Json]:
    dumped: list[Json] = []
    for place, call in enumerate(calls):
        function = {"name": call.name, "arguments": call.arguments}
        data = {"id": call.id, "type": "function", "function": function, _SIGNATURES: signatures.get(str(place))}
        dumped.append(wire.without_none(data))
    return dumped


def _as_one_message(user_messages: list[bytes]) -> list[bytes]:
    """Some chat templates refuse two user messages in a row, so those that are plain text are joined."""
    if len(user_messages) == 1 or not all(item.startswith(_USER_TEXT_START) for item in user_messages):
        return user_messages
    texts = [item.removeprefix(_USER_TEXT_START).removesuffix(_USER_TEXT_END) for item in user_messages]
    return [_USER_TEXT_START + rb"\n\n".join(texts) + _USER_TEXT_END]


def _text(message: Json) -> str:
    content = message.get("content") or message.get("refusal") or ""
    if isinstance(content, str):
        return content
    return "".join(part.get("text", "") for part in content)


def _thinking(message: Json) -> str:
    """Mistral's reasoning, which comes as parts of the content."""
    content = message.get("content")
    if not isinstance(content, list):
        return str(message.get("thinking") or "")
    return "".join(_text({"content": part.get("thinking")}) for part in content)


def _reasoning(message: Json) -> str:
    """Some servers give the same reasoning in several fields, so the first one counts."""
    details = message.get("reasoning_details") or ()
    detailed = "".join(detail.get("text") or detail.get("summary") or "" for detail in details)
    return str(message.get("reasoning_content") or message.get("reasoning") or detailed or _thinking(message))


def _add_call(calls: list[dict[str, Any]], piece: Json) -> None:
    """Add a streamed piece to the call that it belongs to."""
    function = piece.get("function") or {}
    call = next((call for call in reversed(calls) if call.get("index") == piece.get("index")), None)
    if call is None or (function.get("name") and _starts_another(call, piece.get("id"))):
        call = {"function": {"arguments": ""}}
        calls.append(call)

    call |= {key: value for key, value in piece.items() if key != "function" and value not in (None, "")}
    if function.get("name"):
        call["function"]["name"] = function["name"]
    arguments = function.get("arguments") or ""
    call["function"]["arguments"] += arguments if isinstance(arguments, str) else json.dumps(arguments)


def _starts_another(call: Json, piece_id: str | None) -> bool:
    """Some servers give every call the same index, or none, and some give no id either."""
    if piece_id:
        return bool(piece_id != call.get("id", piece_id))
    return parse_object(call["function"]["arguments"]) is not None


def _add_detail(details: list[Json], piece: Json) -> None:
    """OpenRouter streams a block of reasoning in pieces, but its signature is for the whole."""
    key = piece.get("type", "").removeprefix("reasoning.")
    last = details[-1] if details else {}
    same_block = last.get("type") == piece.get("type") and last.get("index") == piece.get("index")
    if key not in ("text", "summary") or not same_block:
        details.append(piece)
        return
    given = {name: value for name, value in piece.items() if value}
    details[-1] = {**last, **given, key: (last.get(key) or "") + (piece.get(key) or "")}
