import duckdb
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from support import ENGINES, left_out, refused, result

import polars_vennabers as va
from polars_vennabers import plot

ENDS = ["outcome_low", "outcome_high"]
FIT = va.fit_interval("score", "y").alias("calibrator")


def amounts(rows, seed=0):
    rng = np.random.default_rng(seed)
    score = rng.lognormal(0, 0.7, rows)
    columns = {"score": score, "y": score * rng.gamma(3, 1 / 3, rows)}
    return pl.DataFrame(columns).with_columns(key=pl.int_range(rows) % 3)


def high_ends(score, y, new, tail):
    """The definition, slope by slope: the lowest end that is valid, and the one that is taken."""
    m = int(tail * (len(y) + 1) + 1e-9)
    slopes = np.linspace(0, 3, 3 * 2 ** max(6, int(np.ceil(np.log2(16 * m**0.5)))) + 1)
    slopes = slopes[abs(slopes - 1) <= m / 10, None]
    residuals = y - slopes * score
    intercepts = np.partition(residuals, -m)[:, [-m]]
    excess, lines = residuals - intercepts, intercepts + slopes * new
    losses = (excess.clip(0) - tail * excess).sum(axis=1, keepdims=True)
    chosen = [(factor * lines - losses).argmax(axis=0) for factor in (1 - tail, 1)]
    return np.take_along_axis(lines, np.array(chosen), axis=0)


@pytest.mark.parametrize(
    ("rows", "coverage", "order"),
    [(19, 0.9, "key"), (300, 0.5, "key"), (7000, 0.9, "key"), (9000, 0.998, "y"), (3000, 0.3, "y")],
)
@pytest.mark.parametrize("digits", [0, 15])
@pytest.mark.parametrize(("side", "sign"), [("low", -1), ("high", 1)])
def test_an_end_equals_its_definition(rows, coverage, order, digits, side, sign):
    rows = amounts(rows).with_columns(pl.col("score").clip(0, 4), pl.col("y") + 1e-9)
    rows = rows.with_columns(pl.col("score", "y").round(digits)).sort(order)
    score, y = rows["score", "y"].to_numpy().T
    near, far = np.linspace(-0.01, 2.98, 200), np.geomspace(3.1, 1e5, 200)
    new = pl.DataFrame({"score": np.r_[near, far, -far]})
    least, taken = high_ends(sign * score, sign * y, sign * new["score"].to_numpy(), 1 - coverage)
    calibrator = rows.select(va.fit_interval("score", "y", coverage=coverage, side=side))
    for engine in ENGINES:
        ends = result(new, va.predict("score", calibrator), engine)
        found = sign * ends[f"outcome_{side}"].to_numpy()
        assert (found >= least - 1e-7).all()
        assert (found[:200] <= taken[:200] + 1e-7).all()
        assert (ends.drop(f"outcome_{side}").to_series() == -sign * np.inf).all()


@given(
    st.lists(st.tuples(st.integers(-3, 9), st.integers(-3, 9)), min_size=10, max_size=70),
    st.sampled_from([0.2, 0.5, 0.8]),
    st.sampled_from([0.1, 1, 1e-200, 1e200]),
)
def test_each_end_misses_at_most_its_share_of_any_rows(cells, coverage, unit):
    rows = pl.DataFrame(cells, ["score", "y"], orient="row") * float(unit)
    found = left_out(rows, va.fit_interval("score", "y", coverage=coverage))
    allowed = (1 - coverage) / 2 * len(rows) + 1e-9
    assert found["outcome_low"].count() == len(rows)
    assert (found["y"] < found["outcome_low"]).sum() <= allowed
    assert (found["y"] > found["outcome_high"]).sum() <= allowed


@given(
    st.integers(0, 99),
    st.integers(20, 260),
    st.lists(st.floats(-60, 60) | st.sampled_from([-9999, 1e3, 1e30]), max_size=5),
    st.sampled_from([0.5, 0.8]),
    st.sampled_from([0, 9]),
)
def test_strays_cost_no_guarantee(seed, rows, strays, coverage, digits):
    rows = amounts(rows, seed).with_columns(pl.col("score", "y").round(digits))
    rows = rows.with_columns(
        rows["score"]
        .clone()
        .scatter(range(len(strays)), pl.Series(strays, dtype=float, strict=False))
    )
    found = left_out(rows, va.fit_interval("score", "y", coverage=coverage))
    allowed = (1 - coverage) / 2 * len(rows) + 1e-9
    assert (found["y"] < found["outcome_low"]).sum() <= allowed
    assert (found["y"] > found["outcome_high"]).sum() <= allowed


@pytest.mark.parametrize(
    "wild", [{"score": -9999.0}, {"score": 60.0}, {"score": 1e30}, {"y": 1e18}, {"y": -1e300}]
)
@pytest.mark.parametrize(
    ("size", "copies", "error"), [(200, 1, 0.2), (5000, 1, 0.02), (5000, 20, 0.06)]
)
def test_wild_values_move_little(wild, size, copies, error):
    rows, new = amounts(size), pl.DataFrame({"score": [0.5, 1.0, 2.0]})
    spoilt = pl.concat([rows, rows[:copies].with_columns(**wild)])
    clean, found = (result(new, va.predict("score", seen.select(FIT))) for seen in (rows, spoilt))
    widths = (clean["outcome_high"] - clean["outcome_low"]).to_numpy()[:, None]
    assert (abs(found.to_numpy() - clean.to_numpy()) < error * widths).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_higher_coverage_holds_a_lower_one(seed):
    rows, new = amounts(20_000, seed), pl.DataFrame({"score": np.linspace(0.3, 5, 99)})
    inner, outer = (
        result(new, va.predict("score", rows.select(va.fit_interval("score", "y", coverage=level))))
        for level in (0.9, 0.95)
    )
    assert (outer["outcome_low"] < inner["outcome_low"]).all()
    assert (outer["outcome_high"] > inner["outcome_high"]).all()


@pytest.mark.parametrize(("there", "back"), [("log", "exp"), ("cbrt", None)])
def test_tied_outcomes_stay_inside_through_a_change_of_scale(there, back):
    rows = pl.select(key=pl.int_range(30_000) // 300, at=pl.int_range(30_000) % 300)
    rows = rows.with_columns(
        score=pl.col("key") + 1 + pl.col("at") % 7, y=pl.col("key") + 1 + pl.col("at") % 3
    )
    score, y = (getattr(pl.col(name), there)() for name in ("score", "y"))
    ends = va.predict(score, rows.group_by("key").agg(va.fit_interval(score, y)), by="key")
    low, high = (ends.struct[end].exp() if back else ends.struct[end] ** 3 for end in ENDS)
    assert rows.select(pl.col("y").is_between(low, high).all()).item()


def test_each_quantile_gives_the_end_that_it_would_give_alone():
    rows = amounts(3000).with_columns(
        low=pl.col("score") / 3, high=pl.col("score").cast(pl.Float32) * 2
    )
    pair = ("low", "high")
    calibrators = rows.group_by("key").agg(va.fit_interval(pair, "y"))
    assert va.describe(calibrators)["kind", "score_dtype"].row(0) == (
        "quantile_interval",
        "Float32, Float64",
    )
    new = pl.concat([rows, rows[:1].with_columns(low=np.nan)]).with_row_index()
    found = result(new, va.predict(pair, calibrators, by="key"))
    assert np.isnan(found.row(-1)).all()
    for name in pair:
        alone = va.predict(name, rows.group_by("key").agg(va.fit_interval(name, "y")), by="key")
        assert found[:-1, f"outcome_{name}"].equals(result(rows, alone)[f"outcome_{name}"])
    scorer = va.scorer(calibrators, by="key")
    assert [
        scorer((low, np.float32(high)), key) for low, high, key in rows[[*pair, "key"]].rows()
    ] == found[:-1].rows()
    query = duckdb.sql(va.to_sql(calibrators, "new", pair, by="key"))
    assert_frame_equal(query.pl().sort("index")[ENDS], found, rel_tol=1e-12, abs_tol=1e-12)


def test_two_quantiles_may_come_from_one_column_and_be_backtested():
    rows = amounts(3000).with_columns(day=(pl.int_range(3000) // 100).cast(pl.Date))
    pair = (pl.col("score") / 3, pl.col("score") * 2)
    replayed = va.backtest(rows, pair, "y", time="day", every="1w", fit=va.fit_interval).collect()
    found = replayed.select(va.coverage(pl.struct(ENDS), "y")).item()
    assert found["covered"] == pytest.approx(0.9, abs=0.02)


def test_an_open_end_is_its_limit_and_is_not_drawn():
    rows = amounts(500)
    calibrator = rows.select(va.fit_interval("score", "y", side="high", bounds=(0, np.inf)))
    assert (result(rows, va.predict("score", calibrator))["outcome_low"] == 0).all()
    chart = plot.calibrator(rows.select(va.fit_interval("score", "y", side="high")))
    (drawn,) = map(pl.DataFrame, chart.to_dict()["datasets"].values())
    assert "lower" not in drawn.columns
    assert drawn["upper"].is_finite().all()


@pytest.mark.parametrize("y", ["y", pl.col("y").floor()], ids=["amounts", "mostly zero"])
@pytest.mark.parametrize("size", [19, 200])
def test_new_outcomes_are_covered(y, size):
    run = (pl.int_range(pl.len()) % 1000).alias("run")
    seen, new = (amounts(1000 * size, seed).with_columns(y, run) for seed in (0, 1))
    ends = va.predict("score", seen.group_by("run").agg(FIT), by="run")
    assert 0.893 < new.select(va.coverage(ends, "y")).item()["covered"] < 0.97


@pytest.mark.parametrize("rows", [50, 30_000])
def test_order_and_counts_change_no_byte(rows):
    counted = amounts(rows).with_columns(n=pl.int_range(rows) % 4 + 40 * (pl.col("y") > 5))
    repeated = counted[np.repeat(np.arange(rows), counted["n"])]
    expected = counted.select(va.fit_interval("score", "y", count="n")).item()
    assert repeated.select(FIT).item() == repeated.sort("y").select(FIT).item() == expected


def test_bounds_clip_exactly_and_any_score_has_a_result():
    rows = amounts(500)
    new = pl.DataFrame({"score": [None, np.nan, -np.inf, np.inf, *np.linspace(-20, 60, 4001)]})
    free = result(new, va.predict("score", rows.select(FIT)))
    assert free.row(0) == (None, None)
    assert free.select(pl.all().is_nan().arg_true()).rows() == [(1, 1)]
    for bounds in [(0, 50), (-1, np.inf), (-np.inf, 45.5)]:
        calibrator = rows.select(va.fit_interval("score", "y", bounds=bounds))
        held = result(new, va.predict("score", calibrator))
        assert_frame_equal(held, free.select(pl.all().clip(*bounds)), check_exact=True)


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
def test_sql_and_scorer_equal_predict(dtype):
    rows = amounts(3000).cast({"score": dtype})
    fit = va.fit_interval("score", "y", bounds=(0, np.inf))
    calibrators = rows.filter(pl.col("key") > 0).group_by("key").agg(fit)
    options = {"by": "key", "fallback": rows[:19].select(fit)}
    new = rows.select("key", score=pl.col("score").cast(pl.Float64) * 3 - 2).with_row_index()
    expected = result(new, va.predict("score", calibrators, **options))
    found = duckdb.sql(va.to_sql(calibrators, "new", "score", **options)).pl().sort("index")
    assert_frame_equal(found[ENDS], expected, rel_tol=1e-12, abs_tol=1e-12)
    scorer = va.scorer(calibrators, **options)
    assert [scorer(*row) for row in new["score", "key"].rows()] == expected.rows()


def test_it_is_described_drawn_and_backtested():
    rows = amounts(900).with_columns(day=(pl.int_range(900) // 30).cast(pl.Date))
    calibrator = rows.select(FIT)
    assert va.describe(calibrator)["kind", "n", "steps"].row(0) == ("interval", 900, None)
    (drawn,) = map(pl.DataFrame, plot.calibrator(calibrator).to_dict()["datasets"].values())
    assert drawn["lower", "upper"].rows() == result(drawn, va.predict("score", calibrator)).rows()
    replayed = va.backtest(
        rows, "score", "y", time="day", every="1w", by="key", fit=va.fit_interval
    )
    assert replayed.select(va.coverage(pl.struct(ENDS), "y")).collect().item()["covered"] > 0.87


def test_coverage_counts_rows_and_takes_infinite_ends():
    rows = pl.DataFrame({"outcome_low": 0, "outcome_high": [2.0, 4, np.inf], "y": [2, -1, 5]})
    measure = va.coverage(pl.struct(ENDS), "y", level=0.5, count="n")
    assert result(rows.with_columns(n=pl.Series([3, 1, 0])), measure).row(0) == (4, 0.75, 2.5, 3.5)
    assert result(rows.with_columns(n=1), measure).row(0) == (3, 2 / 3, np.inf, np.inf)


def test_coverage_takes_weights_and_swaps_ends():
    rows = pl.DataFrame(
        {"outcome_low": [2, 0], "outcome_high": [0, 4], "y": [1, 5], "w": [3e300, 1e300]}
    )
    found = result(rows, va.coverage(pl.struct(ENDS), "y", level=0.5, weight="w"))
    assert found.row(0) == pytest.approx((2, 0.75, 2.5, 3.5))


def test_mistakes_are_named():
    rows = amounts(99).with_columns(p=va.predict("score", FIT))
    by_fold = rows.group_by(fold="key").agg(FIT)
    by_key, wide = by_fold.rename({"fold": "key"}), (pl.col("score") - 1, pl.col("score") + 1)

    def with_fallback(**options):
        fallback = rows.select(va.fit_interval("score", "y", **options))
        return va.predict("score", by_key, by="key", fallback=fallback)

    for build, message in [
        (lambda: with_fallback(coverage=0.5), "`fallback` has `coverage=0.5"),
        (lambda: with_fallback(side="low"), '`fallback` has `coverage=0.9, side="low"'),
        (lambda: va.fit_interval("score", "y", side="upper"), "`side`"),
        (lambda: va.fit_interval(wide[::-1], "y"), "first quantile lies above"),
        (lambda: va.fit_interval(["score", "y", "key"], "y"), "needs two scores"),
        (lambda: va.predict("score", va.fit_interval(wide, "y")), "needs two scores"),
        (lambda: va.fit_interval("score", "y", count="y"), "not whole"),
        (lambda: va.fit_interval("score", "y", bounds=(1, np.inf)), "outside `bounds`.*bounds$"),
        (lambda: va.fit_interval(pl.col("score") / 0, "y"), "infinite"),
        (lambda: va.fit_interval("score", "y", coverage=90), "`coverage`"),
        (lambda: va.predict_cross(dict.fromkeys(range(3), "score"), by_fold), "interval.*folds"),
        (lambda: va.predict("score", FIT, details=True), "`details` does not apply"),
        (lambda: va.calibration_test("p", "y"), "`coverage`"),
        (lambda: va.coverage("score", "y"), "fit_interval"),
    ]:
        with refused(message):
            rows.select(build())
