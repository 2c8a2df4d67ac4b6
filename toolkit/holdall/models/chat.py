"""Chat Completions: OpenAI, and every server that speaks it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from holdall.formats import openai
from holdall.formats.arguments import as_object
from holdall.messages import Json, Media, Message, Opaque, Part, Text, ToolCall
from holdall.models import failures, wire
from holdall.models.sdk import OpenAIAdapter
from holdall.request import Request, ToolSpec

_REASONING = ("reasoning_content", "reasoning", "reasoning_details")
_USER = b'{"role":"user","content":"'


class OpenAIChat(OpenAIAdapter):
    provider = "openai-chat"
    path = "/chat/completions"
    output_fields = ("max_completion_tokens", "max_tokens")
    lessons: ClassVar = {
        "stream_options": "stream_options",
        "prompt_cache_key": "prompt_cache_key",
        "max_tokens": r"use \W?max_completion_tokens",
        "turns": r"role \W?user\W? after role \W?tool|roles must alternate",  # Mistral, and many chat templates
        "short ids": "with a length of 9",  # Mistral
        # DeepSeek and Kimi want reasoning even on another model's turns. Groq and Cerebras may not take back their own.
        "always reasoning": r"reasoning_content.{0,30}(is missing|must be passed)|missing \W?reasoning_content",
        "no reasoning": r"reasoning\w*\W+is unsupported",
    }
    id_pattern = r"[!-~]{1,40}"

    def _takes_system_messages(self) -> bool:
        """Many chat templates take one system message and no more, so only OpenAI itself is sent others."""
        return self.official or ".azure.com/" in self.url

    def _head(self, system: Sequence[str], tools: Sequence[ToolSpec]) -> Json:
        return {"tools": wire.functions(tools)}

    def _piece(self, message: Message, call: ToolCall | None) -> wire.Piece:
        data: dict[str, Any] = {"role": message.role, "content": message.text or None}
        shown = [part for part in message.parts if not isinstance(part, ToolCall) and not self._own(part)]
        if message.role == "tool":
            data = {**data, "content": message.text or wire.ATTACHED, "tool_call_id": message.call_id}
            if attached := [_content(part) for part in wire.attachments(message)]:
                return wire.Piece("tool", wire.encode(data), wire.encode({"role": "user", "content": attached}))
        elif not all(isinstance(part, Text) for part in shown):
            data["content"] = [_content(part) for part in shown]
        own = {key: value for part in message.parts for key, value in self._own(part).items()}
        signed = own.pop("extra_content", {})
        if "no reasoning" in self._learned:
            own = {}
        elif "always reasoning" in self._learned and message.role == "assistant":
            own.setdefault("reasoning_content", " ")
        if calls := message.calls:
            data["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                | ({"extra_content": signed[str(place)]} if str(place) in signed else {})
                for place, call in enumerate(calls)
            ]
        return wire.Piece(message.role, wire.encode(data | own))

    def _own(self, part: Part) -> Json:
        return part.data if isinstance(part, Opaque) and part.source == self.name else {}

    def _conversation(self, request: Request, pieces: list[wire.Piece]) -> bytes:
        messages, before = list(wire.system_message(request.system)), ""
        for role, run in wire.runs(pieces):
            if role == "user":
                if before == "tool" and "turns" in self._learned:
                    messages.append(b'{"role":"assistant","content":"(Noted.)"}')
                if len(run) > 1 and all(item.startswith(_USER) for item in run):
                    # Some chat templates refuse two user messages in a row.
                    run = [_USER + rb"\n\n".join(item[len(_USER) : -2] for item in run) + b'"}']
            messages += run
            before = role
        return b'"messages":[%b]' % b",".join(messages)

    def _fields(self, request: Request, pieces: list[wire.Piece], limit: int | None, stream: bool) -> Json:
        fields: dict[str, Any] = {"model": self.model}
        newer = self._takes_system_messages() or "max_tokens" in self._learned
        fields["max_completion_tokens" if newer else "max_tokens"] = limit
        if self.official:
            fields["prompt_cache_key"] = wire.cache_key(request.cache_key)
        if stream:
            fields |= {"stream": True, "stream_options": {"include_usage": True}}
        return fields | self.settings | wire.tool_choice(request, "none")

    def _gather(self, events: Iterator[Json]) -> Iterator[str | Json]:
        reply: dict[str, Any] = {}
        message: dict[str, Any] = {"content": "", "reasoning_details": [], "tool_calls": []}
        finish = None
        for event in events:
            reply |= {key: value for key, value in event.items() if value}
            choice = (event.get("choices") or [{}])[0]
            # Usage by itself comes only after the last piece.
            finish = choice.get("finish_reason") or finish or (not choice and event.get("usage") and "stop")
            delta = choice.get("delta") or {}
            for key in ("reasoning_content", "reasoning"):
                message[key] = message.get(key, "") + (delta.get(key) or "")
            for detail in delta.get("reasoning_details") or ():
                _add_detail(message["reasoning_details"], detail)
            message["content"] += _text(delta)
            yield _text(delta)
            for more in delta.get("tool_calls") or ():
                _add_call(message["tool_calls"], more)
        if finish:
            yield reply | {"choices": [{"message": message, "finish_reason": finish}]}

    def _check(self, request: Request, reply: Json) -> None:
        if reply.get("system_fingerprint") == "fp_ollama":
            failures.check_read(self.name, request, (reply.get("usage") or {}).get("prompt_tokens"))

    def _parse(self, reply: Json) -> Message:
        choice = reply["choices"][0]
        message, cut = choice["message"], failures.was_cut(self.name, choice.get("finish_reason"))
        calls = message.get("tool_calls") or ()
        own = {key: message[key] for key in _REASONING if message.get(key)}
        # Gemini's compatible endpoint puts its signatures on the calls.
        if signed := {str(n): call["extra_content"] for n, call in enumerate(calls) if call.get("extra_content")}:
            own["extra_content"] = signed
        parts: list[Part] = [Opaque(self.name, own)] if own else []
        parts += [Text(text)] if (text := _text(message)) else []
        parts += [wire.new_call(c.get("id"), c["function"].get("name"), c["function"].get("arguments")) for c in calls]
        return Message("assistant", tuple(parts), usage=self._usage(reply, "prompt", "completion"), truncated=cut)


def _add_call(calls: list[dict[str, Any]], more: Json) -> None:
    function = more.get("function") or {}
    call = next((call for call in reversed(calls) if call.get("index") == more.get("index")), None)
    # Some servers give every call the same index, or none, and some give no id either.
    if call is None or (function.get("name") and _is_another(call, more.get("id"))):
        calls.append(call := {"function": {"arguments": ""}})
    call |= {key: value for key, value in more.items() if key != "function" and value not in (None, "")}
    call["function"]["name"] = function.get("name") or call["function"].get("name")
    arguments = function.get("arguments") or ""
    call["function"]["arguments"] += arguments if isinstance(arguments, str) else json.dumps(arguments)


def _is_another(call: Json, id_: str | None) -> bool:
    so_far = call["function"]["arguments"]
    return id_ != call.get("id", id_) if id_ else bool(so_far) and "invalid_arguments" not in as_object(so_far)


def _add_detail(details: list[Json], more: Json) -> None:
    """OpenRouter streams a block of reasoning in pieces, but its signature is for the whole."""
    key = more.get("type", "").removeprefix("reasoning.")
    if key in ("text", "summary") and details and all(details[-1].get(k) == more.get(k) for k in ("type", "index")):
        last = details.pop()
        given = {name: value for name, value in more.items() if value}
        more = {**last, **given, key: (last.get(key) or "") + (more.get(key) or "")}
    details.append(more)


def _content(part: Part) -> Json | None:
    if isinstance(part, Media) and part.mime == wire.PDF:
        part = replace(part, name=part.name or "document.pdf")
    return {"type": "text", "text": part.text} if isinstance(part, Text) else openai.dump_part(part)


def _text(message: Json) -> str:
    content = message.get("content") or message.get("refusal") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
