"""How the codec takes apart and rebuilds dates and times."""

from datetime import datetime, time, timedelta, timezone
from typing import Any


def split_moment(moment: datetime | time) -> list[Any]:
    """ISO 8601 text and, for a named time zone, its name and which of two equal times it is."""
    zone = moment.tzinfo
    if zone is None or type(zone) is timezone:
        return [moment.isoformat(), None, moment.fold]
    if type(zone).__module__ != "zoneinfo" or not (key := getattr(zone, "key", None)):
        raise TypeError(f"cannot encode the time zone {zone!r}: use zoneinfo.ZoneInfo")
    return [moment.isoformat(), key, moment.fold]


def join_moment(kind: type[datetime | time], parts: list[Any]) -> datetime | time:
    text, key, fold = parts
    moment = kind.fromisoformat(text).replace(fold=fold)
    if key is None:
        return moment
    from zoneinfo import ZoneInfo

    return moment.replace(tzinfo=ZoneInfo(key))


def split_span(span: timedelta) -> list[int]:
    return [span.days, span.seconds, span.microseconds]
