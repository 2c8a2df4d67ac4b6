import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from anthropic import Anthropic
from anthropic.lib.tools import ToolError
from anthropic.lib.tools._beta_builtin_memory_tool import BetaLocalFilesystemMemoryTool

from holdall.integrations.anthropic_memory import MemoryTool

A = "/memories/a.md"
COMMANDS = [
    {"command": "create", "path": A, "file_text": "one\ntwo\n"},
    {"command": "create", "path": A, "file_text": "wiped"},
    {"command": "insert", "path": A, "insert_line": 2, "insert_text": "three\n"},
    {"command": "insert", "path": A, "insert_line": 0, "insert_text": "zero"},
    {"command": "insert", "path": A, "insert_line": 5, "insert_text": "too far"},
    {"command": "str_replace", "path": A, "old_str": "one\ntwo", "new_str": "1\n2"},
    {"command": "str_replace", "path": A, "old_str": "e", "new_str": "twice"},
    {"command": "str_replace", "path": A, "old_str": "absent", "new_str": ""},
    {"command": "view", "path": A, "view_range": [2, -1]},
    {"command": "rename", "old_path": A, "new_path": "/memories/x/b.md"},
    {"command": "view", "path": A},
    {"command": "create", "path": A, "file_text": ""},
    {"command": "rename", "old_path": A, "new_path": "/memories/x/b.md"},
    {"command": "rename", "old_path": "/memories/x", "new_path": "/memories/y"},
    {"command": "delete", "path": "/memories/x"},
    {"command": "delete", "path": "/memories/y"},
    {"command": "delete", "path": A},
    {"command": "delete", "path": "/memories"},
]


def tree(folder):
    files = (path for path in (folder / "memories").rglob("*") if path.is_file() and ".changes" not in path.parts)
    return {path.relative_to(folder): path.read_bytes() for path in files}


def succeeds(tool, command):
    try:
        return bool(tool.call(command))
    except ToolError:
        return False


def test_it_does_what_the_sdks_own_tool_does_and_all_can_be_undone(ws, tmp_path):
    ours, theirs, states = MemoryTool(ws, "monday"), BetaLocalFilesystemMemoryTool(str(tmp_path / "sdk")), []
    for command in COMMANDS:
        assert succeeds(ours, command) == succeeds(theirs, command), command
        states.append(tree(tmp_path))
        assert states[-1] == tree(tmp_path / "sdk"), command
    seen = [tree(tmp_path)]
    for change in ws.memory.log():
        assert change.session == "monday"
        ws.memory.undo()
        seen.append(tree(tmp_path))
    assert all(state in seen for state in states)


def test_views(ws):
    tool = MemoryTool(ws)
    assert tool.call({"command": "view", "path": "/memories"}).endswith("(empty)")
    ws.memory.write("/memories/x/a.md", b"\xef\xbb\xbfone\r\ntwo\r\n", None)
    ws.memory.write("/memories/long.md", b"line\n" * 20_000, None)
    listing = tool.call({"command": "view", "path": "/memories/"}).splitlines()[1:]
    assert listing == ["100000\t/memories/long.md", "0\t/memories/x/", "13\t/memories/x/a.md"]
    assert tool.call({"command": "view", "path": "/memories/x/a.md"}).endswith(":\n     1\tone\n     2\ttwo")
    assert "view_range" in tool.call({"command": "view", "path": "/memories/long.md"})[-80:]


def test_line_endings_stay_and_secrets_are_masked(ws):
    ws.files.write(A, b"\xef\xbb\xbfone\r\ntwo")
    MemoryTool(ws).call({"command": "str_replace", "path": A, "old_str": "one\ntwo", "new_str": "1\nghp_" + "a1" * 18})
    assert ws.files.read(A) == b"\xef\xbb\xbf1\r\n[secret removed]"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ({"command": "view", "path": "/memories/../files"}, "not in memory"),
        ({"command": "view", "path": "/memories_old"}, "not in memory"),
        ({"command": "delete", "path": "/memories/.changes"}, "dot"),
        ({"command": "delete", "path": "/memories/link.md"}, "link"),
        ({"command": "rename", "old_path": A, "new_path": "/files/a.md"}, "not in memory"),
        ({"command": "create", "path": "/memories/b.md", "file_text": "x", "append": True}, "append"),
        ({"command": "create", "path": "/memories/b.md", "file_text": "\ud800"}, "surrogate|unicode"),
        ({"command": "create", "path": "/memories/b.md"}, "file_text"),
        ({"command": "view", "path": A, "view_range": [9]}, "view_range"),
        ({"command": "wipe"}, "commands are"),
        ("text", "Bad input"),
    ],
)
def test_bad_input_changes_nothing(ws, tmp_path, command, cause):
    ws.memory.write(A, b"one\n", None)
    (tmp_path / "memories/link.md").symlink_to("a.md")
    before = tree(tmp_path)
    with pytest.raises(ToolError, match=cause):
        MemoryTool(ws).call(command)
    assert tree(tmp_path) == before


def test_the_sdks_runner_drives_it(ws):
    requests = []

    class Provider(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            step = len(requests) - 1
            use = {"type": "tool_use", "id": f"t{step}", "name": "memory", "input": COMMANDS[step]}
            block, reason = (use, "tool_use") if step < 2 else ({"type": "text", "text": "Done."}, "end_turn")
            reply = {"id": "m", "type": "message", "role": "assistant", "content": [block], "stop_reason": reason}
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply | {"usage": {"input_tokens": 1, "output_tokens": 1}}).encode())

    with HTTPServer(("127.0.0.1", 0), Provider) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        client = Anthropic(api_key="test", base_url=f"http://127.0.0.1:{server.server_port}")
        messages = [{"role": "user", "content": "Remember."}]
        client.beta.messages.tool_runner(
            model="m", max_tokens=99, messages=messages, tools=[MemoryTool(ws)]
        ).until_done()
        server.shutdown()
    assert requests[0]["tools"] == [{"type": "memory_20250818", "name": "memory"}]
    assert [bool(request["messages"][-1]["content"][0].get("is_error")) for request in requests[1:]] == [False, True]
    assert ws.files.read(A) == b"one\ntwo\n"
