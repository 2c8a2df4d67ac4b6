"""Anthropic Messages, as the loopback provider speaks it."""

import json
import re

from holdall.messages import ToolCall
from tests.support.provider_formats import IMAGES, Format, arguments, declared, halves, new_id, only
from tests.support.provider_view import Refusal, Turn, require


class Anthropic(Format):
    name = "anthropic"
    FIELDS = (
        "model max_tokens messages system tools tool_choice stream thinking temperature top_p top_k stop_sequences "
        "metadata service_tier output_config cache_control context_management"
    )

    def read(self, seen):
        body = seen.body
        if seen.path.partition("?")[0].endswith("/messages"):
            require("anthropic-version" in seen.headers, "anthropic-version: header is required")
        else:
            require(body.pop("anthropic_version") and "model" not in body, "model: Extra inputs are not permitted")
            body["model"] = seen.path
        only(body, self.FIELDS)
        require(body["max_tokens"] >= 1, "max_tokens: must be at least 1")
        require(body.get("tools") or "tool_choice" not in body, "tool_choice may only be given with tools")
        seen.model = body["model"]
        seen.stream = body.get("stream")
        seen.max_output = body["max_tokens"]
        seen.may_call = body.get("tool_choice", {}).get("type") != "none"
        seen.cache_settings = repr((body.get("tool_choice"), body.get("thinking")))
        seen.tools = [declared(t["name"], t.get("description"), t["input_schema"]) for t in body.get("tools", ())]
        require(all(t["parameters"]["type"] == "object" for t in seen.tools), "input_schema.type: must be 'object'")
        self.markers = sum("cache_control" in holder for holder in (body, *body.get("tools", ())))
        if body.get("system"):
            seen.messages.append(self.content(seen, Turn("system"), body["system"]))
        for message in body["messages"]:
            only(message, "role content")
            require(message["role"] in ("user", "assistant"), f"Unexpected role {message['role']!r}.")
            require(message["content"], "messages: all messages must have non-empty content")
            turn = self.content(seen, Turn(message["role"]), message["content"])
            if turn.text or turn.media or turn.role == "assistant":
                seen.messages.append(turn)
        require(body["messages"][0]["role"] == "user", 'messages: first message must use the "user" role')
        last = body["messages"][-1]
        paused = isinstance(last["content"], list) and last["content"][-1]["type"] in ("server_tool_use", "compaction")
        require(last["role"] == "user" or paused, "The conversation must end with a user message.")
        require(self.markers <= 4, f"A maximum of 4 blocks with cache_control may be provided. Found {self.markers}.")
        ids = [call.id for turn in seen.messages for call in turn.calls]
        require(len(ids) == len(set(ids)), "`tool_use` ids must be unique")
        if body.get("thinking", {}).get("type") == "enabled":
            require(1024 <= body["thinking"]["budget_tokens"] < body["max_tokens"], "Invalid `budget_tokens`.")
            self.check_thinking(seen)

    def check_thinking(self, seen):
        first = None
        for turn, before in zip(seen.messages[1:], seen.messages, strict=False):
            if turn.role == "assistant" and first is None:
                first = turn
            elif turn.role == "user" and before.role != "tool":
                first = None
        require(not first or first.reasoning, "Expected `thinking` or `redacted_thinking`, but found `tool_use`.")

    def content(self, seen, turn, content):
        texts = []
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            self.markers += bool(block.get("cache_control"))
            match block["type"], turn.role:
                case "text", _:
                    only(block, "type text cache_control citations")
                    require(block["text"].strip(), "text content blocks must contain non-whitespace text")
                    texts.append(block["text"])
                case "image" | "document", "user" | "tool":
                    mime = block["source"].get("media_type", "url")
                    require(
                        mime in ("url", *(IMAGES if block["type"] == "image" else ["application/pdf"])), "Bad type."
                    )
                    turn.media.append(mime)
                case "thinking", "assistant":
                    only(block, "type thinking signature")
                    complaint = "Invalid `signature` in `thinking` block"
                    require(self.open(seen, block["signature"], complaint) == block["thinking"], complaint)
                    turn.reasoning.append(block["thinking"])
                case "redacted_thinking", "assistant":
                    turn.reasoning.append(self.open(seen, block["data"], "Invalid `data` in `redacted_thinking` block"))
                case "tool_use", "assistant":
                    only(block, "type id name input cache_control caller")
                    require(
                        re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]), "tool_use.id: should match '^[a-zA-Z0-9_-]+$'"
                    )
                    require(isinstance(block["input"], dict), "tool_use.input: Input should be a valid dictionary")
                    turn.calls.append(ToolCall(block["id"], block["name"], json.dumps(block["input"])))
                case "tool_result", "user":
                    only(block, "type tool_use_id content is_error cache_control")
                    require(not texts and not turn.media, "`tool_result` blocks must come first in their message")
                    require(block.get("content") or not block.get("is_error"), "content cannot be empty if is_error")
                    result = Turn("tool", call_id=block["tool_use_id"])
                    seen.messages.append(self.content(seen, result, block.get("content") or []))
                case "server_tool_use", "assistant":
                    only(block, "type id name input")
                case "web_search_tool_result" | "compaction", "assistant":
                    only(block, "type tool_use_id content encrypted_content")
                case kind, role:
                    raise Refusal(f"A block of type {kind!r} is not allowed in a {role} turn.")
        turn.text = "\n".join(texts)
        return turn

    def caches(self, seen):
        return self.markers > 0

    def check_size(self, seen):
        require(seen.tokens <= self.window, f"prompt is too long: {seen.tokens} tokens > {self.window} maximum")

    def error(self, refusal):
        kinds = {401: "authentication", 429: "rate_limit", 529: "overloaded", 200: "overloaded", 500: "api"}
        kind = kinds.get(refusal.status, "invalid_request")
        return {"type": "error", "error": {"type": f"{kind}_error", "message": str(refusal)}}

    def reply(self, seen, reply):
        blocks = [{"type": "text", "text": reply.text}] if reply.text else []
        if thought := reply.reasoning:
            blocks.insert(0, {"type": "thinking", "thinking": thought, "signature": self.sign(seen, thought)})
        for call in reply.calls:
            blocks.append({"type": "tool_use", "id": new_id("toolu_"), "name": call.name, "input": arguments(call)})
        written = seen.tokens - seen.cached if self.markers and seen.tokens >= 1024 else 0
        usage = {
            "input_tokens": seen.tokens - seen.cached - written,
            "cache_read_input_tokens": seen.cached,
            "cache_creation_input_tokens": written,
            "output_tokens": reply.tokens,
        }
        stop = "max_tokens" if reply.truncated else "tool_use" if reply.calls else "end_turn"
        head = {"id": new_id("msg_"), "type": "message", "role": "assistant", "model": seen.model}
        return head | {"content": blocks, "stop_reason": stop, "stop_sequence": None, "usage": usage}

    def stream(self, seen, reply):
        whole = self.reply(seen, reply)
        start = whole | {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
        yield from ({"type": "message_start", "message": start}, {"type": "ping"})
        for index, block in enumerate(whole["content"]):
            if block["type"] == "tool_use":
                empty = {"input": {}}
                deltas = [{"type": "input_json_delta", "partial_json": h} for h in halves(json.dumps(block["input"]))]
            else:
                empty = {key: "" for key in block if key != "type"}
                pieces = {key: [block[key]] if key == "signature" else halves(block[key]) for key in empty}
                deltas = [{"type": f"{key}_delta", key: piece} for key in empty for piece in pieces[key]]
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        stop = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": reply.tokens}}
        yield {"type": "message_stop"}
