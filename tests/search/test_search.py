import json
import shutil
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdall import Workspace, documents
from holdall.errors import InvalidInput
from holdall.history import Note
from holdall.messages import user
from tests.support.pdfs import make_pdf


def said(text, **more):
    return {"role": "user", "content": text, **more}


def tool_round(name, arguments, result, id="c1"):
    call = {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": id, "content": result}]


def skill(ws, name, description, body="Steps.", more=""):
    text = f"---\nname: {name}\ndescription: {description}\n{more}---\n{body}\n"
    ws.storage.write(f"/skills/{name}/SKILL.md", text.encode())


def line_of(ws, hit):
    return ws.files.read(hit.path).decode().split("\n")[hit.line - 1]


def test_every_kind_is_found_at_its_line(ws):
    ws.session("a/b").extend([said("Hello"), said("The walrus is late.", name="ops", timestamp="2024-03-05T10:00:00")])
    ws.session("big").extend(tool_round("fetch", {}, "filler line\n" * 200_000 + "walrus,7\n" + "more\n" * 900))
    ws.storage.write("/memories/AGENTS.md", b"\n\n- Never feed the walrus.\n")
    ws.storage.write("/files/deep/notes.md", b"A walrus census\0")
    skill(ws, "counting", "Count each walrus.")
    hits = {hit.kind: hit for hit in ws.search("walruses")}
    assert set(hits) == {"history", "results", "memory", "files", "skills"}
    assert (hits["history"].speaker, hits["history"].date, hits["history"].session) == ("ops", "2024-03-05", "a/b")
    assert hits["results"].line + hits["results"].text.split("\n").index("walrus,7") == 200_001
    for kind in ("history", "memory", "files"):
        assert line_of(ws, hits[kind]) == hits[kind].text
    for kind, hit in hits.items():
        assert ws.search("walrus", kind=kind) == [hit]


def test_lines_are_right_in_fenced_text_and_calls(ws):
    text = "# Plan\n" + "".join(f"step {n} of <many> is item{n}\n" for n in range(400))
    ws.session("s").extend([said(text), *tool_round("deploy", {"region": "tromso"}, "ok")])
    hit = ws.search("item333")[0]
    assert "item333" in hit.text and line_of(ws, hit) == hit.text.split("\n")[0]
    assert "tromso" in line_of(ws, ws.search("tromso")[0])


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("预算", "我们下个季度的预算已经批准了"),
        ("猫", "他家有一只猫和两条狗"),
        ("サーバー", "明日ｻｰﾊﾞｰを再起動します"),
        ("예산", "내년 예산은 삭감되었습니다"),
        ("งบประมาณ", "เราอนุมัติงบประมาณสำหรับปีหน้าแล้ว"),
        ("احمد", "قال أَحْمَدُ ذلك"),
        ("مدرسة", "ذهبت إلى المدرسة"),
        ("كتاب", "این کتاب\u200cها خوب است"),
        ("1403", "سال ۱۴۰۳"),
        ("שלום", "אמר שָׁלוֹם"),
        ("договор", "Мы работаем по новым договорам"),
        ("еж", "Ёж спит"),
        ("किताब", "मैंने किताबें खरीदीं"),
        ("ΛΟΓΑΡΙΑΣΜΟΣ", "οι λογαριασμοί έκλεισαν"),
        ("istanbul kitap", "İSTANBUL'daki kitaplarımızdan"),
        ("ISIK", "ışık yandı"),
        ("Rechnung", "Die Rechnungen fehlen"),
        ("Steuer", "Die Umsatzsteuererklärung fehlt"),
        ("Bevölkerungsdichte", "Die Dichte steigt"),
        ("תקציב", "דנו בתקציב"),
        ("strasse", "Die Straße ist zu"),
        ("ngan sach dau", "ngân sách đầu năm"),
        ("đà nẵng", "Đà Nẵng"),
        ("duc", "Đức"),
        ("hòa", "Cộng hoà"),
        ("lodz", "Łódź"),
        ("ţară", "Ce țară frumoasă"),
        ("café", "cafe\u0301 au lait"),
        ("user id", "call getUserById first"),
        ("order_total", "print(orderTotal)"),
        ("report.csv", "wrote /files/q3/report.csv today"),
        ("1250000", "Revenue was $1,250,000."),
        ("预算", json.dumps({"note": "预算"})),
        ("second", json.dumps({"note": "first\nsecond"})),
        ("the who", "I saw The Who"),
    ],
)
def test_any_script_needs_no_settings(query, text):
    ws = Workspace("memory://")
    ws.session("s").extend([said("Nothing relevant here"), said(text), said("今天天气很好 привет مرحبا")])
    assert ws.search(query)[0].text == text


def test_an_exact_identifier_beats_its_parts(ws):
    for number, text in enumerate(["ORD-117-2024", "ORD-2024-117 shipped a week late", "2024 117", *"abcdefg"]):
        ws.storage.write(f"/files/{number}.txt", text.encode())
    assert ws.search("ord-2024-117")[0].path == "/files/1.txt"


def test_words_that_stand_together_and_exact_letters_count(ws):
    for name, text in {"a": "đại học sinh viên", "b": "sinh học đại viên", "c": "điện", "d": "diện"}.items():
        ws.storage.write(f"/files/{name}", text.encode())
    ws.storage.write("/files/other", b"other\n" * 2000)
    assert [ws.search(query)[0].path[-1] for query in ("học sinh", "sinh học", "điện", "diện")] == list("abcd")


def answer(text, **more):
    return {"role": "assistant", "content": text, **more}


def test_a_question_is_found_as_well_as_a_statement(ws):
    ws.session("asks").extend([said("My lease ends in May, what now?")])
    ws.session("tells").extend([said("A lease is a contract that lets someone live in a flat for some time.")])
    assert [hit.session for hit in ws.search("lease")] == ["asks", "tells"]


def test_words_answers_and_files_outrank_tool_output_and_working_notes(ws):
    messages = [said("What is the total of the refunds?")]
    for page in range(12):
        call, result = tool_round("refunds", {"page": page}, f"refund {page}, refund total {page}\n" * 9, f"c{page}")
        messages += [call | {"content": f"Refund total so far: {page}"}, result]
    conclusion = "Over all twelve pages, and leaving out the two duplicates, the refunds come to 4,210 euros."
    ws.session("s").extend([*messages, answer(conclusion)])
    ws.storage.write("/files/report.md", b"The total of refunds in March was 4,210 euros, which is less than before.")
    ws.storage.write("/files/other.md", b"Something else.\n" * 5000)
    best = {(hit.kind, hit.speaker) for hit in ws.search("refund total", 3)}
    assert best == {("history", "user"), ("history", "assistant"), ("files", None)}
    assert conclusion in [hit.text for hit in ws.search("refund total", 3)]


@pytest.mark.parametrize(("key", "place"), [("ZFA04Y", 0), ("mia.li@example.com", 0), ("segfault", 4)])
def test_what_only_a_tool_said_is_not_crowded_out(ws, key, place):
    talk = [turn(f"I want to cancel the booking for a refund, {n}") for n in range(15) for turn in (said, answer)]
    ws.session("talk").extend([*talk, *(said(f"Other matter {n}") for n in range(200))])
    ws.session("tool").extend(tool_round("fetch", {}, f"{key} {'field value ' * 60}"))
    assert ws.search(f"can I cancel the booking {key} for a refund")[place].session == "tool"


def test_an_answer_gains_from_its_question_across_tool_calls_and_parts(ws):
    work = tool_round("fetch", {}, "filler " * 30_000)
    ws.session("a").extend([said("Which walrus is the heaviest?"), *work, answer("Bertha, by a tonne.")])
    ws.session("b").extend([said("Which lorry is ours?"), answer("Bertha.")])
    assert ws.files.stat("/conversation_history/a/0002.md")
    assert [hit.text for hit in ws.search("heaviest walrus Bertha")][1:] == ["Bertha, by a tonne.", "Bertha."]


@pytest.mark.parametrize("conclusion", ["The March refunds come to 4,210 euros.", "That makes 4,210 euros."])
@pytest.mark.parametrize("rows", [20, 900])
def test_a_conclusion_is_found_among_its_subtotals(ws, conclusion, rows):
    messages = [said("Add up the March refunds")]
    for page in range(12):
        orders = json.dumps([{"order": f"{page}-{n}", "refund_total": n} for n in range(rows)])
        call, result = tool_round("orders", {"page": page}, orders, f"c{page}")
        messages += [call | {"content": f"Refund total so far: {page}"}, result]
    ws.session("march").extend([*messages, answer(conclusion)])
    assert conclusion in [hit.text for hit in ws.search("What did we conclude about the March refund total?", 3)]


def test_a_long_message_does_not_fill_the_hits(ws):
    essay = "".join(f"The walrus, point {number}. {'More on the walrus. ' * 50}\n\n" for number in range(12))
    ws.session("a").extend([answer(essay)])
    ws.session("b").extend([answer("A walrus came by.")])
    hits = ws.search("walrus", 20)
    assert [hit.session for hit in hits[:2]] == ["a", "b"]
    assert len(hits) == 13 and all(hit.text in essay for hit in hits if hit.session == "a")


def test_an_unconfirmed_fact_ranks_below_a_confirmed_one(ws):
    ws.storage.write("/memories/unconfirmed.md", b"- Invoices go to 999.")
    ws.storage.write("/memories/AGENTS.md", b"- Invoices go to the account that ends in 123, as they always have.")
    assert [hit.path for hit in ws.search("invoices")] == ["/memories/AGENTS.md", "/memories/unconfirmed.md"]


def test_a_subagents_task_is_no_persons_word(ws):
    ws.session("main").extend([answer("The walrus census is done.")])
    ws.session("helper", parent="main").extend([said("Do the walrus census.")])
    assert [hit.session for hit in ws.search("walrus census")] == ["main", "helper"]


def test_only_the_current_message_is_left_out(ws):
    ws.session("s").extend([said("walrus one"), answer("Noted."), said("walrus two"), *tool_round("ls", {}, "")])
    assert [hit.text for hit in ws.search("walrus", asked_in="s")] == ["walrus one"]
    ws.session("s").extend([answer("Noted again.")])
    assert "walrus two" in [hit.text for hit in ws.search("walrus", asked_in="s")]


@pytest.mark.parametrize("query", ["", "*", "what did we do?"])
def test_a_date_filter_alone_is_a_search(ws, query):
    for day in ("2024-03-04", "2024-03-05", "2024-03-06"):
        messages = [said(f"Plan {day}"), *tool_round("fetch", {}, "raw"), answer(f"Done {day}. " * 200)]
        ws.session("s").extend([message | {"timestamp": day} for message in messages])
    hits = ws.search(query, since="2024-03-04", until="2024-03-05")
    assert [hit.text[:15] for hit in hits[:4]] == [
        f"{word} 2024-03-0{day}" for day in (5, 4) for word in ("Done", "Plan")
    ]
    assert {hit.date for hit in hits} == {"2024-03-04", "2024-03-05"}
    assert ws.search(query) == []


def test_a_pdf_is_found_by_page_and_a_web_page_by_its_text(ws):
    ws.storage.write("/files/a.pdf", make_pdf(["Seals\nand more seals", "", "Otters\nThe walrus dives."]))
    ws.storage.write("/files/a.html", b"<style>.narwhal{}</style><h1>Zoo</h1><p>A w&#97;lrus <b>naps</b>.</p>")
    ws.storage.write("/files/broken.pdf", b"%PDF-1.7 walrus")
    hits = {hit.path: hit for hit in ws.search("walrus")}
    assert set(hits) == {"/files/a.pdf", "/files/a.html"} and ws.search("narwhal") == []
    assert "page 3" in hits["/files/a.pdf"].heading and "<" not in hits["/files/a.html"].text
    for path, hit in hits.items():
        shown = documents.readable_text(path, ws.files.read(path)).split("\n")
        assert shown[hit.line - 1] == hit.text.split("\n")[0]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "utf-8-sig"])
def test_text_is_found_as_windows_saves_it(ws, encoding):
    ws.storage.write("/files/a.csv", "Name;Straße\r\nMüller;Königsallee\r\n".encode(encoding))
    assert [hit.text for hit in ws.search("Müller")] == ["Name;Straße\nMüller;Königsallee"]


def test_a_named_speaker_or_date_is_favoured(ws):
    days = [("ops", "2024-03-05"), ("sales", "2024-04-09"), ("legal", "2024-05-02")]
    for name, day in days:
        ws.session(name).extend([said("The launch moved.", name=name, timestamp=day), said("Noted.")])
    for query in ("what did sales say of the launch", "launch on 9 April", "launch 2024-04-09", "launch 4月9日"):
        assert ws.search(query)[0].speaker == "sales"


def test_filters(ws):
    for name, day in [("a", "2023-12-31"), ("b", "2024-01-15"), ("c", "2024-02-01")]:
        ws.session(name).extend([said("invoice", timestamp=f"{day}T23:00:00")])
    ws.session("d").extend(tool_round("fetch", {}, "an invoice"))

    def found(**filters):
        return "".join(sorted(hit.session for hit in ws.search("invoice", **filters)))

    assert (found(session="b"), found(session="nobody"), found()) == ("b", "", "abcd")
    assert (found(since="2024", until="2024-01"), found(until=date(2024, 1, 15))) == ("b", "ab")
    assert (found(kind="results"), found(kind=["files", "memory"])) == ("d", "")
    assert len(ws.search("invoice", limit=2)) == 2


@pytest.mark.parametrize("bad", [{"since": "May"}, {"until": "2024-13"}, {"kind": "notes"}, {"limit": -1}])
def test_a_bad_filter_is_named(ws, bad):
    with pytest.raises(InvalidInput):
        ws.search("x", **bad)


def test_common_words_and_filters_still_find_old_passages(ws):
    old = [said("red green", timestamp="2020-01-01"), said("blue", timestamp="2020-01-02")]
    ws.session("s").extend(old + [said(f"{('red', 'green blue')[n % 2]} {n}") for n in range(7000)])
    assert "red green" in [hit.text for hit in ws.search("red green", 3)]
    assert [hit.text for hit in ws.search("blue", until="2020")] == ["blue"]
    assert len(ws.search("red", since="2021")) == 10


@given(
    st.text(st.characters(), max_size=40) | st.sampled_from(['"', "a AND", "NEAR(", "x:*^", "\0", "\ud800 a", "0月"])
)
def test_any_text_is_safe_to_store_and_ask_for(text):
    ws = Workspace("memory://")
    ws.session("s").extend([said(f"marker {text}")])
    assert ws.search(f"{text} marker")[0].text.startswith("marker")
    assert len(ws.search.recall(text, "s", lambda term: False)) <= 1


def test_what_the_program_wrote_or_repeated_is_left_out(ws):
    ws.storage.write("/files/a.md", b"narwhal")
    for hidden in ("/files/.env", "/files/.git/a", "/files/node_modules/a", "/conversation_history/s/.engine/1.md"):
        ws.storage.write(hidden, b"narwhal")
    ws.storage.write("/files/photo.png", bytes(9) + b"narwhal")
    session = ws.session("s")
    session.extend([user("narwhal", synthetic=True), *tool_round("read_file", {"file_path": "/files/a.md"}, "narwhal")])
    session.extend(tool_round("grep", {"pattern": "narwhal"}, "/files/a.md:1: narwhal"))
    session.extend(tool_round("search", {}, 'Conversation "a" · 2025-01-01 · narwhal'))
    session.stage(Note("handoff", text="narwhal"))
    session.log.flush()
    call, result = tool_round("search", {"query": "narwhal"}, "/files/a.md:1\n narwhal")
    session.extend([call | {"content": "x " * 70_000}, result])  # the result starts a new part
    assert [hit.path for hit in ws.search("narwhal")] == ["/files/a.md"]


def test_another_programs_search_tool_is_no_echo(ws):
    ws.session("s").extend(tool_round("search", {"q": "tusks"}, "https://example.com/files/1 says: narwhal"))
    assert [hit.speaker for hit in ws.search("narwhal")] == ["search"]


def test_a_skill_is_found_among_thousands(ws, tmp_path):
    for number in range(2000):
        (folder := tmp_path / "skills" / f"s{number}").mkdir(parents=True)
        (folder / "SKILL.md").write_text(f"---\nname: s{number}\ndescription: Handle form {number}.\n---\nSteps.\n")
    skill(ws, "ledger", "Reconcile bank statements.", "Reconcile twice.\n" * 200)
    skill(ws, "private", "Reconcile in secret.", more="disable-model-invocation: true\n")
    hits = ws.search("reconciling a bank statement", kind="skills")
    assert [hit.text for hit in hits] == ["ledger: Reconcile bank statements."]
    shutil.rmtree(tmp_path / "skills/ledger")
    assert ws.search("reconcile") == []


def test_a_mount_is_searched_only_by_who_has_it(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/a.md").write_bytes(b"\xef\xbb\xbf\r\nokapi\r\nherd\r\n")
    (hit,) = Workspace(tmp_path / "ws", mounts={"/docs": tmp_path / "docs"}).search("okapi")
    assert (hit.path, hit.line, hit.text) == ("/docs/a.md", 2, "okapi\nherd")
    assert Workspace(tmp_path / "ws").search("okapi") == []
