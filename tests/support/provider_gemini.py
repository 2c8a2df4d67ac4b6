"""Gemini, as the loopback provider speaks it."""

import json
import re

from holdall.messages import ToolCall
from tests.support.provider_formats import Format, arguments, declared, halves, only
from tests.support.provider_view import Turn, require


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
        unsigned = False
        calls = []
        require(body["contents"][0]["role"] == "user", "A function call turn must come after a user turn.")
        for content in body["contents"]:
            require(content["role"] in ("user", "model"), "Please use a valid role: user, model.")
            require(content["parts"], "contents.parts must not be empty.")
            answers = sum("functionResponse" in part for part in content["parts"])
            require(answers == len(calls), "The number of function response parts must equal that of call parts.")
            require(answers in (0, len(content["parts"])), "Requests ending with a model turn are not supported.")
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
        parts[:0] = [{"text": half, "thought": True} for half in halves(reply.reasoning)]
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
