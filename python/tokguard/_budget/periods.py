"""Calendar periods: days, weeks and months in a time zone."""

from __future__ import annotations

import time
from datetime import date, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple

LENGTHS = ("day", "week", "month")


class Period(NamedTuple):
    """One day, week or month. Times are seconds since 1970."""

    first_day: bytes  # as 2026-01-31
    starts: float
    ends: float


class Calendar:
    """Finds the current period by this machine's clock."""

    def __init__(self, length: str, tz: str | None) -> None:
        if length not in LENGTHS:
            raise ValueError(
                f'per must be seconds, a timedelta, "day", "week" or "month", not {length!r}'
            )
        self.length = length
        self.zone_name = "UTC" if tz is None else tz
        self._zone = _zone(self.zone_name)
        self._period = self._period_at(time.time())

    def current(self) -> Period:
        now, period = time.time(), self._period
        if not period.starts <= now < period.ends:
            period = self._period = self._period_at(now)
        return period

    def seconds_left(self) -> float:
        return max(self.current().ends - time.time(), 0.0)

    def _period_at(self, now: float) -> Period:
        today = datetime.fromtimestamp(now, self._zone).date()
        if self.length == "day":
            first, following = today, today + timedelta(days=1)
        elif self.length == "week":
            first = today - timedelta(days=today.weekday())
            following = first + timedelta(days=7)
        else:
            first = today.replace(day=1)
            following = (first + timedelta(days=31)).replace(day=1)
        return Period(first.isoformat().encode(), self._midnight(first), self._midnight(following))

    def _midnight(self, day: date) -> float:
        # Where daylight time skips midnight, this gives the moment of the change.
        return datetime(day.year, day.month, day.day, tzinfo=self._zone).timestamp()


def _zone(name: str) -> tzinfo:
    if not isinstance(name, str):
        raise TypeError(f'tz must be a name such as "Europe/Paris", not {type(name).__name__}')
    if name == "UTC":  # which needs no zone database
        return timezone.utc
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(
            f'tz must be a zone name such as "Europe/Paris", not {name!r}; '
            "on a system with no zone database, pip install tzdata"
        ) from None
