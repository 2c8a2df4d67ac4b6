"""Each way in which a client copies old text to a new place, and that none brings back what the user removed."""

import json
import uuid
from datetime import datetime
from itertools import count

import pytest

from holdall import Workspace
from holdall.clients import sync
from holdall.upkeep import delete
from tests.support.client_files import all_bytes, snapshot
from tests.support.client_logs import LINE_WRITERS, WRITERS, Claude, Codex, Gemini, OpenCode, talk, texts

LATER = "2026-03-02T10:00:00.000Z"


def claude_fork(log, home, id="fork", start=0):
    fork = Claude(home, id)
    for row in log.rows()[start:]:
        fork.write(row)
    fork.last = log.last
    fork.seconds = log.seconds
    return fork


def claude_fork_of_the_second_half(log, home):
    return claude_fork(log, home, start=1)


def claude_fork_with_new_ids(log, home):
    fork = Claude(home, "fork")
    for row in log.rows():
        origin = {"sessionId": row["sessionId"], "messageUuid": row["uuid"]}
        fork.write(row | {"uuid": str(uuid.uuid4()), "parentUuid": None, "forkedFrom": origin})
    fork.seconds = log.seconds
    return fork


def claude_subagent_with_its_parents_context(log, home):
    child = Claude(home, subagent="aside")
    for row in log.rows():
        child.write(row | {"isSidechain": True})
    child.seconds = log.seconds
    return child


def codex_copy(log, home, rows, **header):
    copy = Codex(home, "fork", **header)
    first = copy.rows()[0]
    copy.path.write_text("")
    for row in [first, *rows]:
        copy.write(row | {"timestamp": LATER})
    copy.seconds = log.seconds
    return copy


def codex_fork(log, home):
    return codex_copy(log, home, log.rows(), forked_from_id="one")


def codex_import_from_claude(log, home):
    record = {"source_path": str(log.path), "imported_thread_id": "fork"}
    rows = [
        {"type": "event_msg", "payload": {"type": "task_started", "turn_id": "external-import-turn-1"}},
        {"type": "response_item", "payload": {"role": "user", "content": "Count the zebras, café"}},
    ]
    copy = codex_copy(log, home, rows)
    (home / ".codex/external_agent_session_imports.json").write_text(json.dumps({"records": [record]}))
    return copy


def gemini_session_file(log, home):
    fork = Gemini(home, "fork")
    for row in log.rows()[1:]:
        fork.write(row)
    fork.seconds = log.seconds
    return fork


def opencode_fork(log, home):
    fork = OpenCode(home, "fork")
    fork.sql("insert into message select 'f' || id, 'fork', time_created, time_updated, data from message")
    fork.sql("insert into part select 'f' || id, 'f' || message_id, 'fork', data from part")
    fork.seconds = log.seconds
    return fork


def erase(ws, log):
    ws.erase("zebras")


def delete_whole(ws, log):
    delete(ws, log.name)


every_removal = pytest.mark.parametrize("remove", [erase, delete_whole])
every_copy = pytest.mark.parametrize(
    ("writer", "copy"),
    [
        (Claude, claude_fork),
        (Claude, claude_fork_of_the_second_half),
        (Claude, claude_fork_with_new_ids),
        (Claude, claude_subagent_with_its_parents_context),
        (Claude, codex_import_from_claude),
        (Codex, codex_fork),
        (Gemini, gemini_session_file),
        (OpenCode, opencode_fork),
    ],
)


@every_copy
def test_a_copy_has_what_its_origin_still_has(tmp_path, home, writer, copy):
    log = talk(writer(home))
    intact, erased, deleted = (Workspace(tmp_path / name) for name in "abc")
    for ws in (intact, erased, deleted):
        sync(ws)
    erase(erased, log)
    delete_whole(deleted, log)
    fork = copy(log, home)
    fork.user("In the fork")
    for ws in (intact, erased, deleted):
        assert not sync(ws).failures
    assert "Count the zebras, café" in texts(intact, fork)
    assert texts(deleted, fork) == ["In the fork"] == texts(erased, fork)[-1:]
    assert b"zebras" not in all_bytes(erased.root.url) + all_bytes(deleted.root.url)


@pytest.mark.parametrize(("writer", "copy"), [(OpenCode, opencode_fork), (Claude, claude_fork_with_new_ids)])
def test_a_copy_that_keeps_its_times_or_names_its_ids_loses_only_the_erased_words(ws, home, writer, copy):
    log = talk(writer(home))
    sync(ws)
    erase(ws, log)
    fork = copy(log, home)
    sync(ws)
    assert texts(ws, fork) == texts(ws, log) and "17 [erased]" in texts(ws, fork)


def test_an_erasure_holds_in_the_fork_of_a_fork(ws, home):
    log = talk(Claude(home))
    sync(ws)
    erase(ws, log)
    fork = claude_fork_with_new_ids(log, home)
    sync(ws)
    second = Claude(home, "second")
    for row in fork.rows():
        origin = {"sessionId": "fork", "messageUuid": row["uuid"]}
        second.write(row | {"uuid": str(uuid.uuid4()), "forkedFrom": origin})
    sync(ws)
    assert texts(ws, second) == texts(ws, log)


def start_codex_turn(log):
    milliseconds = f"{int(datetime.fromisoformat(log.now()).timestamp() * 1000):012x}"
    id = f"{milliseconds[:8]}-{milliseconds[8:]}-7000-8000-000000000000"
    log.line("event_msg", type="task_started", turn_id=id)


@every_removal
@pytest.mark.parametrize(("writer", "copy"), [(Claude, claude_fork_with_new_ids), (Codex, codex_fork)])
def test_a_fork_keeps_what_no_sync_saw_in_its_origin(ws, home, writer, copy, remove):
    log = writer(home)
    if writer is Codex:
        start_codex_turn(log)
    talk(log)
    sync(ws)
    remove(ws, log)
    if writer is Codex:
        start_codex_turn(log)
    log.user("Only the fork has this")
    log.reply("And this.")
    log.compact("The user asked about zebras.")
    fork = copy(log, home)
    log.path.unlink()
    sync(ws)
    assert texts(ws, fork)[-2:] == ["Only the fork has this", "And this."]
    assert b"zebras" not in all_bytes(ws.root.url)
    ws.erase("Only the fork")
    if writer is Claude:
        claude_fork(fork, home, "resumed")
        sync(ws)
        assert b"Only the fork" not in all_bytes(ws.root.url)


def test_a_log_that_quotes_the_mark_of_an_erasure_has_had_none(ws, home):
    log = talk(Codex(home))
    log.user("Why does it say [erased] of the okapis?")
    sync(ws)
    log.compact("A summary")
    sync(ws)
    assert texts(ws, log)[-1] == "A summary"
    ws.erase("okapis")
    log.compact("A summary with okapis")
    sync(ws)
    assert b"okapis" not in all_bytes(ws.root.url)


def test_reasoning_that_quotes_the_mark_is_told_from_reasoning_that_was_erased(ws, home):
    log = talk(Claude(home))
    thinking = {"type": "thinking", "thinking": "It says [erased] of the okapis", "signature": "s"}
    log.line("assistant", message={"id": "m9", "role": "assistant", "model": "x", "content": [thinking]})
    log.user("Go on")
    sync(ws)
    log.compact("A summary")
    sync(ws)
    assert texts(ws, log)[-1] == "A summary"
    ws.erase("okapis")
    log.compact("A summary with okapis")
    sync(ws)
    assert b"okapis" not in all_bytes(ws.root.url)


def test_a_renamed_conversation_goes_on_under_its_new_name_and_has_lost_nothing(ws, home):
    log = talk(Claude(home))
    sync(ws)
    ws.session(log.name).rename("Zoo trip")
    fork = claude_fork(log, home)
    log.compact("A summary")
    log.user("Go on")
    child = Claude(home, subagent="late")
    child.user("A task")
    sync(ws)
    renamed = [message.text for message in ws.session("Zoo trip").messages()]
    assert renamed == [*texts(ws, fork), "A summary", "Go on"]
    assert ws.session(child.name).parent == "Zoo trip"
    delete(ws, "Zoo trip")
    log.user("A new start")
    sync(ws)
    assert texts(ws, log) == ["A new start"]


def test_a_log_is_imported_whole_under_a_name_that_was_deleted(ws, home, holdall):
    log = talk(Claude(home))
    for _ in range(2):
        assert "6 messages" in holdall("sessions", "import", log.path, "--name", "mine").output
        delete(ws, "mine")


def test_in_a_chain_of_forks_each_deletion_takes_its_own_part(ws, home):
    logs = [talk(Claude(home))]
    for number in range(12):
        logs.append(claude_fork(logs[-1], home, f"fork-{number}"))
        logs[-1].user(f"Said in fork {number}")
    sync(ws)
    delete(ws, logs[-1].name)
    last = claude_fork(logs[-1], home, "last")
    sync(ws)
    assert texts(ws, last) == texts(ws, logs[-2])


@every_removal
@pytest.mark.parametrize("writer", WRITERS)
def test_a_summary_does_not_bring_back_what_was_removed(ws, home, writer, remove):
    log = talk(writer(home))
    sync(ws)
    remove(ws, log)
    log.compact("The user asked about zebras.")
    log.user("Go on")
    sync(ws)
    assert texts(ws, log)[-1] == "Go on" and b"zebras" not in all_bytes(ws.root.url)


@every_removal
def test_opencode_repeats_the_last_prompt_after_an_overflow(ws, home, remove):
    log = talk(OpenCode(home))
    sync(ws)
    remove(ws, log)
    log.message({"role": "user"}, {"type": "compaction", "auto": True, "overflow": True})
    log.message({"role": "assistant", "summary": True}, {"type": "text", "text": "A summary"})
    log.user("Count the zebras, café")
    log.user("Go on")
    sync(ws)
    assert texts(ws, log)[-1] == "Go on" and b"zebras" not in all_bytes(ws.root.url)


GEMINI_TURNS = [("user", "Count the zebras"), ("gemini", "17 zebras"), ("user", "More zebras"), ("gemini", "No zebras")]


def write_again(log, after_summary, after_each_row=lambda: None):
    """As Gemini CLI does, under new ids and times."""
    summary = [("user", "<state_snapshot>zebras"), ("gemini", "Got it. Thanks for the additional context!")]
    for kind, text in summary * after_summary + GEMINI_TURNS:
        log.message(kind, [{"text": text}], timestamp=LATER)
        after_each_row()
    log.user("Go on")
    log.reply("Going.")
    return log


def test_the_turns_that_gemini_writes_again_after_a_summary_are_not_archived_twice(ws, home):
    log = talk(Gemini(home))
    write_again(log, after_summary=True, after_each_row=lambda: sync(ws))
    sync(ws)
    assert texts(ws, log)[-4:] == ["There are 17.", "<state_snapshot>zebras", "Go on", "Going."]


@pytest.mark.parametrize("after_summary", [True, False])
def test_a_chat_that_gemini_resumes_is_archived_unless_something_was_removed(ws, home, after_summary):
    other = talk(Gemini(home))
    first = write_again(Gemini(home, "first"), after_summary)
    sync(ws)
    assert texts(ws, first)[after_summary:] == [text for _, text in GEMINI_TURNS] + ["Go on", "Going."]
    erase(ws, other)
    second = write_again(Gemini(home, "second"), after_summary)
    sync(ws)
    assert texts(ws, second) == ["Go on", "Going."]


def test_the_prompt_after_an_interrupted_turn_is_not_taken_for_a_copy(ws, home):
    log = Gemini(home)
    log.message("user", [{"functionResponse": {"id": "a", "response": {"error": "Cancelled"}}}], timestamp=LATER)
    log.message("gemini", [{"text": "[The previous response was interrupted before it completed.]"}], timestamp=LATER)
    log.message("user", [{"text": "Try again"}], timestamp=LATER)
    sync(ws)
    assert texts(ws, log)[-1] == "Try again"


@every_removal
def test_codex_archives_and_migrates_a_log(ws, home, remove):
    log = talk(Codex(home))
    rows = [row | {"timestamp": LATER} for row in log.rows()]
    log.path.write_text("")
    for row in rows:
        log.write(row)
    sync(ws)
    remove(ws, log)
    log.path.unlink()
    log.path = home / ".codex/archived_sessions" / log.path.name
    log.path.parent.mkdir()
    for row in rows:
        log.write(row)
        log.write({"timestamp": LATER, "type": "event_msg", "payload": {"type": "item_completed"}})
    log.user("Go on")
    assert sync(ws).added == {log.name: 1}


@pytest.mark.parametrize("writer", LINE_WRITERS)
def test_what_is_noted_of_a_log_says_nothing_of_its_text(tmp_path, home, writer, monkeypatch):
    """Not even as a checksum, from which a short text could be worked out."""
    noted = []
    for pin in ("1234", "9876"):
        numbers = count()
        monkeypatch.setattr(uuid, "uuid4", lambda numbers=numbers: uuid.UUID(int=next(numbers)))
        log = writer(home)
        log.user(pin)
        log.reply(pin)
        sync(Workspace(tmp_path / pin))
        log.path.unlink()
        files = snapshot(tmp_path / pin / "conversation_history/.clients")
        index = json.loads(files.pop("index.json"))
        noted.append((index["prompts"], [data for name, data in files.items() if name.endswith(".json")]))
    assert noted[0] == noted[1]
