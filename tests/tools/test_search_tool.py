import json
import re
from dataclasses import asdict

import pytest

from holdall import tokens
from holdall.tools.builtin import workspace_tools


def tools(ws, page=2000):
    return {tool.name: tool for tool in workspace_tools(ws, "s", lambda: page)}


def test_the_spec_is_small_and_read_only(ws):
    search = tools(ws)["search"]
    assert search.read_only and tokens.count(json.dumps(asdict(search.spec), separators=(",", ":"))) <= 90


def test_read_file_opens_a_hit(ws):
    ws.session("s").extend([{"role": "user", "content": text} for text in ("hello", "the walrus is late", "walrus?")])
    ws.session("t").extend([{"role": "user", "content": "another walrus"}])
    page = tools(ws)["search"].function(query="walrus", conversation="this")
    assert "offset=line-1" in page and "another" not in page and "walrus?" not in page
    path, line = re.match(r"(\S+):(\d+) · \d{4}-\d\d-\d\d · user\n", page).groups()
    assert "the walrus is late" in tools(ws)["read_file"].function(file_path=path, offset=int(line) - 1, limit=1)
    assert tools(ws)["search"].function(query="zebra").startswith("No hits")


@pytest.mark.parametrize("page", [20, 150, 600])
@pytest.mark.parametrize("filler", ["plain words ", "预算已经批准"])
def test_a_page_fits_and_shows_the_match(ws, page, filler):
    for number in range(12):
        ws.storage.write(f"/files/{number}.txt", f"{filler * 80} walrus {filler * 10}".encode())
    shown = tools(ws, page)["search"].function(query="walrus")
    assert tokens.count(shown) <= page
    assert page < 100 or ("walrus" in shown and shown.endswith("offset=line-1)."))
