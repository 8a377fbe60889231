"""Simulations of the levels of the test, the limits and the bands."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, ndtr

import polars_vennabers as va
from polars_vennabers._judging._forecasts import Forecasts

RUNS = 1500


def events(rng, rows, centre, spread=1.0, shift=0.0, runs=RUNS):
    z = rng.normal(centre, spread, runs * rows)
    columns = {"p": expit(z), "y": rng.random(len(z)) < expit(z + shift)}
    return pl.DataFrame({"run": np.arange(len(z)) // rows, **columns})


def sampled(rng, chance, runs=RUNS):
    rows = events(rng, 3000, -3, 1.3, runs=runs).with_columns(weight=1 / chance)
    return rows.filter(pl.col("weight") * rng.random(len(rows)) < 1)


def uneven(rng, sigma, shift=0.0, centre=-4.5):
    rows = events(rng, 1000, centre, shift=shift)
    return rows.with_columns(weight=rng.lognormal(0, sigma, len(rows)))


def days(rng):
    rows = events(rng, 900, -1).with_columns(cluster=pl.int_range(pl.len()) // 30)
    luck = 0.4 * rng.normal(size=30 * RUNS)[rows["cluster"]] + 0.84**0.5 * rng.normal(
        size=len(rows)
    )
    return rows.with_columns(y=pl.col("p") > ndtr(luck))


def customers(rng):
    rows = events(rng, 150, -2).with_columns(cluster=pl.format("c{}", pl.int_range(pl.len())))
    return rows[np.repeat(np.arange(len(rows)), rng.integers(1, 9, len(rows)))]


def amounts(rng, rows, sigma, spread=0.5):
    p = rng.lognormal(0, spread, RUNS * rows)
    y = p * rng.lognormal(-(sigma**2) / 2, sigma, len(p))
    return pl.DataFrame({"run": np.arange(len(p)) // rows, "p": p, "y": y})


def claims(rng):
    rows = amounts(rng, 1000, 0).with_columns(weight=rng.uniform(0.1, 1, RUNS * 1000))
    paid = rng.gamma(rng.poisson(0.1 * rows["p"] * rows["weight"])) / 0.1
    return rows.with_columns(y=paid / rows["weight"].to_numpy())


def few_claims(rng, expected, rows=100):
    p = rng.gamma(4, expected / rows / 4, RUNS * rows)
    y = (rng.random(len(p)) < p) * rng.lognormal(-0.5, 1, len(p))
    return pl.DataFrame({"run": np.arange(len(p)) // rows, "p": 900 * p, "y": 900 * y})


BY_LABEL = pl.when("y").then(1.0).otherwise(0.1)
BY_SCORE = pl.when(pl.col("p") > 0.1).then(1.0).otherwise(0.05)
CALIBRATED = {
    "plain": lambda rng: events(rng, 500, -1),
    "tiny": lambda rng: events(rng, 12, -1),
    "ties": lambda rng: events(rng, 500, -1, 0),
    "both tails": lambda rng: events(rng, 60, -6, 0.3).with_columns(
        p=(pl.int_range(pl.len()) % 2 - pl.col("p")).abs(),
        y=pl.col("y") ^ (pl.int_range(pl.len()) % 2 == 1),
    ),
    "sampled by label": lambda rng: sampled(rng, BY_LABEL),
    "sampled by score": lambda rng: sampled(rng, BY_SCORE),
    "sampled by both": lambda rng: sampled(rng, (3 * BY_SCORE).clip(0, 1) * BY_LABEL.sqrt()),
    "uneven weights": lambda rng: uneven(rng, 1),
    "very uneven weights": lambda rng: uneven(rng, 2),
    "days": days,
    "customers": customers,
    "amounts": lambda rng: amounts(rng, 1000, 1),
    "100 skewed amounts": lambda rng: amounts(rng, 100, 1),
    "claims": claims,
    "one claim": lambda rng: few_claims(rng, 1),
    "three claims": lambda rng: few_claims(rng, 3),
    "ten claims": lambda rng: few_claims(rng, 10),
    "three refunds": lambda rng: few_claims(rng, 3).with_columns(-pl.col("p", "y")),
}


def each_run(aggregation, rows):
    options = {name: name for name in ("weight", "cluster") if name in rows.columns}
    task = "regression" if rows["y"].dtype.is_float() else None
    return rows.group_by("run").agg(aggregation("p", "y", **options, task=task)).unnest("p")


def covered(results, name, truth):
    return results.select(pl.lit(truth).is_between(f"{name}_low", f"{name}_high").mean()).item()


@pytest.mark.parametrize("name", CALIBRATED)
def test_the_test_and_the_ratio_hold_their_levels(name):
    tests = each_run(va.calibration_test, CALIBRATED[name](np.random.default_rng(0)))
    assert (tests["p_value"] < 0.05).mean() < 0.06
    assert (tests["p_value"] < 0.01).mean() < 0.018
    # A ratio needs a positive total.
    assert tests["expected"].min() < 0 or covered(tests, "ratio", 1.0) > 0.92


def test_no_claims_give_no_verdict_and_many_missing_ones_fail():
    rows = few_claims(np.random.default_rng(0), 0.5)[:20_000]
    report = va.compare(rows, "p", "y", by="run", task="regression")
    assert report["p_value"].is_null().equals(report["observed"] == 0)
    assert report["p_value"].min() > 0.05
    assert each_run(va.calibration_line, rows)["slope"].count() == report["p_value"].count()
    overstated = few_claims(np.random.default_rng(0), 20, 300).with_columns(pl.col("p") * 3)
    assert (each_run(va.calibration_test, overstated)["p_value"] < 0.05).mean() > 0.6


def test_too_few_rare_events_are_found_under_uneven_weights():
    tests = each_run(va.calibration_test, uneven(np.random.default_rng(0), 1, shift=-1.2))
    assert (tests["p_value"] < 0.05).mean() > 0.45


@pytest.mark.parametrize(
    ("draw", "least"),
    [
        *((CALIBRATED[name], 0.93) for name in ("plain", "sampled by label", "days", "customers")),
        (lambda rng: uneven(rng, 2, centre=-1), 0.93),
        (lambda rng: amounts(rng, 300, 0.3, spread=1.5), 0.93),
        # The limits are symmetric, and these estimates are skewed.
        *((CALIBRATED[name], 0.88) for name in ("sampled by score", "amounts", "claims")),
    ],
)
def test_the_line_holds_its_level(draw, least):
    lines = each_run(va.calibration_line, draw(np.random.default_rng(0)))
    assert least < covered(lines, "intercept", 0.0) < 0.99
    assert least < covered(lines, "slope", 1.0) < 0.99


@pytest.mark.parametrize("chance", [BY_LABEL, BY_SCORE], ids=["by label", "by score"])
def test_bands_hold_their_level_under_sampling(chance):
    rows = sampled(np.random.default_rng(0), chance, runs=150).group_by("run")
    curves = rows.agg(va.corp("p", "y", weight="weight", bands="consistency", resamples=100))
    band = {"bins": {"edges": [0.05, 0.15, 0.3]}, "band": {"band": "consistency", "level": 0.9}}
    bins = rows.agg(Forecasts("p", "y", weight="weight").aggregate("reliability", **band))
    for table, x, y in [
        (curves, "probability", "estimate"),
        (bins, "mean_probability", "event_rate"),
    ]:
        inside = pl.col(y).is_between(pl.col("band_lower") - 1e-9, pl.col("band_upper") + 1e-9)
        shares = table.explode("p").unnest("p").group_by(pl.col(x) < 0.1).agg(inside.mean())[y]
        assert shares.to_list() == pytest.approx([0.9, 0.9], abs=0.05)


@pytest.mark.parametrize("name", ["claims", "three claims"])
def test_the_bands_of_a_regression_hold_their_level(name):
    band = {"bins": {"quantile": 3}, "band": {"band": "consistency", "level": 0.9}}
    rows = CALIBRATED[name](np.random.default_rng(0))
    weight = "weight" if "weight" in rows.columns else None
    bins = Forecasts("p", "y", weight=weight, task="regression").aggregate("reliability", **band)
    table = rows.group_by("run").agg(bins).explode("p").unnest("p")
    assert table["mean_outcome"].is_between(table["band_lower"], table["band_upper"]).mean() > 0.88
