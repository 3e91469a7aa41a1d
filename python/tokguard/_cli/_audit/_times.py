"""When a recorded call began."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime
from typing import Any

# HAR's own name comes first, since its `time` is a duration.
_ENTRY_FIELDS = ("startedDateTime", "startTime", "start_time", "timestamp", "time", "at")
_RESPONSE_FIELDS = ("created", "created_at", "createTime")
# The range of Unix times in seconds. A smaller number is a duration, and a larger one is a time in
# thousandths, millionths or billionths of a second.
_EARLIEST, _LATEST = 1e8, 1e11
_ISO = re.compile(
    r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d(?::\d\d)?)([.,]\d+)? ?(?:Z|([+-]\d\d):?(\d\d)?)?"
)


def time_in(entry: Mapping[str, Any]) -> float | None:
    """The Unix time that a log's entry, or the record of its request, gives."""
    return _first(entry, _ENTRY_FIELDS) or _first(entry, _RESPONSE_FIELDS)


def time_of_response(body: object, headers: Mapping[str, str]) -> float | None:
    """The Unix time at which the provider says that it answered."""
    if isinstance(body, dict) and (created := _first(body, _RESPONSE_FIELDS)):
        return created
    try:
        return parsedate_to_datetime(headers["date"]).timestamp()
    except (KeyError, ValueError, OverflowError):
        return None


def _first(record: Mapping[str, Any], fields: tuple[str, ...]) -> float | None:
    times = (_unix_time(record[field]) for field in fields if field in record)
    return next(filter(None, times), None)


def _unix_time(value: object) -> float | None:
    try:
        if isinstance(value, str) and (found := _ISO.fullmatch(value.strip().upper())):
            return _from_iso(*found.groups())
        seconds = float(value) if isinstance(value, (int, float, str)) else 0
    except (ValueError, OverflowError):
        return None
    scaled = (seconds / 1000**power for power in range(4))
    return next((each for each in scaled if _EARLIEST <= each < _LATEST), None)


def _from_iso(day: str, clock: str, fraction: str | None, hours: str, minutes: str) -> float:
    """Python 3.10 reads neither `Z` nor most fractions. A time with no zone is taken for UTC."""
    zone = f"{hours}:{minutes or '00'}" if hours else ""
    moment = datetime.fromisoformat(f"{day}T{clock}{zone}")
    whole = moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
    return whole + float(f"0.{fraction[1:]}" if fraction else 0)
