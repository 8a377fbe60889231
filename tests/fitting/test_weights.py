"""Counts stand for rows; weights only say how much rows matter."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import expit
from support import CLASSES, FIT, SIX, draw, draw_pets, result, table

import polars_vennabers as va

ROWS = draw(3000).hstack(draw_pets(3000).drop("key"))
FITS = {
    "binary": ("score", va.fit, "label"),
    "isotonic": ("score", va.fit_isotonic, "label"),
    "platt": ("score", va.fit_platt, "label"),
    "regression": ("score", va.fit_regression, "outcome"),
    "multiclass": (CLASSES, va.fit_multiclass, "pet"),
}
kinds = pytest.mark.parametrize("kind", FITS)


@kinds
def test_whole_counts_give_the_bytes_of_repeated_rows(kind):
    scores, fit, label = FITS[kind]
    repeated = ROWS[np.repeat(np.arange(3000), ROWS["key"])].select(fit(scores, label))
    counted = ROWS.select(fit(scores, label, count="key", min_samples=4000))
    assert_frame_equal(counted, repeated, check_exact=True)


@kinds
@pytest.mark.parametrize("factor", [1e-300, 1e300])
def test_only_the_ratios_of_weights_matter(kind, factor):
    scores, fit, label = FITS[kind]
    fits = [fit(scores, label, weight=(pl.col("key") + 1) * k, count="cat") for k in (1, factor)]
    assert_frame_equal(*(result(ROWS, va.predict(scores, fit)) for fit in fits), rel_tol=1e-7)


@kinds
def test_equal_weights_are_no_weights(kind):
    scores, fit, label = FITS[kind]
    fits = [fit(scores, label, weight=weight) for weight in (None, pl.lit(1 / 3000))]
    assert_frame_equal(*(result(ROWS, va.predict(scores, fit)) for fit in fits), rel_tol=1e-9)
    assert ROWS.select(fits[1]).item()["n"] == 3000


def test_huge_counts_give_probabilities():
    calibrator = SIX.select(va.fit("score", "label", count=pl.lit(1e17)))
    lower, upper, probability = result(SIX, va.predict("score", calibrator))
    assert (probability.is_between(lower, upper) & probability.is_between(0, 1, "none")).all()


def down_sampled(rows, seed):
    """Calibrated scores, with one non-event in twenty kept."""
    rng = np.random.default_rng(seed)
    score = expit(rng.normal(-4, 1, rows))
    label = rng.random(rows) < score
    every = pl.DataFrame({"score": score, "label": label, "w": np.where(label, 1, 20)})
    return every.filter(label | (rng.random(rows) < 0.05))


def test_one_weight_for_each_label_multiplies_the_odds():
    rows = down_sampled(20_000, 0)
    plain, weighted = (
        result(rows, va.predict("score", fit))[:, :2].to_numpy()
        for fit in (FIT, va.fit("score", "label", weight="w"))
    )
    np.testing.assert_allclose(weighted, plain / (plain + 20 * (1 - plain)), atol=1e-12)


@pytest.mark.parametrize("fit", [va.fit, va.fit_platt])
def test_down_sampling_keeps_the_level(fit):
    scores = pl.DataFrame({"score": [0.005, 0.02, 0.08]})
    logit = (pl.col("score") / (1 - pl.col("score"))).log()
    calibrators = [
        down_sampled(30_000, s).select(fit(logit, "label", weight="w")) for s in range(10)
    ]
    found = [result(scores, va.predict(logit, one))["probability"] for one in calibrators]
    np.testing.assert_allclose(np.mean(found, axis=0), scores["score"], rtol=0.25)


def test_multiclass_weights_shift_the_classes():
    rows = draw_pets(20_000)
    kept = rows.filter((pl.col("pet") != "cat") | (pl.int_range(20_000) % 10 == 0))
    fit = va.fit_multiclass(CLASSES, "pet", weight=pl.when(pet="cat").then(10).otherwise(1))
    found = result(rows, va.predict(CLASSES, kept.select(fit)))
    assert np.abs(found - rows[CLASSES]).mean() < 0.02


def test_bands_hold_their_level_on_down_sampled_rows():
    band = va.corp("score", "label", weight="w", bands="consistency", resamples=200)
    inside = pl.col("estimate").is_between("band_lower", "band_upper").mean()
    shares = [table(down_sampled(20_000, seed), band).select(inside).item() for seed in range(30)]
    assert np.mean(shares) == pytest.approx(0.9, abs=0.04)


def test_bands_do_not_depend_on_whole_weights():
    rows = down_sampled(5000, 0)
    whole, fractional = (
        table(rows, va.corp("score", "label", weight=pl.col("w") * k, bands="confidence"))
        for k in (1, 0.37)
    )
    assert_frame_equal(whole.drop("count"), fractional.drop("count"))
