import base64
import html
import json
import time

import pytest

from holdall import Agent, Workspace
from holdall.clients import read_log, sync
from holdall.clients.block import marked
from holdall.history.log import Log
from holdall.testing import ScriptedModel
from holdall.upkeep import copy, delete
from tests.support.client_files import all_bytes, snapshot
from tests.support.client_logs import LINE_WRITERS, PROJECT, WRITERS, Claude, Codex, Gemini, OpenCode, talk, texts
from tests.support.mcp_sample import PNG
from tests.support.s3 import *  # noqa: F403

every_client = pytest.mark.parametrize("writer", WRITERS)


def sent_on(ws, name):
    """What a model is sent when the conversation goes on in Holdall."""
    model = ScriptedModel(["Fine."])
    Agent(model, ws).run("And now?", name)
    return model.requests[0].messages


@every_client
def test_a_conversation_is_archived_whole_and_once(ws, home, writer):
    log = talk(writer(home))
    source = snapshot(home)
    assert sync(ws).added == {log.name: 6}
    injected, asked, reply, first, second, answer = ws.session(log.name).messages()
    assert injected.synthetic and "The shell is bash." in injected.text
    assert (asked.role, asked.text, asked.synthetic) == ("user", "Count the zebras, café", False)
    assert asked.timestamp.startswith("2026-03-01T09:00:0")
    assert reply.text == "Counting."
    assert [(call.id, json.loads(call.arguments)["command"]) for call in reply.calls] == [
        ("call_a", "ls"),
        ("call_b", "wc"),
    ]
    assert (reply.usage.input, reply.usage.cached, reply.usage.output) == (100, 90, 5)
    assert [(result.call_id, result.text) for result in (first, second)] == [
        ("call_a", "a.txt"),
        ("call_b", "17 zebras"),
    ]
    assert answer.text == "There are 17." and answer.model
    assert next(ws.session(log.name).records()).note.text == PROJECT

    stored = all_bytes(ws.root.url)
    report = sync(ws)
    assert (report.added, report.unchanged, report.skipped) == ({}, 1, {})
    assert all_bytes(ws.root.url) == stored and snapshot(home) == source
    assert ws.sessions() == [log.name]
    assert log.name in ws.search("zebras")[0].path
    roles = [message.role for message in sent_on(ws, log.name) if not message.synthetic]
    assert roles == ["user", "assistant", "tool", "tool", "assistant", "user"]


@pytest.mark.parametrize("writer", LINE_WRITERS)
def test_a_log_that_grows_by_torn_pieces_gives_all_of_it_once(tmp_path, home, writer):
    log = talk(writer(home))
    log.compact("A summary")
    log.user("Thanks")
    whole = log.path.read_bytes()
    for step in (97, 331):
        ws = Workspace(tmp_path / str(step))
        for end in range(0, len(whole) + step, step):
            log.path.write_bytes(whole[:end])
            report = sync(ws)
            assert not report.failures and not report.skipped
        messages = list(ws.session(log.name).messages())
        assert (
            "".join(m.text for m in messages if m.role == "assistant" and "Got it" not in m.text)
            == "Counting.There are 17."
        )
        assert [m.text for m in messages if m.role == "user" and not m.synthetic] == [
            "Count the zebras, café",
            "Thanks",
        ]
        assert [call.id for message in messages for call in message.calls] == ["call_a", "call_b"]
        assert sorted(m.text for m in messages if m.role == "tool") == ["17 zebras", "a.txt"]
        assert sum(m.usage.input for m in messages if m.usage) <= 200
        assert not any("unknown" in message.text for message in sent_on(ws, log.name)), "no call lacks its result"


@every_client
def test_a_rewound_branch_is_kept_but_is_not_sent_on(ws, home, writer):
    log = talk(writer(home))
    log.user("Paint them green")
    log.reply("Green it is.")
    for _ in range(600 if writer is Claude else 0):  # more lines than its reader keeps in mind
        log.line("progress")
    sync(ws)
    log.rewind()
    log.user("Paint them blue")
    log.reply("Blue it is.")
    sync(ws)
    assert texts(ws, log)[-4:] == ["Paint them green", "Green it is.", "Paint them blue", "Blue it is."]
    sent = " ".join(message.text for message in sent_on(ws, log.name))
    assert "There are 17." in sent and "Blue it is." in sent and "green" not in sent.lower()


@pytest.mark.parametrize("kept", [0, 1])
def test_codex_goes_back_by_starting_a_new_log(ws, home, kept):
    log = Codex(home)
    ends = [None]
    for colour in ("red", "green"):
        log.user(colour)
        log.reply("Fine.")
        ends.append({"thread_id": "one", "end_byte_offset": log.path.stat().st_size})
    later = Codex(home, suffix="_two", history_base=ends[kept])
    later.seconds = log.seconds
    later.user("blue")
    log.path.touch()
    sync(ws)
    assert texts(ws, log) == ["red", "Fine.", "green", "Fine.", "blue"]
    assert [message.text for message in ws.session(log.name).transcript()] == ["red", "Fine."] * kept + ["blue"]


@every_client
def test_compaction_loses_nothing_and_its_summary_is_not_the_users(ws, home, writer):
    log = talk(writer(home))
    log.compact("We counted animals.")
    log.user("Go on")
    sync(ws)
    *earlier, summary, last = ws.session(log.name).messages()
    assert len(earlier) == 6 and summary.synthetic and "We counted animals." in summary.text and last.text == "Go on"


@every_client
def test_an_unknown_record_is_counted_and_stops_nothing(ws, home, writer):
    log = talk(writer(home))
    log.unknown()
    log.unknown()
    log.user("Still here")
    ((kind, count),) = sync(ws).skipped.items()
    assert kind.endswith("hologram") and count == 2 and texts(ws, log)[-1] == "Still here"


@pytest.mark.parametrize("writer", LINE_WRITERS)
def test_damaged_lines_a_bom_and_crlf(ws, home, writer):
    log = talk(writer(home))
    odd = ['{"type": "us', "[1]", '{"type": "user", "id": "x", "payload": 3, "message": 4}', "[" * 100_000, ""]
    log.path.write_bytes(b"\xef\xbb\xbf" + (log.path.read_bytes() + "\n".join(odd).encode()).replace(b"\n", b"\r\n"))
    log.user("Still here")
    assert sync(ws).skipped.total() == 4
    assert len(texts(ws, log)) == 7


@pytest.mark.parametrize("writer", LINE_WRITERS)
def test_a_log_that_is_cut_and_written_on_adds_only_what_is_new(ws, home, writer):
    log = talk(writer(home))
    before = log.path.read_bytes()
    log.user("First try")
    sync(ws)
    log.path.write_bytes(before)
    log.user("Other try, which is longer")
    sync(ws)
    assert texts(ws, log)[5:] == ["There are 17.", "First try", "Other try, which is longer"]


@every_client
def test_what_was_deleted_is_not_imported_again(ws, home, writer):
    log = talk(writer(home))
    sync(ws)
    delete(ws, log.name)
    log.path.touch()
    sync(ws)
    assert ws.sessions() == []
    log.user("A new start")
    sync(ws)
    assert texts(ws, log) == ["A new start"]
    assert b"zebra" not in all_bytes(ws.root.url)


@every_client
def test_what_was_erased_is_not_imported_again(ws, home, writer):
    log = talk(writer(home))
    sync(ws)
    ws.erase("17 zebras")
    log.user("Next")
    sync(ws)
    assert "Next" in texts(ws, log) and "a.txt" in texts(ws, log)
    assert b"17 zebras" not in all_bytes(ws.root.url)


def test_a_sync_that_was_stopped_adds_nothing_twice(ws, home, monkeypatch):
    log = talk(Claude(home))
    flush = Log.flush

    def flush_and_stop(self):
        flush(self)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Log, "flush", flush_and_stop)
        sync(ws)
    log.user("After")
    assert sync(ws).added == {log.name: 1}
    assert len(texts(ws, log)) == 7


def test_a_conversation_in_use_waits_for_the_next_sync_and_the_others_go_on(ws, home):
    busy = talk(Claude(home))
    free = talk(Codex(home))
    with ws.session(busy.name).hold():
        report = sync(ws)
    assert report.added == {free.name: 6} and "in use" in report.failures[0]
    assert sync(ws).added == {busy.name: 6}


def test_subagents_are_conversations_of_their_own(ws, home):
    pairs = [
        (Claude(home), Claude(home, subagent="ab12")),
        (Codex(home), Codex(home, "two", parent_thread_id="one", subagent_history_start_ordinal=4)),
        (Gemini(home), Gemini(home, "two", parent="one")),
        (OpenCode(home), OpenCode(home, "two", parent="one")),
    ]
    pairs[1][1].user("A copy of the parent's words")
    for parent, child in pairs:
        talk(parent)
        child.user("Look around")
        child.reply("Seen.")
    sync(ws)
    for parent, child in pairs:
        task, answer = ws.session(child.name).messages()
        assert task.synthetic and answer.text == "Seen."
        assert ws.session(child.name).parent == parent.name and child.name in ws.sessions()


def test_a_subagent_inside_an_early_claude_log_is_taken_apart(ws, home):
    log = talk(Claude(home))
    main = log.last
    log.last = None
    log.common["isSidechain"] = True
    log.user("Look around")
    log.reply("Seen.")
    log.last = main
    log.common["isSidechain"] = False
    log.user("Good")
    child = next(name for name in sync(ws).added if name != log.name)
    assert [message.text for message in ws.session(child).messages()] == ["Look around", "Seen."]
    assert texts(ws, log)[-2:] == ["There are 17.", "Good"]


def test_large_outputs_come_from_the_clients_own_files_and_from_no_others(ws, home):
    whole = "line\n" * 100_000
    secret = home / "secret.txt"
    secret.write_text("private")
    claude, gemini, opencode = Claude(home), Gemini(home), OpenCode(home)
    saved = [
        claude.path.with_suffix("") / "tool-results/a.txt",
        gemini.folder / "tool-outputs/session-one/a.txt",
        opencode.path.parent / "tool-output/a",
    ]
    for path in saved:
        path.parent.mkdir(parents=True)
        path.write_text(whole)
        path.with_name("link").symlink_to(secret)
    for name in ("", "link", "../../../../../secret.txt"):
        paths = [f"{path.parent}/{name or path.name}" for path in saved]
        claude.reply("", ("a", "x", f"<persisted-output>\nOutput too large (1MB). Full output saved to: {paths[0]}\n"))
        gemini.reply("", ("a", "x", f"Output too large. Showing some. For full output see: {paths[1]}\nline"))
        state = {"status": "completed", "output": "Output too large", "metadata": {"outputPath": paths[2]}}
        opencode.message({"role": "assistant"}, {"type": "tool", "tool": "x", "callID": "a", "state": state})
    sync(ws)
    for log in (claude, gemini, opencode):
        first, *others = [message.text for message in ws.session(log.name).messages() if message.role == "tool"]
        assert first == whole and ["Output too large" in text for text in others] == [True, True]


def test_codex_keeps_programs_and_the_fuller_output_and_leaves_its_system_prompt_out_of_requests(ws, home):
    log = Codex(home)
    log.message("developer", "You are Codex.")
    log.user("Run it")
    log.line("response_item", type="custom_tool_call", call_id="a", name="exec", input="text(1)")
    log.line("event_msg", type="item_completed", item={"type": "CommandExecution", "aggregated_output": "1 middle 9"})
    sync(ws)
    log.line("response_item", type="custom_tool_call_output", call_id="a", output="1 …5 tokens truncated… 9")
    sync(ws)
    _, reply, result = ws.session(log.name).messages()
    assert json.loads(reply.calls[0].arguments) == {"input": "text(1)"} and "1 middle 9" in result.text
    assert b"You are Codex." in all_bytes(ws.root.url)
    assert not any("You are Codex." in message.text for message in sent_on(ws, log.name))


def test_claude_splits_reminders_from_the_users_words_and_keeps_odd_content(ws, home):
    log = Claude(home)
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
    log.user([{"type": "text", "text": "<system-reminder>Be brief.</system-reminder>Fix <b>this</b>"}, image])
    log.reply("", ("a", "x", [{"type": "tool_reference", "tool_name": "Task"}]))
    log.line("attachment", attachment={"type": "queued_command", "prompt": "Also that"})
    log.user("<local-command-stdout>Bye</local-command-stdout>")
    sync(ws)
    reminder, own, _, result, queued, output = ws.session(log.name).messages()
    assert (own.text, own.media[0].data) == ("Fix <b>this</b>", base64.b64decode(PNG))
    assert [message.synthetic for message in (reminder, own, queued, output)] == [True, False, False, True]
    assert "Task" in result.text


def test_gemini_does_not_repeat_the_turns_that_a_summary_keeps_or_an_older_file_had(ws, home):
    log = talk(Gemini(home))
    log.message("user", [{"text": "A summary"}])
    log.message("gemini", [{"text": "Got it. Thanks for the additional context!"}])
    log.message("gemini", [{"text": "There are 17."}])
    log.write({"$patch": {"removeIds": log.turns}})
    rows = log.rows()
    log.path.with_suffix(".json").write_text(json.dumps({**rows[0], "messages": rows[1:3]}, indent=2))
    sync(ws)
    *_, answer, summary = ws.session(log.name).messages()
    assert len(texts(ws, log)) == 7 and answer.text == "There are 17." and summary.synthetic


def test_opencode_waits_for_a_reply_that_is_still_being_written(ws, home):
    log = OpenCode(home)
    log.user("Hello")
    now = time.time() * 1000
    id = log.message({"role": "assistant", "time": {"created": now}}, {"type": "text", "text": "Hal"}, updated=now)
    assert sync(ws).added == {log.name: 1}
    log.sql("update part set data = ? where message_id = ?", '{"type": "text", "text": "Hallo"}', id)
    done = json.dumps({"role": "assistant", "time": {"created": now, "completed": now}})
    log.sql("update message set data = ?, time_updated = ? where id = ?", done, now + 1, id)
    sync(ws)
    assert texts(ws, log) == ["Hello", "Hallo"]


def test_a_file_that_cannot_be_read_is_named_and_the_others_go_on(ws, home):
    OpenCode(home).path.write_text("not a database" * 100)
    log = talk(Claude(home))
    report = sync(ws)
    assert report.added == {log.name: 6} and "opencode.db" in report.failures[0]


def test_the_memory_that_a_client_was_given_does_not_come_back_through_its_log(ws, home):
    log = Codex(home)
    log.message("user", f"# AGENTS.md instructions\nMy own rule.\n{marked('A forgotten fact.')}")
    Gemini(home).user(f"<hook_context>{html.escape(marked('A forgotten fact.'))}</hook_context>\n\nHello")
    sync(ws)
    assert b"My own rule." in all_bytes(ws.root.url) and b"forgotten" not in all_bytes(ws.root.url)


@every_client
def test_projects_can_be_left_out_and_redact_applies(tmp_path, home, writer):
    ws = Workspace(tmp_path / "ws", redact=lambda text: text.replace("zebras", "[animal]"))
    talk(writer(home, "a", "/work/secret/app"))
    kept = talk(writer(home, "b", "/work/secrets"))
    for pattern in ("/work/secret/", "/*/secret", "secret"):
        assert sync(ws, exclude=[pattern]).left_out == 1
    assert ws.sessions() == [kept.name]
    assert b"17 [animal]" in all_bytes(ws.root.url) and b"zebras" not in all_bytes(ws.root.url)


@pytest.mark.parametrize("command", [("sessions", "sync"), ("hook", "end", "claude")])
def test_the_redact_keys_of_the_users_and_the_workspaces_settings_both_apply(tmp_path, home, holdall, command):
    settings = {home / ".config/holdall": "redact = '(?i)ZEBRAS'", tmp_path / "ws": r"redact = ['\b17(?= \[)']"}
    for folder, text in settings.items():
        folder.mkdir(parents=True)
        (folder / "holdall.toml").write_text(text)
    holdall("trust", "--yes")
    holdall("connect", "claude", "--yes")
    talk(Claude(home))
    holdall(*command)
    stored = all_bytes(tmp_path / "ws")
    assert b"[redacted] [redacted]" in stored and b"zebras" not in stored


def test_a_subagent_is_left_out_with_its_parent(ws, home):
    talk(Claude(home, project="/work/secret"))
    talk(Claude(home, project="/tmp/worktree", subagent="ab12"))
    assert sync(ws, exclude=["/work/secret"]).left_out == 2


def spoiled(value, wrong):
    """Each copy of a JSON value in which one inner value is `wrong`."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from ({**value, key: other} for other in [wrong, *spoiled(inner, wrong)])
    elif isinstance(value, list) and value:
        yield from ([other, *value[1:]] for other in [wrong, *spoiled(value[0], wrong)])


@pytest.mark.parametrize("writer", LINE_WRITERS)
def test_no_record_of_a_wrong_shape_holds_up_its_log(ws, home, writer):
    log = talk(writer(home))
    log.rewind()
    log.compact("A summary")
    rows = log.rows()
    for number, wrong in enumerate([None, 7, "7", [], [7], {"a": 7}]):
        for row in rows:
            for count, bad in enumerate(spoiled(row, wrong)):
                new_ids = {
                    key: f"{bad[key]}-{number}-{count}" for key in ("id", "uuid") if bad.get(key, 0) == row.get(key)
                }
                log.write(bad | new_ids)
    log.user("Still here")
    assert sync(ws).failures == []
    assert texts(ws, log)[-1] == "Still here"


def test_a_bucket_takes_a_growing_log(moto, home):
    ws = Workspace(moto)
    log = talk(Codex(home))
    sync(ws)
    log.user("More")
    assert sync(Workspace(moto)).added == {log.name: 1}


def test_the_command_reports_what_it_did(holdall, home):
    assert "No coding agent" in holdall("sessions", "sync").output
    talk(Claude(home)).unknown()
    output = holdall("sessions", "sync").output
    assert "Archived 6 messages in 1 conversation." in output and "Claude Code: hologram (1)" in output
    assert holdall("sessions", "sync").output == "Nothing is new. Unchanged: 1 log.\n"


@every_client
def test_one_log_can_be_imported_and_a_sync_goes_on_from_there(holdall, ws, home, writer):
    log = talk(writer(home))
    assert holdall("sessions", "import", log.path).output == f"Imported {log.name}: 6 messages\n"
    assert holdall("sessions", "import", log.path, "--name", "mine").output == "Imported mine: 6 messages\n"
    assert holdall("sessions", "import", log.path, "--name", "mine").exit_code == 1
    assert sync(ws).added.total() == 0
    assert [[message.text for message in found] for found in read_log(log.path)] == [texts(ws, log)]


def test_an_opencode_export_is_a_log_and_other_json_is_not(tmp_path):
    message = {"info": {"id": "m", "role": "user", "time": {"created": 1}}, "parts": [{"type": "text", "text": "Hi"}]}
    path = tmp_path / "export.json"
    for indent in (None, 2):
        path.write_text(json.dumps({"info": {"id": "ses"}, "messages": [message]}, indent=indent))
        assert read_log(path)[0][0].text == "Hi"
    path.write_text('{"messages": [{"role": "user", "content": "Hi"}]}')
    assert read_log(path) is None


def test_a_second_copy_brings_a_workspace_up_to_date_and_a_sync_there_adds_nothing(ws, home, tmp_path):
    log = talk(Claude(home))
    for _ in range(2):
        log.user("More")
        sync(ws)
        assert not copy(ws, Workspace(tmp_path / "other")).left
    log.path.touch()
    assert sync(Workspace(tmp_path / "other")).added == {log.name: 0}


def test_a_gemini_log_too_large_to_hold_gives_the_same_messages(ws, home):
    small = talk(Gemini(home))
    large = talk(Gemini(home, "large"))
    large.message("info", "x" * 4_000_000)
    sync(ws)
    assert texts(ws, large) == texts(ws, small)
