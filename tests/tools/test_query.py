"""Each query in a process costs a third of a second, so what needs no process is tested through `worker.answer`."""

import itertools
import json
import re
from decimal import Decimal

import duckdb
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from holdall import Workspace
from holdall.errors import Forbidden, HoldallError, ToolError
from holdall.tools.query import in_place, process, worker
from holdall.tools.query.job import Job
from tests.support.file_tools import Model
from tests.support.pdfs import make_pdf

SUM = "SELECT count(*) AS n, sum(amount) AS total FROM data"
RECORDS = [{"id": n, "amount": 0.1, "to": {"city": "Köln"}, "items": [{"sku": n}]} for n in range(30)]


@pytest.fixture(params=["cleaned"])
def ask(request, tmp_path, monkeypatch):
    if request.param == "in place":
        monkeypatch.setattr(in_place, "LARGE", 0)
        monkeypatch.setattr(in_place, "_SAMPLE", 60)
    numbers = itertools.count()

    def ask(content, sql=SUM, name="a.csv", budget=1000):
        folder = tmp_path / str(next(numbers))
        folder.mkdir()
        monkeypatch.chdir(folder)
        source = tmp_path / "source[1]"
        source.write_bytes(content if isinstance(content, bytes) else content.encode())
        return worker.answer(Job(str(source), f"/files/{name}", sql, budget, 10))

    return ask


both_ways = pytest.mark.parametrize("ask", ["cleaned", "in place"], indirect=True)


@both_ways
@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("name,amount\nMüller,1234.5\nB,-0.25\n", ""),
        ("\ufeffname;amount\r\nMüller;1234,5\r\n;\r\n\r\nB;-0,25\r\n;\r\n", ""),
        ("name\tamount\rMüller\t1234.5\rB\t-0.25".encode("utf-16"), "UTF-16"),
        ("name;amount\nMüller;1.234,50 €\nB;0,25 €-\n".encode("cp1252"), "1252"),
        ('name, amount\nMu\u0308ller, "$1,234.50"\nB, ($0.25)\n', "in $"),
        ("Sales 2024;\n;\nname;amount\nMüller;1\xa0234,5\nB;−0,25\n", "Sales 2024"),
        ("Exported,today\n\nname,amount\nMüller,1234.5\nB,-0.25\n", "Exported"),
        ("name,amount\nMüller,1234.5\nB,-0.25\nTotal,1234.25\n", "Total 1234.25"),
        ("name,amount\nMüller,1234.5\nB, Inc,7\nname,amount\nB,-0.25\n", "more cells than the header"),
    ],
    ids=range(9),
)
def test_csv_as_people_save_it(ask, content, said):
    sql = "SELECT count(*), sum(amount), count(*) FILTER (name = 'Müller') FROM data"
    _, row, *notes = ask(content, sql).splitlines()
    assert row == "2,1234.25,1"
    assert said in "".join(notes) and bool(notes) == bool(said)


@both_ways
@pytest.mark.parametrize(
    ("late", "expected"),
    [
        ("9,0.125", "21,20.125"),
        ("9,n/a", "21,20.0\n[amount has 'n/a', read as NULL"),
        ("9", "21,20.0\n[1 row(s) have too few cells (line 22)"),
        ("id,amount", "20,20.0\n[1 row(s) repeat the header"),
        ('9,"1\n9,2\n9,3"', "open quote"),
        ("9,pending", "amount is text, because of values like 'pending'"),
    ],
    ids=range(6),
)
def test_an_odd_row_at_the_end_is_never_misread(ask, late, expected):
    try:
        answer = ask("id,amount\n" + "1,1.0\n" * 20 + late + "\n")
    except HoldallError as error:
        answer = str(error)
    assert expected in answer


@both_ways
def test_units_and_missing_values_throughout(ask):
    answer = ask("id;amount\n" + "1;1.000,50 €\n2;NULL\n3;-0,25 €\n" * 10)
    assert answer == "n,total\n30,10002.50\n[amount is in €.]\n[amount has 'NULL', read as NULL.]"


def test_codes_dates_and_what_is_ambiguous(ask):
    content = "zip;ID;id;day;vague;amount\n01234;1;+4915112345678;31.01.2024;01/02/2024;1.234\n"
    answer = ask(content, "SELECT * FROM data")
    assert answer.splitlines()[:2] == [
        "zip,ID,id_3,day,vague,amount",
        "01234,1,+4915112345678,2024-01-31,01/02/2024,1234",
    ]
    assert "vague is text: it is ambiguous" in answer and "amount is ambiguous" in answer
    assert ask("1,2.5\n2,2.5\n", "SELECT sum(column2) AS s FROM data").startswith(
        "s\n5.0\n[There seems to be no header"
    )
    assert "ambiguous" in ask('name,amount\nx,"1,234"\n')
    content = "ip,name,amount\n192.168.100.200,a,1\n192.168.100.201,,\n"
    assert ask(content, "SELECT max(ip) AS m FROM data; -- é;") == "m\n192.168.100.201"
    assert ask("name,a,amount\nAnn,1,1\nBo Lee,,\nExported by hand on Monday,,\n").startswith("n,total\n2,1\n[Left out")
    assert ask("amount\n1,5\n2,25\n3,5\n") == "n,total\n3,7.25"


@settings(derandomize=True, max_examples=12, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(st.text('x,;"\n é', max_size=6), st.integers(-(10**9), 10**9)), min_size=1), st.booleans())
def test_any_table_adds_up(ask, rows, is_german):
    delimiter, marks = (";", str.maketrans(",.", ".,")) if is_german else (",", {})
    content = f"name{delimiter}amount\n"
    for name, cents in rows:
        cells = (name.replace('"', '""'), f"{Decimal(cents).scaleb(-2):,}".translate(marks))
        content += delimiter.join(f'"{cell}"' for cell in cells) + "\n"
    total = Decimal(sum(cents for _, cents in rows)).scaleb(-2)
    assert ask(content).splitlines()[1] == f"{len(rows)},{total}"


@pytest.mark.parametrize(
    "content",
    [
        json.dumps([*RECORDS, {"late": 5}]),
        json.dumps({"tags": list(range(99)), "result": {"orders": [*RECORDS, {"late": 5}]}}, indent=1),
        json.dumps({f"o{n}": record for n, record in enumerate([*RECORDS, {"late": 5}])}),
        "\ufeff" + "\r\n\r\n".join(map(json.dumps, [*RECORDS, {"late": 5}])),
        "\n".join(json.dumps(record, indent=1) for record in [*RECORDS, {"late": 5}]) + "\n[Exit code 0.]",
    ],
    ids=["array", "wrapped", "by id", "lines", "one after another"],
)
def test_json_as_apis_return_it(ask, content):
    sql = 'SELECT count(*), sum(amount), max("to".city), max(items[1].sku), max(late) FROM data'
    assert ask(content, sql, "a.json").splitlines()[1] == "31,3.00,Köln,29,5"


@pytest.mark.parametrize("ask", ["in place"], indirect=True)
def test_large_json_keeps_a_late_field_and_reports_a_bad_line(ask):
    lines = [json.dumps({"id": n}) for n in range(30)]
    assert ask(f'[{",".join(lines)},{{"late": 1}}]', "SELECT max(late) AS m FROM data", "a.json") == "m\n1"
    for sql in ("FROM data", "DESCRIBE data", "SELECT d FROM data d"):
        assert "late" in ask("\n".join([*lines, '{"late": 1}']), sql, "a.jsonl")
    assert ask("\n".join([*lines, '{"id": 0.5}']), "SELECT sum(id) AS s FROM data", "a.jsonl").startswith("s\n435.5")
    assert ask('{"amount": 0.1}\n' * 30, name="a.jsonl") == "n,total\n30,3.00"
    answer = ask("\n".join([*lines, '{"id": 3', *lines]), "SELECT count(*) AS n FROM data", "a.jsonl")
    assert answer == "n\n60\n[1 line(s) are not JSON, and are left out (first: line 31).]"


def test_json_of_mixed_types_and_several_lists(ask):
    content = json.dumps({"a": [{"id": 1, "ID": {}}, {"id": "x", "ID": 2}, {"id": None}], "users": [{"n": 7}], "ok": 1})
    answer = ask(content, "SELECT data.*, n FROM data, users", "a.json")
    assert answer.splitlines()[:4] == ["id,ID_2,n", "1,{},7", "x,2,7", "NULL,NULL,7"]
    assert "users (1 rows)" in answer and '{"ok":1}' in answer
    assert "not valid JSON" in ask('{"a": [1,\n', "FROM data", "a.json")


def test_text_documents_and_parquet(ask, tmp_path):
    assert ask('a, "b"\r\n\r\nERROR c', "FROM data", "a.log") == 'line,text\n1,"a, ""b"""\n2,\n3,ERROR c'
    assert ask(make_pdf(["One"]), "SELECT text FROM data", "a.pdf") == "text\n[Page 1]\nOne"
    duckdb.sql("SELECT 2.5 AS amount FROM range(4)").write_parquet(str(tmp_path / "t.parquet"))
    assert ask((tmp_path / "t.parquet").read_bytes(), name="t") == "n,total\n4,10.0"


@both_ways
def test_sql_reaches_nothing_but_the_table(ask, tmp_path):
    secret = tmp_path / "secret.csv"
    secret.write_text("a\nhunter2\n")
    attempts = [
        f"FROM read_text('{secret}')",
        f"FROM '{secret}'",
        f"SELECT (FROM query('FROM read_csv(''{secret}'')'))",
        "COPY data TO 'data'",
        "SELECT 1; SET enable_external_access = true",
        f"ATTACH '{tmp_path}/new.db'",
        "LOAD sqlite",
        f"SELECT 1) UNION (FROM read_text('{secret}')",
    ]
    for sql in attempts:
        with pytest.raises(HoldallError) as refusal:
            ask("id,amount\n1,2\n2,2\n", sql)
        assert "hunter2" not in str(refusal.value)
    assert not (tmp_path / "new.db").exists()


@pytest.mark.parametrize("sql", ["SELECT amont FROM data", "SELEC 1", "FROM orders"])
def test_an_error_shows_the_columns(ask, sql):
    with pytest.raises(HoldallError, match='data has: "Order ID" BIGINT, amount DECIMAL'):
        ask("Order ID,amount\n1,2.5\n", sql)


def test_a_large_answer_is_paged(ask):
    content = "id,amount\n" + "".join(f"{n},1\n" for n in range(3000))
    *rows, footer = ask(content, "SELECT id FROM data ORDER BY id", budget=200).splitlines()
    assert re.match(rf"\[Rows 1-{len(rows) - 1} of 3,000.* add {len(rows) - 1} to your OFFSET", footer)
    assert "is cut here" in ask(content, "SELECT list(id) FROM data", budget=200)


@pytest.mark.parametrize("location", [None, "memory://"])
def test_the_tool_works_on_any_backend_and_keeps_to_reach(tmp_path, location):
    ws = Workspace(location or tmp_path)
    ws.storage.write("/files/a[1].csv", b"id,amount\n1,2.5\n2,1\n")
    ws.storage.write("/files/.env", b"KEY=1")
    assert Model(ws).query("/files/a[1].csv", SUM) == "n,total\n2,3.5"
    with pytest.raises(Forbidden):
        Model(ws).query("/files/.env", "FROM data")


def test_a_result_in_the_history_is_found_by_its_offset(ws):
    ws.session("s").extend([{"role": "user", "content": text} for text in ("Hello", json.dumps(RECORDS), "Bye")])
    part = "/conversation_history/s/0001.md"
    line = int(re.search(r"(\d+) \(", Model(ws).grep("amount", part))[1])
    assert Model(ws).query(part, SUM, offset=line - 2, limit=4) == "n,total\n30,3.00"


def test_time_and_memory_are_capped(ws, monkeypatch):
    ws.files.write("/files/a.csv", b"id,amount\n1,2\n")
    with pytest.raises(ToolError, match="time limit"):
        process.query(
            ws.files, "/files/a.csv", "SELECT sum(hash(i)) FROM range(1e15::BIGINT) t(i)", budget=99, seconds=0.5
        )
    monkeypatch.setattr(process, "MAX_MEMORY", 150_000_000)
    with pytest.raises(ToolError, match="memory limit"):
        process.query(ws.files, "/files/a.csv", "SELECT repeat('x', 900000000)", budget=99)
