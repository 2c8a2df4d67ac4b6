"""Dates, sources and expiry."""

from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdall import Workspace, clock
from holdall.errors import InvalidInput
from holdall.memory import Stamp
from holdall.messages import assistant, user
from holdall.tools.remember import remember_tool

WEDNESDAY = date(2031, 3, 5)


@pytest.fixture
def set_day(monkeypatch):
    def set_day(day):
        monkeypatch.setattr(clock, "today", lambda timezone: day)

    set_day(WEDNESDAY)
    return set_day


@pytest.fixture
def remember(ws, set_day):
    return remember_tool(ws, "monday").function


def test_a_remembered_fact_has_its_date_and_the_message_that_it_rests_on(ws, remember):
    ws.session("monday").extend([user("Hello."), assistant("Hi."), user("I live in Lisbon.")])
    remember(fact="Lives in Lisbon.")
    assert ws.memory.read() == "## Notes\n\n- Lives in Lisbon. <!-- 2031-03-05, in monday#3 -->\n"
    assert "- Lives in Lisbon. (noted 2031-03-05)\n" in ws.memory.prompt(500).text


def test_add_writes_only_the_text_and_the_records_give_its_date(ws, save):
    save("- By hand.\n")
    ws.memory.add("Added.", session="monday")
    assert ws.memory.read().endswith("\n- Added.\n")
    by_hand, added = ws.memory.facts(dated=True)
    assert by_hand.stamp == Stamp()
    assert added.stamp == Stamp(ws.memory.today(), "monday")


@pytest.mark.parametrize(
    ("phrase", "resolved"),
    [
        ("next Friday", "2031-03-07"),
        ("next Wednesday", "2031-03-12"),
        ("this Wednesday", "2031-03-05"),
        ("last Tuesday", "2031-03-04"),
        ("tomorrow", "2031-03-06"),
        ("the day after tomorrow", "2031-03-07"),
        ("in two weeks", "2031-03-19"),
        ("3 months ago", "2030-12"),
        ("next week", "week of 2031-03-10"),
        ("this weekend", "2031-03-08"),
        ("last year", "2030"),
    ],
)
def test_a_relative_date_is_saved_with_the_real_one(ws, remember, phrase, resolved):
    assert resolved in remember(fact=f"Sister's visit: {phrase}.")
    assert ws.memory.facts()[0].text == f"Sister's visit: {phrase} ({resolved})."


@pytest.mark.parametrize(
    "fact",
    [
        "Always plan tomorrow at night.",
        "Show today's weather first.",
        "Reads USA Today.",
        "Rent is due on the last Friday of the month.",
        "Sister visits next Friday, 2031-03-14.",
    ],
)
def test_a_rule_a_name_or_a_dated_fact_gets_no_date(ws, remember, fact):
    remember(fact=fact)
    assert ws.memory.facts()[0].text == fact


def test_a_fact_leaves_the_prompt_after_its_last_day_and_stays_in_the_file(ws, remember, set_day):
    remember(fact="Likes tea.")
    remember(fact="Is in Porto.", until="2031-03-07")
    set_day(date(2031, 3, 7))
    assert "Is in Porto. (noted 2031-03-05, until 2031-03-07)" in ws.memory.prompt(500).text
    set_day(date(2031, 3, 8))
    assert "Porto" not in ws.memory.prompt(500).text + ws.memory.recall("Porto?", 500, [])
    assert "Likes tea." in ws.memory.prompt(500).text
    assert "Porto" in ws.memory.read()
    remember(fact="Is in Porto.")
    assert ws.memory.prompt(500).text.count("Porto") == 1


@pytest.mark.parametrize("until", ["Friday", "2031-03-04"])
def test_a_bad_last_day_is_refused_with_todays_date(ws, remember, until):
    with pytest.raises(InvalidInput, match="Today is 2031-03-05"):
        remember(fact="Is in Porto.", until=until)


def test_expiry_as_people_write_it(ws, save, set_day):
    save(
        "- Stays.\r\n- Old and\r\n  wrapped. <!--Until 2031-01-01-->\r\n  - Old detail.\r\n"
        "- Stays too.\r\n  - Old child. <!-- expires: 2031-01-01 -->\r\n"
        "- Old, learnt. <!-- 2030-01-01, in a#1 --> <!-- until 2031-01-01 -->\r\n"
        "- Stays, unclear. <!-- until 01/02/2031 -->\r\n"
        "## Old trip <!-- until 2031-01-01 -->\r\n### Old hotel\r\n- Old room.\r\n## Stays\r\n"
    )
    text, [warning] = ws.memory.prompt(500)
    assert "Old" not in text
    assert text.count("Stays") == 4
    assert "01/02/2031" in warning


@given(st.text(min_size=1, max_size=12).filter(lambda name: name == " ".join(name.split())))
def test_any_name_survives_in_a_stamp(name):
    memory = Workspace("memory://").memory
    stamp = Stamp(WEDNESDAY, name, 7, name + "-->")
    memory.add("A fact.", stamp=stamp)
    assert [(fact.text, fact.stamp) for fact in memory.facts()] == [("A fact.", stamp)]


def test_the_date_is_that_of_the_workspaces_time_zone():
    assert str(clock.local_day("2031-03-05T23:30:00Z", "Asia/Tokyo")) == "2031-03-06"
    east = Workspace("memory://", timezone="Pacific/Kiritimati").memory.today()
    assert east > Workspace("memory://", timezone="Etc/GMT+12").memory.today()
