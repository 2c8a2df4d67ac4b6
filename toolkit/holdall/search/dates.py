"""Dates in filters, in queries and as index terms."""

import re
from collections.abc import Iterator
from datetime import date

from holdall.errors import InvalidInput
from holdall.terms import normalise

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_NUMBERS = {name[:length]: number for number, name in enumerate(_MONTHS, 1) for length in (3, 4, 9)}
_MONTH = rf"(?P<month>{'|'.join(_NUMBERS)})\b\.?"
_DAY, _YEAR = r"(?P<day>[0-3]?\d)(?:st|nd|rd|th)?\b", r"(?P<year>(?:19|20)\d\d)"
_FORMS = [
    re.compile(form, re.IGNORECASE | re.ASCII)
    for form in (
        rf"\b{_YEAR}[-/.](?P<month>[01]?\d)(?:[-/.](?P<day>[0-3]?\d))?(?!\d)",
        rf"\b(?P<day>[0-3]?\d)\.(?P<month>[01]?\d)\.{_YEAR}\b",
        rf"(?:{_YEAR}[年년] ?)?(?P<month>[01]?\d)[月월] ?(?:(?P<day>[0-3]?\d)[日号일])?",
        rf"\b{_DAY} (?:of )?{_MONTH}(?:,? {_YEAR})?",
        rf"\b{_MONTH} {_DAY}(?:,? {_YEAR})?",
        rf"\b{_MONTH},? {_YEAR}",
        r"\b(?:in|during|of|last) " + _MONTH,
    )
]


def date_terms(day: str) -> list[str]:
    """What a passage from the ISO date `day` is found by."""
    year, month, rest = day[:4], day[5:7], day[8:10]
    return [_term(year, month, rest), _term(year, month, ""), _term("", month, rest), _term("", month, "")]


def named_dates(text: str) -> Iterator[tuple[str, list[str]]]:
    """Each date as `text` spells it, with its terms, the most exact first."""
    text = normalise(text)
    for form in _FORMS:
        for found in form.finditer(text):
            year, month, day = (found.groupdict().get(field) or "" for field in ("year", "month", "day"))
            month = f"{_NUMBERS.get(month.lower()) or int(month):02}"
            yield found[0], list(dict.fromkeys([_term(year, month, day and day.zfill(2)), _term(year, month, "")]))
        text = form.sub(" ", text)


def bound(value: str | date | None) -> str | None:
    """A filter's date, month or year in ISO form."""
    if not value:
        return None
    text = str(value).strip()[:10]
    try:
        if date.fromisoformat(text + {4: "-01-01", 7: "-01"}.get(len(text), "")).isoformat().startswith(text):
            return text
    except ValueError:
        pass
    raise InvalidInput(f"{value!r:.40} is not a date. Write it as 2025-03-31, 2025-03 or 2025.")


def _term(year: str, month: str, day: str) -> str:
    return f"{year}·{month}·{day}"
