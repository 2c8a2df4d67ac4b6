"""Dates as the model is told them."""

from datetime import date

from holdall import clock

# These are in the prompt, which must not change with the machine's language.
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def day_of(moment: str | None, timezone: str | None) -> str | None:
    """The user's date at a stored time, as YYYY-MM-DD. None if that time is missing or was written in another form."""
    try:
        return clock.local_day(moment or "", timezone).isoformat()
    except (ValueError, OverflowError):
        return None


def spoken(day: str) -> str:
    """A date with its weekday, as in `Monday 2026-03-02`."""
    try:
        return f"{_WEEKDAYS[date.fromisoformat(day).weekday()]} {day}"
    except ValueError:
        return day
