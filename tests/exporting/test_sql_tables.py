"""Tables as databases really have them. The query must be right, or fail with a message."""

import datetime as dt
import sqlite3

import numpy as np
import polars as pl
import pytest
from databases import TABLE, Database
from support import FIT, SIX, draw, refused, result

import polars_vennabers as va

ROWS = draw(400).with_columns(pl.col("score").round(1))
POOLED = ROWS.select(FIT)


def keyed(keys):
    return ROWS.group_by("key").agg(FIT).sort("key")[: len(keys)].with_columns(key=pl.Series(keys))


def lower_bounds(database, values, calibrators):
    """For the score 0.5 and each of these SQL keys, beside those that `predict` gives in order."""
    rows = " UNION ALL ".join(
        f"SELECT {at} AS id, 0.5 AS score, {value} AS k" for at, value in enumerate(values)
    )
    calibrators = calibrators.rename({"key": "k"})
    query = va.to_sql(calibrators, "given", "score", by="k", dialect=database.dialect)
    _, found = database.run(query.replace("WITH ", f"WITH given AS ({rows}),", 1))
    expected = result(calibrators, va.predict(pl.lit(0.5), "calibrator"))["lower"].to_list()
    return [row[3] for row in sorted(found, key=lambda row: row[0])], expected


@pytest.mark.parametrize("name", ["probability", "lower"])
def test_a_column_of_the_results_name_fails_unless_there_is_a_prefix(database, name):
    database.load(pl.DataFrame({"score": [0.5], name: [0.01]}))
    with pytest.raises(Exception, match=f"(?is)ambiguous.*{name}|{name}.*ambiguous"):
        database.run(va.to_sql(POOLED, TABLE, "score", dialect=database.dialect))
    names, rows = database.run(
        va.to_sql(POOLED, TABLE, "score", dialect=database.dialect, prefix="p ")
    )
    assert names == ["score", name, "p lower", "p upper", "p probability"]
    assert tuple(rows[0]) == pytest.approx((0.5, 0.01, *va.scorer(POOLED)(0.5)), abs=1e-12)


def test_float32_columns_fail_where_they_would_miss(database):
    if database.dialect == "sqlite":
        pytest.skip("SQLite has no narrow floats")
    database.load(
        pl.DataFrame({"score": [0.7], "key": [0.1], "wide": 0.7}).cast(
            {"score": pl.Float32, "key": pl.Float32}
        )
    )
    with pytest.raises(Exception, match="column score is a 32-bit float"):
        database.run(va.to_sql(POOLED, TABLE, "score", dialect=database.dialect))
    with pytest.raises(Exception, match="key key is a 32-bit float"):
        database.run(va.to_sql(keyed([0.1]), TABLE, "wide", by="key", dialect=database.dialect))


@pytest.mark.parametrize("null", [[], [None]])
def test_text_keys_match_exactly_under_any_collation(database, null):
    collation = {"duckdb": "NOCASE", "sqlite": "NOCASE", "spark": "UTF8_LCASE"}
    if database.dialect == "postgres":
        options = "provider = icu, locale = 'und-u-ks-level2', deterministic = false"
        database.connection.execute(f"CREATE COLLATION IF NOT EXISTS pg_temp.blind ({options})")
    collate = "COLLATE " + collation.get(database.dialect, "pg_temp.blind")
    values = [f"'{key}' {collate}" for key in ("a", "A", "B")]
    found, expected = lower_bounds(database, values, keyed(["a", "A", "b", *null]))
    assert found == [*expected[:2], None]


@pytest.mark.parametrize(
    ("keys", "value"),
    [(["1", "2"], "1e0"), ([1, 2], "'1.4'"), ([2**53, 2**53 + 1], f"CAST({2**53} AS DOUBLE)")],
)
def test_a_key_of_another_type_meets_no_wrong_calibrator(database, keys, value):
    if database.dialect == "sqlite" and value == "'1.4'":
        assert lower_bounds(database, [value], keyed(keys))[0] == [None]
        return
    value = value.replace("DOUBLE", "FLOAT8") if database.dialect == "postgres" else value
    with pytest.raises(Exception, match=r"key k is|operator does not exist|CAST_INVALID_INPUT"):
        lower_bounds(database, [value], keyed(keys))


def test_only_midnight_is_a_date(database):
    days, cast = keyed([dt.date(2026, 1, 1)]), "" if database.dialect == "sqlite" else "TIMESTAMP "
    found, expected = lower_bounds(database, [f"{cast}'2026-01-01 00:00:00'"], days)
    assert found == expected
    with pytest.raises(Exception, match="key k is no date"):
        lower_bounds(database, [f"{cast}'2026-01-01 10:00:00'"], days)


@pytest.mark.parametrize("keys", [["ab  ", "abcd", None], ["ab", "abcd", None]])
def test_char_keys_match_with_or_without_their_padding(database, keys):
    if database.dialect != "postgres":
        pytest.skip("only PostgreSQL drops padding")
    values = [f"CAST({key} AS CHAR(4))" for key in ("'ab'", "'abcd'", "NULL")]
    found, expected = lower_bounds(database, values, keyed(keys))
    assert found == expected


@pytest.mark.parametrize("null", [[], [None]])
def test_keys_as_sqlite_stores_them(null):
    database = Database("sqlite", sqlite3.connect(":memory:"))
    days = keyed([dt.date(2026, 1, 1), dt.date(2026, 1, 2), *null])
    values = ["'2026-01-01 00:00:00'", "'2026-01-02T00:00:00.000'", "'2026-01-03'"]
    found, expected = lower_bounds(database, values, days)
    assert found == [*expected[:2], None]
    found, expected = lower_bounds(database, ["CAST(1 AS TEXT)", "'2'"], keyed([1, 2, *null]))
    assert found == expected[:2]
    for value in ("1767225600", "'01/02/2026'", "'2026-01-02 10:00:00'"):
        with pytest.raises(sqlite3.Error, match="key k is no date"):
            lower_bounds(database, [value], days)
    with pytest.raises(sqlite3.Error, match="key k is no Boolean"):
        lower_bounds(database, ["'true'"], keyed([True, False, *null]))


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [(pl.Float16, 1), (pl.Float16, 1e-4), (pl.Float16, 3e-6), (pl.Float32, 1e-41), (float, 1e-300)],
)
@pytest.mark.parametrize("fit", [va.fit, va.fit_isotonic, va.fit_platt])
def test_tiny_and_narrow_scores(database, dtype, scale, fit):
    rows = draw(60).with_columns((pl.col("score") * scale).cast(dtype))
    scores = rows["score"].to_numpy()
    halfway = (scores.astype(float) + np.nextafter(scores, scores + 1).astype(float)) / 2
    near = [halfway * (1 + step) for step in (-1e-10, 0, 1e-10, 1e-5)]
    new = pl.DataFrame({"score": np.concatenate([*near, np.linspace(-scale, 2 * scale, 50)])})
    database.check(new, rows.select(fit("score", "label")))


@pytest.mark.parametrize("fit", [va.fit_isotonic, va.fit_platt])
def test_slopes_past_the_largest_float_are_refused(fit):
    calibrator = SIX.select(fit(pl.col("score") * 1e-310, "label"))
    with refused("fit on their logarithms"):
        va.to_sql(calibrator, "t", "score")


def test_wide_decimals_meet_their_ties(database):
    if database.dialect == "sqlite":
        pytest.skip("SQLite has no decimals")
    rows = draw(300).with_columns(pl.col("score").round(3))
    database.load(rows.select(text=pl.col("score").cast(pl.String)))
    table = f"`{TABLE}`" if database.dialect == "spark" else f'"{TABLE}"'
    given = f"WITH given AS (SELECT CAST(text AS DECIMAL(38, 30)) AS score FROM {table}),"
    query = va.to_sql(rows.select(FIT), "given", "score", dialect=database.dialect)
    found = sorted(tuple(row[1:3]) for row in database.run(query.replace("WITH ", given, 1))[1])
    assert found == sorted(result(rows, va.predict("score", FIT))[:, :2].rows())


@pytest.mark.parametrize("fold", [None, "fold"])
def test_fallbacks_are_tried_in_order(database, fold):
    number, by = pl.int_range(pl.len()), ["key", "town"]
    rows = ROWS.with_columns(town=number % 3, fold=number % 2)
    stored = va.fit_segments(rows, "score", "label", by=by, fold=fold)
    stored = stored.with_columns(pl.when(pl.col("town").ne_missing(2)).then("calibrator"))
    pooled, keys, towns = (stored.filter(depth=at).drop("depth", *by[at:]) for at in range(3))
    new = pl.DataFrame({"score": 0.4, "key": [0, 0, 0, 9], "town": [1, 2, 9, 1]})
    score = {0: "score", 1: "score"} if fold else "score"
    for fallback in ([keys, pooled], [keys], [pooled, keys]):
        database.check(new, towns, score, by=by, fallback=fallback)
    database.check(new, stored, score)
