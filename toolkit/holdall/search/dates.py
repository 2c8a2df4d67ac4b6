"""Dates in queries, and as the terms by which a message of that day is found."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from holdall.terms import normalise

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    spelling: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for spelling in (name[:3], name[:4], name)
}
_MONTH = rf"(?P<month>{'|'.join(_MONTH_NUMBERS)})\b\.?"
_DAY = r"(?P<day>[0-3]?\d)(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_FORMS = [
    re.compile(form, re.IGNORECASE | re.ASCII)
    for form in (
        rf"\b{_YEAR}[-/.](?P<month>[01]?\d)(?:[-/.](?P<day>[0-3]?\d))?(?!\d)",  # 2025-03-31
        rf"\b(?P<day>[0-3]?\d)\.(?P<month>[01]?\d)\.{_YEAR}\b",  # 31.3.2025
        rf"(?:{_YEAR}[年년] ?)?(?P<month>[01]?\d)[月월] ?(?:(?P<day>[0-3]?\d)[日号일])?",  # 3月31日
        rf"\b{_DAY} (?:of )?{_MONTH}(?:,? {_YEAR})?",  # 31st of March
        rf"\b{_MONTH} {_DAY}(?:,? {_YEAR})?",  # March 31, 2025
        rf"\b{_MONTH},? {_YEAR}",  # March 2025
        rf"\b(?:in|during|of|last) {_MONTH}",  # in March
    )
]


class NamedDate(NamedTuple):
    spelling: str
    terms: list[str]
    """The most exact comes first."""


def date_terms(iso_date: str) -> list[str]:
    year = iso_date[:4]
    month = iso_date[5:7]
    day = iso_date[8:10]
    return [_term(year, month, day), _term(year, month, ""), _term("", month, day), _term("", month, "")]


def named_dates(text: str) -> Iterator[NamedDate]:
    text = normalise(text)
    for form in _FORMS:
        for found in form.finditer(text):
            yield NamedDate(found[0], _terms_of(found.groupdict(default="")))
        text = form.sub(" ", text)


def _terms_of(fields: dict[str, str]) -> list[str]:
    year = fields.get("year", "")
    month_number = _MONTH_NUMBERS.get(fields["month"].lower()) or int(fields["month"])
    month = f"{month_number:02}"
    found = [_term(year, month, "")]
    if fields.get("day"):
        found.insert(0, _term(year, month, fields["day"].zfill(2)))
    return found


def _term(year: str, month: str, day: str) -> str:
    return f"{year}·{month}·{day}"
