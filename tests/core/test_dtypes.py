"""Every number is a score, and no dtype or shape panics."""

import datetime as dt

import polars as pl
import pytest
from frames import FEW, FEW_BY_KEY, ROWS
from support import FIT, SIX, refused

import polars_vennabers as va

ABC = dict.fromkeys("abc", "score")


def column(*values):
    return pl.Series("odd", values * (6 // len(values)))


NUMBERS = [
    pl.Int8,
    pl.UInt16,
    pl.UInt64,
    pl.Int128,
    pl.UInt128,
    pl.Float16,
    pl.Float32,
    pl.Decimal(9, 2),
]


OTHERS = [
    pl.Boolean,
    pl.String,
    pl.Binary,
    pl.Date,
    pl.Time,
    pl.Duration,
    pl.Datetime("us", "Asia/Tokyo"),
]


COLUMNS = [
    *(SIX["label"].cast(dtype) for dtype in NUMBERS + OTHERS),
    *(SIX["label"].cast(pl.String).cast(dtype) for dtype in (pl.Categorical, pl.Enum(["0", "1"]))),
    SIX["label"].ext.to(pl.Extension("some.unit", pl.Int64)),
    column([0.5, 0.5]),
    column([0.5, 0.5]).list.to_array(2),
    column([dt.date.min]),
    column({"0": 0.5, "1": 0.5}, None),
    column({"probability": "text"}),
    column({"payload": b"VNAB", "n": 1, "events": 1}),
    column({}),
    pl.Series([None] * 6),
    pl.Series([object()] * 6, dtype=pl.Object),
]


USES = [
    *(
        fit("x", "label")
        for fit in (va.fit, va.fit_isotonic, va.fit_platt, va.fit_regression, va.fit_multiclass)
    ),
    *(measure("x", "label") for measure in (va.log_loss, va.reliability, va.corp_decomposition)),
    va.fit("score", "x"),
    va.fit("score", "x", event=1),
    va.fit("score", "label", weight="x"),
    va.fit_regression("score", "x"),
    va.fit_multiclass("x", "label", classes=[0, 1]),
    va.fit_multiclass({0: "score", 1: "key"}, "x"),
    va.brier_score(pl.col("score") / 6, "x", event=1, weight="x"),
    va.corp("x", "x", bands="confidence", resamples=3),
    va.predict("x", FEW.cast({"score": pl.Int64}).select(FIT), details=True),
    va.predict("score", "x"),
    va.predict("score", FEW_BY_KEY.rename({"key": "x"}), by="x"),
    va.predict_cross("x", FEW_BY_KEY.with_columns(fold=pl.col("key") - 1)),
    va.predict_cross(ABC, "x"),
    va.steps("x"),
    va.most_likely("x"),
]


def without_panic(run):
    try:
        run()
    except (ValueError, TypeError, pl.exceptions.PolarsError) as error:
        if "panic" in str(error).lower():
            pytest.fail(str(error))


@pytest.mark.parametrize("x", COLUMNS, ids=lambda x: str(x.dtype))
def test_no_dtype_or_shape_panics(x):
    rows = FEW.with_columns(x=x)
    shapes = [rows, rows[:0], rows[3:], pl.concat(rows.iter_slices(1), rechunk=False)]
    if x.dtype != pl.Object:
        shapes.append(FEW.with_columns(x=x.clear(6)))
    for shape in shapes:
        for use in USES:
            without_panic(lambda: shape.select(use))  # noqa: B023
            without_panic(lambda: shape.group_by("key").agg(out=use))  # noqa: B023
    calibrators = FEW_BY_KEY.with_columns(x=x[1:3])
    without_panic(lambda: rows.select(va.predict("score", calibrators, by="x")))
    without_panic(
        lambda: rows.select(va.predict_cross({0: "score", 1: "score"}, calibrators, fold="x"))
    )
    without_panic(lambda: va.fit_streaming(rows.lazy(), "x", "x"))


@pytest.mark.parametrize("dtype", NUMBERS)
def test_every_numeric_dtype_is_a_score(dtype):
    predict = va.predict("score", FIT)
    assert SIX.cast({"score": dtype}).select(predict).equals(SIX.select(predict))


def test_an_integer_calibrator_refuses_float16():
    with refused("fitted on integer scores"):
        ROWS.select(va.predict(pl.col("key").cast(pl.Float16), va.fit("key", "label")))
