"""Scores that are no real scores: sentinels, rounding past 0 or 1, and masked logits."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from populations import FITS, amounts, estimate, events
from support import CLASSES, draw_pets, result

import polars_vennabers as va


def with_strays(rows, score, y, count=1):
    strays = rows[:count].with_columns(score=pl.lit(score), y=pl.lit(y))
    return pl.concat([rows, strays])


@pytest.mark.parametrize("stray", [1 + 2e-16, 1 + 1.2e-7, -1e-17, -1.0, 2.0, -9999.0, 1e30])
@pytest.mark.parametrize(("size", "count"), [(30, 1), (300, 1), (300, 15), (5000, 3)])
def test_stray_probabilities_cost_no_loss(stray, size, count):
    new = events(5000, 99, centre=-3, spread=2.5)

    def loss(rows):
        found = estimate("binary", rows, new)
        return -(new["true"] * np.log(found) + (1 - new["true"]) * np.log1p(-found)).mean()

    samples = [events(size, seed, centre=-3, spread=2.5) for seed in range(10)]
    ratios = [loss(with_strays(s, stray, 1.0 * (stray > 1), count)) / loss(s) for s in samples]
    assert np.mean(ratios) < 1.01


@pytest.mark.parametrize("task", ["binary", "regression"])
@pytest.mark.parametrize("is_segment", [False, True])
@pytest.mark.parametrize(("size", "count"), [(40, 1), (400, 1), (400, 40), (20_000, 1)])
def test_a_sentinel_among_points_or_amounts_moves_little(task, is_segment, size, count):
    def draw(size, seed):
        points = 600 + 40 * (pl.col("score") / (1 - pl.col("score"))).log()
        binary = events(size, seed, centre=-1).with_columns(score=points)
        return binary if task == "binary" else amounts(size, seed)

    clean, new, everyone = draw(size, 0), draw(500, 1), draw(3000, 2) if is_segment else None
    spoilt = with_strays(clean, -9999.0, clean["y"].min(), count)
    moved = estimate(task, spoilt, new, everyone) - estimate(task, clean, new, everyone)
    assert np.abs(moved).mean() < 0.05 * new["true"].std()


@pytest.mark.parametrize("task", ["binary", "regression"])
@pytest.mark.parametrize("size", [10, 300])
def test_segments_inherit_what_the_pooled_bounds_know_of_a_sentinel(task, size):
    rng = np.random.default_rng(0)
    score, is_missing = rng.random(30_000), rng.random(30_000) < 0.2
    rate = np.where(is_missing, 0.12, 0.1 + 0.3 * score**3)
    rows = pl.DataFrame(
        {"score": np.where(is_missing, -9999, score), "y": rng.random(30_000) < rate}
    )
    rows = rows.with_columns(key=pl.int_range(30_000) // size)
    each = rows.group_by("key").agg(
        FITS[task]("score", "y", pooled=rows.select(FITS[task]("score", "y")))
    )
    found = result(rows, va.predict("score", each, by="key"))[:, -1]
    assert found.mean() == pytest.approx(rows["y"].mean(), rel=0.06)


def test_a_high_segments_sentinel_stays_near_its_outcomes():
    high = amounts(300, 1).with_columns(pl.col("y") + 1000)
    found = estimate(
        "regression",
        with_strays(high, -9999.0, 1080.0, 10),
        high[:1].with_columns(score=-9999.0),
        amounts(2000),
    )
    assert found[0] > 1000


def test_the_guide_runs_on_through_a_heavy_tail():
    rows = amounts(2000)
    rows = pl.concat([rows, rows[:3].with_columns(pl.all() * pl.Series([30, 40, 50]))])
    new = pl.DataFrame({"score": [1500.0, 2500.0]})
    np.testing.assert_allclose(estimate("regression", rows, new), new["score"], rtol=0.1)


@pytest.mark.parametrize("method", ["ovo", "ovr"])
@pytest.mark.parametrize("loss", [None, "log"])
@pytest.mark.parametrize("mask", [-9999.0, -1e9, np.finfo(np.float32).min])
def test_a_finite_mask_equals_minus_infinity(method, loss, mask):
    pets = draw_pets(1200)

    def calibrated(fitted_with, predicted_with):
        def masked(rows, mask):
            added = pl.when(pl.col("key") == 0).then(float(mask)).otherwise(0)
            return rows.with_columns(pl.col("cat").log(), pl.col("dog", "bird").log() + added)

        fit = va.fit_multiclass(CLASSES, "pet", method=method, logits=True)
        calibrator = masked(pets[:600], fitted_with).select(fit)
        new = masked(pets[600:], predicted_with)
        return result(new, va.predict(CLASSES, calibrator, loss=loss))

    expected = calibrated(-np.inf, -np.inf)
    assert_frame_equal(calibrated(mask, mask), expected, check_exact=True)
    assert_frame_equal(calibrated(-np.inf, mask), expected, check_exact=True)
