"""Each provider's request rules, replies and errors, as its documents and its SDK's types give them."""

import base64
import hashlib
import json
import re
import uuid

from holdall.messages import ToolCall
from tests.support.provider_view import Refusal, Turn, require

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
        self.secret, self.window = secret, window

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


class Chat(Format):
    name = "openai-chat"

    def read(self, seen):
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as Params

        body = seen.body
        only(body, " ".join(Params.__annotations__))
        require(body.get("tools") != [], "Invalid 'tools': empty array.")
        require(body.get("tools") or not body.get("tool_choice"), "'tool_choice' is only allowed with 'tools'.")
        require(body.get("stream") or not body.get("stream_options"), "'stream_options' is only allowed with 'stream'.")
        seen.model, seen.stream, seen.may_call = body["model"], body.get("stream"), body.get("tool_choice") != "none"
        seen.max_output = body.get("max_completion_tokens") or body.get("max_tokens")
        functions = [tool["function"] for tool in body.get("tools") or ()]
        seen.tools = [declared(f["name"], f.get("description"), f.get("parameters")) for f in functions]
        seen.messages = [self.turn(seen, message) for message in body["messages"]]

    def turn(self, seen, message):
        role, content = message["role"], message.get("content")
        require(role in ("system", "developer", "user", "assistant", "tool"), f"Invalid role {role!r}.")
        require(content is not None or message.get("tool_calls"), "Invalid 'content': expected a string, got null.")
        require(content != [] and message.get("tool_calls") != [], "Invalid message: empty array.")
        turn, texts = Turn(role, call_id=message.get("tool_call_id")), []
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
        turn.text, turn.reasoning = "\n".join(texts), list(filter(None, [message.get("reasoning_content")]))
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
        choice, usage = whole["choices"][0], whole.pop("usage")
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
        seen.model, seen.stream, seen.may_call = body["model"], body.get("stream"), body.get("tool_choice") != "none"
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
            events += [("function_call_arguments.delta", at | {"delta": h}) for h in halves(item.get("arguments", ""))]
            events.append(("output_item.done", {"output_index": index, "item": item}))
        events.append((whole["status"], {"response": whole}))
        return [{"type": f"response.{kind}", "sequence_number": n, **data} for n, (kind, data) in enumerate(events)]


class Anthropic(Format):
    name = "anthropic"
    FIELDS = (
        "model max_tokens messages system tools tool_choice stream thinking temperature top_p top_k stop_sequences "
        "metadata service_tier output_config cache_control context_management"
    )

    def read(self, seen):
        body = seen.body
        only(body, self.FIELDS)
        require("anthropic-version" in seen.headers, "anthropic-version: header is required")
        require(body["max_tokens"] >= 1, "max_tokens: must be at least 1")
        require(body.get("tools") or "tool_choice" not in body, "tool_choice may only be given with tools")
        seen.model, seen.stream, seen.max_output = body["model"], body.get("stream"), body["max_tokens"]
        seen.may_call = body.get("tool_choice", {}).get("type") != "none"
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
        require(body["messages"][-1]["role"] == "user", "The conversation must end with a user message.")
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


class Gemini(Format):
    name = "gemini"

    def read(self, seen):
        body = seen.body
        only(body, "contents systemInstruction tools toolConfig generationConfig safetySettings cachedContent")
        seen.model, method = re.search(r"models/(.+):(\w+)", seen.path).groups()
        seen.stream = method == "streamGenerateContent"
        seen.max_output = body.get("generationConfig", {}).get("maxOutputTokens")
        seen.may_call = body.get("toolConfig", {}).get("functionCallingConfig", {}).get("mode") != "NONE"
        for function in (f for tool in body.get("tools", ()) for f in tool["functionDeclarations"]):
            plain = json.dumps(function.get("parameters"))
            require(not re.search(r'"(additionalProperties|\$ref|\$defs)"', plain), "Unknown name in `parameters`.")
            schema = function.get("parametersJsonSchema") or function.get("parameters")
            seen.tools.append(declared(function["name"], function.get("description"), schema))
        if system := body.get("systemInstruction"):
            seen.messages.append(Turn("system", "\n".join(part["text"] for part in system["parts"])))
        unsigned, calls = False, []
        require(body["contents"][0]["role"] == "user", "A function call turn must come after a user turn.")
        for content in body["contents"]:
            require(content["role"] in ("user", "model"), "Please use a valid role: user, model.")
            require(content["parts"], "contents.parts must not be empty.")
            answers = sum("functionResponse" in part for part in content["parts"])
            require(answers == len(calls), "The number of function response parts must equal that of call parts.")
            turn = Turn("user" if content["role"] == "user" else "assistant")
            for part in content["parts"]:
                self.part(seen, turn, part)
            if turn.text or turn.media or turn.role == "assistant":
                seen.messages.append(turn)
            calls = [part for part in content["parts"] if "functionCall" in part]
            require(not any(self.skips(part) for part in calls[1:]), "Only a step's first call carries a signature.")
            if turn.role == "user" and not answers:  # only the current turn is checked
                unsigned = False
            unsigned = unsigned or bool(calls and not calls[0].get("thoughtSignature"))
        require(not unsigned, "Function call is missing a thought_signature in functionCall parts.")

    def skips(self, part):
        return part.get("thoughtSignature") == "skip_thought_signature_validator"

    def part(self, seen, turn, part):
        only(part, "text thought thoughtSignature inlineData fileData functionCall functionResponse")
        if part.get("thoughtSignature") and not self.skips(part):
            turn.reasoning.append(self.open(seen, part["thoughtSignature"], "Corrupted thought signature."))
        if call := part.get("functionCall"):
            require(isinstance(call.get("args", {}), dict), "Invalid value at 'function_call.args'.")
            turn.calls.append(ToolCall(call["name"], call["name"], json.dumps(call.get("args", {}))))
        elif answer := part.get("functionResponse"):
            text = "\n".join(v if isinstance(v, str) else json.dumps(v) for v in answer["response"].values())
            seen.messages.append(Turn("tool", text, call_id=answer["name"]))
        elif media := part.get("inlineData") or part.get("fileData"):
            require("*" not in media.get("mimeType", ""), "Unsupported MIME type.")
            turn.media.append(media["mimeType"] if "data" in media else "url")
        elif not part.get("thought"):
            require(part["text"] or part.get("thoughtSignature"), "Unable to submit request: empty text parameter.")
            turn.text = "\n".join(filter(None, (turn.text, part["text"])))

    def check_size(self, seen):
        said = f"The input token count ({seen.tokens}) exceeds the maximum number of tokens allowed ({self.window})."
        require(seen.tokens <= self.window, said)

    def error(self, refusal):
        code = 503 if refusal.status == 200 else refusal.status
        status = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED"}.get(code, "UNAVAILABLE")
        return {"error": {"code": code, "message": str(refusal), "status": status}}

    def event(self, data):
        return f"data: {json.dumps({key: value for key, value in data.items() if key != 'type'})}\r\n\r\n"

    def reply(self, seen, reply, pieces=None):
        parts = [{"text": text} for text in pieces or filter(None, [reply.text])]
        calls = [{"functionCall": {"name": call.name, "args": arguments(call)}} for call in reply.calls]
        if calls or reply.reasoning:
            if not calls and (pieces or not parts):
                parts.append({"text": ""})  # a stream signs an empty last part
            (calls[0] if calls else parts[-1])["thoughtSignature"] = self.sign(seen, reply.reasoning)
        finish = "MAX_TOKENS" if reply.truncated else "STOP"
        usage = {
            "promptTokenCount": seen.tokens,
            "cachedContentTokenCount": seen.cached,
            "candidatesTokenCount": reply.tokens,
            "totalTokenCount": seen.tokens + reply.tokens,
        }
        candidate = {"content": {"role": "model", "parts": parts + calls}, "finishReason": finish, "index": 0}
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": seen.model}

    def stream(self, seen, reply):
        whole = self.reply(seen, reply, halves(reply.text))
        candidate = whole["candidates"][0]
        parts = candidate["content"]["parts"]
        yield from ({"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts[:-1])
        yield whole | {"candidates": [candidate | {"content": {"role": "model", "parts": parts[-1:]}}]}


class Ollama(Format):
    """Like the real one, it cuts a prompt that passes `num_ctx` and answers 200, unless told not to truncate."""

    name = "ollama"
    stream_type = "application/x-ndjson"

    def read(self, seen):
        body = seen.body
        seen.model, seen.stream = body["model"], body.get("stream", True)
        seen.max_output = body.get("options", {}).get("num_predict")
        functions = [tool["function"] for tool in body.get("tools") or ()]
        seen.tools = [declared(f["name"], f.get("description"), f.get("parameters")) for f in functions]
        for message in body["messages"]:
            require(isinstance(message.get("content", ""), str), "json: cannot unmarshal array into content")
            turn = Turn(message["role"], message.get("content", ""), call_id=message.get("tool_name"))
            turn.media = ["image" for image in message.get("images", ()) if base64.b64decode(image, validate=True)]
            turn.reasoning = list(filter(None, [message.get("thinking")]))
            for function in (call["function"] for call in message.get("tool_calls", ())):
                require(isinstance(function["arguments"], dict), "json: cannot unmarshal string into arguments")
                turn.calls.append(ToolCall(function["name"], function["name"], json.dumps(function["arguments"])))
            seen.messages.append(turn)

    def check_size(self, seen):
        size = min(self.window, seen.body.get("options", {}).get("num_ctx", 4096))
        if seen.tokens > size:
            require(seen.body.get("truncate", True), "the input length exceeds the context length")
            seen.tokens = size // 2 + 2

    def error(self, refusal):
        return {"error": str(refusal)}

    def event(self, data):
        return json.dumps(data) + "\n"

    def reply(self, seen, reply):
        message = {"role": "assistant", "content": reply.text}
        if reply.reasoning:
            message["thinking"] = reply.reasoning
        if reply.calls:
            message["tool_calls"] = [{"function": {"name": c.name, "arguments": arguments(c)}} for c in reply.calls]
        end = {"done": True, "done_reason": "length" if reply.truncated else "stop"}
        counts = {"prompt_eval_count": seen.tokens, "eval_count": reply.tokens}
        return {"model": seen.model, "message": message, **end, **counts}

    def stream(self, seen, reply):
        whole, empty = self.reply(seen, reply), {"role": "assistant", "content": ""}
        deltas = [{"thinking": half} for half in halves(reply.reasoning)] + [{"content": h} for h in halves(reply.text)]
        deltas += [{"tool_calls": [call]} for call in whole["message"].get("tool_calls", ())]
        yield from ({"model": seen.model, "message": empty | delta, "done": False} for delta in deltas)
        yield whole | {"message": empty}


def arguments(call):
    return json.loads(call.arguments)
