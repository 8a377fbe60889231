"""The figures of a validation report, against their definitions."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from support import CLASSES, ENGINES, draw, draw_pets, refused, result, table

import polars_vennabers as va

ROWS = draw(3000, segments=40).with_columns(w=pl.col("outcome").abs(), n=1 + pl.col("key") % 3)
TASKS = [("label", {}), ("outcome", {"task": "regression"})]
VERDICTS = [va.calibration_test, va.calibration_line]


@pytest.mark.parametrize("digits", [2, 15])
def test_the_statistic_of_many_rows_equals_its_definition(digits):
    rows = draw(200_000, segments=5000).with_columns(pl.col("score").round(digits), w="key")
    rows = rows.with_columns(outcome=pl.col("outcome") + (pl.col("key") % 7 - 3) / 10)
    rows = rows.with_columns(x=pl.col("w") * (pl.col("outcome") - pl.col("score"))).filter(
        pl.col("w") > 0
    )
    points = rows.group_by("score").agg(pl.sum("x")).sort("score")
    sums, scores = np.r_[0, points["x"].cum_sum()], np.r_[-1, points["score"]]
    ends = sorted(scores[[sums.argmin(), sums.argmax()]])
    between = pl.col("x") * pl.col("score").is_between(*ends, closed="right")
    clusters = rows.group_by("key").agg(pl.sum("x"), between=between.sum())
    variance = max((part**2).sum() for part in (rows["x"], clusters["x"], clusters["between"]))
    test = va.calibration_test("score", "outcome", weight="w", cluster="key", task="regression")
    assert result(rows, test)["statistic"].item() == pytest.approx(np.ptp(sums) / variance**0.5)


@pytest.mark.parametrize("verdict", VERDICTS)
@pytest.mark.parametrize(("label", "task"), TASKS)
@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"weight": "w", "cluster": "key"}])
def test_counts_stand_for_rows(verdict, label, task, options):
    repeated = ROWS[np.repeat(np.arange(3000), ROWS["n"])]
    expected = result(repeated, verdict("score", label, **task, **options)).row(0)
    for engine in ENGINES:
        found = result(ROWS, verdict("score", label, count="n", **task, **options), engine)
        assert found.row(0) == pytest.approx(expected)


@pytest.mark.parametrize("verdict", VERDICTS)
@pytest.mark.parametrize(
    "cluster",
    [
        pl.format("customer number {}", "many"),
        pl.col("many").cast(pl.String).cast(pl.Categorical),
        pl.col("many").cast(pl.UInt64) * (2**54 + 1),
        pl.col("many") / 7,
        pl.col("many").cast(pl.Date),
        pl.col("many").cast(pl.Decimal(20, 2)),
    ],
    ids=["text", "categories", "wide", "floats", "dates", "decimals"],
)
def test_a_cluster_may_have_any_dtype_and_nulls_are_skipped(verdict, cluster):
    rows = ROWS.with_columns(many=pl.when(pl.col("key") > 3).then(pl.int_range(3000) % 700))
    expected = result(rows.drop_nulls(), verdict("score", "label", cluster="many")).row(0)
    assert result(rows, verdict("score", "label", cluster=cluster)).row(0) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("verdict", VERDICTS)
@pytest.mark.parametrize(("label", "task"), TASKS)
def test_one_cluster_gives_no_limits(verdict, label, task):
    found = result(ROWS, verdict("score", label, cluster=pl.lit("all"), **task))
    assert [name for name in found.columns if found[name].has_nulls()] == [
        name for name in found.columns if name.endswith(("_low", "_high"))
    ]


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_unit_of_a_regression_changes_no_verdict(scale):
    for verdict, fields in zip(VERDICTS, ["^(p_value|ratio.*)$", "^slope.*$"], strict=True):
        plain, scaled = (
            result(ROWS, verdict(pl.col("score") * k, pl.col("outcome") * k, task="regression"))
            for k in (1, scale)
        )
        assert scaled.select(fields).row(0) == pytest.approx(plain.select(fields).row(0))


def test_an_impossible_outcome_refutes_the_model():
    rows = ROWS.select(score=pl.col("score") ** 2, label="label")
    for score, label, is_refuted in [
        (0.0, True, True),
        (1.0, False, True),
        (1 + 2e-16, True, False),
    ]:
        more = rows.vstack(pl.DataFrame({"score": score, "label": label}))
        p_value = result(more, va.calibration_test("score", "label"))["p_value"].item()
        assert (p_value == 0) == is_refuted


def test_a_ratio_needs_a_positive_total():
    test = va.calibration_test(-pl.col("score"), "outcome", task="regression")
    assert result(ROWS, test)["ratio", "ratio_low", "ratio_high"].row(0) == (None, None, None)


@pytest.mark.parametrize("power", [1, 0.001, 40])
def test_the_line_is_the_logistic_fit(power):
    rows = ROWS.with_columns(pl.col("score") ** power)
    z = logit(rows["score"].to_numpy())
    model = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-12)
    model.fit(z[:, None], rows["label"], sample_weight=rows["w"])
    certain = rows[:2].with_columns(score=pl.Series([0.0, 1.0]))
    line = result(rows.vstack(certain), va.calibration_line("score", "label", weight="w"))
    assert line["slope"].item() == pytest.approx(model.coef_.item())
    shifted = 1 / (1 + np.exp(-z - line["intercept"].item()))
    assert rows["w"].dot(shifted) == pytest.approx(rows["w"].dot(rows["label"].cast(float)))


def test_the_line_of_a_regression_is_least_squares():
    line = result(ROWS, va.calibration_line("score", "outcome", task="regression")).row(0)
    fit, gaps = stats.linregress(ROWS["score"], ROWS["outcome"]), ROWS["outcome"] - ROWS["score"]
    limits = stats.ttest_1samp(gaps, 0).confidence_interval()
    assert line[:4] == pytest.approx((gaps.mean(), *limits, fit.slope))
    assert line[5] - line[3] == pytest.approx(1.96 * fit.stderr, rel=0.05)
    exact = va.calibration_line("score", 2 * pl.col("score"), task="regression")
    assert result(ROWS, exact).row(0)[3:] == pytest.approx((2, 2, 2))


@pytest.mark.parametrize(
    ("score", "label", "has_intercept"),
    [
        ("score", pl.col("score") > 0.5, True),
        (pl.col("w") * 0 + 0.3, "label", True),
        ("score", pl.col("w") < 0, False),
    ],
    ids=["separated", "one probability", "no events"],
)
def test_a_line_without_a_finite_slope_is_null(score, label, has_intercept):
    line = result(ROWS, va.calibration_line(score, label))
    assert (line["intercept"].count(), line["slope"].count()) == (has_intercept, 0)


@pytest.mark.parametrize("scale", [1, 1000, 10**6])
def test_each_bin_has_jeffreys_p_value(scale):
    events = [0, 20 * scale + 3 * round(scale**0.5), 50 * scale]
    cells = pl.DataFrame({"p": [0.01 / scale, 0.2, 0.5], "events": events})
    rows = cells.with_columns(others=100 * scale - pl.col("events")).unpivot(index="p")
    bins = table(rows, va.reliability("p", "variable", event="events", count="value"))
    assert bins["n", "events"].rows() == [(100 * scale, count) for count in events]
    expected = stats.beta.cdf(cells["p"], bins["events"] + 0.5, bins["n"] - bins["events"] + 0.5)
    assert bins["p_value"].to_list() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ({"bins": 2}, [3, 3]),
        ({"bins": 2, "strategy": "uniform"}, [5, 1]),
        ({"bins": [-1, 1, 40]}, [1, 1, 3, 1]),
    ],
)
def test_a_regression_is_binned(options, sizes):
    rows = pl.DataFrame({"p": [-5, 0, 1, 2, 3, 100], "y": [1, 2, 3, 4, 5, 6]})
    bins = table(rows, va.reliability("p", "y", task="regression", **options))
    assert bins.columns == ["mean_prediction", "mean_outcome", "count", "n"]
    assert bins["n"].to_list() == sizes
    assert bins["mean_outcome"].dot(bins["count"]) == pytest.approx(21)


@pytest.mark.parametrize(
    "measure", [va.log_loss, va.calibration_test, va.reliability, va.corp, va.calibration_error]
)
def test_class_probabilities_must_sum_to_one(measure):
    pets = draw_pets(200)
    assert pets.with_columns(pl.col(CLASSES).round(2)).select(measure(CLASSES, "pet")).height == 1
    for factor in (0.9, 1.1):
        with refused("do not sum to 1 in 200 row.*`classes`"):
            pets.with_columns(pl.col(CLASSES) * factor).select(measure(CLASSES, "pet"))


def test_a_number_added_to_a_result_is_never_the_most_likely_class():
    pets = draw_pets(50).select(plain=pl.struct(CLASSES), wider=pl.struct(*CLASSES, "key"))
    with refused("added to the result"):
        pets.select(va.most_likely("wider"))
    found = pets.select(va.most_likely("plain"), va.most_likely("wider", classes=CLASSES))
    assert found["plain"].to_list() == found["wider"].to_list()


def test_mistakes_are_named():
    pets = draw_pets(50)
    for rows, expression, message in [
        (ROWS, va.calibration_test("outcome", "score"), 'task="regression"'),
        (ROWS, va.calibration_test("score", "outcome", event=1, task="regression"), "`event`"),
        (ROWS, va.calibration_test("score", "label", cluster=pl.struct("key")), "plain values"),
        (ROWS, va.calibration_line(pl.col("w") / 0, "w", task="regression"), "infinite"),
        (pets, va.calibration_line(pl.struct(CLASSES), "pet"), "multiclass"),
        (pets, va.calibration_test(CLASSES, "pet", task="regression"), "no regression"),
        (pets, va.reliability("cat", "pet", task="regression"), "must be numeric"),
    ]:
        with refused(message):
            rows.select(expression)


@pytest.mark.parametrize(("rows", "probability"), [(10, 0.5), (20, 0.5), (100, 0.3), (40, 0.9)])
def test_the_ratio_of_few_rows_is_covered_at_any_true_rate(rows, probability):
    cells = pl.DataFrame({"events": range(rows + 1)}).join(pl.DataFrame({"y": [0, 1]}), how="cross")
    count = pl.when(y=1).then("events").otherwise(rows - pl.col("events"))
    test = va.calibration_test("p", "y", count=count)
    found = cells.with_columns(p=probability).group_by("events").agg(test).unnest("p")
    for rate in (0.02, 0.1, 0.5, 0.9, 0.98):
        holds = found.filter(pl.lit(rate / probability).is_between("ratio_low", "ratio_high"))
        assert stats.binom.pmf(holds["events"], rows, rate).sum() > 0.93


def test_two_clusters_give_a_slope_no_limits():
    rows = ROWS.with_columns(p=0.2 + 0.4 * pl.col("score").round())
    line = result(rows, va.calibration_line("p", "label", cluster="p"))
    assert (line["slope"].count(), line["slope_low"].count()) == (1, 0)


def test_a_grade_that_expects_and_has_no_events_passes():
    assert (
        table(pl.DataFrame({"p": 0.0, "y": [0] * 9}), va.reliability("p", "y"))["p_value"][0] == 1
    )
