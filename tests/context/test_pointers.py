"""A handoff's pointers open the same messages after an edit by hand."""

import re

import pytest

from holdall import Agent, Context, Workspace
from holdall.testing import ScriptedModel

LINE = "word word word\n"


def sent(root, prompt):
    model = ScriptedModel(["Done."], window=12_000)
    Agent(model, root).run(prompt, "a")
    return "\n".join(message.text for message in model.requests[-1].messages)


def talk_until_a_handoff(root):
    roles = ["user", "assistant"] * 12
    talk = [{"role": role, "content": f"Message-{number} {LINE * 200}"} for number, role in enumerate(roles)]
    Workspace(root).session("a").extend(talk)
    sent(root, "Go on.")


@pytest.mark.parametrize("as_first_release", [False, True])
def test_a_quote_leads_to_its_message_after_lines_above_it_are_deleted(tmp_path, as_first_release):
    talk_until_a_handoff(tmp_path)
    part = tmp_path / "conversation_history/a/0001.md"
    text = part.read_text().replace(LINE, "", 40)
    if as_first_release:
        text, removed = re.subn(r',"places":\[[^]]*\]', "", text)
        assert removed
    part.write_text(text)

    pointers = re.findall(r"- (Message-\d+) .*\n.* offset=(\d+) limit=(\d+)", sent(tmp_path, "And now?"))
    assert pointers
    for name, offset, limit in pointers:
        page = text.splitlines()[int(offset) :][: int(limit)]
        assert re.findall(r"Message-\d+", "\n".join(page)) == [name]
        assert page.count(LINE.strip()) == 199


def test_a_new_conversation_starts_from_pointers_that_no_edit_outdates(tmp_path):
    talk_until_a_handoff(tmp_path)

    context = Context(Workspace(tmp_path), "b")
    context.start_from("a")
    for text in (context.prepare().messages[0].text, (tmp_path / "conversation_history/a/HANDOFF.md").read_text()):
        name, path = re.search(r"- (Message-\d+) .*\n.*whole at /(\S+)\)", text).groups()
        assert name in (tmp_path / path).read_text()
        assert not re.search(r"offset=|lines \d", text)
