"""OpenAI's Responses API, with nothing stored at the provider."""

from collections.abc import Sequence
from typing import Any, ClassVar

from holdall.formats import responses
from holdall.messages import Json, Message, ToolCall
from holdall.models import failures, wire
from holdall.models.openai import OpenAIAdapter, read_usage
from holdall.models.replies import Collector, Delta, keeping
from holdall.request import Request, ToolSpec


class ResponsesCollector(Collector):
    def __init__(self) -> None:
        self._items: list[Json] = []
        self._response: Json | None = None

    def add(self, event: Json) -> Delta:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                return Delta(text=event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" | "response.reasoning.delta":
                return Delta(reasoning=event["delta"])
            case "response.reasoning_summary_part.added" if event.get("summary_index"):
                return Delta(reasoning="\n\n")
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed" | "response.done":
                self._response = event["response"]
        return Delta()

    def reply(self) -> Json | None:
        if self._response is None:
            return None
        return {**self._response, "output": self._response.get("output") or self._items}


class OpenAIResponses(OpenAIAdapter):
    """OpenAI's Responses API, which `openai:NAME` stands for."""

    provider = "openai"
    output_settings = ("max_output_tokens", "max_tokens")
    optional_fields: ClassVar = {
        "prompt_cache_key": "prompt_cache_key",
        "include": r"['\"`]include\b|encrypted.content\W+ ?is not supported",
    }
    messages_field = b"input"
    reply_field = "output"
    collector = ResponsesCollector

    def _path(self, stream: bool) -> str:
        return "/responses"

    def _takes_system_messages(self) -> bool:
        return True

    def _prompt(self, system: Sequence[str], tools: Sequence[ToolSpec]) -> Json:
        # Strict mode, the default here, would make every optional argument required.
        functions = [{"type": "function", **wire.declare(tool, "parameters"), "strict": False} for tool in tools]
        return {"instructions": "\n\n".join(system) or None, "tools": functions or None}

    def _piece(self, message: Message, answered: ToolCall | None) -> wire.Piece:
        return wire.Piece(message.role, wire.items(responses.dump(message)))

    def _conversation(self, request: Request, pieces: list[wire.Piece]) -> list[bytes]:
        return [piece.items for piece in pieces]

    def _fields(self, request: Request, pieces: list[wire.Piece], limit: int | None, stream: bool) -> dict[str, Any]:
        fields = {
            "model": self.model,
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "prompt_cache_key": wire.cache_key(request),
            "max_output_tokens": limit,
            "stream": stream or None,
        }
        return fields | self.settings | wire.tool_choice(request, "none")

    def _parse(self, reply: Json) -> Message:
        cut = self._was_cut(reply)
        output = [_completed(item) for item in reply["output"] if not _is_bare_reasoning(item)]
        parts = [part for message in responses.parse(output, self.name) for part in message.parts]
        needs_item_ids = any(item["type"] == "reasoning" or item.get("phase") for item in output)
        if not needs_item_ids:
            parts = [part for part in parts if not responses.is_label(part)]
        unsent = [item for item in reply["output"] if _is_bare_reasoning(item) and item.get("summary")]
        usage = read_usage(reply, "input", "output")
        return Message("assistant", tuple(parts), usage=usage, truncated=cut, extra=keeping(unsent))

    def _was_cut(self, reply: Json) -> bool:
        reason = (reply.get("incomplete_details") or {}).get("reason")
        if reason and not failures.was_cut(self.name, reason):
            raise failures.broke_off(self.name, reason)
        return bool(reason) or failures.was_cut(self.name, reply.get("status"))

    def _reasoning(self, reply: Json) -> str:
        thoughts = [item for item in reply["output"] if item.get("type") == "reasoning"]
        parts = [part for item in thoughts for part in item.get("summary") or item.get("content") or ()]
        return "\n\n".join(part.get("text", "") for part in parts)


def _is_bare_reasoning(item: Json) -> bool:
    """Without its content, reasoning is only an id. That refers to nothing, since the provider stores nothing."""
    return item.get("type") == "reasoning" and not (item.get("encrypted_content") or item.get("content"))


def _completed(item: Json) -> Json:
    """An item with what a loose server left out."""
    if item.get("type") == "function_call":
        call = wire.new_call(item.get("call_id") or item.get("id"), item.get("name"), item.get("arguments"))
        return {**item, "call_id": call.id, "name": call.name, "arguments": call.arguments}
    if item.get("type", "message") == "message":
        return {**item, "type": "message", "role": "assistant", "content": item.get("content") or ""}
    return item
