import base64
import os
import re
from dataclasses import replace
from pathlib import Path
from urllib.request import url2pathname

import pytest

from holdall import Workspace
from holdall.inspection import page as page_module
from holdall.inspection import trace, write_page
from holdall.messages import Media, Message, Text, ToolCall, Usage, assistant, result, sendable, user
from tests.support.browser import Browser
from tests.support.inspected import (
    FACT,
    HANDOFF_ASKED_AT,
    HOSTILE,
    LARGE,
    MEMORY_CHANGES_AT,
    STEPS,
    SUBAGENT_STARTS_AT,
    busy_run,
)

STEP = "document.getElementById('step').valueAsNumber"
OPEN_ALL = "document.querySelectorAll('.piece').forEach((node) => (node.open = true))"
PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
PHONE = {"width": 360, "height": 700, "touch": True}


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    binary = os.environ.get("HOLDALL_TEST_CHROMIUM")
    if not binary:
        pytest.skip("Set HOLDALL_TEST_CHROMIUM to Chromium's binary.")
    browser = Browser(binary, tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def browser(chromium):
    yield chromium
    assert not chromium.problems


@pytest.fixture(scope="module")
def timeline(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("busy"))
    busy_run(ws)
    return trace(ws, "busy")


@pytest.fixture(scope="module")
def busy(tmp_path_factory, timeline):
    path = tmp_path_factory.mktemp("page") / "page.html"
    write_page(path, timeline)
    return path


@pytest.fixture
def page_of(ws, tmp_path):
    def write(messages, name="s"):
        ws.session(name).extend(messages)
        write_page(tmp_path / "page.html", trace(ws, name))
        return tmp_path / "page.html"

    return write


def first_step_with(timeline, kind):
    return next(step for step in timeline.steps if any(mark.kind == kind for mark in step.marks))


def numbers_in(text):
    return [int(found.replace(",", "")) for found in re.findall(r"\d[\d,]*", text)]


def search(browser, words):
    browser.press("/")
    browser.value("document.activeElement.select()")
    browser.type(words)
    browser.press("Enter")
    return browser.texts("#found-title")[0]


def test_each_message_is_stored_once(page_of):
    page = page_of([assistant(f"Reply <{n}>.") for n in range(300)]).read_text(encoding="utf-8")
    assert page.count("Reply \\u003c7>.") == 1
    assert page.count("</script>") == 2


def test_a_step_shows_its_contents(browser, busy, timeline):
    step = timeline.steps[14]
    browser.open(busy, f"#0/{step.number}")
    browser.value(OPEN_ALL)
    shown = [form for _, form in timeline.contents(step) if form.state != "cut"]
    assert numbers_in(" ".join(browser.texts(".piece > .row .tokens"))) == [round(form.tokens) for form in shown]
    assert {form.text for form in shown} <= set(browser.texts("pre"))
    assert {"offload", "clear", "handoff", "prompt", "restore", "search", "subagent"} < set(browser.texts("svg text"))
    assert not re.search("NaN|undefined|null", browser.value("document.querySelector('#chart').outerHTML"))


@pytest.mark.parametrize("kind", ["clear", "handoff"])
def test_an_event_says_what_it_saved_and_opens_to_its_messages(browser, busy, timeline, kind):
    step = first_step_with(timeline, kind)
    browser.open(busy, f"#0/{step.number}")
    before, after, saved = numbers_in(browser.texts(f"#contents .mark-{kind} .saving")[0])
    assert before - after == saved > 0
    assert after >= step.tokens

    browser.click_on(f"#contents .mark-{kind}")
    count = numbers_in(browser.texts(f"#contents .mark-{kind}")[0])[0]
    assert len(browser.texts("details details")) == count


def test_an_offloaded_result_opens_to_its_whole_text(browser, busy):
    browser.open(busy, "#0/2")
    browser.click_on(".piece .row", "previewed at 2")
    assert "The model saw only this preview:" in browser.texts(".piece[open] .caption")
    preview, whole = browser.texts(".piece[open] pre")
    assert len(preview) < len(whole)
    assert whole == LARGE
    link = browser.value("document.querySelector('.piece[open] a[href^=file]').pathname")
    assert Path(url2pathname(link)).read_text() == LARGE


def test_a_text_too_large_for_the_page_says_how_much_is_there(browser, timeline, tmp_path, monkeypatch):
    monkeypatch.setattr(page_module, "FILE_BYTES", 1_000)
    write_page(tmp_path / "page.html", timeline)
    browser.open(tmp_path / "page.html", "#0/2")
    browser.click_on(".piece .row", "previewed at 2")
    assert f"The first 1,000 of its {len(LARGE):,} bytes:" in browser.texts(".piece[open] .caption")


def test_a_change_of_memory_is_marked_and_leaves_the_tools_alone(browser, busy):
    browser.open(busy, f"#0/{MEMORY_CHANGES_AT - 1}")
    browser.click_on(".piece .row", "tools")
    tools = browser.texts(".piece[open]")
    for _ in range(3):
        browser.press("ArrowRight")
        assert browser.texts(".piece[open]") == tools  # The same size, and in view since the same step.
    assert f"Step {MEMORY_CHANGES_AT}memory changed" in browser.texts("aside .mark-prompt")
    browser.click_on(".piece .row", f"changed at {MEMORY_CHANGES_AT}")
    assert any(FACT in line for line in browser.texts("ins"))


def test_the_largest_of_600_requests_is_one_click_away(browser, page_of):
    sizes = [1_000 + step for step in range(1, 601)]
    sizes[416] = 9_000
    messages = [user("Go."), user("The long one. " * 50)]
    messages += [replace(assistant("Yes."), usage=Usage(size)) for size in sizes]
    browser.open(page_of(messages))
    assert browser.texts(".peak") == ["9,000"]

    chart = browser.box("#chart")
    browser.hover(chart["right"] - 1, chart["top"] + 100)
    assert browser.texts("#tooltip")[0].startswith("Step 600: 1,600 tokens")

    browser.click_on("#tiles a")
    assert browser.value(STEP) == 417
    browser.click_on("#by-size")
    assert "The long one." in browser.texts(".piece")[0]


def test_a_search_says_in_which_steps_a_text_was_in_view(browser, busy, timeline):
    piece = next(piece for piece in timeline.pieces if piece.file)
    in_preview = LARGE.splitlines()[0]
    only_in_the_file = LARGE.splitlines()[450]
    browser.open(busy)
    assert search(browser, "no such (text") == "Not found in this conversation."
    assert search(browser, only_in_the_file) == "Found in 1 message. Never in a request."

    search(browser, in_preview)
    assert f"#{piece.record} fetch · in view at steps 2–{piece.forms[1].step - 1}" in browser.texts(".hit p")
    browser.click_on(".hit a", f"#{piece.record} fetch")
    assert browser.value(STEP) == 2
    assert browser.texts(".piece[open] mark")[0] == in_preview
    assert 0 < browser.box(".piece[open] mark")["top"] < 900


def test_you_keep_your_place_when_the_step_changes(browser, busy):
    browser.open(busy, f"#0/{HANDOFF_ASKED_AT - 2}", height=500)
    browser.click_on(".piece .row", "0001.md")
    opened = browser.texts(".piece[open] .row small")
    top = browser.box(".piece[open]")["top"]
    for step in (HANDOFF_ASKED_AT - 1, HANDOFF_ASKED_AT):  # At the second, the message is cut.
        browser.press("ArrowRight")
        assert browser.value(STEP) == step
        assert browser.texts(".piece[open] .row small") == opened
        assert browser.box(".piece[open]")["top"] == pytest.approx(top, abs=1)
        assert 0 <= browser.box("#step")["top"] < 500
    assert browser.texts(".piece[open] .state") == [f"cut at {HANDOFF_ASKED_AT}"]


def test_a_finger_scrolls_over_the_chart_and_a_tap_shows_a_step(browser, busy):
    browser.open(busy, **PHONE)
    assert browser.value("document.documentElement.scrollWidth") == PHONE["width"]
    x, y = browser.scroll_to("#chart")
    scrolled = browser.value("scrollY")
    browser.swipe_up(x, y, 120)
    assert browser.value("scrollY") > scrolled
    assert browser.value(STEP) == STEPS

    browser.tap(*browser.scroll_to("#chart"))
    assert 1 < browser.value(STEP) < STEPS

    browser.tap(*browser.scroll_to("aside a", "Step 2"))
    assert browser.value(STEP) == 2
    assert 0 <= browser.box("#facts")["top"] < PHONE["height"]


def test_each_count_agrees_with_its_rows(browser, busy):
    browser.open(busy)
    for state in ("previewed", "cleared", "cut"):
        (count,) = numbers_in(browser.texts(f".count.{state}")[0])
        browser.click_on(f".count.{state}")
        assert [badge.split()[0] for badge in browser.texts("#found .state")] == [state] * count
        assert count > 0
    cleared = [numbers_in(text)[0] for text in browser.texts("aside .mark-clear bdi")]
    assert [sum(cleared)] == numbers_in(browser.texts(".count.cleared")[0])


def test_a_long_tool_name_can_be_read_and_an_empty_cache_says_so(browser, page_of):
    asked = ToolCall("a", "mcp__warehouse_inventory__list_all_open_purchase_orders", "{}")
    reply = replace(assistant("Done."), usage=Usage(500))
    browser.open(page_of([user("Go."), assistant(asked), result(asked, "None."), reply]), **PHONE)
    is_clipped = "(node) => node.scrollWidth > node.clientWidth || node.scrollHeight > node.clientHeight + 1"
    assert asked.name in browser.texts(".who")
    assert not browser.value(f"[...document.querySelectorAll('.who')].some({is_clipped})")
    assert "Read from cache: nothing" in browser.texts("svg text")
    assert "100%" not in browser.texts("svg text")


def test_cache_and_cost(browser, busy, timeline):
    browser.open(busy)
    assert "Read from cache: 80% in all" in browser.texts("svg text")
    assert f"Cost${timeline.totals()['cost']:.4f}80% read from cache" in browser.texts("#tiles .card")
    assert "80% cached" in browser.texts("#facts")[0]


def test_a_subagent_opens_and_leads_back(browser, busy, timeline):
    browser.open(busy)
    browser.click_on("aside a", "Count the ships.")
    assert browser.texts("h1") == [timeline.subagents[0].name]
    assert browser.texts("pre") == ["Five."]
    browser.click_on("#about a")
    assert browser.texts("h1") == ["busy"]
    assert browser.value(STEP) == SUBAGENT_STARTS_AT


def test_a_stored_image_is_shown_and_no_other_is_fetched(browser, page_of):
    media = [Media("image/png", PIXEL), Media("image/png", url="file:///none.png"), Media("image/svg+xml", b"<svg/>")]
    browser.open(page_of([user("Look.", *media), assistant("A dot.")]))
    browser.value(OPEN_ALL)
    assert browser.value("Promise.all([...document.images].map((i) => i.decode().then(() => i.naturalWidth)))") == [1]
    assert "image/png, not stored: file:///none.png" in browser.texts(".caption")


def test_an_edited_history_cannot_draw_other_files_into_the_page(ws, page_of):
    ws.files.write("/files/salaries.txt", b"Not for the page.")
    paths = ["/files/salaries.txt", "/large_tool_results/../files/salaries.txt"]
    messages = [Message("user", (Text("A preview.", path=path),)) for path in paths]
    assert "Not for the page." not in page_of([*messages, assistant("Yes.")]).read_text(encoding="utf-8")


def test_stored_text_stays_text(browser, page_of):
    asked = ToolCall("a", HOSTILE, HOSTILE)
    name = "</title><img src=x onerror=alert(3)>"
    page = page_of([user(HOSTILE), assistant(asked), result(asked, HOSTILE), assistant(HOSTILE)], name)
    browser.open(page)
    search(browser, "<img src=x")
    browser.value(OPEN_ALL)
    assert browser.texts("pre").count(sendable(HOSTILE)) == 2
    assert browser.texts("h1") == [name]
    assert len(browser.texts("script, img")) == 2
    assert [sent["request"]["url"] for sent in browser.seen("Network.requestWillBeSent")] == [page.as_uri()]
    assert not browser.problems

    parse = "(() => { try { document.body.innerHTML = '<b>'; } catch (error) { return error.name; } })()"
    assert browser.value(parse) == "TypeError"
    browser.open(page)  # The refusal was logged, and is no problem.


def test_keyboard_and_pointer(browser, busy):
    browser.open(busy)
    chart = browser.box("#chart")
    browser.click(chart["left"] + 76, chart["top"] + 200)
    assert browser.value(STEP) == 1
    browser.press("ArrowRight", "ArrowRight", "ArrowLeft")
    assert browser.value(STEP) == 2
    browser.press("End", "p")
    assert browser.value(STEP) == HANDOFF_ASKED_AT
    browser.press("Home", *["Tab"] * 7, "Enter")
    assert "write_file" in browser.texts("details[open] pre")[0]


def test_dark_and_right_to_left(browser, busy):
    browser.open(busy, scheme="dark", width=360)
    assert max(numbers_in(browser.value("getComputedStyle(document.body).backgroundColor"))) < 50
    first_letter = """(() => {
        const range = new Range();
        range.setStart(document.querySelector('pre').firstChild, 0);
        range.setEnd(range.startContainer, 1);
        return range.getBoundingClientRect().left;
    })()"""
    assert browser.value(first_letter) > 300


def test_a_long_conversation_draws_only_what_shows(browser, page_of):
    browser.open(page_of([make(f"Turn {n}") for n in range(1_000) for make in (user, assistant)]))
    assert len(browser.texts("details")) == 200
    assert browser.value("document.querySelectorAll('*').length") < 2_000
    browser.click_on(".more")
    assert len(browser.texts("details")) == 400
    browser.press(*"+++++")
    assert "990" in browser.texts("svg text")


def test_no_reply_yet(browser, page_of):
    browser.open(page_of([user("Hello?")]))
    browser.press("ArrowLeft", "+", "n")
    assert browser.texts("#about") == ["No model has replied yet."]
