"""Giving "next Friday" its real date, before the day on which it was said is forgotten."""

import re
from datetime import date, timedelta

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NUMBERS = {"a": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "ten": 10}
_DAYS_AWAY = {
    "the day before yesterday": -2,
    "yesterday": -1,
    "last night": -1,
    "today": 0,
    "tonight": 0,
    "tomorrow": 1,
    "the day after tomorrow": 2,
}
_COUNT = rf"(?:\d{{1,3}}|{'|'.join(_NUMBERS)}) (?:day|week|month|year)s?"
_RELATIVE = re.compile(
    rf"\b(?:{'|'.join(_DAYS_AWAY)}"
    rf"|(?<!the )(?<!the very )(?:next|last|this coming|this) (?:{'|'.join(_WEEKDAYS)}|weekend|week|month|year)"
    rf"|in {_COUNT}|{_COUNT} ago)\b(?!['’]s| \(\d{{4}}| \(week of)",
    re.IGNORECASE,
)
_HAS_DATE = re.compile(r"\d{4}-\d\d")
_RULE = re.compile(
    r"\b(?:every|each|always|never|whenever|when|if|usually|daily|weekly|monthly|means?|within|expires?)\b|[\"“`]",
    re.IGNORECASE,
)
"""In a rule or a quotation, "tomorrow" means no one day."""


def with_real_dates(fact: str, today: date) -> str:
    """`fact` with the date in brackets after each English phrase that counts from today."""
    if _HAS_DATE.search(fact) or _RULE.search(fact):
        return fact

    def dated(found: re.Match[str]) -> str:
        is_name = found.start() > 0 and found[0][0].isupper()  # as in "reads USA Today"
        return found[0] if is_name else f"{found[0]} ({_resolve(found[0].lower(), today)})"

    return _RELATIVE.sub(dated, fact)


def _resolve(phrase: str, today: date) -> str:
    if phrase in _DAYS_AWAY:
        return str(today + timedelta(days=_DAYS_AWAY[phrase]))
    words = phrase.split()
    if words[0] == "in":
        return _away(today, _number(words[1]), words[2].removesuffix("s"))
    if words[-1] == "ago":
        return _away(today, -_number(words[0]), words[1].removesuffix("s"))

    direction = {"last": -1, "this": 0, "next": 1}[words[0]]
    unit = words[-1]
    monday = today - timedelta(days=today.weekday()) + timedelta(weeks=direction)
    if unit == "week":
        return f"week of {monday}"
    if unit == "weekend":
        return str(monday + timedelta(days=_WEEKDAYS.index("saturday")))
    if unit in _WEEKDAYS:
        return str(_nearest(today, _WEEKDAYS.index(unit), direction))
    return _away(today, direction, unit)


def _nearest(today: date, weekday: int, direction: int) -> date:
    """The first such weekday after or before today. With no direction, today counts too."""
    day = today + timedelta(days=direction)
    while day.weekday() != weekday:
        day += timedelta(days=direction or 1)
    return day


def _away(today: date, count: int, unit: str) -> str:
    if unit == "year":
        return str(today.year + count)
    if unit == "month":
        year, month = divmod(today.year * 12 + today.month - 1 + count, 12)
        return f"{year}-{month + 1:02}"
    days = count * 7 if unit == "week" else count
    return str(today + timedelta(days=days))


def _number(word: str) -> int:
    return _NUMBERS.get(word) or int(word)
