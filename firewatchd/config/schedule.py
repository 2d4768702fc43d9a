"""Schedule windows, such as `mon-fri 22:00-06:00 except holidays`, on the local wall clock."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MINUTES_PER_DAY = 24 * 60
_LEAP_YEAR = 2000
_HOURS = re.compile(r"(?<![\d:-])(\d\d?):([0-5]\d) ?- ?(\d\d?):([0-5]\d)$")
_DATE = r"\d{4}-\d\d-\d\d|[a-z]{3,9} \d\d?(?![\d-])|\d\d? [a-z]{3,9}"
_DAY_TERM = re.compile(
    rf"(?:(?P<first_date>{_DATE})(?: ?(?:\.\.|to|-) ?(?P<last_date>{_DATE}))?"
    r"|(?P<first_day>[a-z]+)(?: ?- ?(?P<last_day>[a-z]+))?)(?:[ ,]+|$)"
)
_SYNTAX_HELP = (
    'write days, hours or both, such as "mon-fri 22:00-06:00", "sat,sun", "2027-12-24 08:00-12:00" '
    'or "mon-fri except holidays"'
)


@dataclass(frozen=True, slots=True)
class DateRange:
    """Both ends are included. A yearly range ignores the years, and may pass 31 December."""

    first: date
    last: date
    is_yearly: bool

    def contains(self, day: date) -> bool:
        if self.is_yearly:
            day = day.replace(year=_LEAP_YEAR)
        if self.last < self.first:
            return day >= self.first or day <= self.last
        return self.first <= day <= self.last


@dataclass(frozen=True, slots=True)
class DaySet:
    """The union of weekdays (0 is Monday), date ranges and the node's holidays."""

    weekdays: frozenset[int] = frozenset()
    date_ranges: tuple[DateRange, ...] = ()
    includes_holidays: bool = False

    def contains(self, day: date, holidays: DaySet | None = None) -> bool:
        return (
            day.weekday() in self.weekdays
            or any(date_range.contains(day) for date_range in self.date_ranges)
            or (self.includes_holidays and holidays is not None and holidays.contains(day))
        )


_EVERY_DAY = DaySet(frozenset(range(7)))


@dataclass(frozen=True, slots=True)
class ScheduleTime:
    """The time at which schedules are evaluated."""

    local_time: datetime
    holidays: DaySet | None = None


@dataclass(frozen=True, slots=True)
class ScheduleWindow:
    """Hours on some days. Hours that pass midnight belong to the day on which they start."""

    days: DaySet
    excluded_days: DaySet = DaySet()
    start_minute: int = 0
    duration_minutes: int = _MINUTES_PER_DAY

    @property
    def uses_holidays(self) -> bool:
        return self.days.includes_holidays or self.excluded_days.includes_holidays

    def contains(self, time: ScheduleTime) -> bool:
        minute = time.local_time.hour * 60 + time.local_time.minute
        day_offset, elapsed_minutes = divmod(minute - self.start_minute, _MINUTES_PER_DAY)
        start_day = time.local_time.date() + timedelta(days=day_offset)
        return (
            elapsed_minutes < self.duration_minutes
            and self.days.contains(start_day, time.holidays)
            and not self.excluded_days.contains(start_day, time.holidays)
        )


def is_schedule_active(schedule: Iterable[str], time: ScheduleTime | None) -> bool:
    """Whether any window of `schedule` contains `time`. An empty schedule is always active.

    With `time` None, the time is unknown, and only a schedule of `always` is active.
    """
    windows = [parse_window(text) for text in schedule]
    if not windows or ScheduleWindow(_EVERY_DAY) in windows:
        return True
    return time is not None and any(window.contains(time) for window in windows)


@lru_cache(maxsize=4096)
def parse_window(text: str) -> ScheduleWindow:
    """Parses `[DAYS] [HH:MM-HH:MM] [except DAYS]`, `always` or `never`. Raises ValueError."""
    text = _normalize_text(text)
    if text in ("always", "never"):
        return ScheduleWindow(_EVERY_DAY if text == "always" else DaySet())
    included_text, has_exception, excluded_text = map(str.strip, text.partition("except"))
    hours = _HOURS.search(included_text) or _HOURS.search(excluded_text)
    if hours:
        included_text = included_text.removesuffix(hours[0])
        excluded_text = excluded_text.removesuffix(hours[0])
    if not text or (has_exception and not excluded_text):
        raise ValueError(_SYNTAX_HELP)
    days = parse_days(included_text) if included_text else _EVERY_DAY
    excluded_days = parse_days(excluded_text)
    if not hours:
        return ScheduleWindow(days, excluded_days)
    start, end = (int(hours[group]) * 60 + int(hours[group + 1]) for group in (1, 3))
    if start >= _MINUTES_PER_DAY or end > _MINUTES_PER_DAY or start == end:
        raise ValueError("hours run from 00:00 to 24:00, and must not end when they start")
    duration_minutes = (end - start) % _MINUTES_PER_DAY or _MINUTES_PER_DAY
    return ScheduleWindow(days, excluded_days, start, duration_minutes)


@lru_cache(maxsize=4096)
def parse_days(text: str) -> DaySet:
    """Parses weekdays, dates (`2027-12-24`, `dec 25`), ranges of either, and `holidays`."""
    text = _normalize_text(text).strip(", ")
    weekdays: set[int] = set()
    date_ranges: list[DateRange] = []
    includes_holidays = False
    position = 0
    while position < len(text):
        if not (term := _DAY_TERM.match(text, position)):
            raise ValueError(_SYNTAX_HELP)
        position = term.end()
        if first_date := term["first_date"]:
            date_ranges.append(_parse_date_range(first_date, term["last_date"] or first_date))
        elif term["first_day"] in ("holiday", "holidays") and not term["last_day"]:
            includes_holidays = True
        else:
            first = _get_name_index(term["first_day"], _WEEKDAYS)
            last = _get_name_index(term["last_day"] or term["first_day"], _WEEKDAYS)
            weekdays |= {(first + offset) % 7 for offset in range((last - first) % 7 + 1)}
    return DaySet(frozenset(weekdays), tuple(date_ranges), includes_holidays)


def _normalize_text(text: str) -> str:
    return " ".join(text.lower().split()).replace("\N{EN DASH}", "-")


def _get_name_index(word: str, names: tuple[str, ...]) -> int:
    for index, name in enumerate(names):
        if len(word) >= 3 and name.startswith(word):
            return index
    raise ValueError(_SYNTAX_HELP)


def _parse_date_range(first_text: str, last_text: str) -> DateRange:
    is_yearly = " " in first_text
    first, last = _parse_date(first_text), _parse_date(last_text)
    if is_yearly != (" " in last_text) or (last < first and not is_yearly):
        raise ValueError("a date range runs forward, with a year at both ends or at neither")
    return DateRange(first, last, is_yearly)


def _parse_date(text: str) -> date:
    if " " in text:
        day, month_name = sorted(text.split())
        iso_text = f"{_LEAP_YEAR}-{_get_name_index(month_name, _MONTHS) + 1:02}-{day:0>2}"
    else:
        iso_text = text
    try:
        return date.fromisoformat(iso_text)
    except ValueError:
        raise ValueError(f'"{text}" is not a date. Write YYYY-MM-DD, or "dec 25"') from None
