"""`holdall sessions` and `holdall gc`."""

import json
import os
import time
from datetime import timedelta

import pytest
from click.testing import CliRunner

from holdall import Agent, Context, Workspace
from holdall.cli import main
from holdall.errors import Conflict
from holdall.history import catalog
from holdall.messages import user
from holdall.testing import ScriptedModel, call
from holdall.upkeep import collect, examine, find_garbage

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw=="}}
TALK = [
    {"role": "user", "content": [{"type": "text", "text": "Plan the zanzibar trip. \x1b[2J\x1b]0;x\x07"}, IMAGE]},
    {"role": "assistant", "content": "Booked."},
    {"role": "user", "content": "row\n" * 70_000},
]


@pytest.fixture
def holdall(tmp_path):
    def run(*arguments, status=0, input=None, workspace=tmp_path):
        result = CliRunner().invoke(main, ["-w", str(workspace), *map(str, arguments)], input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stdout if status == 0 else result.stderr

    return run


def say(ws, name, text="hello", parent=None):
    session = ws.session(parent).child(name) if parent else ws.session(name)
    session.extend([{"role": "user", "content": text}])


def age(folder, days):
    for path in folder.rglob("*"):
        os.utime(path, (time.time() - days * 86400,) * 2)


def test_import_list_show_export(holdall, tmp_path):
    (tmp_path / "my trip.json").write_text(json.dumps(TALK, indent=1), encoding="utf-8-sig", newline="\r\n")
    holdall("sessions", "import", tmp_path / "my trip.json")
    assert json.loads(holdall("sessions", "export", "my trip")) == TALK
    assert [row["name"] for row in json.loads(holdall("sessions", "list", "--json"))] == ["my trip"]
    shown = holdall("sessions", "show", "my trip")
    assert "Booked." in shown and "Stored whole at" in shown and "\x1b" not in shown
    assert "Booked." not in holdall("sessions", "show", "my trip", "--last", 1)
    exported = holdall("sessions", "export", "my trip", "--format", "anthropic")
    assert json.loads(exported)[0]["content"][1]["type"] == "image"


def test_import_never_adds_to_a_conversation(holdall, ws):
    lines = "".join(json.dumps({"messages": TALK[1:2]}) + "\n" for _ in range(2))
    say(ws, "a-2")
    assert "'a-2' exists" in holdall("sessions", "import", "-", "--name", "a", input=lines, status=1)
    assert "UTF-8" in holdall("sessions", "import", "-", input=lines.encode("utf-16"), status=1)
    holdall("sessions", "import", "-", "--name", "b", input=lines)
    assert ws.sessions() == ["a-2", "b-1", "b-2"]


def test_the_latest_is_listed_first(holdall, ws, tmp_path):
    say(ws, "a")
    age(tmp_path, 1)
    say(ws, "b")
    assert [line.split()[-1] for line in holdall("sessions", "list").splitlines()] == ["Name", "b", "a"]


@pytest.mark.parametrize("command", ["show", "export", "delete"])
def test_a_wrong_name_is_an_error(holdall, command):
    assert "no conversation named 'nope'" in holdall("sessions", command, "nope", status=1)


@pytest.mark.parametrize("kind", ["local", "moto"])
def test_delete_leaves_no_trace(holdall, kind, tmp_path, request):
    location = tmp_path if kind == "local" else request.getfixturevalue("moto")
    ws = Workspace(location)
    ws.session("trip").extend(TALK)
    ws.session("trip").child("trip~scout").extend(TALK)
    ws.session("trip").title = "Zanzibar"
    say(ws, "trip2")
    assert ws.search("zanzibar")
    assert holdall("sessions", "delete", "trip", workspace=location) == "Deleted trip\nDeleted trip~scout\n"
    assert [info.path for info in ws.files.walk("/") if "/." not in info.path] == [
        "/conversation_history/trip2/0001.md"
    ]
    for folder, _, names in os.walk(os.environ["XDG_CACHE_HOME"]):
        for name in names:
            with open(os.path.join(folder, name), "rb") as file:
                assert b"zanzibar" not in file.read()


def test_a_conversation_in_use_is_neither_deleted_nor_collected(holdall, ws, tmp_path):
    say(ws, "a")
    say(ws, "a~child", parent="a")
    age(tmp_path, 9)
    with ws.session("a~child").hold():
        assert "in use" in holdall("sessions", "delete", "a", status=1)
        assert "in use" in holdall("gc", "--older-than", "1d", "--yes")
    assert ws.sessions() == ["a", "a~child"]


def test_gc_shows_first_and_removes_only_the_old(holdall, ws, tmp_path):
    ws.session("old").extend(TALK)
    ws.session("orphan").attachments.save_text("x", "0001-a")
    ws.files.write("/files/work.md", b"mine")
    stray = tmp_path / "files/.holdall-0123456789abcdef"
    stray.touch()
    age(tmp_path, 40)
    say(ws, "new")
    shown = holdall("gc", "--older-than", "30d")
    assert all(word in shown for word in (" old\n", " orphan\n", stray.name, "Nothing was removed"))
    assert json.loads(holdall("gc", "--older-than", "8w", "--json"))["conversations"] == []
    assert ws.sessions() == ["new", "old"] and stray.exists()
    holdall("gc", "--older-than", "30 days", "--yes")
    left = [info.path for info in ws.files.walk("/") if "/." not in info.path]
    assert left == ["/conversation_history/new/0001.md", "/files/work.md"] and not stray.exists()
    assert "30d" in holdall("gc", "--older-than", "6m", status=2)


def test_gc_keeps_all_that_a_kept_conversation_or_memory_can_reach(holdall, ws, tmp_path):
    for name in ("première fois", "noted", "parent", "unrelated"):
        say(ws, name)
    first = Context(ws, "handed over", 100_000)
    pointer = f"See {ws.session('première fois').folder}."
    first.add({"role": "user", "content": "Go."}, {"role": "assistant", "content": "Where?"})
    first.add({"role": "user", "content": "filler " * 50_000 + pointer + " filler" * 50_000}, TALK[1])
    first.compact()
    ws.memory.add("The plan is in /conversation_history/noted/0001.md")
    age(tmp_path, 40)
    Context(ws, "today", 100_000).start_from("handed over")
    say(ws, "parent~child", parent="parent")
    report = json.loads(holdall("gc", "--older-than", "30d", "--yes", "--json"))
    assert report["conversations"] == ["unrelated"]
    assert sorted(report["kept"]) == ["handed over", "noted", "première fois"]
    assert "unrelated" not in ws.sessions()


def test_gc_spares_what_came_into_use_while_it_asked(ws, tmp_path):
    for name in ("resumed", "cited", "idle"):
        say(ws, name)
    age(tmp_path, 40)
    shown = find_garbage(ws, timedelta(days=30))
    say(ws, "resumed", "As /conversation_history/cited/0001.md says.")
    assert [conversation.name for conversation in collect(ws, shown).conversations] == ["idle"]
    assert ws.sessions() == ["cited", "resumed"]


def test_delete_breaks_no_other_conversation_unless_forced(holdall, ws):
    say(ws, "a", "See /conversation_history/b/0001.md and /large_tool_results/a~child/1.txt")
    say(ws, "a~child", parent="a")
    say(ws, "b", "See /conversation_history/a/0001.md.")
    say(ws, "noted")
    ws.memory.add("The plan is in /conversation_history/noted.")
    for name, pointing in {"a": "/b/0001.md", "a~child": "/a/0001.md", "noted": "AGENTS.md"}.items():
        assert f"{pointing} points into" in holdall("sessions", "delete", name, status=1)
    assert "nope" in holdall("sessions", "delete", "a", "b", "nope", status=1)
    assert len(ws.sessions()) == 4
    holdall("sessions", "delete", "a", "b")
    holdall("sessions", "delete", "noted", "--force")
    assert ws.sessions() == []


def test_gc_leaves_what_is_not_a_conversation(tmp_path):
    for name in ("logs/nginx/access.log", "logs/2026/01.md", "results/photos/cat.png"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("mine")
    mounts = {"/conversation_history": tmp_path / "logs", "/large_tool_results": tmp_path / "results"}
    ws = Workspace(tmp_path / "ws", mounts=mounts)
    ws.session("old").extend(TALK)
    age(tmp_path, 40)
    assert [found.name for found in collect(ws, find_garbage(ws, timedelta(days=1))).conversations] == ["old"]
    assert [ws.files.read(info.path) for info in ws.files.walk("/") if "/." not in info.path] == [b"mine"] * 3


OWN_FILES = [
    "conversation_history/archive/2024.md",
    "conversation_history/archive/0001.md",
    "conversation_history/archive/contract.pdf",
    "conversation_history/archive/media/0123456789abcdef.png",
    "conversation_history/old/notes.md",
    "conversation_history/old/2024.md",
    "conversation_history/old/media/holiday.png",
    "conversation_history/old/media/photo-0123456789abcdef.png",
    "conversation_history/old/HANDOFF.md",
    "large_tool_results/old/report-3fa85f64.csv",
    "large_tool_results/old/2024-build-a1b2c3d4.txt",
    "large_tool_results/exports/report-deadbeef.csv",
    "large_tool_results/old/build-1a2b3c4d.zip",
    "large_tool_results/old/invoice-20240115.csv",
]


@pytest.mark.parametrize("command", [("gc", "--older-than", "30d", "--yes"), ("sessions", "delete", "old")])
def test_only_what_holdall_wrote_is_deleted(holdall, ws, tmp_path, command):
    ws.session("old").extend(TALK)
    for name in OWN_FILES:
        ws.storage.write(f"/{name}", b"# Mine\n")
    age(tmp_path, 40)
    holdall(*command)
    assert sorted(info.path[1:] for info in ws.storage.walk("/") if "/." not in info.path) == sorted(OWN_FILES)
    assert "no conversation" in holdall("sessions", "delete", "archive", status=1)
    assert json.loads(holdall("sessions", "list", "--json")) == []


def test_a_streamed_result_that_lost_its_history_is_collected(holdall, ws, tmp_path):
    def pages():
        yield "A line.\n" * 50_000

    Agent(ScriptedModel([call("pages"), "Done."]), ws, tools=[pages]).run("Go.", "a")
    ws.storage.delete("/conversation_history/a")
    age(tmp_path, 40)
    holdall("gc", "--older-than", "30d", "--yes")
    assert ws.storage.list("/large_tool_results/a") == []


def test_an_empty_file_does_not_make_a_conversation(holdall, ws, tmp_path):
    ws.storage.write("/conversation_history/todo/0001.md", b"")
    age(tmp_path, 40)
    holdall("gc", "--older-than", "30d", "--yes")
    assert "no conversation" in holdall("sessions", "delete", "todo", status=1)
    assert ws.storage.stat("/conversation_history/todo/0001.md")


def test_a_name_does_not_make_a_subagent(holdall, ws):
    for name in ("report", "report~2", "report~final", "report~2.1-abcdef", "report~0123456789abcdef"):
        say(ws, name)
    say(ws, "helper", parent="report")
    say(ws, "helper of helper", parent="helper")
    deleted = holdall("sessions", "delete", "report")
    assert deleted == "Deleted helper\nDeleted helper of helper\nDeleted report\n"
    assert len(json.loads(holdall("sessions", "list", "--json"))) == 4


def test_an_open_writer_does_not_bring_a_deleted_conversation_back(holdall, s3):
    ws = Workspace(s3)
    held, unheld = ws.session("a"), ws.session("b")
    for session in (held, unheld):
        session.extend(TALK[:1])
    holdall("sessions", "delete", "a", "b", workspace=s3)
    with pytest.raises(Conflict):
        held.extend(TALK)
    unheld.stage(user("row\n" * 70_000))
    with pytest.raises(Conflict):
        unheld.log.flush()
    assert list(ws.storage.walk("/")) == []


def test_the_list_is_paged_and_titled_and_leaves_subagents_out(holdall, ws):
    for name in ("c", "a", "b"):
        ws.session(name).extend([{"role": "user", "content": f"Plan\ntrip {name}"}, TALK[1]])
    say(ws, "scout", parent="b")
    holdall("sessions", "title", "a", "Zanzibar")
    page = json.loads(holdall("sessions", "list", "--json", "--offset", 1, "-n", 2))
    assert [(row["name"], row["title"], row["outcome"]) for row in page] == [
        ("a", "Zanzibar", "Booked."),
        ("c", "Plan trip c", "Booked."),
    ]
    assert json.loads(holdall("sessions", "list", "--json", "--all"))[0]["parent"] == "b"


def test_the_list_goes_by_the_records_own_times(holdall, ws):
    say(ws, "today")
    imported = ws.session("imported")
    imported.stage(user("Long ago."), at="2025-02-12T14:12:32.522Z")
    imported.log.flush()
    rows = json.loads(holdall("sessions", "list", "--json"))
    assert [row["name"] for row in rows] == ["today", "imported"]
    assert rows[1]["updated"] == "2025-02-12T14:12:32Z"
    ws.session("dated").extend([{"role": "user", "content": "Hi", "timestamp": "2024-05-08T13:56:00+02:00"}])
    (dated,) = catalog.overviews(ws.storage, ["gone", "dated"])
    assert dated.started == dated.updated == "2024-05-08T11:56:00Z"
    ws.session("dated").extend([{"role": "user", "content": "Hi", "timestamp": "2025-03-03"}])
    assert ws.conversations(1)[0].updated == "2025-03-03T00:00:00"


def test_branch_and_rename(holdall, ws):
    ws.session("a").extend(TALK)
    holdall("sessions", "branch", "a", "b", "--turns", 1)
    holdall("sessions", "rename", "a", "c")
    assert "exists" in holdall("sessions", "rename", "b", "c", status=1)
    assert {name: ws.session(name).export() for name in ws.sessions()} == {"b": TALK[:2], "c": TALK}


def test_users_are_listed_checked_collected_and_deleted(holdall, ws, tmp_path):
    for name in ("ana", "ben"):
        ws.user(name).session("old").extend(TALK)
    age(tmp_path, 40)
    say(ws.user("ben"), "new")
    assert holdall("users", "list") == "ana\nben\n"
    ws.user("ana").storage.delete("/large_tool_results/old")
    assert [finding.subject for finding in examine(ws) if finding.level != "ok"] == ["user ana"]
    assert "Nothing to remove" in holdall("gc", "--older-than", "30d", "--yes", "--shared")
    assert "Removed 2 conversations" in holdall("gc", "--older-than", "30d", "--yes")
    assert ws.user("ben").sessions() == ["new"]
    holdall("users", "delete", "ben")
    assert json.loads(holdall("users", "list", "--json")) == ["ana"]
    assert "no user" in holdall("users", "delete", "ben", status=1)
