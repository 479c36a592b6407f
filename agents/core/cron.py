"""Cron expressions in a time zone. All instants are Unix timestamps."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from agents.core.errors import UserFacingError
from agents.core.suggestions import find_closest_name

_MAX_CRON_LENGTH = 200
_CRON_BY_ALIAS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def normalize_cron(text: str) -> str:
    """Return `text` as five fields that cronsim accepts, or raise `UserFacingError`."""
    text = re.sub(r" ?, ?", ",", " ".join(text.split()).strip("`'\""))
    fields = _CRON_BY_ALIAS.get(text.lower(), text).upper().replace("?", "*").split()
    if len(fields) != 5 or len(text) > _MAX_CRON_LENGTH:
        raise UserFacingError("cron must have five fields: minute, hour, day of month, month and weekday.")
    # cronsim refuses a range that ends with Sunday as 0.
    fields[4] = re.sub(r"(?<!SUN)(?<!0)-(SUN|0)\b", "-7", fields[4])
    cron = " ".join(fields)
    try:
        next(CronSim(cron, datetime.now(UTC)))
    except CronSimError as error:
        raise UserFacingError(f"cron {text!r} is invalid: {str(error).lower()}.") from None
    except StopIteration:
        raise UserFacingError(f"cron {text!r} matches no date.") from None
    return cron


def normalize_timezone(text: str) -> str:
    """Return the IANA name in its exact spelling, or raise `UserFacingError`."""
    names, key = _index_timezone_names(), "_".join(text[:100].lower().split())
    if key in names:
        return names[key]
    same_city_names = [name for name in names.values() if name.lower().endswith(f"/{key}")]
    closest = min(same_city_names) if same_city_names else find_closest_name(key, names.values())
    hint = f"Did you mean {closest!r}?" if closest else "Use an IANA name, such as 'Europe/Berlin'."
    raise UserFacingError(f"there is no timezone {text[:100]!r}. {hint}")


def iterate_run_times(cron: str, timezone: str, after: float) -> Iterator[float]:
    """Yield the instants later than `after`, in ascending order.

    A time that a clock change skips runs at the next valid minute, and a repeated time runs once. An
    expression for every hour follows elapsed time instead, so that a clock change leaves no gap in it.
    """
    zone = ZoneInfo(timezone)
    start = datetime.fromtimestamp(after, zone)
    if is_hourly := len(CronSim(cron, start).hours) == 24:
        minute_field, _, *date_fields = cron.split()
        cron = " ".join([minute_field, "*", *date_fields])  # cronsim treats `0-23` as fixed times
    for match in CronSim(cron, start if is_hourly else start.replace(tzinfo=None)):
        instant = match.timestamp() if is_hourly else convert_local_time(match, zone)
        if instant > after:
            after = instant
            yield instant


def convert_local_time(local_time: datetime, zone: ZoneInfo) -> float:
    """Return the first occurrence of the naive `local_time`, or the next valid minute if it is skipped."""
    while True:
        instant = local_time.replace(tzinfo=zone, fold=0).timestamp()
        if datetime.fromtimestamp(instant, zone).replace(tzinfo=None) == local_time:
            return instant
        local_time = local_time.replace(second=0, microsecond=0) + timedelta(minutes=1)


def describe_cron(cron: str, timezone: str) -> str:
    return f"{CronSim(cron, datetime.now(UTC)).explain()} ({timezone})"


def format_local_time(instant: float, timezone: str) -> str:
    time = datetime.fromtimestamp(instant, ZoneInfo(timezone))
    return f"{time:%a} {time.day} {time:%b %Y, %H:%M}"


@cache
def _index_timezone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}
