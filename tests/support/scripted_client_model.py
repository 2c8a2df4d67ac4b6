"""A scripted model on loopback that Codex, Gemini CLI and OpenCode can talk to."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ScriptedModel:
    """Each step of `script` is a call: ("shell", command), or a Holdall tool and its arguments. Then it ends."""

    def __init__(self):
        self.script = []
        self.requests = []
        """The text of each request that offered tools. The others ask for titles."""
        self._calls = 0
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"])).decode()
                events = model._answer(self.path, body)
                if "countTokens" in self.path or ":generateContent" in self.path:
                    self._send("application/json", json.dumps(events[0]))
                else:
                    self._send("text/event-stream", "".join(f"data: {json.dumps(event)}\n\n" for event in events))

            def _send(self, kind, text):
                self.send_response(200)
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", str(len(text.encode())))
                self.end_headers()
                self.wfile.write(text.encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, path, body):
        if "countTokens" in path:
            return [{"totalTokens": 100}]
        step = None
        if json.loads(body).get("tools") or '"additional_tools"' in body:
            self.requests.append(body)
            step = self.script.pop(0) if self.script else None
        self._calls += 1
        call_id = f"call_{self._calls}"
        if path.endswith("/responses"):
            return _for_codex(step, call_id)
        if path.endswith("/completions"):
            return _for_opencode(step, call_id)
        return _for_gemini(step)


def _for_codex(step, call_id):
    """Codex's models call tools from a JavaScript program."""
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    if step:
        name, arguments = (
            ("exec_command", {"cmd": step[1]}) if step[0] == "shell" else (f"mcp__holdall__{step[0]}", step[1])
        )
        program = f"text(await tools.{name}({json.dumps(arguments)}))"
        item = {"type": "custom_tool_call", "call_id": call_id, "name": "exec", "input": program}
    usage = {"input_tokens": 100, "output_tokens": 5, "total_tokens": 105}
    return [
        {"type": "response.created", "response": {"id": call_id}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": call_id, "usage": usage}},
    ]


def _for_gemini(step):
    part = {"text": "Done."}
    if step and step[0] == "shell":
        part = {"functionCall": {"name": "run_shell_command", "args": {"command": step[1]}}}
    elif step:
        part = {"functionCall": {"name": f"mcp_holdall_{step[0]}", "args": step[1]}}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return [{"candidates": [candidate], "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 5}}]


def _for_opencode(step, call_id):
    delta = {"role": "assistant", "content": "Done."}
    if step:
        function = {"name": f"holdall_{step[0]}", "arguments": json.dumps(step[1])}
        if step[0] == "shell":
            function = {"name": "bash", "arguments": json.dumps({"command": step[1], "description": "A command"})}
        delta = {"role": "assistant", "tool_calls": [{"index": 0, "id": call_id, "function": function}]}
    ending = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if step else "stop"}
    usage = {"prompt_tokens": 100, "completion_tokens": 5}
    return [{"choices": [{"index": 0, "delta": delta}]}, {"choices": [ending], "usage": usage}]
