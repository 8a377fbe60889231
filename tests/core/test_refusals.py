"""Bad input gets a message that names its cause, as early as it can be known."""

import math

import polars as pl
import pytest
from frames import FEW, FEW_BY_KEY, ROWS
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


def test_a_newcomers_slips_name_their_fix():
    predicted = ROWS.with_columns(p=va.predict("score", FIT))
    with refused(r'struct\["probability"\]'):
        predicted.select(va.fit("p", "label"))
    with refused("model.classes_.*or else pass `descending=True`"):
        ROWS.select(va.fit(1 - pl.col("score"), "label"))
    with refused("Amounts need a regression"):
        ROWS.select(va.fit("score", "outcome"))


@pytest.mark.parametrize(("options", "fewest"), [({}, 3), ({"m": 3}, 7), ({"epsilon": 0.1}, 19)])
def test_a_regression_with_too_few_rows_is_null(options, fewest):
    few, enough = (
        ROWS[:n].select(va.fit_regression("score", "outcome", **options))
        for n in (fewest - 1, fewest)
    )
    assert (few.item(), enough.item()["n"]) == (None, fewest)
    with pytest.raises(ValueError, match=r"would be null.*its method needs"):
        va.predict("score", few)
    assert SIX.select(va.predict("score", few, fallback=enough)).equals(
        SIX.select(va.predict("score", enough))
    )
