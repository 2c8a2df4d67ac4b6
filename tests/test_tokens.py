import base64
import inspect
import json
import random
import string
import textwrap
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rs_bpe.bpe import openai

from holdall.tokens import CAUTION, count, estimate, fit

O200K = openai.o200k_base()
rng = random.Random(7)
PROSE = {
    "latin": "The train left the station early in the morning, and most of the passengers slept until it reached the "
    "coast. Nobody had told them that the bridge was closed, so the journey took three hours longer than planned. ",
    "accented": "Pociąg odjechał ze stacji wcześnie rano, a większość pasażerów spała aż do samego wybrzeża. Nikt im "
    "nie powiedział, że most jest zamknięty, więc podróż trwała o trzy godziny dłużej, niż planowano. ",
    "vietnamese": "Đoàn tàu rời ga từ sáng sớm và hầu hết hành khách ngủ cho đến khi tới bờ biển. Không ai nói với họ "
    "rằng cây cầu đã bị đóng, vì vậy chuyến đi kéo dài hơn dự kiến ba giờ. ",
    "cyrillic": "Поезд отправился со станции рано утром, и большинство пассажиров спали до самого побережья. Никто не "
    "сказал им, что мост закрыт, поэтому поездка заняла на три часа больше, чем планировалось. ",
    "greek": "Το τρένο έφυγε από τον σταθμό νωρίς το πρωί και οι περισσότεροι επιβάτες κοιμήθηκαν μέχρι την ακτή. "
    "Κανείς δεν τους είπε ότι η γέφυρα ήταν κλειστή, οπότε το ταξίδι κράτησε τρεις ώρες παραπάνω. ",
    "hebrew": "הרכבת יצאה מהתחנה מוקדם בבוקר, ורוב הנוסעים ישנו עד שהגיעה לחוף. איש לא אמר להם שהגשר סגור, ולכן "
    "הנסיעה נמשכה שלוש שעות יותר מהמתוכנן. ",
    "arabic": "غادر القطار المحطة في الصباح الباكر، ونام معظم الركاب حتى وصل إلى الساحل. لم يخبرهم أحد بأن الجسر مغلق، "
    "لذلك استغرقت الرحلة ثلاث ساعات أكثر من المخطط. ",
    "indic": "रेलगाड़ी सुबह जल्दी स्टेशन से चली और ज़्यादातर यात्री तट तक सोते रहे। किसी ने उन्हें नहीं बताया कि पुल बंद है, "
    "इसलिए यात्रा में तीन घंटे ज़्यादा लगे। ",
    "thai": "รถไฟออกจากสถานีตั้งแต่เช้าตรู่ และผู้โดยสารส่วนใหญ่หลับจนถึงชายฝั่ง ไม่มีใครบอกพวกเขาว่าสะพานปิด การเดินทางจึงใช้เวลานานขึ้น ",
    "cjk": "火车一大早就离开了车站，大多数乘客一直睡到海边。没有人告诉他们大桥已经关闭，所以旅程多花了三个小时。",
}
RECORDS = [{"order": n, "total": rng.randrange(10**5) / 100, "state": "shipped", "gift": False} for n in range(60)]
DATA = {
    "code": inspect.getsource(textwrap),
    "json": json.dumps(RECORDS, separators=(",", ":")),
    "indented json": json.dumps(RECORDS, indent=4),
    "escapes": json.dumps(PROSE, ensure_ascii=True),
    "csv": "\n".join(f"{n},{rng.random():.4f},{rng.randrange(10**6)}" for n in range(200)),
    "uuids": "\n".join(str(uuid.UUID(int=rng.getrandbits(128))) for _ in range(50)),
    "hex": rng.randbytes(1000).hex(),
    "base64": base64.b64encode(rng.randbytes(1000)).decode(),
    "letters": "".join(rng.choices(string.ascii_lowercase, k=2000)),
    "dna": "".join(rng.choices("ACGT", k=2000)),
    "emoji": "".join(chr(rng.randrange(0x1F400, 0x1F500)) for _ in range(300)),
    "rare han": "".join(chr(rng.randrange(0x20000, 0x21000)) for _ in range(300)),
    "runic": "".join(chr(rng.randrange(0x16A0, 0x16EA)) for _ in range(300)),
    **{f"run of {char!r}": char * 9000 for char in " \nx=7я─😀"},
}


@pytest.mark.parametrize("name", DATA)
def test_data_is_counted_closely(name):
    assert 0.87 <= count(DATA[name]) / O200K.count(DATA[name]) <= 1.15


@pytest.mark.parametrize("kind", PROSE)
def test_prose_is_named_and_counted(kind):
    text = PROSE[kind]
    assert estimate(text) == (count(text), kind)
    assert 0.8 <= count(text) / O200K.count(text) <= 1.25  # two sentences vary more than a page


@pytest.mark.parametrize("kind", PROSE)
def test_caution_is_near_what_the_older_vocabulary_needs(kind):
    text = PROSE[kind]
    assert CAUTION[kind] == pytest.approx(openai.cl100k_base().count(text) / O200K.count(text), rel=0.25)


@pytest.mark.parametrize(("name", "kind"), [("base64", "dense"), ("emoji", "emoji"), ("runic", "rare")])
def test_data_is_named(name, kind):
    assert estimate(DATA[name]).kind == kind


def test_a_few_foreign_words_do_not_change_the_kind():
    assert estimate(PROSE["latin"] * 9 + "“火车” 🎉").kind == "latin"


def test_empty_text():
    assert (count(""), estimate("").tokens, fit("", 10)) == (0, 0, 0)


def test_a_huge_text_is_sampled_from_end_to_end():
    parts = [PROSE["latin"] * 90, DATA["base64"] * 7, PROSE["cjk"] * 90]
    assert count("".join(part * 100 for part in parts)) == pytest.approx(sum(map(count, parts)) * 100, rel=0.02)


@pytest.mark.parametrize("budget", [50, 3000, 200_000])
@pytest.mark.parametrize("order", [1, -1])
def test_fit_fills_the_budget_when_density_changes(budget, order):
    text = "".join([PROSE["latin"] * 40 + " " * 9000, DATA["emoji"]][::order]) * 200
    assert budget * 0.9 <= count(text[: fit(text, budget)]) <= budget


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(st.tuples(st.text(st.characters() | st.just("\ud83d"), min_size=1), st.integers(1, 200)), min_size=1),
    st.integers(-1, 2000),
)
def test_any_text_is_counted_and_cut(parts, budget):
    text = "".join(part * times for part, times in parts)
    tokens, kind = estimate(text)
    assert tokens >= 1 and kind in CAUTION
    length = fit(text, budget)
    assert 1 <= length <= len(text)
    assert length == 1 or count(text[:length]) <= budget
