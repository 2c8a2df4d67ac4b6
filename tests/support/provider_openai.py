"""Chat Completions and Responses, as the loopback provider speaks it."""

import json
import re

from holdall.messages import ToolCall
from tests.support.provider_formats import NAME, Format, declared, halves, new_id, only, url_type
from tests.support.provider_view import Refusal, Turn, require


class Chat(Format):
    name = "openai-chat"

    def read(self, seen):
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as Params

        body = seen.body
        only(body, " ".join(Params.__annotations__))
        require(body.get("tools") != [], "Invalid 'tools': empty array.")
        require(body.get("tools") or not body.get("tool_choice"), "'tool_choice' is only allowed with 'tools'.")
        require(body.get("stream") or not body.get("stream_options"), "'stream_options' is only allowed with 'stream'.")
        seen.model = body["model"]
        seen.stream = body.get("stream")
        seen.may_call = body.get("tool_choice") != "none"
        seen.max_output = body.get("max_completion_tokens") or body.get("max_tokens")
        functions = [tool["function"] for tool in body.get("tools") or ()]
        seen.tools = [declared(f["name"], f.get("description"), f.get("parameters")) for f in functions]
        seen.messages = [self.turn(seen, message) for message in body["messages"]]

    def turn(self, seen, message):
        role = message["role"]
        content = message.get("content")
        require(role in ("system", "developer", "user", "assistant", "tool"), f"Invalid role {role!r}.")
        require(content is not None or message.get("tool_calls"), "Invalid 'content': expected a string, got null.")
        require(content != [] and message.get("tool_calls") != [], "Invalid message: empty array.")
        turn = Turn(role, call_id=message.get("tool_call_id"))
        texts = []
        for part in [{"type": "text", "text": content}] if isinstance(content, str) else content or ():
            if part["type"] == "text":
                texts.append(part["text"])
                continue
            require(role == "user", f"Only user messages may hold a part of type {part['type']}.")
            require(part["type"] == "image_url" or part["file"]["filename"], "A file needs a name.")
            turn.media.append(url_type(part["image_url"]["url"] if "image_url" in part else part["file"]["file_data"]))
        for call in message.get("tool_calls") or ():
            require(0 < len(call["id"]) <= 40, "Invalid 'id': expected a string with maximum length 40.")
            require(call["type"] == "function" and re.fullmatch(NAME, call["function"]["name"]), "Invalid function.")
            json.loads(call["function"]["arguments"])  # as llama.cpp and vLLM do
            turn.calls.append(ToolCall(call["id"], call["function"]["name"], call["function"]["arguments"]))
        turn.text = "\n".join(texts)
        turn.reasoning = list(filter(None, [message.get("reasoning_content")]))
        return turn

    def check_size(self, seen):
        if seen.tokens + (seen.max_output or 0) > self.window:
            said = f"your messages resulted in {seen.tokens} tokens."
            if seen.tokens <= self.window:
                said = (
                    f"you requested {seen.tokens + seen.max_output} tokens "
                    f"({seen.tokens} in the messages, {seen.max_output} in the completion)."
                )
            message = f"This model's maximum context length is {self.window} tokens. However, {said}"
            raise Refusal(message, code="context_length_exceeded")

    def reply(self, seen, reply):
        message = {"role": "assistant", "content": reply.text or None}
        if reply.reasoning:
            message["reasoning_content"] = reply.reasoning
        if reply.calls:
            message["tool_calls"] = [
                {"id": new_id("call_"), "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
                for c in reply.calls
            ]
        finish = "length" if reply.truncated else "tool_calls" if reply.calls else "stop"
        usage = {
            "prompt_tokens": seen.tokens,
            "completion_tokens": reply.tokens,
            "total_tokens": seen.tokens + reply.tokens,
            "prompt_tokens_details": {"cached_tokens": seen.cached},
        }
        head = {"id": new_id("chatcmpl-"), "object": "chat.completion", "created": 1, "model": seen.model}
        return {**head, "choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": usage}

    def stream(self, seen, reply):
        whole = self.reply(seen, reply) | {"object": "chat.completion.chunk"}
        choice = whole["choices"][0]
        usage = whole.pop("usage")
        deltas = [{"role": "assistant", "content": ""}]
        deltas += [{"reasoning_content": half} for half in halves(reply.reasoning)]
        deltas += [{"content": half} for half in halves(reply.text)]
        for index, call in enumerate(choice["message"].get("tool_calls", ())):
            deltas.append({"tool_calls": [{**call, "index": index, "function": call["function"] | {"arguments": ""}}]})
            pieces = halves(call["function"]["arguments"])
            deltas += [{"tool_calls": [{"index": index, "function": {"arguments": half}}]} for half in pieces]
        for delta in deltas:
            yield whole | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        yield whole | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
        if (seen.body.get("stream_options") or {}).get("include_usage"):
            yield whole | {"choices": [], "usage": usage}
        yield "[DONE]"


class Responses(Format):
    name = "openai"

    def read(self, seen):
        from openai.types.responses.response_create_params import ResponseCreateParamsStreaming as Params

        body = seen.body
        only(body, " ".join(Params.__annotations__))
        seen.model = body["model"]
        seen.stream = body.get("stream")
        seen.may_call = body.get("tool_choice") != "none"
        seen.max_output = body.get("max_output_tokens")
        require(seen.max_output is None or seen.max_output >= 16, "Invalid 'max_output_tokens': expected >= 16.")
        require(len(body.get("prompt_cache_key") or "") <= 64, "Invalid cache key: longer than 64.")
        seen.tools = [declared(t["name"], t.get("description"), t["parameters"]) for t in body.get("tools") or ()]
        seen.messages = [Turn("system", body["instructions"])] if body.get("instructions") else []
        items = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
        for item, following in zip(items, [*items[1:], {}], strict=True):
            self.item(seen, item, following)

    def item(self, seen, item, following):
        kind = item.get("type", "message")
        if kind == "function_call_output":
            seen.messages.append(self.content(Turn("tool", call_id=item["call_id"]), item["output"], "input_text"))
            return
        if kind == "message" and item["role"] != "assistant":
            require(item["role"] in ("user", "system", "developer"), f"Invalid role {item['role']!r}.")
            seen.messages.append(self.content(Turn(item["role"]), item["content"], "input_text"))
            return
        if not seen.messages or seen.messages[-1].role != "assistant":
            seen.messages.append(Turn("assistant"))
        turn = seen.messages[-1]
        if kind == "message":
            self.content(turn, item["content"], "output_text")
        elif kind == "function_call":
            require(0 < len(item["call_id"]) <= 64, "Invalid 'call_id': expected a string with maximum length 64.")
            require(re.fullmatch(NAME, item["name"]), "Invalid 'name': it does not match the pattern.")
            require((item.get("id") or "fc").startswith("fc"), "Expected an ID that begins with 'fc'.")
            turn.calls.append(ToolCall(item["call_id"], item["name"], item["arguments"]))
        else:
            require(kind == "reasoning" and isinstance(item["summary"], list), f"Invalid item type {kind!r}.")
            said = f"Item '{item['id']}' of type 'reasoning' was provided without its required following item."
            require(following.get("id"), said)
            require(item.get("encrypted_content"), f"Item with id '{item['id']}' not found. Items are not persisted.")
            complaint = f"The encrypted content for item {item['id']} could not be verified."
            turn.reasoning.append(self.open(seen, item["encrypted_content"], complaint))

    def content(self, turn, content, text_type):
        texts = [turn.text] if turn.text else []
        for part in [{"type": text_type, "text": content}] if isinstance(content, str) else content:
            if part["type"] == text_type:
                texts.append(part["text"])
                continue
            require(part["type"] in ("input_image", "input_file") and turn.role != "assistant", "Invalid part type.")
            require("file_data" not in part or part.get("filename"), "Missing required parameter: 'filename'.")
            turn.media.append(url_type(part.get("image_url") or part.get("file_data") or part["file_url"]))
        turn.text = "\n".join(texts)
        return turn

    def check_size(self, seen):
        if seen.tokens > self.window:
            message = "Your input exceeds the context window of this model. Please adjust your input and try again."
            raise Refusal(message, code="context_length_exceeded")

    def reply(self, seen, reply):
        output = []
        if reply.reasoning:
            output.append({"type": "reasoning", "id": new_id("rs_"), "summary": []})
            output[0]["summary"] = [{"type": "summary_text", "text": reply.reasoning}]
            if "reasoning.encrypted_content" in (seen.body.get("include") or ()):
                output[0]["encrypted_content"] = self.sign(seen, reply.reasoning)
        if reply.text:
            content = [{"type": "output_text", "text": reply.text, "annotations": []}]
            message = {"type": "message", "id": new_id("msg_"), "role": "assistant", "content": content}
            output.append(message | {"status": "completed"})
        for call in reply.calls:
            item = {"type": "function_call", "id": new_id("fc_"), "call_id": new_id("call_"), "status": "completed"}
            output.append(item | {"name": call.name, "arguments": call.arguments})
        usage = {
            "input_tokens": seen.tokens,
            "input_tokens_details": {"cached_tokens": seen.cached, "cache_write_tokens": 0},
            "output_tokens": reply.tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": seen.tokens + reply.tokens,
        }
        return {
            "id": new_id("resp_"),
            "object": "response",
            "created_at": 1,
            "model": seen.model,
            "error": None,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "output": output,
            "usage": usage,
            "status": "incomplete" if reply.truncated else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if reply.truncated else None,
        }

    def stream(self, seen, reply):
        whole = self.reply(seen, reply)
        events = [("created", {"response": whole | {"status": "in_progress", "output": [], "usage": None}})]
        for index, item in enumerate(whole["output"]):
            at = {"output_index": index, "item_id": item["id"]}
            empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
            events.append(("output_item.added", {"output_index": index, "item": item | empty}))
            if item["type"] == "message":
                at["content_index"] = 0
                events.append(("content_part.added", at | {"part": item["content"][0] | {"text": ""}}))
                events += [("output_text.delta", at | {"delta": half, "logprobs": []}) for half in halves(reply.text)]
            if item["type"] == "reasoning":
                events += [("reasoning_summary_text.delta", at | {"delta": half}) for half in halves(reply.reasoning)]
            events += [("function_call_arguments.delta", at | {"delta": h}) for h in halves(item.get("arguments", ""))]
            events.append(("output_item.done", {"output_index": index, "item": item}))
        events.append((whole["status"], {"response": whole}))
        return [{"type": f"response.{kind}", "sequence_number": n, **data} for n, (kind, data) in enumerate(events)]
