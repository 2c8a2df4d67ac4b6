from concurrent.futures import ThreadPoolExecutor

import pytest

from holdall import documents
from holdall.errors import InvalidInput
from tests.support.pdfs import make_pdf


def test_a_pdf_is_read_by_page_from_any_thread():
    pdf = make_pdf(["One\nMüller", "", "Three"])
    with ThreadPoolExecutor(4) as pool:
        for pages in pool.map(lambda data: list(documents.pdf_pages(data)), [pdf] * 12):
            assert pages == ["One\nMüller", "", "Three"]
    assert documents.pdf_text(pdf).startswith("[Page 1]\nOne\nMüller\n[Page 2]\n[No text on this page.")


def test_a_damaged_pdf_is_a_clear_error():
    with pytest.raises(InvalidInput, match="PDF cannot be read"):
        documents.pdf_text(b"%PDF-1.7\nnothing")


def test_html_gives_its_text_and_no_code():
    source = (
        "<!doctype html><style>a { color: red }</style><script>track()</script><form><h1>Caf&eacute;</h1>"
        '<p>See <a href="/menu">the menu</a><img alt="logo" src="data:image/png;base64,AAAA">'
        "<table><tr><th>item<th>price<tr><td>tea<td>3</table></form>"
    )
    text = documents.html_text(source)
    assert "# Café" in text and "[the menu](/menu)" in text and "| tea | 3 |" in text
    assert "color" not in text and "track" not in text and "AAAA" not in text


def test_html_that_is_nested_too_deeply_says_so():
    assert "may be missing" in documents.html_text("<div>" * 5000 + "deep")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Müller", "cp1252"),
        ("1,Mül 7,paid\n" * 99, "cp1252"),
        ("a,b\n" * 100_000 + "tea,£3\nHélène,4 €\n", "cp1252"),
        ("Имя;Сумма\nИванов;3\n", "cp1251"),
        ("名前,金額\n山田,3\n", "cp932"),
        ("a,b\r\nMüller,漢\r\n", "utf-16"),
        ("a,b\r\nMüller,漢\r\n", "utf-8"),
    ],
    ids=range(7),
)
def test_text_in_other_encodings(text, encoding):
    assert documents.decode(text.encode(encoding)).text == text


def test_one_stray_byte_does_not_garble_the_rest():
    assert documents.decode("Müller, Hélène, 漢字\n".encode() * 3 + b"a\xff").text.startswith("Müller, Hélène, 漢字")
