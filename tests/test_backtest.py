import datetime as dt

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import ENGINES, draw, refused

import polars_vennabers as va

FIELDS = ["lower", "upper", "probability"]
START = dt.datetime(2026, 2, 20)
HOURS = pl.Series(np.random.default_rng(0).integers(0, 24 * 50, 4000))
ROWS = draw(4000).with_columns(time=pl.lit(START) + pl.duration(hours=HOURS))


def replayed(rows, every, window=None, delay="0d", by=None, **options):
    """The definition: one fit and one prediction for each period."""
    rows = rows.with_row_index().with_columns(start=pl.col("time").dt.truncate(every))
    parts = []
    for _, period in rows.group_by("start"):
        end = period["start"][:1].dt.offset_by(f"-{delay}")
        history = rows.filter(pl.col("time") < end)
        if window:
            history = history.filter(pl.col("time") >= end.dt.offset_by(f"-{window}"))
        pooled = history.select(va.fit("score", "label", **options))
        if pooled.item() is None:
            parts.append(period.with_columns(**dict.fromkeys(FIELDS, pl.lit(None, pl.Float64))))
            continue
        result = va.predict("score", pooled)
        if by:
            own = history.group_by(by).agg(va.fit("score", "label", pooled=pooled, **options))
            result = va.predict("score", own, by=by, fallback=pooled)
        parts.append(period.with_columns(p=result).unnest("p"))
    return pl.concat(parts).sort("index").drop("index", "start")


def check(rows, engine="in-memory", **options):
    query = va.backtest(rows, "score", "label", time="time", **options)
    found = query.collect(engine=engine)
    assert found.schema == query.collect_schema()
    assert found["probability"].count() > 500
    assert_frame_equal(found, replayed(rows, **options), check_exact=True)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "options",
    [
        {"every": "1w"},
        {"every": "3d", "window": "10d", "delay": "36h"},
        {"every": "1mo", "window": "1mo", "min_samples": 1000},
        {"every": "1w", "by": "key", "weight": pl.col("outcome").abs(), "count": "key"},
    ],
)
def test_equals_a_fit_for_each_period(engine, options):
    check(ROWS, engine, **options)


def test_nulls():
    at = pl.int_range(pl.len())
    names = ["score", "label", "time", "key"]
    rows = ROWS.with_columns(pl.when(at % 11 != gap).then(name) for gap, name in enumerate(names))
    check(rows, every="1w", by="key")


@pytest.mark.parametrize("zone", ["Europe/London", "America/Havana"])
@pytest.mark.parametrize("unit", ["ms", "ns"])
def test_time_zones(zone, unit):
    time = pl.col("time").dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    check(ROWS.with_columns(time.dt.cast_time_unit(unit)), every="1w", window="2w", delay="2d")


def test_a_history_may_start_at_a_time_that_the_clocks_skip():
    # Havana goes from midnight to one o'clock on 8 March.
    time = pl.col("time").dt.replace_time_zone("UTC").dt.convert_time_zone("America/Havana")
    options = {"time": time, "every": "1d", "window": "3d", "delay": "1d"}
    found = va.backtest(ROWS, "score", "label", **options).collect()
    assert not found.filter(pl.col("time").dt.month() > 2)["probability"].has_nulls()


def test_later_labels_change_nothing():
    cut = dt.datetime(2026, 3, 16)
    late = pl.col("time") >= cut - dt.timedelta(days=2)
    changed = ROWS.with_columns(label=pl.when(late).then(pl.col("score") > 0.5).otherwise("label"))
    options = {"time": "time", "every": "1w", "delay": "2d", "by": "key"}
    before, after = (
        va.backtest(rows, "score", "label", **options).collect() for rows in (ROWS, changed)
    )
    differs = before.filter(before["probability"] != after["probability"])
    assert differs["time"].min() == cut + dt.timedelta(weeks=1)


@pytest.mark.parametrize("engine", ENGINES)
def test_later_steps_do_not_shorten_the_history(engine):
    query = va.backtest(ROWS.lazy(), "score", "label", time="time", every="1w")
    whole = query.collect()
    for step in (
        lambda rows: rows.filter(key=1),
        lambda rows: rows.head(9),
        lambda rows: rows[-9:],
    ):
        assert_frame_equal(step(query).collect(engine=engine), step(whole))


def test_a_date_is_its_midnight():
    days = ROWS.with_columns(pl.col("time").dt.truncate("1d"))
    options = {"every": "1d", "window": "5d", "delay": "12h"}
    found = va.backtest(days, "score", "label", time=pl.col("time").dt.date(), **options)
    assert_frame_equal(found.collect(), replayed(days, **options))


def test_no_rows():
    found = va.backtest(ROWS.clear(), "score", "label", time="time", every="1w").collect()
    assert found.shape == (0, ROWS.width + 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "key"}, "Date or Datetime"),
        ({"every": "weekly"}, '"90d"'),
        ({"window": "0d"}, "longer than zero"),
        ({"delay": "-1d"}, "without a sign"),
        ({"score": pl.col("score").cast(pl.String)}, '"score"'),
        ({"min_samples": 0}, "at least 1"),
        ({"frame": ROWS.with_columns(lower=0)}, "rename them"),
        ({"score": -pl.col("score")}, "for the period from 2026-02-23.*negate"),
    ],
)
def test_mistakes_are_named(options, message):
    given = {"frame": ROWS, "score": "score", "label": "label", "time": "time", "every": "1w"}
    with refused(message):
        va.backtest(**given | options).collect()
