import os
from pathlib import Path

import pytest

CASES = [
    ("What was in q3_report.csv?", "I saved the totals to /files/q3_report.csv"),
    ("Is ORD-7741 refunded?", "Order ORD-7741 was cancelled"),
    ("why does parseHeader fail", "parseHeader() drops the last field"),
    ("what did we agree with Globex?", "Globex gets 12% off"),
    ("Initech's terms?", "Initech pays in 60 days"),
    ("the 'x' in \"blue heron\" again", "Call it blue heron for now"),
    ("Что мы решили про Новосибирск?", "Офис в Новосибирске закрываем"),
    ("张伟提到的是什么？", "合同由张伟负责"),
    ("ヤマトの件はどうなりましたか", "配送はヤマトに決めました"),
    ("김민수가 뭐라고 했나요?", "담당자는 김민수입니다"),
    ("ماذا قال أحمد؟", "وافق احمد على السعر"),
    ("राजेश ने क्या कहा?", "राजेश कल आएगा"),
    ("สมชายว่าอะไร", "คุณสมชายอนุมัติแล้ว"),
]
CHAT = [
    "now look at the next part",
    "Thanks. That's great! Please continue with part 2, e.g. the rest.",
    "Теперь посмотри следующую часть",
    "Ahora mira la siguiente parte",
    "现在看下一部分",
    "次の部分を見てください",
    "이제 다음 부분을 보세요",
    "الآن انظر إلى الجزء التالي",
    "अब अगला भाग देखो",
    "ตอนนี้ดูส่วนถัดไป",
]


def nothing(term):
    return False


@pytest.fixture
def talk(ws):
    said = [*(text for _, text in CASES), *(f"{text} ..." for text in CHAT)]
    ws.session("s").extend([{"role": "assistant", "content": text} for text in said])
    ws.session("other").extend([{"role": "user", "content": "Globex elsewhere"}])
    return ws


@pytest.mark.parametrize(("message", "expected"), CASES)
def test_a_name_out_of_view_is_recalled(talk, message, expected):
    talk.session("s").extend([{"role": "user", "content": message}])
    assert [hit.text for hit in talk.search.recall(message, "s", nothing)] == [expected]


def test_chat_and_names_in_view_open_no_index(talk):
    assert [text for text in CHAT if talk.search.recall(text, "s", nothing)] == []
    assert talk.search.recall("what did we agree with Globex?", "s", lambda term: term == "Globex") == []
    assert not Path(os.environ["XDG_CACHE_HOME"]).exists()


def test_only_this_conversation_is_indexed(talk):
    assert talk.search.recall("and Globex?", "s", nothing)
    assert b"elsewhere" not in next(Path(os.environ["XDG_CACHE_HOME"]).rglob("*.sqlite")).read_bytes()


def test_a_date_finds_what_was_said_that_day(ws):
    days = {"2024-03-05": "We chose the lease", "2024-03-06": "We hired"}
    ws.session("s").extend([{"role": "user", "content": text, "timestamp": day} for day, text in days.items()])
    assert [hit.text for hit in ws.search.recall("what happened on March 5th?", "s", nothing)] == ["We chose the lease"]


def test_hits_are_few_and_small_and_hold_the_name(ws):
    rows = "".join(f"row {n},{'INV-2291' if n % 5000 == 77 else 'none'}\n" for n in range(30_000))
    ws.session("s").extend([{"role": "user", "content": rows}])
    hits = ws.search.recall("check INV-2291", "s", nothing)
    assert len(hits) == 3 and all("INV-2291" in hit.text[:110] and len(hit.text) < 310 for hit in hits)


def test_a_frequent_name_is_recalled_and_a_frequent_word_is_not(ws):
    ws.session("s").extend([{"role": "user", "content": f"Globex needs a follow-up, {n}"} for n in range(30)])
    assert len(ws.search.recall("and what of Globex?", "s", nothing)) == 3
    assert ws.search.recall("write the follow-up", "s", nothing) == []


@pytest.mark.parametrize("separator", ["\n", " "])
def test_a_huge_result_is_scanned_and_not_indexed(ws, separator):
    rows = f"row of filler{separator}" * 400_000
    ws.session("s").extend([{"role": "user", "content": f"{rows}invoice inv-2291 is void{separator}{rows[:999]}"}])
    (hit,) = ws.search.recall("check INV-2291", "s", nothing)
    assert "inv-2291 is void" in hit.text and hit.line == rows.count("\n") + 1
    assert next(Path(os.environ["XDG_CACHE_HOME"]).rglob("*.sqlite")).stat().st_size < 200_000


def test_a_long_history_is_recalled_before_it_is_all_indexed(ws):
    filler = [{"role": "assistant", "content": f"{number} {'words ' * 5000}"} for number in range(80)]
    ws.session("s").extend([{"role": "user", "content": "Globex gets 12% off"}, *filler])
    for _ in range(4):
        assert [hit.text for hit in ws.search.recall("and Globex?", "s", nothing)] == ["Globex gets 12% off"]
