import json

import pytest

from holdall import HoldallError
from holdall.integrations.mcp.config import read_servers

ENTRY = {"command": "serve", "args": ["https://example.com/a,]", "/* kept */"]}
PLAIN = json.dumps({"mcpServers": {"shop": ENTRY}}, indent=2)
SPELLINGS = {
    "BOM and CRLF": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "comments": "// mine\n" + PLAIN.replace('"serve",', '"serve", /* "a"\n b */ // it\'s "odd\n'),
    "trailing commas": PLAIN.replace('*/"\n', '*/", // last\n').replace("]\n", "],\n"),
    "VS Code": json.dumps({"inputs": [], "servers": {"shop": {"type": "stdio", **ENTRY}}}),
    "VS Code's settings": json.dumps({"editor.tabSize": 2, "mcp": {"servers": {"shop": ENTRY}}}),
    "bare": json.dumps({"shop": ENTRY | {"env": None, "autoApprove": []}}),
    "disabled": json.dumps({"shop": ENTRY, "a": {"disabled": True, "url": "${UNSET}"}, "b": {"enabled": "false"}}),
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_same_server(tmp_path, text):
    (tmp_path / "mcp.json").write_bytes(text.encode())
    servers = read_servers(tmp_path / "mcp.json")
    assert {name: {"command": s.command, "args": s.args} for name, s in servers.items()} == {"shop": ENTRY}


def test_variables_are_filled_in_once(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", 'a"${KEY}')
    env = {"A": "${KEY}", "B": "${env:KEY}", "C": "${UNSET:-x}", "D": "${workspaceFolder}${/}db", "E": 80, "F": True}
    (tmp_path / ".vscode").mkdir()
    (tmp_path / ".vscode/mcp.json").write_text(json.dumps({"servers": {"shop": {"command": "serve", "env": env}}}))
    filled = read_servers(tmp_path / ".vscode/mcp.json")["shop"].env
    assert list(filled.values()) == ['a"${KEY}', 'a"${KEY}', "x", str(tmp_path / "db"), "80", "true"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{\n"shop": }', "line 2"),
        ("[]", "expected"),
        ("[" * 100_000, "cannot be read"),
        ('{"mcpServers": {"shop": "serve"}}', "server shop"),
        ('{"shop": {"args": []}}', 'either a "command" or a "url"'),
        ('{"shop": {"command": "serve", "args": "--key private"}}', "args: Input should be a valid list"),
        ('{"shop": {"url": "${UNSET}"}}', r"\$\{UNSET\} has no value"),
        ('{"shop": {"url": "${input:key}"}}', "environment variable"),
        ('{"shop": {"url": "ws://x", "type": "ws"}}', "type: Input should be"),
        ('{"shop": {"command": "serve", "envFile": ".env"}}', "envFile is not read"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_names_the_cause_and_no_value(tmp_path, text, said):
    (tmp_path / "mcp.json").write_text(text)
    with pytest.raises(HoldallError, match=rf"mcp\.json.*{said}") as refused:
        read_servers(tmp_path / "mcp.json")
    assert "private" not in str(refused.value).removeprefix(str(tmp_path))
