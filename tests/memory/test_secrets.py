import re

import pytest

from holdall import Workspace
from holdall.errors import Conflict, InvalidInput
from holdall.memory import MAIN

# Put together here, so that no scanner takes this file for a leak.
TAIL = "a1B2c3D4" * 5
PEM = "-----{} RSA PRIVATE " + "KEY-----"
KEY = "ghp_" + TAIL


@pytest.mark.parametrize(
    "text",
    [
        *(prefix + TAIL for prefix in ("sk-", "sk-ant-api03-", "sk-proj-", "ghp_", "github_pat_", "glpat-", "xoxb-1")),
        *(
            prefix + TAIL
            for prefix in ("sk_live_", "hf_", "npm_", "密钥是sk-", "Authorization: Bearer ", "**API key:** ")
        ),
        *(prefix + TAIL for prefix in ("aws_secret_access_key = ", '{"password": "', "MY_TOKEN=", "AccountKey=")),
        "AIza" + TAIL[:35],
        "AKIA" + TAIL[:16].upper(),
        f"eyJ{TAIL}.eyJ{TAIL}.{TAIL}",
        f"postgres://app:{TAIL}@db/prod",
        f"{PEM.format('BEGIN')}\n{TAIL}\n{TAIL}\n{PEM.format('END')}",
        f"{PEM.format('BEGIN')}\n{TAIL}\n{TAIL}",
    ],
)
def test_secrets_reach_no_file(ws, tmp_path, text):
    ws.memory.add(f"Use {text} here.")
    ws.memory.write("/memories/note.md", f"Use {text} here.".encode(), None)
    for path in tmp_path.rglob("*"):
        assert path.is_dir() or "a1b2c3d4" not in path.read_text().lower()
    assert "[secret removed]" in ws.memory.read()
    assert ws.memory.read().endswith(" here.\n")


@pytest.mark.parametrize(
    "text",
    [
        "Use the task-scheduler-for-nightly-builds-2027 job and sk-learn-compatible-estimators-v2.",
        "The commit is 3f786850e387550fdab836ed7e6dc881de23001b, id 123e4567-e89b-12d3-a456-426614174000.",
        "API key: stored in 1Password. password: $DB_PASS_2. secret: /run/secrets/db1. api_key=OPENAI_V2_KEY",
        "See https://example.com:8080/a@b and postgres://app:${PASSWORD}@db, max_tokens=10000000.",
        "Set MAX_TOKEN=4096, PAD_TOKEN=0, render_pass=2 and COST_PER_TOKEN=0.0000025.",
        "Try redis://:$REDIS_PW@cache, mysql://app:DB_PASSWORD@db or amqp://app:<password>@mq.",
        "Use Bearer authentication-for-all-services.",
    ],
)
def test_ordinary_text_is_left_alone(ws, text):
    ws.memory.add(text)
    assert text in ws.memory.read()


def test_what_a_person_typed_stays(tmp_path, save):
    typed = f"## Notes\r\n- Mine: {KEY}\r\n- Ask Ada.\r\n"
    path = save(typed)
    ws = Workspace(tmp_path, redact=lambda text: text.replace("Ada", "[name]"))
    ws.memory.add("Ada likes tea.")
    info = ws.files.stat("/memories/AGENTS.md")
    ws.memory.write(info.path, path.read_bytes() + f"- Ada has hf_{TAIL}\r\n".encode(), info.version)
    assert path.read_bytes().decode() == typed + "- [name] likes tea.\r\n- [name] has [secret removed]\r\n"
    assert not any("Ada" in record.read_text() for record in path.parent.rglob("*.json"))


def test_no_record_keeps_what_a_person_typed_and_must_not_be_stored(tmp_path, save):
    path = save(f"- Mine: {KEY}\n- Ask Ada.\n")
    memory = Workspace(tmp_path, redact=lambda text: text.replace("Ada", "[name]")).memory
    removed = memory.remove(f"Mine: {KEY}")
    memory.remove("Ask Ada.")
    memory.update("/memories/AGENTS.md", lambda _: f"- Ada's: {KEY}\n".encode(), verbatim=True)
    records = "".join(record.read_text() for record in path.parent.rglob("*.json"))
    assert "Mine" in records and KEY not in records and "Ada" not in records
    memory.undo()
    memory.undo(removed.id)
    assert path.read_text() == "- Mine: [secret removed]\n"


@pytest.mark.parametrize("password", ["$hunter", "HUNTER_2", "[hunter2", "{hunter2", "hunter(2", "config.hunter"])
def test_a_password_in_a_url_is_masked_though_it_looks_like_code(ws, password):
    ws.memory.add(f"Use postgres://app:{password}@db/prod")
    assert "postgres://app:[secret removed]@db/prod" in ws.memory.read()


@pytest.fixture
def masking_emails(tmp_path):
    return Workspace(tmp_path, redact=lambda text: re.sub(r"\w+@\w+\.com", "[email]", text)).memory


def test_an_edit_masks_only_what_is_new_in_a_line(masking_emails, save):
    path = save(f"- Boss is ann@example.com, key {KEY}\n")
    masking_emails.update(MAIN, lambda data: data.replace(b"Boss is", b"After bob@example.com the boss is"))
    assert path.read_text() == f"- After [email] the boss is ann@example.com, key {KEY}\n"
    masking_emails.change(f"After [email] the boss is ann@example.com, key {KEY}", "Ask ann@example.com.")
    assert path.read_text() == "- Ask ann@example.com.\n"
    with pytest.raises(InvalidInput, match="smaller edits"):
        masking_emails.update(MAIN, lambda data: data.replace(b"Ask", b"bob@example.com or " * 5_000))
    assert not any("ann@" in record.read_text() for record in path.parent.rglob("*.json"))
    with pytest.raises(Conflict, match="mask"):
        masking_emails.undo()
    assert path.read_text() == "- Ask ann@example.com.\n"


def test_undo_says_when_text_comes_back_masked(masking_emails, save, caplog):
    save("- Boss is ann@example.com\n")
    masking_emails.remove("Boss is ann@example.com")
    masking_emails.undo()
    assert "came back masked" in caplog.text


def test_a_change_can_be_verbatim(ws):
    ws.memory.add("Has no key.")
    ws.memory.change("Has no key.", f"Has {KEY}", verbatim=True)
    assert KEY in ws.memory.read()


def test_typed_spaces_stay(ws):
    fact = "Split with `cut -d'  '`, at 10\N{NO-BREAK SPACE}kg."
    ws.memory.add(fact, verbatim=True)
    assert f"- {fact}\n" in ws.memory.read()
    assert ws.memory.remove(fact)
