import os

import pytest

from holdall import Workspace
from holdall.inspection import trace, write_page
from holdall.messages import ToolCall, assistant, result, sendable, user
from tests.support.browser import Browser
from tests.support.inspected import HOSTILE, busy_run

STEP = "document.getElementById('step').valueAsNumber"
OPEN_ALL = "document.querySelectorAll('details').forEach((node) => (node.open = true))"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not (binary := os.environ.get("HOLDALL_TEST_CHROMIUM")):
        pytest.skip("Set HOLDALL_TEST_CHROMIUM to Chromium's binary.")
    browser = Browser(binary, tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    ws = Workspace(folder := tmp_path_factory.mktemp("busy"))
    busy_run(ws)
    write_page(folder / "page.html", timeline := trace(ws, "busy"))
    return folder / "page.html", timeline


def page_of(ws, folder, messages, name="s"):
    ws.session(name).extend(messages)
    write_page(folder / "page.html", trace(ws, name))
    return folder / "page.html"


def test_each_message_is_stored_once(ws, tmp_path):
    page = page_of(ws, tmp_path, [assistant(f"Reply <{n}>.") for n in range(300)]).read_text(encoding="utf-8")
    assert page.count("Reply \\u003c7>.") == 1 and page.count("</script>") == 2


def test_a_step_shows_its_contents(browser, busy):
    page, timeline = busy
    for step in (timeline.steps[n] for n in (1, 14, 21)):
        browser.open(page, f"#0/{step.number}")
        browser.value(OPEN_ALL)
        states = [badge.split()[0] for badge in browser.texts(".state")]
        assert sorted(states) == sorted(form.state for _, form in timeline.contents(step))
        assert {form.text for _, form in timeline.contents(step) if form.text} <= set(browser.texts("pre"))
        assert not browser.problems
    assert {"offload", "clear", "handoff", "restore", "search", "subagent", "cache", "cost"} < {
        *browser.texts("svg text")
    }
    assert "NaN" not in browser.value("document.querySelector('main').innerHTML")


def test_stored_text_stays_text(browser, ws, tmp_path):
    asked, name = ToolCall("a", HOSTILE, HOSTILE), "</title><img src=x onerror=alert(3)>"
    messages = [user(HOSTILE), assistant(asked), result(asked, HOSTILE), assistant(HOSTILE)]
    browser.open(page := page_of(ws, tmp_path, messages, name))
    browser.value(OPEN_ALL)
    assert browser.texts("pre").count(sendable(HOSTILE)) == 2 and browser.texts("h1") == [name]
    assert len(browser.texts("script, img")) == 2 and not browser.problems
    assert [sent["request"]["url"] for sent in browser.seen("Network.requestWillBeSent")] == [page.as_uri()]
    parse = "(() => { try { document.body.innerHTML = '<b>'; } catch (error) { return error.name; } })()"
    assert browser.value(parse) == "TypeError"


def test_keyboard_and_pointer(browser, busy):
    browser.open(busy[0])
    browser.press("Tab", "Tab", "Home", "ArrowRight", "ArrowRight", "ArrowLeft")
    assert browser.value(STEP) == 2
    browser.press("End", "p")
    assert browser.value(STEP) == 21
    browser.press(*["Tab"] * 6, "Enter")
    assert "read_file" in browser.texts("details[open] pre")[0]
    browser.value("scrollTo(0, 0)")
    browser.click(110, 400)
    assert browser.value(STEP) == 1 and not browser.problems


def test_a_subagent_opens(browser, busy):
    browser.open(busy[0])
    browser.value("[...document.querySelectorAll('aside a')].at(-1).click()")
    assert browser.texts("h1") == [busy[1].subagents[0].name] and browser.texts("pre") == ["Five."]


def test_dark_narrow_and_right_to_left(browser, busy):
    colours = []
    for scheme in ("light", "dark"):
        browser.open(busy[0], scheme=scheme, width=360)
        colours.append(browser.value("getComputedStyle(document.body).backgroundColor"))
        assert browser.value("document.documentElement.scrollWidth") == 360
    assert colours[0] != colours[1]
    start = """(() => { const range = new Range(), text = document.querySelector('pre').firstChild;
        range.setStart(text, 0); range.setEnd(text, 1); return range.getBoundingClientRect().left; })()"""
    assert browser.value(start) > 300


def test_a_long_conversation_draws_only_what_shows(browser, ws, tmp_path):
    browser.open(page_of(ws, tmp_path, [made(f"Turn {n}") for n in range(2_000) for made in (user, assistant)]))
    assert len(browser.texts("details")) == 200 and browser.value("document.querySelectorAll('*').length") < 2_000
    browser.value("document.querySelector('.more').click()")
    assert len(browser.texts("details")) == 400
    browser.press(*"+++++")
    assert "1,990" in browser.texts("svg text") and not browser.problems


def test_no_reply_yet(browser, ws, tmp_path):
    browser.open(page_of(ws, tmp_path, [user("Hello?")]))
    browser.press("ArrowLeft", "+", "n")
    assert browser.texts("#about") == ["No model has replied yet."] and not browser.problems
