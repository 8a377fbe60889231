"""Each row finds the calibrator of its key, whatever the key's dtype."""

import datetime as dt

import polars as pl
import pytest
from frames import BY_KEY, MANY, MANY_BY_KEY, MANY_POOLED, ROWS
from polars.testing import assert_frame_equal
from support import ENGINES, FIT, refused, result

import polars_vennabers as va

engines = pytest.mark.parametrize("engine", ENGINES)
TEXT = pl.col("key").cast(pl.String)
NAMES = pl.Enum([*"3210"])
BYTE_CODES = pl.Categorical(pl.Categories("byte codes", physical=pl.UInt8))

KEYS = {
    "text": (
        pl.Series(["b", "a", None], dtype=pl.Enum(["a", "b"])),
        pl.Series(["b", "a", None, "c"], dtype=pl.Categorical),
    ),
    "categories": (
        pl.Series(["b", "a", None], dtype=pl.Categorical),
        pl.Series(["b", "a", None, "c"], dtype=pl.Enum(["c", "a", "b"])),
    ),
    "widths": (
        pl.Series([-1, 7, None], dtype=pl.Int8),
        pl.Series([-1, 7, None, 263], dtype=pl.Int128),
    ),
    "signs": (
        pl.Series([2**64 - 1, 0, None], dtype=pl.UInt64),
        pl.Series([2**64 - 1, 0, None, -1], dtype=pl.Int128),
    ),
    "dense": (pl.Series([5, 7, None]), pl.Series([5, 7, None, -(2**63)])),
    "sparse": (pl.Series([2**62, -(2**62), None]), pl.Series([2**62, -(2**62), None, 0])),
    "floats": (pl.Series([0.0, float("nan"), None]), pl.Series([-0.0, float("nan"), None, 1.0])),
    "dates": (
        pl.Series([dt.date(2020, 1, 1), dt.date.max, None]),
        pl.Series([dt.date(2020, 1, 1), dt.date.max, None, dt.date.min]),
    ),
}


@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize("by", ["key", ["flag", "key"]])
def test_keys_match_by_value(kind, by):
    known, asked = KEYS[kind]
    calibrators = MANY_BY_KEY[:3].with_columns(key=known, flag=True)
    new = pl.DataFrame({"key": asked, "score": 0.5, "flag": True})
    each = result(
        pl.concat([MANY_BY_KEY[:3, :1], MANY_POOLED]), va.predict(pl.lit(0.5), "calibrator")
    ).rows()
    assert result(new, va.predict("score", calibrators, by=by)).rows() == [*each[:3], (None,) * 3]
    assert result(new, va.predict("score", calibrators, by=by, fallback=MANY_POOLED)).rows() == each


@engines
@pytest.mark.parametrize("known", [pl.String, pl.Categorical, NAMES])
@pytest.mark.parametrize(
    "asked", [pl.String, pl.Categorical, BYTE_CODES, NAMES, pl.Enum([*"9876543210"])]
)
def test_text_keys_equal_integer_keys(known, asked, engine):
    rows, calibrators = (
        MANY.with_columns(pl.when(pl.col("outcome") < 3).then("key")),
        MANY_BY_KEY[1:],
    )
    expected = result(rows, va.predict("score", calibrators, by="key", fallback=MANY_POOLED))
    text = pl.col("key").cast(pl.String)
    predict = va.predict(
        "score", calibrators.with_columns(text.cast(known)), by="key", fallback=MANY_POOLED
    )
    named = rows.with_columns(text.cast(asked))
    assert_frame_equal(result(named, predict, engine), expected, check_exact=True)
    assert_frame_equal(result(named[:99], predict.over("key"), engine), expected[:99])
    lower = predict.struct["lower"]
    assert named[:99].join(expected[:99, :1].unique(), left_on=lower, right_on="lower").height == 99
    for query in (
        rows.lazy().select(predict),
        rows.lazy().select(predict.over("key")),
        rows.lazy().group_by("key").agg(predict),
    ):
        with refused("Int64.*cast"):
            query.collect(engine=engine)


@pytest.mark.parametrize("known", [pl.Categorical, NAMES])
def test_rows_whose_dtype_lacks_some_categories(known):
    calibrators = MANY_BY_KEY.with_columns(pl.col("key").cast(pl.String).cast(known))
    predict, new = va.predict("score", calibrators, by="key"), pl.DataFrame({"score": [0.5] * 3})
    rows = new.with_columns(key=pl.Series(["3", None, "z"], dtype=pl.Enum(["z", "3"])))
    expected = result(
        new.with_columns(key=pl.Series([3, None, 9])), va.predict("score", MANY_BY_KEY, by="key")
    )
    assert_frame_equal(result(rows, predict), expected)
    assert_frame_equal(result(rows.clear(), predict), expected.clear())
    assert_frame_equal(result(new.with_columns(key=None), predict), expected.clear(3))


@engines
@pytest.mark.parametrize("known", [pl.String, pl.Categorical, pl.Enum([*"0123"])])
def test_the_rows_categories_stay_as_they_are(engine, known):
    categories = pl.Categories.random()
    rows = ROWS.filter(key=1)
    named = rows.with_columns(TEXT.cast(pl.Categorical(categories)))
    first = BY_KEY.filter(key=1).with_columns(TEXT.cast(pl.Categorical(categories)))
    others = BY_KEY.with_columns(TEXT.cast(known))
    expected = result(rows, va.predict("score", BY_KEY, by="key"))
    for calibrators, fallback in [(others, None), (first, [others]), (first, None)]:
        predict = va.predict("score", calibrators, by="key", fallback=fallback)
        assert_frame_equal(result(named, predict, engine), expected)
    assert list(categories) == ["1"]


def test_long_text_keys():
    text = pl.lit("a key too long for its view ") + pl.col("key").cast(pl.String)
    found = result(
        MANY[:999].with_columns(key=text),
        va.predict("score", MANY_BY_KEY.with_columns(key=text), by="key"),
    )
    assert_frame_equal(found, result(MANY[:999], va.predict("score", MANY_BY_KEY, by="key")))


def test_duplicate_keys_with_a_time_zone_are_named():
    hour = pl.lit(dt.datetime(2026, 1, 1)).dt.replace_time_zone("Europe/Oslo")
    with refused("2025-12-31 23:00"):
        va.predict("score", ROWS.group_by("key").agg(FIT).with_columns(hour=hour), by="hour")
