"""`holdall doctor`."""

import json

from click.testing import CliRunner

from holdall import Workspace
from holdall.cli import main
from holdall.upkeep import examine


def doctor(location):
    result = CliRunner().invoke(main, ["doctor", "-w", str(location), "--json"], catch_exceptions=False)
    return result.exit_code, [f"{f['level']}: {f['text']}" for f in json.loads(result.stdout) if f["level"] != "ok"]


def test_a_sound_bucket_passes_and_is_left_as_it_was(s3):
    ws = Workspace(s3)
    ws.session("a").extend([{"role": "user", "content": "row\n" * 70_000}])
    before = list(ws.files.walk("/"))
    assert doctor(s3) == (0, [])
    assert list(ws.files.walk("/")) == before


def test_a_server_that_ignores_conditions_is_found_out(moto):
    def strip(request, **_):
        for header in ("If-Match", "If-None-Match"):
            del request.headers[header]

    ws = Workspace(moto)
    ws.root.fs.s3.meta.events.register("before-sign.s3", strip)
    errors = [finding.text for finding in examine(ws) if finding.level == "error"]
    assert errors and all("ignores create-only and compare-and-swap" in text for text in errors)


def test_a_backend_without_conditions_gets_a_warning():
    assert "one process at a time" in doctor("memory://")[1][0]


def test_no_access_is_an_error(moto):
    status, findings = doctor("s3://no-such-bucket/a")
    assert status == 1 and "bucket does not exist" in findings[0]


def test_damage_is_found_with_its_place(ws, tmp_path):
    ws.session("a").extend([{"role": "user", "content": text} for text in ("one", "row\n" * 70_000, "three")])
    ws.storage.delete("/large_tool_results/a")
    ws.storage.update("/conversation_history/a/0001.md", lambda data: data.replace(b'"n":1,', b'"n":1,,'))
    ws.storage.write("/conversation_history/my chat/0001.md", b"<!-- holdall:part -->\n")
    ws.storage.write("/skills/empty/SKILL.md", b"")
    status, findings = doctor(tmp_path)
    assert status == 1
    for expected in (
        "line 4: a damaged record",
        "record 2 follows record 0",
        "is missing",
        "my%20chat",
        "/skills/empty",
    ):
        assert any(expected in finding for finding in findings), expected
