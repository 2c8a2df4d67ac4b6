"""Ollama, as the loopback provider speaks it."""

import base64
import json

from holdall.messages import ToolCall
from tests.support.provider_formats import Format, arguments, declared, halves
from tests.support.provider_view import Turn, require


class Ollama(Format):
    """Like the real one, it cuts a prompt that passes `num_ctx` and answers 200, unless told not to truncate."""

    name = "ollama"
    stream_type = "application/x-ndjson"

    def read(self, seen):
        body = seen.body
        seen.model = body["model"]
        seen.stream = body.get("stream", True)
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
        whole = self.reply(seen, reply)
        empty = {"role": "assistant", "content": ""}
        deltas = [{"thinking": half} for half in halves(reply.reasoning)] + [{"content": h} for h in halves(reply.text)]
        deltas += [{"tool_calls": [call]} for call in whole["message"].get("tool_calls", ())]
        yield from ({"model": seen.model, "message": empty | delta, "done": False} for delta in deltas)
        yield whole | {"message": empty}
