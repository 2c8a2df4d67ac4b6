"""Dates as the user sees them. A time zone is an IANA name, or None for this machine's."""

from datetime import date, datetime, tzinfo

from holdall.errors import InvalidInput


def today(timezone: str | None = None) -> date:
    return datetime.now(_zone(timezone)).date()


def local_day(moment: str, timezone: str | None = None) -> date:
    """The user's date at an ISO 8601 time. A time with no offset is taken as the user's own."""
    parsed = datetime.fromisoformat(moment)
    if parsed.tzinfo is None:
        return parsed.date()
    return parsed.astimezone(_zone(timezone)).date()


def _zone(name: str | None) -> tzinfo | None:
    if name is None:
        return None
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise InvalidInput(f"There is no time zone {name!r} on this machine. Give one like 'Europe/Lisbon'.") from None
