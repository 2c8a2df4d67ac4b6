import json
import re
import unicodedata

import pytest

from holdall import Workspace
from holdall.errors import InvalidInput
from holdall.tools import grep, scanning
from tests.support.file_tools import Model

FILE = "/files/a.txt"


@pytest.fixture
def model(ws):
    return Model(ws)


def test_every_mode_gives_the_total(ws, model):
    ws.files.write(FILE, b"code=7 code=8\n" * 5000)
    ws.files.write("/files/b.txt", b"code=7")
    total = "[10,001 matches on 5,001 lines in 2 files]"
    assert model.grep(r"code=\d").endswith(total)
    assert model.grep("code", output_mode="count") == f"{FILE}: 10000\n/files/b.txt: 1\n{total}"
    assert model.grep("code", output_mode="files_with_matches") == f"{FILE}\n/files/b.txt\n{total}"
    assert model.grep(r"=\d", output_mode="matches") == f"=7 (5,001 times)\n=8 (5,000 times)\n{total}"


def test_context_shows_each_line_once(ws, model):
    ws.files.write(FILE, b"x1\r\nb\r\nx3\r\nd\r\ne\r\nf\r\nx7")
    assert model.grep("x", context=1).splitlines()[1:-1] == ["1: x1", "2- b", "3: x3", "4- d", "6- f", "7: x7"]
    with pytest.raises(InvalidInput, match="context"):
        model.grep("x", context=-1)


@pytest.mark.parametrize("gap", [b"\n", b" "])
@pytest.mark.parametrize("pattern", ["Müller", r"M.ller \d+", "ller"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_counts_are_exact_where_blocks_meet(ws, monkeypatch, gap, pattern, encoding):
    monkeypatch.setattr(scanning, "BLOCK", 1001)
    monkeypatch.setattr(scanning, "MARGIN", 300)
    ws.files.write(FILE, gap.join(f"Müller {number}".encode(encoding) for number in range(700)))
    found = grep.grep(ws.files, pattern, most=1000)
    assert found.counts == {FILE: 700}
    assert found.lines == found.hits[FILE][-1].line == (700 if gap == b"\n" else 1)


@pytest.mark.parametrize(
    "data",
    [
        "a;Müller".encode("cp1252"),
        "a;Müller".encode("utf-16"),
        unicodedata.normalize("NFD", "a;Müller").encode(),
        "a;Müller\n".encode() + b"\xff",
    ],
)
def test_a_name_is_found_however_it_is_stored(ws, model, data):
    ws.files.write(FILE, data)
    for pattern in ("Müller", unicodedata.normalize("NFD", "Müller"), "(?i)MÜLLER$"):
        assert "1: a;Müller" in unicodedata.normalize("NFC", model.grep(pattern))
    assert "a;Müller" in unicodedata.normalize("NFC", model.read_file(FILE))


def test_ignored_folders_are_skipped_unless_named(tmp_path):
    files = {".gitignore": "node_modules/\n*.log\n", "web/.gitignore": "/dist\n", "a.log": "needle"}
    files |= dict.fromkeys(["src/a.js", "node_modules/x/node_modules/a.js", "web/dist/a.js", "dist/a.js"], "needle")
    for name, text in files.items():
        (tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "project" / name).write_text(text)
    model = Model(Workspace(tmp_path / "agent", mounts={"/p": tmp_path / "project"}))
    found = model.grep("needle", output_mode="files_with_matches").splitlines()
    assert found[:-2] == ["/p/a.log", "/p/dist/a.js", "/p/src/a.js"]
    assert "git-ignored: /p/node_modules, /p/web/dist." in found[-1]
    assert found[-1] in model.glob("*.js")
    for named in ({"path": "/p/node_modules"}, {"glob": "**/node_modules/**"}):
        assert "/p/node_modules/x/node_modules/a.js\n" in model.grep("needle", **named)


def test_a_file_deep_in_folders_is_found(model):
    path = "/files/" + "d/" * 150 + "a.txt"
    model.write_file(path, "needle")
    assert path in model.grep("needle") and path in model.glob("a.txt")


def test_no_pattern_outlasts_the_time_limit(ws):
    ws.files.write(FILE, b"ab cd a efa" * 500_000)
    with pytest.raises(InvalidInput, match="too complex"):
        grep.grep(ws.files, ".{1,1000}a" * 20)
    found = grep.grep(ws.files, ".{1,1000}a" * 2 + "z", seconds=0.2)
    assert not found.is_complete and re.match("Stopped after 0.2 s", found.notes[0])


def read_back(ws, path, page, filler=""):
    arguments = json.dumps({"file_path": path})
    call = {"id": "1", "type": "function", "function": {"name": "read_file", "arguments": arguments}}
    ws.session("later").extend([{"role": "assistant", "content": filler, "tool_calls": [call]}])
    ws.session("later").extend([{"role": "tool", "tool_call_id": "1", "content": page}])
    ws.session("later").extend([{"role": "assistant", "content": "It is code 7."}])


@pytest.mark.parametrize("filler", ["", "The part ends after this call. " * 5000], ids=["one part", "two parts"])
@pytest.mark.parametrize("source", ["/conversation_history/first/0001.md", "/large_tool_results/first/r.txt"])
def test_pages_that_were_read_back_are_left_out_of_the_history(ws, model, source, filler):
    ws.session("first").extend([{"role": "user", "content": "code 7\ncode 8"}])
    ws.storage.write("/large_tool_results/first/r.txt", b"code 7\ncode 8")
    read_back(ws, source, "code 7\ncode 8", filler)
    found = model.grep(r"code \d", "/conversation_history")
    assert "[3 matches in 2 files]" in found
    assert "result of" not in found
    assert "Left out: 2 match(es)" in found
    line = int(re.search(r"(\d+) \(assistant\): It is code 7", found)[1])
    part = re.search(r"/conversation_history/later/\S+", found)[0]
    assert model.read_file(part, line - 1, 1).startswith("It is code 7.")
    assert model.grep("code 8", "/conversation_history/later").startswith("No matches.\n[Left out: 1 ")


@pytest.mark.parametrize("source", [FILE, "/conversation_history/deleted/0001.md"])
def test_a_page_that_may_be_the_only_copy_is_searched(ws, model, source):
    ws.files.write(FILE, b"It has been edited since.")
    read_back(ws, source, "code 8")
    assert model.grep("code 8", "/conversation_history").endswith("): code 8\n[1 match]")
