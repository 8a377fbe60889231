"""Bad input gets a message that names its cause, and nothing panics."""

import datetime as dt
import math
import subprocess
import sys

import polars as pl
import pytest
from frames import FEW, FEW_BY_KEY
from support import CLASSES, ENGINES, FIT, SIX, draw_pets, refused

import polars_vennabers as va

PETS = draw_pets(30)
ONE, FOLDS = FEW.select(FIT), FEW.group_by("fold").agg(FIT)
REGRESSION = FEW.select(va.fit_regression("score", "label"))
PLATT = FEW.select(va.fit_platt("score", "label"))
MULTICLASS = PETS.select(va.fit_multiclass(CLASSES, "pet"))
ABC = dict.fromkeys("abc", "score")


def column(*values):
    return pl.Series("odd", values * (6 // len(values)))


WHEN_BUILT = [
    (lambda: va.fit("score", [0, 1]), "`label` is of type list"),
    (lambda: va.fit("score", "label", event=["a"]), "single text"),
    (lambda: va.fit("score", "label", min_samples=0), "at least 1"),
    (lambda: va.fit("score", "label", min_samples=2.5), "whole number"),
    (lambda: va.fit_multiclass(CLASSES, "pet", method="OVO"), "'ovo', 'ovr'"),
    (lambda: va.fit_multiclass(["cat"], "pet"), "at least two"),
    (lambda: va.fit_multiclass("p", "pet", classes=[1, "1"]), "more than once"),
    (lambda: va.fit_multiclass("p", "pet", classes=["a\0", "b"]), "NUL"),
    (lambda: va.fit_regression("x", "y", m=2, epsilon=0.1), "m=2 and epsilon=0.1"),
    (lambda: va.fit_regression("x", "y", epsilon=1), "between 0 and 1"),
    (lambda: va.fit_regression("x", "y", bounds=(1, 0)), "lower one first"),
    (lambda: va.fit("score", "label", pooled=FOLDS), "3 calibrators.*`pooled_by=`"),
    (lambda: va.fit("score", "label", pooled=FIT), "`pooled` is no frame"),
    (lambda: va.fit("score", "label", pooled=True), "`pooled` is no frame; fit a calibrator"),
    (lambda: va.predict("score", "stored.parquet", by="key"), "read_parquet"),
    (lambda: va.fit("score", "label", pooled=SIX.clear().select(FIT)), "`pooled` is null"),
    (lambda: va.fit_regression("x", "y", m=2, pooled=REGRESSION), "`pooled` gives the range"),
    (lambda: va.fit_multiclass(CLASSES, "pet", logits="yes"), "True or False"),
    (lambda: va.predict("score", FEW), "no calibrator among"),
    (lambda: va.predict("score", ONE.with_columns(b="calibrator")), "several calibrator columns"),
    (lambda: va.predict("score", ONE.clear()), "0 calibrators"),
    (lambda: va.predict("score", FEW_BY_KEY), "2 calibrators.*`by=`"),
    (lambda: va.predict("score", FEW_BY_KEY["calibrator"]), "2 calibrators"),
    (lambda: va.predict("score", ONE, fallback=FEW_BY_KEY), "`fallback` has 2"),
    (lambda: va.predict("score", FEW_BY_KEY, by="region"), "'region'"),
    (lambda: va.predict("score", FEW_BY_KEY.with_columns(key=7), by="key"), 'duplicate key.*"7"'),
    (lambda: va.predict("score", "calibrator", by="key"), "is a column"),
    (lambda: va.predict("score", ONE, loss="logloss"), "'log', 'brier'"),
    (lambda: va.predict("score", ONE, merge="minimax"), "`merge` does not apply"),
    (lambda: va.predict("score", ONE, classes=[0, 1]), "`classes` does not apply"),
    (lambda: va.predict("score", REGRESSION, loss="log"), "`loss` does not apply"),
    (lambda: va.predict("score", PLATT, loss="log"), "`loss` does not apply"),
    (lambda: va.predict("score", PLATT, details=True), "`details` does not apply"),
    (lambda: va.predict(["cat", "dog", "fish"], MULTICLASS), r'\["fish", "bird"\] have no match'),
    (lambda: va.predict_cross(["score", "score"], FOLDS), "folds match by name"),
    (lambda: va.predict_cross({"a": "score"}, FOLDS), "at least two folds"),
    (lambda: va.predict_cross(ABC, FOLDS.filter(fold="a")), "at least two folds"),
    (lambda: va.predict_cross({"a": "score", "b": "score"}, FOLDS), r'\["c"\] have no match'),
    (lambda: va.predict_cross(ABC, FOLDS, fallback=FOLDS[:2]), "have no match"),
    (lambda: va.predict_cross(ABC, pl.concat([FOLDS, FOLDS])), "`by=`"),
    (lambda: va.predict_cross(ABC, FEW_BY_KEY), "`fold` names 'fold'"),
    (lambda: va.predict_cross(ABC, FOLDS.with_columns(fold=None)), "is null"),
    (lambda: va.reliability("p", "y", bins=10**9), "at most 10,000"),
    (lambda: va.corp("p", "y", bands="wide"), "'consistency', 'confidence'"),
    (lambda: va.corp("p", "y", level=90), "between 0 and 1"),
    (lambda: va.corp_decomposition("p", "y", loss="l2"), "'log', 'brier'"),
]

WHEN_PLANNED = [
    (va.fit("fold", "label"), '"fold" has dtype String.*decimal_comma'),
    (va.fit("score", "label", weight="fold"), 'weight "fold"'),
    (va.fit("score", "label", event="yes"), '`event` is "yes"'),
    (va.fit_regression("score", "fold"), 'outcome "fold"'),
    (va.fit_multiclass("score", "fold"), "a score for each class"),
    (va.fit_multiclass(pl.concat_list("score", "key"), "fold"), "`classes=`"),
    (
        va.fit_multiclass(pl.concat_arr("score", "score"), "fold", classes=list("abc")),
        "2 scores in a row",
    ),
    (va.fit_multiclass(["score", "key"], "fold", classes=["a", "b"]), "already have the names"),
    (va.fit("score", "label", pooled=REGRESSION), "`pooled` is regression"),
    (va.fit_multiclass(["score", "key"], "fold", pooled=MULTICLASS), "has other classes"),
    (va.predict("fold", ONE), "dtype String"),
    (va.fit("score", pl.col("fold").cast(pl.Enum(list("abc"))), event="d"), "has the categories"),
    (va.log_loss(pl.concat_arr("score", "score"), "fold"), "`classes=`"),
    (va.predict("score", "key"), "not a calibrator"),
    (va.predict("score", FIT, merge="midpoint"), "`merge` does not apply"),
    (va.predict("score", FOLDS.rename({"fold": "key"}), by="key"), "Int64.*String.*cast"),
    (va.predict("score", ONE, fallback=REGRESSION), "`fallback` is regression"),
    (va.predict(pl.struct(cat="score", dog="score"), MULTICLASS), '"bird"'),
    (
        va.predict(
            ["score", "key"],
            va.fit_multiclass({"details": "score", "b": "key"}, "fold"),
            details=True,
        ),
        "rename the class",
    ),
    (va.predict_cross(pl.struct(a="score", b="score"), FOLDS), '"c"'),
    (va.predict_cross("score", FOLDS), "mapping from fold"),
    (va.predict_cross(ABC, FIT), "implode"),
    (va.steps(PLATT), "`slope` and `intercept`"),
    (va.log_loss(va.predict("score", REGRESSION), "label"), "regression result"),
    (va.corp(pl.struct(a="score", b="key"), "fold", event="a"), "`event` does not apply"),
]

WHEN_RUN = [
    (va.fit(column(1.0, math.nan), "label"), '"odd" has 3 NaN'),
    (va.fit("score", column(1.0, 0.0, math.nan)), '"odd" has 2 NaN'),
    (va.fit("score", "label", weight=column(1.0, math.nan)), '"odd" has 3 NaN'),
    (va.fit("score", "label", weight=column(1.0, -1.0, math.inf)), "4 negative or infinite"),
    (va.fit("score", "label", count=column(1e300)), "limit of 1e18"),
    (va.fit("score", "label", weight=column(1e308)), "more than Float64 holds"),
    (va.fit("score", "label", count=column(1, -1)), 'count "odd" has 3 negative'),
    (va.fit("score", column(1, 2)), r"\[1, 2\].*`event=`"),
    (va.fit("score", column(2)), r"\[2\].*`event=`"),
    (va.fit("score", column(0, 1, 2)), r"\[0, 1, 2\].*`event=`"),
    (va.fit("score", column("0", "1")), r'\["0", "1"\].*`event=`'),
    (va.fit("score", column("no", "yes"), event="Yes"), r'\["no", "yes"\]'),
    (va.fit("score", column("no", "yes", "yes \0"), event="yes"), r'"yes \\0"'),
    (va.fit(pl.col("score").head(1), "label"), "length 1 .* length 6"),
    (va.fit("score", pl.col("label").head(1)).over("key"), "equal length"),
    (va.fit_platt(column(1.0, math.inf), "label"), "3 infinite"),
    (va.fit_multiclass({"a": "score", "b": "key"}, "fold"), r'\["c"\] in 2 row'),
    (va.fit_multiclass({0: "score", 1: column(-1.0, math.inf)}, "label"), "6 negative or infinite"),
    (va.fit_multiclass(column([1, 2], [1]), "label", classes=[0, 1]), "has 1 scores"),
    (va.fit_regression("score", column(1.0, math.inf)), "3 infinite"),
    (va.fit_regression("score", column(1.0, math.nan)), "3 NaN"),
    (va.fit_regression("score", "score", bounds=(0, 4)), "2 outcome.*1.0 to 6.0"),
    (va.brier_score(pl.col("score") / 6, pl.col("label").head(1)), "length"),
    (va.fit_multiclass({"0": "score", "1": "score", "01": "score"}, "label"), "same number"),
    (va.brier_score("score", "label"), r"batch of .* out-of-range.*\[0, 1\]"),
    (va.reliability(column(0.5, math.nan), "label"), "3 NaN"),
    (va.log_loss(column(0.5), "fold", event="a"), '"b", "c"'),
]


@pytest.mark.parametrize(("build", "message"), WHEN_BUILT)
def test_refused_when_built(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


@pytest.mark.parametrize(("expression", "message"), WHEN_PLANNED, ids=[m for _, m in WHEN_PLANNED])
def test_refused_when_planned(expression, message):
    with refused(message):
        FEW.lazy().select(expression).collect_schema()


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("expression", "message"), WHEN_RUN, ids=[m for _, m in WHEN_RUN])
def test_refused_when_run(expression, message, engine):
    with refused(message):
        FEW.lazy().select(expression).collect(engine=engine)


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


@pytest.mark.parametrize(
    ("extra", "package"), [("plot", "altair"), ("sklearn", "sklearn"), ("spark", "pyspark")]
)
def test_extras_load_only_on_demand_and_say_how_to_install(extra, package):
    script = (
        f"import sys, polars_vennabers; assert not {{{package!r}, 'numpy'}} & set(sys.modules);"
        f"sys.modules[{package!r}] = None; import polars_vennabers.{extra}"
    )
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert f'pip install "polars-vennabers[{extra}]"' in error
