"""Times and durations, for backtests and charts."""

import re
from collections import Counter
from dataclasses import dataclass
from datetime import timedelta

import polars as pl

from polars_vennabers._core import _inputs
from polars_vennabers._typing import Column

_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}
_DAYS = {"d": 1, "w": 7}
_MONTHS = {"mo": 1, "q": 3, "y": 12}
_PART = re.compile(r"([0-9]+)(ns|us|ms|mo|s|m|h|d|w|q|y)")
_LONGEST_PERIOD_IN_YEARS = 100
# Longer than any data, and short enough for Polars' calendar.
_FURTHEST_IN_YEARS = 20_000


def _at_clock(clock: pl.Expr, near: pl.Expr, zone: str | None) -> pl.Expr:
    """Find when the clocks of a zone show a time.

    If they show it twice, prefer the offset of `near`. If they skip it, count on as if they had
    not. Polars' own arithmetic fails there in zones whose standard time is summer's, as in Dublin.
    """
    if zone is None:
        return clock

    def in_zone(clock: pl.Expr) -> pl.Expr:
        return clock.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")

    same_offset = near - (near.dt.replace_time_zone(None) - clock)
    is_shown = same_offset.dt.replace_time_zone(None) == clock
    counted_on = in_zone(clock.dt.offset_by("-48h")).dt.offset_by("48h")
    return pl.coalesce(pl.when(is_shown).then(same_offset), in_zone(clock), counted_on)


def truncated(times: pl.Expr, every: str, zone: str | None) -> pl.Expr:
    """Give the start of each time's period. If the clocks skip it, that may be after the time."""
    return _at_clock(times.dt.replace_time_zone(None).dt.truncate(every), times, zone)


def _spelt(duration: object) -> object:
    """Write a timedelta in Polars' notation, with whole days as days of the calendar."""
    if not isinstance(duration, timedelta):
        return duration
    days, rest = divmod(duration, timedelta(days=1))
    return f"{duration // timedelta(microseconds=1)}us" if rest else f"{days}d"


@dataclass(frozen=True)
class Duration:
    """A duration in Polars' notation, as the three parts that it adds up."""

    months: int
    days: int
    nanoseconds: int

    def before(self, times: pl.Series, earliest: int) -> pl.Series:
        """Move times back, but not past the physical time `earliest`, since Polars would wrap."""
        months = min(self.months, 12 * _FURTHEST_IN_YEARS)
        days = min(self.days, 365 * _FURTHEST_IN_YEARS)
        assert isinstance(times.dtype, pl.Datetime)
        coarse = pl.lit(times).dt.cast_time_unit("ms")
        clock = coarse.dt.replace_time_zone(None).dt.offset_by(f"-{months}mo{days}d")
        earlier = _at_clock(clock, coarse, times.dtype.time_zone)
        moved = pl.select(earlier.to_physical() - coarse.to_physical()).to_series()
        unit = _NANOSECONDS[times.dtype.time_unit]
        found = (
            max(time + step * (_NANOSECONDS["ms"] // unit) - self.nanoseconds // unit, earliest)
            for time, step in zip(times.to_physical(), moved, strict=True)
        )
        return pl.Series(times.name, found, pl.Int64).cast(times.dtype)


@dataclass(frozen=True)
class Times:
    """Each row's time as a Datetime, since a Date would lose the hours of a duration."""

    expr: pl.Expr
    are_dates: bool
    zone: str | None

    @classmethod
    def of(cls, argument: str, frame: pl.LazyFrame, column: Column) -> "Times":
        given = _inputs.column(argument, column)
        dtype = frame.select(given).collect_schema().dtypes()[0]
        if isinstance(dtype, pl.Datetime):
            return cls(given, False, dtype.time_zone)
        if dtype != pl.Date:
            raise TypeError(
                f"`{argument}` has dtype {dtype}; "
                "give a Date or Datetime, as `str.to_datetime` makes of text"
            )
        return cls(given.cast(pl.Datetime("ms")), True, None)

    def duration(self, option: str, value: object, allow_zero: bool = False) -> Duration:
        fix = 'give a duration such as "12h", "90d" or "1mo", or a timedelta'
        if not isinstance(value := _spelt(value), str):
            raise TypeError(f"`{option}` is {value!r}; {fix}")
        if not value or _PART.sub("", value):
            raise ValueError(f"`{option}` is {value!r}; {fix}, without a sign")
        parts: Counter[str] = Counter()
        for count, unit in _PART.findall(value):
            parts[unit] += int(count)
        if not (allow_zero or parts.total()):
            raise ValueError(f"`{option}` is {value!r}; {fix}, longer than zero")
        if self.are_dates and parts["m"]:
            months = re.sub("m(?![os])", "mo", value)
            raise ValueError(
                f'`{option}` is "{value}", in minutes, but the times are dates; '
                f'for months, write "{months}"'
            )
        return Duration(
            *(
                sum(parts[unit] * size for unit, size in sizes.items())
                for sizes in (_MONTHS, _DAYS, _NANOSECONDS)
            )
        )

    def period(self, every: str | timedelta) -> str:
        """Check the length of a period, and give it in Polars' notation."""
        length = self.duration("every", every)
        days = length.days + length.nanoseconds // (24 * _NANOSECONDS["h"])
        if length.months // 12 + days // 365 > _LONGEST_PERIOD_IN_YEARS:
            raise ValueError(f"`every` is {every!r}; give at most {_LONGEST_PERIOD_IN_YEARS} years")
        spelt = str(_spelt(every))
        try:
            pl.Series([0, 0]).cast(pl.Datetime("ms", self.zone)).dt.truncate(spelt)
        except pl.exceptions.PolarsError:
            raise ValueError(
                f"`every` is {every!r}, whose units Polars cannot mix; give it in one unit, as "
                '"10d" or "36h"'
            ) from None
        return spelt
