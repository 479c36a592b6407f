"""Firing times, against a model that steps through every minute."""

import random
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise, takewhile
from zoneinfo import ZoneInfo

import pytest

from agents.core.cron import iterate_run_times, normalize_cron
from agents.core.errors import UserFacingError
from agents.services.schedule_timing import TimingArguments, parse_timing

# With clock changes at night, at midnight, of 30 minutes and of two hours, and with none.
ZONES = [
    "Europe/Berlin",
    "America/New_York",
    "America/Santiago",
    "America/Havana",
    "Africa/Cairo",
    "Australia/Lord_Howe",
    "Pacific/Chatham",
    "Antarctica/Troll",
    "Asia/Kathmandu",
]
DAY_SECONDS = 86_400
NOW = datetime(2027, 3, 1, tzinfo=UTC).timestamp()


def get_local_time(instant, zone):
    return datetime.fromtimestamp(instant, zone).replace(tzinfo=None)


def list_clock_change_days(zone):
    days = range(int(NOW), int(NOW) + 366 * DAY_SECONDS, DAY_SECONDS)
    offsets = {day: datetime.fromtimestamp(day, zone).utcoffset() for day in days}
    return [day for day, next_day in pairwise(days) if offsets[day] != offsets[next_day]] or [days[0]]


def list_expected_times(local_times, minutes, hours, weekdays):
    """A time of day fires once, even if the clock skips or repeats it.

    `hours` is None for every hour. That fires whenever the clock shows a match, so twice in a repeated hour.
    """

    def is_match(time):
        return time.minute in minutes and time.hour in (hours or range(24)) and time.isoweekday() in weekdays

    expected, latest_time = [], min(local_times.values())
    for instant, local_time in local_times.items():
        first_seen_times = []  # including those that the clock skipped
        while latest_time < local_time:
            latest_time += timedelta(minutes=1)
            first_seen_times.append(latest_time)
        if any(map(is_match, first_seen_times if hours else [local_time])):
            expected.append(instant)
    return expected


@pytest.mark.parametrize("timezone", ZONES)
def test_each_due_time_fires_once_across_clock_changes_from_any_start(timezone):
    generator, zone = random.Random(timezone), ZoneInfo(timezone)
    for day in list_clock_change_days(zone):
        start, end = day - DAY_SECONDS // 2, day + 3 * DAY_SECONDS // 2
        local_times = {instant: get_local_time(instant, zone) for instant in range(start, end, 60)}
        for _ in range(12):
            minutes = generator.sample([0, 1, 15, 30, 45, 59], generator.randint(1, 3))
            hours = generator.choice([None, *[generator.sample([23, 0, 1, 2, 3], 3)] * 3])
            weekdays = generator.choice([range(1, 8), generator.sample(range(1, 8), 5)])
            fields = [minutes, hours or generator.choice([["*"], ["0-23"], ["*/1"]]), "*", "*", weekdays]
            cron = normalize_cron(" ".join(",".join(map(str, field)) for field in fields))
            expected = list_expected_times(local_times, minutes, hours, weekdays)
            # A restart or a late firing computes the next run from any instant.
            starts = [start, *expected[:60], *(generator.uniform(start, end) for _ in range(20))]
            starts += [instant + 1800 for instant in expected[:60]]
            for after in starts:
                next_time = next(iterate_run_times(cron, timezone, after))
                remaining = [instant for instant in expected if instant > after]
                assert next_time == remaining[0] if remaining else next_time >= end, (cron, after)
            actual = takewhile(
                lambda instant, end=end: instant < end, iterate_run_times(cron, timezone, start)
            )
            assert list(actual) == [instant for instant in expected if instant > start], cron


@pytest.mark.parametrize(
    ("cron", "day", "expected"),
    [
        ("30 1-3 * * *", "2027-10-31", ["01:30 CEST", "02:30 CEST", "03:30 CET"]),
        ("30 * * * *", "2027-10-31", ["01:30 CEST", "02:30 CEST", "02:30 CET", "03:30 CET"]),
        ("30 0-23 * * *", "2027-10-31", ["01:30 CEST", "02:30 CEST", "02:30 CET", "03:30 CET"]),
        ("30 1-3 * * *", "2027-03-28", ["01:30 CET", "03:00 CEST", "03:30 CEST"]),
        ("30 * * * *", "2027-03-28", ["01:30 CET", "03:30 CEST", "04:30 CEST"]),
    ],
)
def test_a_time_of_day_fires_once_and_an_hourly_schedule_keeps_its_interval(cron, day, expected):
    zone = ZoneInfo("Europe/Berlin")
    start = datetime.fromisoformat(f"{day} 01:00").replace(tzinfo=zone).timestamp()
    run_times = islice(iterate_run_times(cron, zone.key, start), len(expected))
    assert [f"{datetime.fromtimestamp(run_time, zone):%H:%M %Z}" for run_time in run_times] == expected


@pytest.mark.parametrize(
    ("arguments", "expected_utc"),
    [
        (TimingArguments(in_minutes=90), "2027-03-01 01:30"),
        (TimingArguments(at=" 2027-03-02 09:00 "), "2027-03-02 08:00"),
        (TimingArguments(at="2027-03-02t09:00z"), "2027-03-02 09:00"),
        (TimingArguments(at="2027-03-02T09:00", timezone="asia/tokyo"), "2027-03-02 00:00"),
        (TimingArguments(at="2027-03-28T02:30"), "2027-03-28 01:00"),
        (TimingArguments(at="2027-10-31T02:30"), "2027-10-31 00:30"),
        (TimingArguments(cron="@daily"), "2027-03-01 23:00"),
        (TimingArguments(cron="0 9 ? * Sat-Sun"), "2027-03-06 08:00"),
        (TimingArguments(cron="*/5 * * * *"), "2027-03-01 00:05"),
    ],
)
def test_the_first_run_is_in_the_askers_zone_unless_another_is_given(arguments, expected_utc):
    next_run_at = parse_timing(arguments, "Europe/Berlin", NOW).next_run_at
    assert f"{datetime.fromtimestamp(next_run_at, UTC):%F %H:%M}" == expected_utc


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (TimingArguments(), "exactly one"),
        (TimingArguments(in_minutes=5, cron="@daily"), "exactly one"),
        (TimingArguments(in_minutes=-1), "has passed"),
        (TimingArguments(in_minutes=float("nan")), "has passed"),
        (TimingArguments(in_minutes=float("inf")), "five years"),
        (TimingArguments(at="2020-01-01T09:00"), "has passed"),
        (TimingArguments(at="tomorrow"), "local date and time"),
        (TimingArguments(cron="* * * * *"), "5 minutes apart"),
        (TimingArguments(cron="0,58 9,10 * * *"), "5 minutes apart"),
        (TimingArguments(cron="* * * * * *"), "five fields"),
        (TimingArguments(cron="0 0 30 2 *"), "bad day-of-month"),
        (TimingArguments(in_minutes=5, timezone="../../etc/passwd"), "no timezone"),
    ],
)
def test_invalid_timing_is_refused_with_its_cause(arguments, expected):
    with pytest.raises(UserFacingError, match=expected):
        parse_timing(arguments, "UTC", NOW)
