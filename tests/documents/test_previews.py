import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holdall import tokens
from holdall.documents.views import json_in_lines
from holdall.history.preview import PreviewBuilder, extension_for, preview_file
from holdall.messages import Media
from tests.support.pdfs import make_pdf

BUDGET = 600
ORDERS = [{"id": n, "total": n + 0.25, "to": {"city": "Köln"}, "day": "2024-01-02"} for n in range(2000)]
CSV = "code;amount\n" + "".join(f"{n:05};{n},50\n" for n in range(2000))


def preview(text, piece=10**9, **options):
    builder = PreviewBuilder()
    for start in range(0, len(text), piece):
        builder.add(text[start : start + piece])
    shown = builder.preview(f"/large_tool_results/s/r.{extension_for(text)}", BUDGET, **options)
    assert tokens.count(shown) <= BUDGET * 1.05
    return shown


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([*ORDERS, {"late": True}]),
        json.dumps({"page": 1, "result": {"orders": [*ORDERS, {"late": True}]}}, indent=1),
        "\n".join(map(json.dumps, [*ORDERS, {"late": True}])),
    ],
    ids=["array", "wrapped", "lines"],
)
def test_json_shows_its_count_its_columns_and_a_whole_record(text):
    shown = preview(text)
    assert "2,001 records" in shown
    assert 'id BIGINT, total DECIMAL, "to" STRUCT(city VARCHAR), day DATE, late BOOLEAN' in shown
    assert json.loads(shown.partition("Record 1: ")[2]) == ORDERS[0]


def test_a_record_that_is_too_large_keeps_its_fields():
    shown = preview(json.dumps([{"body": "word " * 2000, "items": [{"sku": n} for n in range(300)], "last": 1}] * 9))
    assert "shortened" in shown and '"sku":0' in shown and '"last":1' in shown


def test_a_wide_object_leaves_room_for_the_other_fields():
    wide = {f"day ({n}, a)": [{"who": "Ann", "said": "word " * 50}] for n in range(200)}
    shown = preview(json.dumps([{"days": wide, "qa": [{"question": "Why?", "score": 1.5}]}] * 3))
    assert " more), qa STRUCT(question VARCHAR, score DECIMAL)[]" in shown
    example = json.loads(shown.partition("shortened: ")[2])
    assert example["qa"] == [{"question": "Why?", "score": 1.5}]
    assert example["days"]["…"] == f"{201 - len(example['days'])} more"


def test_a_record_that_cannot_be_shortened_enough_is_marked_as_cut():
    shown = preview(json.dumps([{f"field_{n}": n for n in range(900)}] * 3))
    assert "Record 1, only its start: {" in shown
    assert shown.endswith("…")


def test_a_csv_example_has_the_values_that_a_query_sees():
    text = "code;count;amount;day;paid;rate\n007;1200;-1.234,50 €;31.01.2024;TRUE;n/a\n"
    text += "008;3;2,00 €;01.02.2024;false;0,5\n" * 500
    example = preview(text).partition("Record 1: ")[2].partition("\n")[0]
    assert example == '{"code":"007","count":1200,"amount":-1234.5,"day":"2024-01-31","paid":true,"rate":null}'


def test_a_log_names_its_columns_if_query_is_on_offer():
    log = "12:00:01 started a worker\n" * 2000
    assert "data(line BIGINT, text VARCHAR)" in preview(log)
    assert "query" not in preview(log, tools=["grep", "read_file"])


def test_a_value_that_is_padded_with_a_nul_is_pointed_out():
    shown = preview(json.dumps([{"city": "Köln\0"}, *[{"city": "Köln"}] * 500]))
    assert "city spells a value in more than one way" in shown


def test_csv_shows_the_same():
    shown = preview(CSV, piece=999)
    assert "CSV with 2,000 records" in shown and "code VARCHAR, amount DECIMAL" in shown and "01999;1999,50" in shown


def test_the_records_of_a_very_long_stream_are_estimated():
    text = json.dumps([{"id": n, "text": "x" * 1000} for n in range(10_000)])
    assert "about 10,000 records" in preview(text, piece=10**6)


@pytest.mark.parametrize("piece", [10**9, 997])
def test_a_log_shows_its_errors(piece):
    lines = [f"2024-01-02 10:00:00,{n % 1000:03} INFO cc -Werror src/error_{n}.c, 0 failed" for n in range(3000)]
    lines[100:900] = [f"ERROR retry {n} timed out" for n in range(800)]
    errors = {1200: "src/a.c:3:1: error: expected ';'", 1700: "KeyError: 'id'", 2500: "\x1b[31mFAILED\x1b[0m test_b"}
    for number, error in errors.items():
        lines[number - 1] = error
    shown = preview("\n".join(lines), piece)
    assert "1200: src/a.c:3:1: error: expected ';'\n1700: KeyError: 'id'\n2500: FAILED test_b\n[Its start" in shown
    assert "797 similar" in shown and "error_2999.c" in shown


def test_html_shows_its_text():
    head = f"<!DOCTYPE html><title>Port</title><style>{'a{color:red}' * 5000}</style>"
    shown = preview(head + "<p><a href=x>Menu</a></p>" * 300 + "<h1>Tides</h1>" + "<p>High at six." * 2000)
    assert "Title: Port\n" in shown and "# Tides" in shown and "color" not in shown and "Menu" not in shown


@pytest.mark.parametrize("text", [CSV, "# Title\n" + "words\n" * 9000, "words\n" * 9000], ids=range(3))
def test_only_tools_on_offer_are_named(text):
    shown = preview(text, tools=["grep"])
    assert "grep" in shown and "query" not in shown and "read_file" not in shown


@pytest.mark.parametrize(
    ("text", "extension"),
    [
        ("[12:00] started\n" * 9, "txt"),
        ("[1/9] Building\n" * 9, "txt"),
        ("2024-01-02 10:00:00,123 INFO started\n" * 9, "txt"),
        ("Well, it rained. So we stayed.\n" * 9, "txt"),
        ("import os, sys\nx = f(a, b)\n\n\ndef g():\n    pass\n" * 9, "txt"),
        ("a\tb\n1\t2\n3\t4\n", "csv"),
        ("[1, 2]", "json"),
    ],
    ids=range(7),
)
def test_prose_code_and_logs_are_not_taken_for_data(text, extension):
    assert extension_for(text) == extension


@pytest.mark.parametrize(
    ("media", "expected"),
    [
        (Media("text/csv", CSV.encode("utf-16"), name="März.csv"), "CSV with 2,000 records"),
        (Media("text/csv", "a;b\nMüller;1".encode("cp1252"), name="a.csv"), "a;b\nMüller;1"),
        (Media("application/pdf", make_pdf(["Terms\n" * 60] * 70), name="a.pdf"), "70 pages"),
        (Media("application/pdf", make_pdf([""]), name="scan.pdf"), "no text"),
        (Media("application/pdf", b"%PDF-1.7 cut", name="a.pdf"), "cannot be read"),
        (Media("application/zip", b"PK\3\4\0", name="a.zip"), "not text"),
    ],
    ids=range(6),
)
def test_any_attachment_is_a_named_file_with_a_preview(media, expected):
    shown = preview_file(media, "/files/stored.csv", BUDGET)
    assert media.name in shown and "/files/stored.csv" in shown and expected in shown
    assert tokens.count(shown) <= BUDGET * 1.05


@settings(derandomize=True, max_examples=30)
@given(st.lists(st.dictionaries(st.text('a",]}', max_size=3), st.text('\\"\n,:[{', max_size=4)), min_size=1))
def test_json_is_broken_into_one_line_for_each_record_and_nothing_else(records):
    text = json.dumps(records)
    lines = json_in_lines(text).split("\n")
    assert "".join(lines) == text and len(lines) == len(records) + 1


def test_the_few_values_of_a_column_are_listed():
    statuses = ["ok"] * 3000 + ["failed", "Failed"]
    for text in (json.dumps([{"status": s} for s in statuses]), "n,status\n" + "".join(f"1,{s}\n" for s in statuses)):
        shown = preview(text)
        assert "status VARCHAR ('Failed'|'failed'|'ok')" in shown and "more than one way" in shown
