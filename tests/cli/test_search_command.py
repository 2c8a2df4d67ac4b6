import json

from click.testing import CliRunner

from holdall.cli import main


def test_search(ws, tmp_path):
    def run(*arguments):
        return CliRunner().invoke(main, ["search", "-w", str(tmp_path), *arguments])

    ws.session("s").extend(
        [{"role": "user", "content": "late walrus \x1b[2J\x1b]0;x\x07", "timestamp": "2024-03-05T10:00:00"}]
    )
    shown = run("late", "walrus").output
    assert "0001.md:6 · 2024-03-05 · user\n  late walrus" in shown and "\x1b" not in shown
    assert [hit["session"] for hit in json.loads(run("walrus", "--json", "-k", "history").output)] == ["s"]
    assert json.loads(run("walrus", "--json", "--since", "2025").output) == []
    bad = run("walrus", "--since", "yesterday")
    assert bad.exit_code == 1 and "not a date" in bad.output


def test_no_hits_is_not_mistaken_for_an_answer_about_a_user(ws, tmp_path):
    def complaint(*arguments):
        return CliRunner().invoke(main, ["-w", str(tmp_path), *arguments]).stderr

    ws.user("ann").memory.add("Likes walruses.")
    assert "Name a user with --user" in complaint("search", "walruses")
    assert complaint("--user", "ann", "search", "walruses") == ""
    for command in (["search", "walruses"], ["sessions", "list"], ["memory", "list"], ["erase", "walruses"]):
        assert "There is no user 'anne'" in complaint("--user", "anne", *command)
