"""The CORP diagnostics of a regression, and bands and p-values for rows that share their luck."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.optimize import isotonic_regression
from support import draw, refused, result, table

import polars_vennabers as va
from polars_vennabers import plot
from polars_vennabers._judging._forecasts import Forecasts

AMOUNTS = {"task": "regression"}
ROWS = draw(500).with_columns(
    pl.col("score").round(2), w=1.0 + pl.col("key"), n=1 + pl.col("key") % 2
)


def test_the_curve_and_the_parts_of_amounts_equal_their_definitions():
    options = {"weight": "w", "count": "n", **AMOUNTS}
    w, y, p = (
        (ROWS["w"] * ROWS["n"]).to_numpy(),
        ROWS["outcome"].to_numpy(),
        ROWS["score"].to_numpy(),
    )
    points, at = np.unique(p, return_inverse=True)
    weights = np.bincount(at, w)
    fitted = isotonic_regression(np.bincount(at, w * y) / weights, weights=weights).x
    curve = table(ROWS, va.corp("score", "outcome", **options))
    assert curve.columns == ["prediction", "estimate", "count"]
    np.testing.assert_allclose(curve.to_numpy().T, [points, fitted, weights], atol=1e-12)

    score, least, flat = (
        np.average((y - guess) ** 2, weights=w)
        for guess in (p, fitted[at], np.average(y, weights=w))
    )
    parts = result(ROWS, va.corp_decomposition("score", "outcome", **options)).row(0)
    np.testing.assert_allclose(parts, [score, score - least, flat - least, flat])

    bins = table(ROWS, va.reliability("score", "outcome", **options))
    gap = np.average(abs(bins["mean_prediction"] - bins["mean_outcome"]), weights=bins["count"])
    assert ROWS.select(va.calibration_error("score", "outcome", **options)).item() == pytest.approx(
        gap
    )


def test_a_regression_result_needs_no_task():
    rows = ROWS.with_columns(p=va.predict("score", va.fit_regression("score", "outcome")))
    plain = pl.col("p").struct["prediction"]
    for measure in (va.corp, va.corp_decomposition, va.calibration_error):
        both = rows.select(a=measure("p", "outcome"), b=measure(plain, "outcome", **AMOUNTS))
        assert both["a"].equals(both["b"])
    assert "squared error" in plot.decomposition(rows, "p", "outcome").to_json()
    with refused("no log loss"):
        rows.select(va.corp_decomposition("p", "outcome", loss="log"))
    with refused("no favourite"):
        rows.select(va.calibration_error("p", "outcome", top_label=True))


@pytest.mark.parametrize("bands", ["consistency", "confidence"])
@pytest.mark.parametrize(
    "outcomes", [[3.0], [0.0] * 5, [1.0, 2, 3, 4], [1e300, -1e300, 5], [0, 1, 1e12, 2, 0]]
)
def test_the_band_of_odd_amounts_is_finite_and_in_order(outcomes, bands):
    rows = pl.DataFrame({"y": pl.Series(outcomes, dtype=float), "p": range(1, len(outcomes) + 1)})
    curve = table(rows, va.corp("p", "y", bands=bands, resamples=50, **AMOUNTS))
    assert np.isfinite(curve.to_numpy()).all()
    assert (curve["band_lower"] <= curve["band_upper"]).all()


def samples(case, runs=150, size=1500):
    """Calibrated rows in many runs."""
    rng, shape = np.random.default_rng(1), (runs, size)
    p, w, cluster = rng.random(shape), np.ones(shape), np.tile(np.arange(size), (runs, 1))
    if case == "normal":
        y = p + rng.normal(0, 0.3, shape)
    elif case == "claims":
        p, w = p.round(2) + 0.2, rng.uniform(0.2, 1, shape)
        y = rng.gamma(rng.poisson(0.1 * w), 10 * p) / w
    elif case == "wide":
        p = rng.lognormal(0, 1.5, shape)
        y = p * rng.gamma(2, 0.5, shape)
    elif case == "days":
        cluster = cluster % 30
        luck = np.take_along_axis(rng.uniform(-0.8, 0.8, (runs, 30)), cluster, 1)
        y = rng.random(shape) < p + np.minimum(p, 1 - p) * luck
    else:
        p, cluster = 0.2 * p[:, ::5].repeat(5, 1), cluster // 5
        luck = rng.random(shape)[:, ::5].repeat(5, 1)
        y = luck < p if case == "copies" else -p * np.log(luck)
    columns = {"run": np.arange(runs).repeat(size), "p": p, "y": y, "w": w, "cluster": cluster}
    return pl.DataFrame({name: column.ravel() for name, column in columns.items()})


def share_outside(rows, aggregation, estimate):
    points = rows.group_by("run").agg(point=aggregation).explode("point", empty_as_null=False)
    inside = pl.col(estimate).is_between("band_lower", "band_upper")
    return 1 - points.unnest("point").select(inside.mean()).item()


@pytest.mark.parametrize("case", ["normal", "wide", "claims"])
def test_calibrated_amounts_leave_their_band_about_as_often_as_it_says(case):
    curve = va.corp("p", "y", weight="w", bands="consistency", resamples=200, **AMOUNTS)
    assert 0.06 < share_outside(samples(case), curve, "estimate") < 0.15


@pytest.mark.parametrize("case", ["days", "copies", "copied amounts"])
def test_bands_hold_only_with_clusters(case):
    rows, is_amount = samples(case), case == "copied amounts"

    def misses(cluster):
        task = AMOUNTS if is_amount else {}
        curve = va.corp("p", "y", cluster=cluster, bands="consistency", resamples=100, **task)
        forecasts = Forecasts("p", "y", cluster=cluster, task="regression" if task else "either")
        band = {"band": "consistency", "level": 0.9}
        bins = forecasts.aggregate("reliability", bins={"quantile": 5}, band=band)
        rate = "mean_outcome" if is_amount else "event_rate"
        return share_outside(rows, curve, "estimate"), share_outside(rows, bins, rate)

    assert max(misses("cluster")) < 0.13 < min(misses(None))


@pytest.mark.parametrize("case", ["days", "copies"])
def test_the_p_value_of_a_grade_holds_only_with_clusters(case):
    def rejected(cluster):
        grades = va.reliability("p", "y", cluster=cluster, bins=3, strategy="quantile")
        found = samples(case).group_by("run").agg(grades).explode("p", empty_as_null=False)
        return (found["p"].struct["p_value"] < 0.05).mean()

    assert rejected("cluster") < 0.07 < rejected(None)


def test_clusters_of_one_row_change_nothing():
    rows = ROWS.with_row_index()
    for measure, options in [(va.reliability, {}), (va.corp, {"bands": "confidence"})]:
        alone = table(rows, measure("score", "label", cluster="index", **options))
        assert_frame_equal(alone, table(rows, measure("score", "label", **options)))


@pytest.mark.parametrize(
    ("chart", "label"), [(plot.reliability, "label"), (plot.residuals, "outcome")]
)
def test_a_chart_widens_its_band_for_copies(chart, label):
    copies = pl.concat([ROWS.with_row_index()] * 4)

    def width(**options):
        (rows,) = chart(copies, "score", label, **options).to_dict()["datasets"].values()
        drawn = pl.DataFrame(rows, infer_schema_length=None)
        ends = ("low", "high") if "low" in drawn.columns else ("band_lower", "band_upper")
        return (drawn[ends[1]] - drawn[ends[0]]).mean()

    assert 1.7 < width(cluster="index") / width() < 2.3


@pytest.mark.parametrize("size", [300, 1e4, 1e9])
@pytest.mark.parametrize("column", ["p", "y"])
def test_one_wild_value_leaves_the_rest_of_the_band_near_where_it_was(column, size):
    rng = np.random.default_rng(0)
    clean = pl.DataFrame({"p": (p := rng.uniform(5, 15, 1500)), "y": rng.gamma(2, p / 2)})
    spoilt = pl.concat([clean, pl.DataFrame({"p": 14.0, "y": 14.0} | {column: float(size)})])
    curve = va.corp("p", "y", bands="consistency", resamples=200, **AMOUNTS)
    before, after = (table(rows, curve)[100:1200] for rows in (clean, spoilt))
    assert after["prediction"].is_between(after["band_lower"], after["band_upper"]).all()
    for end in ("band_lower", "band_upper"):
        np.testing.assert_allclose(after[end], before[end], rtol=0.15)
