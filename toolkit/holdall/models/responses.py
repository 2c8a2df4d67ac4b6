"""OpenAI's Responses API, with nothing stored at the provider."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from holdall.formats import responses
from holdall.messages import Json, Message, Opaque, ToolCall
from holdall.models import failures, wire
from holdall.models.sdk import OpenAIAdapter
from holdall.request import Request, ToolSpec


class OpenAIResponses(OpenAIAdapter):
    provider = "openai"
    path = "/responses"
    output_fields = ("max_output_tokens", "max_tokens")
    lessons: ClassVar = {
        "prompt_cache_key": "prompt_cache_key",
        "include": r"['\"`]include\b|encrypted.content\W+ ?is not supported",
    }

    def _takes_system_messages(self) -> bool:
        return True

    def _head(self, system: Sequence[str], tools: Sequence[ToolSpec]) -> Json:
        # Strict mode, the default here, would make every optional argument required.
        functions = [{"type": "function", **wire.declare(tool, "parameters"), "strict": False} for tool in tools]
        return {"instructions": "\n\n".join(system) or None, "tools": functions or None}

    def _piece(self, message: Message, call: ToolCall | None) -> wire.Piece:
        return wire.Piece(message.role, wire.items(responses.dump(message)))

    def _conversation(self, request: Request, pieces: list[wire.Piece]) -> bytes:
        return b'"input":[%b]' % b",".join([piece.items for piece in pieces])

    def _fields(self, request: Request, pieces: list[wire.Piece], limit: int | None, stream: bool) -> Json:
        fields = {
            "model": self.model,
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "prompt_cache_key": wire.cache_key(request.cache_key),
            "max_output_tokens": limit,
            "stream": stream or None,
        }
        return fields | self.settings | wire.tool_choice(request, "none")

    def _gather(self, events: Iterator[Json]) -> Iterator[str | Json]:
        done: list[Any] = []
        for event in events:
            match event.get("type"):
                case "response.output_text.delta" | "response.refusal.delta":
                    yield event["delta"]
                case "response.output_item.done":
                    done.append(event["item"])
                case "response.completed" | "response.incomplete" | "response.failed":
                    yield {**event["response"], "output": event["response"].get("output") or done}

    def _parse(self, reply: Json) -> Message:
        failures.was_cut(self.name, (reply.get("incomplete_details") or {}).get("reason"))
        cut = failures.was_cut(self.name, reply.get("status"))
        output = list(filter(None, map(_usable, reply["output"])))
        parts = [part for message in responses.parse(output, self.name) for part in message.parts]
        if not any(item["type"] == "reasoning" or item.get("phase") for item in output):
            parts = [part for part in parts if not (isinstance(part, Opaque) and "next" in part.data)]
        return Message("assistant", tuple(parts), usage=self._usage(reply, "input", "output"), truncated=cut)


def _usable(item: Json) -> Json | None:
    """An item with what a loose server left out. Reasoning that is a bare id refers to nothing: nothing is stored."""
    if item.get("type") == "function_call":
        call = wire.new_call(item.get("call_id") or item.get("id"), item.get("name"), item.get("arguments"))
        return {**item, "call_id": call.id, "name": call.name, "arguments": call.arguments}
    if item.get("type", "message") == "message":
        return {**item, "type": "message", "role": "assistant", "content": item.get("content") or ""}
    return item if item["type"] != "reasoning" or item.get("encrypted_content") or item.get("content") else None
