"""Simulations of claims and revenue: their total, their highest scores and their segments."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from populations import claims, estimate, events, sizes, total
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from support import result, table

import polars_vennabers as va
from polars_vennabers.sklearn import VennAbersClassifier, VennAbersRegressor


def with_exposure(rows):
    """Brief policies claim less often, so their rate is far higher when they do."""
    rng = np.random.default_rng(2)
    exposure = rng.uniform(0.05, 1, rows.height)
    kept = rng.random(rows.height) < exposure
    return rows.with_columns(y=pl.col("y") * kept / exposure, weight=exposure), {"weight": "weight"}


def down_sampled(rows):
    kept = rows.filter((pl.col("y") > 0) | (pl.int_range(pl.len()).over("key") % 10 == 0))
    return kept, {"weight": pl.when(pl.col("y") > 0).then(1).otherwise(10)}


def counted(rows):
    tied = rows.group_by("key", pl.col("score").round_sig_figs(2), "y").len()
    return tied, {"count": "len"}


def with_first(**values):
    def spoil(rows):
        first = rows.unique("key").with_columns(**{k: pl.lit(v) for k, v in values.items()})
        return pl.concat([rows, first]), {}

    return spoil


SAMPLING = {
    "plain": lambda rows: (rows, {}),
    "exposure": with_exposure,
    "down-sampled": down_sampled,
    "tied and counted": counted,
    "a wild outcome": with_first(y=1e12),
    "a wild score": with_first(score=-9999.0),
}


@pytest.mark.parametrize("sampling", SAMPLING)
def test_an_exact_tariff_keeps_its_total_and_its_top(sampling):
    fits = pl.int_range(pl.len()) % 60
    rows, options = SAMPLING[sampling](claims(600_000).with_columns(key=fits))
    each = rows.group_by("key").agg(va.fit_regression("score", "y", **options))
    new = claims(600_000, seed=1).with_columns(key=fits)
    new = new.with_columns(p=va.predict("score", each, by="key").struct["prediction"])
    top = new.top_k(6000, by="score")
    assert total(new["p"], new) == pytest.approx(1, abs=0.05)
    assert total(top["p"], top) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("frequency", [1e-2, 1e-3, 1e-4])
def test_the_total_does_not_depend_on_how_rare_sales_are(frequency):
    rows = claims(int(200 / frequency), frequency=frequency)
    assert estimate("regression", rows, rows).sum() == pytest.approx(rows["y"].sum(), rel=0.08)


def test_large_claims_on_brief_policies_raise_no_other_price():
    rows = claims(40_000).with_columns(weight=1.0)
    brief = rows[:2].with_columns(y=pl.lit(3e6), weight=pl.lit(0.003))
    fit = va.fit_regression("score", "y", weight="weight")
    before, after = (
        result(rows, va.predict("score", seen.select(fit)))["prediction"].sum()
        for seen in (rows, pl.concat([rows, brief]))
    )
    assert after / before == pytest.approx(1, abs=0.03)


def test_the_lowest_tenth_of_a_steep_tariff_is_mended():
    def steep(rows):
        return rows.with_columns(score=pl.col("score") ** 2 / 55)

    lowest = steep(claims(20_000, seed=99)).bottom_k(2000, by="score")
    found = [estimate("regression", steep(claims(20_000, seed)), lowest) for seed in range(20)]
    assert total(np.mean(found, axis=0), lowest) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("population", [claims, sizes])
@pytest.mark.parametrize("scale", [0.02, 30])
def test_a_large_segment_does_as_well_as_a_fit_alone(population, scale):
    def segment(rows, seed):
        return population(rows, seed).with_columns(pl.col("score", "true", "y") * scale)

    def error(rows, everyone=None):
        return np.abs(estimate("regression", rows, new, everyone) - new["true"].to_numpy()).mean()

    new, others = segment(5000, 99), population(100_000, 98)
    halved = [segment(10_000, seed).with_columns(pl.col("score") * 2) for seed in range(12)]
    new = new.with_columns(pl.col("score") * 2)
    alone = np.mean([error(rows) for rows in halved])
    pooled = np.mean([error(rows, pl.concat([others, rows])) for rows in halved])
    assert pooled < 1.25 * alone + 0.005 * new["true"].mean()


@pytest.mark.parametrize(
    ("rows", "fit", "is_exact"),
    [
        (events(3000), va.fit, True),
        (sizes(3000), va.fit_regression, True),
        (sizes(3000).with_columns(pl.col("score", "y") ** 4), va.fit_regression, False),
        (claims(3000), va.fit_regression, False),
        (claims(3000).with_columns(-pl.col("score", "y")), va.fit_regression, False),
    ],
)
def test_bounds_are_exact_unless_skewed_or_asked_otherwise(rows, fit, is_exact):
    published = {"loss": "log"} if fit is va.fit else {"merge": "weighted"}
    pair = result(rows, va.predict("score", fit("score", "y"), **published))
    for asked, expected in [(None, is_exact), (True, True), (False, False)]:
        calibrator = rows.select(fit("score", "y", exact_bounds=asked))
        assert va.describe(calibrator)["exact_bounds"].item() is expected
        lower, upper, value = result(rows, va.predict("score", calibrator))
        stretched = pair.select(
            pl.min_horizontal("lower", value), pl.max_horizontal("upper", value)
        )
        assert_frame_equal(pl.DataFrame([lower, upper]), pair[:, :2] if expected else stretched)


def test_a_segment_keeps_exact_bounds_if_asked_to():
    rows = events(5000, centre=-1)
    fit = va.fit("score", "y", pooled=rows.select(va.fit("score", "y")), exact_bounds=True)
    calibrator = rows[:300].select(fit)
    found, pair = (result(rows, va.predict("score", calibrator, loss=k)) for k in (None, "log"))
    assert_frame_equal(found[:, :2], pair[:, :2])


@pytest.mark.parametrize("weight", [None, pl.col("score").sqrt()])
def test_stretched_bounds_mend_the_top_of_rare_events(weight):
    fits = pl.int_range(pl.len()) % 100
    rows = events(1_000_000, centre=-4.7, spread=0.5).with_columns(key=fits)
    top = rows.top_k(10_000, by="score").with_columns(key=fits)
    each = rows.group_by("key").agg(va.fit("score", "y", weight=weight, exact_bounds=False))
    found = result(top, va.predict("score", each, by="key"))["probability"]
    assert total(found, top) == pytest.approx(1, abs=0.08)


def test_exact_bounds_reaches_streaming_fits_and_backtests():
    rows = events(4000, centre=-3).with_columns(day=pl.int_range(4000).floordiv(2000).cast(pl.Date))
    fit = va.fit("score", "y", exact_bounds=False).alias("calibrator")
    assert_frame_equal(va.fit_streaming(rows, "score", "y", exact_bounds=False), rows.select(fit))
    replay = va.backtest(rows, "score", "y", time="day", every="1d", exact_bounds=False).collect()
    expected = result(rows[2000:], va.predict("score", rows[:2000].select(fit)))
    assert_frame_equal(replay[2000:][expected.columns], expected)


@pytest.mark.parametrize("exact_bounds", [True, False])
def test_exact_bounds_reaches_the_estimators(exact_bounds):
    rows = events(500, centre=-1)
    for wrapper, model in [(VennAbersClassifier, GaussianNB()), (VennAbersRegressor, Ridge())]:
        fitted = wrapper(model, exact_bounds=exact_bounds).fit(rows[:, :1].to_numpy(), rows["y"])
        assert va.describe(fitted.calibrators_)["exact_bounds"].to_list() == [exact_bounds] * 5


def test_a_stretched_fit_is_exported_with_its_numbers():
    rows = claims(3000)
    calibrator = rows.select(va.fit_regression("score", "y"))
    expected = result(rows, va.predict("score", calibrator))
    assert list(map(va.scorer(calibrator), rows["score"])) == expected.rows()
    steps = table(calibrator, va.steps(calibrator))[1:]
    at_steps = result(steps, va.predict("score_from", calibrator))
    np.testing.assert_allclose(steps["prediction"], at_steps["prediction"], rtol=1e-12)
    assert (steps["lower"] <= at_steps["lower"] * (1 + 1e-12)).all()


def test_bytes_do_not_depend_on_the_order_of_weighted_claims():
    rows, options = with_exposure(claims(100_000))
    fit = va.fit_regression("score", "y", **options)
    assert_frame_equal(rows.reverse().select(fit), rows.select(fit), check_exact=True)
