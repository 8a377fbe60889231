"""Simulations of the predicted total, for a model that is exactly right."""

import numpy as np
import polars as pl
import pytest
from populations import FITS, claims, events
from support import result

import polars_vennabers as va


def down_sampled(rows):
    kept = (rows["y"] > 0) | pl.Series(np.random.default_rng(1).random(rows.height) < 0.1)
    return rows.filter(kept).with_columns(weight=pl.when(pl.col("y") > 0).then(1).otherwise(10))


SAMPLING = {
    "plain": lambda rows: rows.with_columns(weight=1),
    "tied": lambda rows: rows.with_columns(pl.col("score").round_sig_figs(1), weight=1),
    "uneven weights": lambda rows: rows.with_columns(
        weight=np.random.default_rng(1).lognormal(0, 0.7, rows.height)
    ),
    "down-sampled": down_sampled,
}


def total(task, rows, sampling, groups, pooled=False):
    """Deals the rows out to groups that differ by chance alone, and predicts other groups' rows.

    The total is over the observed one, or for segments over that of the pooled calibrator.
    """
    rows = rows.with_columns(key=pl.int_range(pl.len()) % groups)
    seen, options = SAMPLING[sampling](rows), {"weight": "weight"}
    if pooled:
        options["pooled"] = seen.select(FITS[task]("score", "y", **options))
    each = seen.group_by("key").agg(FITS[task]("score", "y", **options))
    new = SAMPLING[sampling](rows.with_columns(y=1)).with_columns(pl.col("key").shuffle(seed=0))
    predicted = result(new, va.predict("score", each, by="key"))[:, -1].mean()
    if pooled:
        return predicted / result(new, va.predict("score", options["pooled"]))[:, -1].mean()
    return predicted / np.average(seen["y"], weights=seen["weight"])


@pytest.mark.parametrize("sampling", SAMPLING)
@pytest.mark.parametrize(("size", "error"), [(1000, 0.16), (5000, 0.07)])
def test_rare_events_add_up(sampling, size, error):
    found = total("binary", events(500_000), sampling, 500_000 // size)
    assert found == pytest.approx(1, abs=error)


@pytest.mark.parametrize("sampling", ["plain", "tied", "uneven weights"])
def test_skewed_amounts_add_up(sampling):
    assert total("regression", claims(300_000), sampling, 100) == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("sampling", SAMPLING)
@pytest.mark.parametrize("size", [10, 100, 500, 3000])
def test_identical_segments_keep_the_total_of_rare_events(sampling, size):
    found = total("binary", events(300_000), sampling, 300_000 // size, pooled=True)
    assert found == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("sampling", ["plain", "tied", "uneven weights"])
@pytest.mark.parametrize("size", [3, 40, 300, 2000])
def test_identical_segments_keep_the_total_of_claims(sampling, size):
    found = total("regression", claims(60_000), sampling, 60_000 // size, pooled=True)
    assert found == pytest.approx(1, abs=0.06)


def test_clipped_outcomes_give_the_clipped_total():
    rows = claims(20_000)
    calibrator = rows.select(va.fit_regression("score", "y", epsilon=0.01))
    clipped = rows["y"].clip(upper_bound=calibrator.item()["b"]).sum()
    predicted = result(rows, va.predict("score", calibrator))["prediction"].sum()
    assert predicted == pytest.approx(clipped, rel=0.02)
    assert 0.7 < clipped / rows["y"].sum() < 0.85
