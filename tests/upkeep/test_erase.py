"""`holdall erase`: afterwards no byte of the workspace or the cache holds the text, and all still opens."""

import base64
import json
import os
import re
import shutil
from pathlib import Path
from urllib.parse import quote

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from holdall import Agent, Approval, Context, Paused, Policy, Workspace
from holdall.cli import main
from holdall.context import past_request
from holdall.errors import InvalidInput
from holdall.messages import Media, Message, Opaque, Text, ToolCall, assistant, result, user
from holdall.plans import progress
from holdall.testing import ScriptedModel, call
from holdall.upkeep import examine

SECRET = 'Zoë "Quagga" <Xylander>'
TRACES = (b"quagga", b"xylander")


def holding(*roots, traces=TRACES):
    paths = [
        path for root in (*roots, os.environ["XDG_CACHE_HOME"]) for path in Path(root).rglob("*") if path.is_file()
    ]
    return [str(p) for p in paths if any(t in (p.read_bytes() + bytes(p)).lower() for t in traces)]


def faults(ws):
    return [finding for finding in examine(ws) if finding.level != "ok" and not finding.subject.startswith("/")]


def holdall_erase(root, *arguments, input=None):
    return CliRunner().invoke(main, ["erase", "-w", str(root), *arguments], input, catch_exceptions=False)


def test_it_is_gone_from_every_byte_and_the_conversation_goes_on(ws, tmp_path):
    def pull(about: str) -> str:
        """Pull the rows."""
        return json.dumps([{"n": n, "who": SECRET if n % 9000 == 0 else "other"} for n in range(18_001)])

    ws.memory.add(f"The doctor is {SECRET}.")
    ws.memory.add("Likes tea.")
    model = ScriptedModel([call("pull", about=SECRET), f"It is {SECRET.upper()}."], window=100_000)
    Agent(model, workspace=ws, tools=[pull]).run(f"Who is {SECRET}?", session="a")
    context = Context(ws, "a", 100_000)
    context.pin(f"Call {SECRET}")
    context.set_state(SECRET, {"name": SECRET})
    attached = Media("text/csv", f"name\r\n{SECRET}\r\n".encode("cp1252"), name="list.csv")
    context.add(user(f"See https://example.com/?q={quote(SECRET)}", attached), assistant("Seen."))
    context.add(user("And then?"), assistant("Nothing."))
    context.compact()
    ws.session("a").title = f"About {SECRET}"
    assert ws.search("Quagga")
    lines = ws.storage.read("/conversation_history/a/0001.md").count(b"\n")

    before = holding(tmp_path)
    assert "/memories/AGENTS.md" in ws.erase(SECRET, dry_run=True).places
    assert holding(tmp_path) == before
    erased = ws.erase(SECRET)

    assert (erased.left, holding(tmp_path), faults(ws)) == ({}, [], [])
    assert ws.storage.read("/conversation_history/a/0001.md").count(b"\n") == lines
    asked, pulled = ws.session("a").export()[1:3]
    assert json.loads(asked["tool_calls"][0]["function"]["arguments"]) == {"about": "[erased]"}
    assert json.loads(pulled["content"])[9000] == {"n": 9000, "who": "[erased]"}
    assert "The doctor is [erased]." in "".join(past_request(ws.session("a"), 1).system)
    model = ScriptedModel(["Gone."], window=100_000)
    Agent(model, workspace=ws).run("Who?", session="a")
    assert "Call [erased]" in "".join(message.text for message in model.requests[0].messages)
    ws.memory.undo()
    assert not ws.search("Quagga") and "tea" not in ws.memory.read()
    assert holding(tmp_path) == []


@given(
    st.text(st.sampled_from('ab é猫😀"\\<>&/\n\x1b%'), min_size=4, max_size=8).map(lambda text: f"Quagga{text}x"),
    st.sampled_from([str, json.dumps, lambda text: json.dumps(json.dumps([text])), quote]),
)
def test_no_escape_hides_it(secret, encode):
    ws = Workspace("memory://")
    asked = ToolCall("1", "send", json.dumps({"to": encode(secret)}))
    ws.session("a").extend([Message("user", (Text(encode(secret)),), extra={"note": secret}), assistant(asked)])
    assert not ws.erase(secret).left
    assert b"Quagga" not in ws.storage.read("/conversation_history/a/0001.md")
    assert "[erased]" in json.loads(list(ws.session("a").messages())[1].calls[0].arguments)["to"]


def test_a_number_reasoning_base64_and_a_files_name(ws, tmp_path):
    card = "4111111111111111"
    asked = ToolCall("1", "pay", f'{{"card": {card}, "sum": 5}}')
    thinking = Opaque("anthropic", {"type": "thinking", "thinking": f"Use {card}", "signature": "c2ln"})
    token = base64.b64encode(f"ana:{card}".encode()).decode()
    image = Media("image/png", b"\x89PNG\r\n\x1a\n\0" + card.encode())
    named = Media("text/csv", b"a,b\n", name=f"card {card}.csv")
    ws.session("a").extend([user("Pay", image, named), assistant(thinking, asked), result(asked, f"Basic {token}")])
    assert not ws.erase(card).left
    first, reply, answer = ws.session("a").messages()
    assert [len(media.data) for media in first.media] == [len(image.data), 4]
    assert reply.parts == (Opaque("erased", {}), ToolCall("1", "pay", '{"card": "[erased]", "sum": 5}'))
    assert card.encode() not in base64.b64decode(answer.text.split()[1])
    assert (holding(tmp_path, traces=[card.encode()]), faults(ws)) == ([], [])


def test_texts_that_share_a_file_keep_their_places(ws):
    ws.session("a").extend([user("Quagga Xylander " + "x" * 300_000, "second")])
    ws.erase("quagga xylander")
    first, second = next(ws.session("a").messages()).parts
    assert (first.text.split()[0], second.text) == ("[erased]", "second")


def test_a_piece_at_the_cut_of_a_preview_goes_too(ws):
    secret = "".join(f"quagga{n}." for n in range(600))
    ws.session("a").extend([user(secret + "x" * 300_000 + secret)])
    ws.erase(secret)
    assert b"quagga" not in ws.storage.read("/conversation_history/a/0001.md")


def test_a_fact_that_was_wrapped_by_hand_leaves_the_change_records(ws, tmp_path):
    ws.storage.write("/memories/AGENTS.md", b"\xef\xbb\xbf- Ask Quagga\r\n  Xylander first.\r\n- Likes tea.\r\n")
    ws.memory.remove("Ask Quagga Xylander first.")
    assert holding(tmp_path)
    ws.erase("Quagga Xylander")
    ws.memory.undo()
    assert holding(tmp_path) == []
    assert "Ask [erased]" in ws.memory.read()


@pytest.mark.parametrize("word", ["assistant", "holdall", "user", "content", "result", "monday", "Order 12", "step"])
def test_the_files_own_words_survive_in_what_release_0_1_wrote(tmp_path, word):
    ws = Workspace(shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1", tmp_path / "old"))
    before = {name: len(ws.session(name).export()) for name in ws.sessions()}
    position = progress(ws, "Order-12").position
    ws.erase(word)
    assert {name: len(ws.session(name).export()) for name in ws.sessions()} == before
    assert (faults(ws), progress(ws, "Order-12").position) == ([], position)


def test_all_users_are_covered_on_a_bucket(moto):
    ws = Workspace(moto)
    for name in ("ana", "ben"):
        ws.user(name).session("a").extend([user(SECRET)])
    assert list(ws.user("ana").erase(SECRET).places) == ["/conversation_history/a/0001.md"]
    assert list(ws.erase(SECRET).places) == ["user ben: /conversation_history/a/0001.md"]
    assert ws.user("ben").session("a").export()[0]["content"] == "[erased]"


def test_the_command_shows_and_asks(ws, tmp_path):
    ws.session("a").extend([user("Quagga, quagga")])
    ws.storage.write("/files/mine.md", b"Quagga")
    (stray := tmp_path / "conversation_history/a/.holdall-0123456789abcdef").write_text("Quagga")
    for answer in ("n\n", None):
        refused = holdall_erase(tmp_path, "Quagga", input=answer)
        assert re.search(r"2 +/conversation_history/a/0001.md", refused.stdout) and "/files/mine.md" in refused.stdout
        assert refused.exit_code == 1 and stray.exists()
    assert holdall_erase(tmp_path, "Quagga", input="y\n").exit_code == 1
    assert holding(tmp_path) == [str(tmp_path / "files/mine.md")]
    (tmp_path / "files/mine.md").unlink()
    assert holdall_erase(tmp_path, "Quagga", "--yes").exit_code == 0


def test_it_leaves_the_files_that_the_agent_put_it_in_and_no_others(ws, tmp_path):
    for name in ("mine", "unread", "added"):
        ws.storage.write(f"/files/{name}.md", b"Notes\n" if name == "added" else b"Notes on Quagga\n")
    script = [
        call("write_file", file_path="/files/report.md", content="Call Quagga today."),
        call("write_file", file_path="/files/unread.md", content="Quagga again"),
        call("edit_file", file_path="/files/mine.md", old_string="on Quagga", new_string="about Quagga"),
        call("edit_file", file_path="/files/added.md", old_string="Notes", new_string="Notes on Quagga"),
        "Done.",
    ]
    Agent(ScriptedModel(script), ws).run("Go.", "a")
    shown = ws.erase("Quagga", dry_run=True)
    assert ws.erase("Quagga") == shown
    assert shown.yours == ["/files/mine.md", "/files/unread.md"]
    assert sorted(holding(tmp_path)) == [f"{tmp_path}{path}" for path in shown.yours]
    assert ws.files.read("/files/report.md") == b"Call [erased] today."


def test_a_short_word_stays_inside_other_words(ws, tmp_path):
    said = 'Anna, "hi\\nanna", AnnaSmith, anna_b, 和Anna说, Savannah and HANNAH'
    ws.session("a").extend([user(said)])
    assert "HANNAH, Savannah" in holdall_erase(tmp_path, "Anna", "--yes").stdout
    left = '[erased], "hi\\n[erased]", [erased]Smith, [erased]_b, 和[erased]说, Savannah and HANNAH'
    assert ws.session("a").export()[0]["content"] == left


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("cp1251", "Иван Петров"), ("shift_jis", "山田太郎"), ("utf-16", "Zoë Quagga"), ("utf-16-le", "Zoë Quagga")],
)
def test_an_attachment_in_another_encoding(ws, encoding, name):
    ws.session("a").extend([user("See", Media("text/csv", f"1;{name};2\r\n".encode(encoding), name="a.csv"))])
    assert not ws.erase(name).left
    stored = next(ws.session("a").messages()).media[0].data.decode(encoding)
    assert (stored.replace(" ", ""), faults(ws)) == ("1;[erased];2\r\n", [])


def test_an_attachment_that_had_it_only_in_base64_is_still_sound(ws):
    mail = b"Subject: Hi\n\n" + base64.b64encode(b"Dear Quagga Xylander, hello.")
    ws.session("a").extend([user("See", Media("message/rfc822", mail, name="a.eml"))])
    assert ws.erase("Quagga Xylander").places
    assert faults(ws) == []


def test_a_text_that_grep_numbered_or_a_reply_quoted(ws, tmp_path):
    ws.session("a").extend([user("1: Quagga\n2: Xylander"), user("> Quagga\n> Xylander")])
    ws.erase("Quagga Xylander")
    assert holding(tmp_path) == []


def test_the_name_of_a_memory_file_leaves_the_records_once_it_is_renamed(ws, tmp_path):
    script = [call("write_file", file_path="/memories/xylander.md", content="Likes tea"), "Done."]
    Agent(ScriptedModel(script), ws).run("Likes tea", "a")
    assert ws.erase("Xylander").left
    (tmp_path / "memories/xylander.md").rename(tmp_path / "memories/friend.md")
    assert (ws.erase("Xylander").left, holding(tmp_path)) == ({}, [])


def test_the_index_of_the_place_that_a_workspace_moved_from_goes_too(tmp_path):
    before = Workspace(tmp_path / "before")
    before.session("a").extend([user("Xylander")])
    assert before.search("Xylander")
    Workspace((tmp_path / "before").rename(tmp_path / "after")).erase("Xylander")
    assert holding(tmp_path) == []


def test_an_approved_call_does_not_run_with_erased_arguments(ws):
    sent = []

    def send(to: str) -> None:
        sent.append(to)

    model = ScriptedModel([call("send", to="xylander@example.com"), call("send", to="[erased]"), "Done."])
    agent = Agent(model, ws, tools=[send], middleware=[Approval(["send"])])
    with pytest.raises(Paused):
        agent.run("Go.", "a")
    ws.erase("xylander")
    with pytest.raises(Paused):
        agent.resume("a", approve=True)
    assert sent == []
    agent.resume("a", approve=True)  # This time the model itself wrote that word.
    assert sent == ["[erased]"]


def test_what_cannot_be_erased_is_named(ws, tmp_path):
    ws.session("quagga").extend([user("Hello")])
    refused = holdall_erase(tmp_path, "-", "--yes", input="quagga\n")
    assert refused.exit_code == 1 and "rename" in refused.stderr


@pytest.mark.parametrize("text", ["", "   ", "abc", "a b"])
def test_very_short_text_is_refused(ws, text):
    with pytest.raises(InvalidInput, match="too short"):
        ws.erase(text)


def test_its_pieces_leave_the_names_that_pointers_and_handoffs_list(ws, tmp_path):
    for name, said in {"a": "account QX-4471 pin 90210", "b": "ticket 90210"}.items():
        context = Context(ws, name, 100_000, policy=Policy(working_budget=2000))
        context.add(user("Go."))
        for n in range(12):
            asked = ToolCall(str(n), "pull", f'{{"page": {n}}}')
            context.add(assistant(asked), result(asked, f"Page {n}. " * 900 + said * (n == 0)))
            context.prepare()
        context.add(assistant("Done."), user("Next."), assistant("Done."))
        context.compact()
    unrelated = ws.storage.read("/conversation_history/b/0001.md")
    ws.erase("account QX-4471 pin 90210")
    assert holding(tmp_path / "conversation_history/a", traces=[b"qx-4471", b" 90210", b'"90210']) == []
    assert (ws.storage.read("/conversation_history/b/0001.md"), faults(ws)) == (unrelated, [])


@pytest.mark.parametrize(
    ("text", "spellings", "others"),
    [
        ("+1 415 555 0134", ["+14155550134", "(415) 555-0134", "415.555.0134"], "94155550134 41555501345"),
        ("4155550134", ["+14155550134", "415 555 0134"], "415 555 0135"),
        ("+44 20 7946 0958", ["020 7946 0958", "0044 20 7946 0958", "+44 (0)20 7946 0958"], "7946"),
        ("4111 1111 1111 1234", ["4111-1111-1111-1234", "4111111111111234"], "4111 1234"),
        ("192.168.11.10", ["192.168.11.10"], "192.168.111.0"),
        ("2024-03-05", ["2024-03-05"], "20240305"),
    ],
)
def test_a_long_number_is_erased_however_its_digits_are_grouped(ws, text, spellings, others):
    ws.session("a").extend([user(f"Try {spelling}, not {others}") for spelling in spellings])
    ws.erase(text)
    assert {message["content"] for message in ws.session("a").export()} == {f"Try [erased], not {others}"}
