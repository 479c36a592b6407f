"""Converts the timing arguments of the schedule tools to a schedule's columns."""

import math
from contextlib import suppress
from datetime import datetime
from itertools import islice, pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

from agents.core.cron import (
    convert_local_time,
    describe_cron,
    format_local_time,
    iterate_run_times,
    normalize_cron,
    normalize_timezone,
)
from agents.core.errors import LimitExceededError, UserFacingError
from agents.core.trigger_entities import Schedule

MIN_INTERVAL_MINUTES = 5
MAX_LEAD_DAYS = 5 * 366
_LATE_AFTER_SECONDS = 60
_CHECKED_RUN_COUNT = 300  # over a day's worth at the minimum interval


class TimingArguments(NamedTuple):
    in_minutes: float = 0
    at: str = ""
    cron: str = ""
    timezone: str = ""


class Timing(NamedTuple):
    cron: str
    timezone: str
    next_run_at: float


def parse_timing(arguments: TimingArguments, default_timezone: str, now: float) -> Timing:
    """Raise `UserFacingError` for invalid `arguments`."""
    timezone = normalize_timezone(arguments.timezone or default_timezone)
    if sum(map(bool, (arguments.in_minutes, arguments.at, arguments.cron))) != 1:
        raise UserFacingError("Give exactly one of in_minutes, at and cron.")
    if arguments.cron:
        cron = normalize_cron(arguments.cron)
        _check_frequency(cron, now)
        return Timing(cron, timezone, next(iterate_run_times(cron, timezone, now)))
    due_at = _parse_time(arguments.at, timezone) if arguments.at else now + 60 * arguments.in_minutes
    if not due_at > now:
        raise UserFacingError(
            f"That time has passed. It is {format_local_time(now, timezone)} in {timezone}."
        )
    if due_at > now + MAX_LEAD_DAYS * 86_400:
        raise LimitExceededError("A schedule can be at most five years ahead.")
    return Timing("", timezone, math.ceil(due_at))


def describe_timing(schedule: Schedule) -> str:
    if schedule.cron:
        return describe_cron(schedule.cron, schedule.timezone)
    due_at = schedule.next_run_at or schedule.last_run_at or schedule.created_at
    return f"Once, on {format_local_time(due_at, schedule.timezone)} ({schedule.timezone})"


def format_next_runs(schedule: Schedule, count: int) -> str:
    """Return an empty string unless `schedule` is recurring and active."""
    if schedule.is_paused or not schedule.cron or schedule.next_run_at is None:
        return ""
    run_times = islice(iterate_run_times(schedule.cron, schedule.timezone, schedule.next_run_at - 1), count)
    return "; ".join(format_local_time(run_time, schedule.timezone) for run_time in run_times)


def format_late_note(due_at: float, now: float, timezone: str) -> str:
    """Return an empty string unless `now` is noticeably after `due_at`."""
    if now - due_at <= _LATE_AFTER_SECONDS:
        return ""
    return f"This is late. It was due on {format_local_time(due_at, timezone)} ({timezone})."


def _parse_time(text: str, timezone: str) -> float:
    with suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(text.strip().upper())
        return time.timestamp() if time.tzinfo else convert_local_time(time, ZoneInfo(timezone))
    raise UserFacingError("at must be a local date and time, such as 2030-01-31T09:00.")


def _check_frequency(cron: str, now: float) -> None:
    run_times = islice(iterate_run_times(cron, "UTC", now), _CHECKED_RUN_COUNT)
    if any(later - earlier < MIN_INTERVAL_MINUTES * 60 for earlier, later in pairwise(run_times)):
        raise LimitExceededError(f"A schedule's runs must be at least {MIN_INTERVAL_MINUTES} minutes apart.")
