import json
import re
from dataclasses import asdict

import pytest

from holdall import HoldallError, tokens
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


def talk(ws, name, day, question, answer):
    turns = [("user", question), ("assistant", answer)]
    ws.session(name).extend([{"role": role, "content": text, "timestamp": f"{day}T12:00:00"} for role, text in turns])


def test_with_no_query_it_lists_earlier_conversations(ws):
    search = tools(ws)["search"].function
    talk(ws, "s", "2025-03-10", "What did we conclude?", "Let me see.")
    assert search() == "There are no other conversations."
    talk(ws, "refunds", "2025-03-03", "Add up the refunds", "They come to 4,210.")
    talk(ws, "lease", "2025-02-01", "Read the lease", "It ends in May.")
    refunds = 'Conversation "refunds" · 2025-03-03 · Add up the refunds\n  Outcome: They come to 4,210.\n'
    assert refunds in search() and "It ends in May." in search() and "conclude" not in search()
    in_march = search(since="2025-03-01", until="2025-03-09")
    assert in_march.startswith(refunds) and "2025-03-03 · assistant" in in_march and "lease" not in in_march
    assert "It ends in May." in search(conversation="lease")


@pytest.mark.parametrize(
    ("arguments", "lesson"),
    [({"kind": "notes"}, "history, results"), ({"since": "last week"}, "2025-03-31"), ({"conversation": "x"}, "lists")],
)
def test_a_wrong_argument_teaches_the_right_one(ws, arguments, lesson):
    with pytest.raises(HoldallError, match=lesson):
        tools(ws)["search"].function(query="walrus", **arguments)
