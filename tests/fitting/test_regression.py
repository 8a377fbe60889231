import numpy as np
import polars as pl
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from support import FIT, draw, result

import polars_vennabers as va

MERGES = ["weighted", "minimax", "midpoint"]
ROWS = st.lists(st.tuples(st.integers(0, 6), st.integers(-50, 50)), min_size=5, max_size=40)
MODERATIONS = st.sampled_from([{"m": 1}, {"m": 2}, {"bounds": (-60, 50)}])


def calibrated(rows, merge=None, **options):
    return result(
        rows, va.predict("score", va.fit_regression("score", "outcome", **options), merge=merge)
    )


@given(st.lists(ROWS, min_size=1, max_size=3), MODERATIONS, st.sampled_from(MERGES))
def test_equals_the_definition_on_ties(folds, moderation, merge):
    frames = [pl.DataFrame(rows, ["score", "outcome"], orient="row") for rows in folds]
    fit = va.fit_regression("score", "outcome", **moderation)
    calibrators = pl.concat(rows.select(fit, fold=fold) for fold, rows in enumerate(frames))
    new = pl.DataFrame({"x": np.arange(-1, 7.1, 0.5)})
    if len(folds) == 1:
        predict = va.predict("x", calibrators, merge=merge)
    else:
        predict = va.predict_cross(dict.fromkeys(range(len(folds)), "x"), calibrators, merge=merge)
    expected = [
        [reference.regression(*rows.to_numpy().T, x, merge, **moderation) for x in new["x"]]
        for rows in frames
    ]
    np.testing.assert_allclose(result(new, predict), np.mean(expected, axis=0), atol=1e-9)


def test_a_large_fit_equals_the_definition():
    rows = draw(50_000).with_columns(pl.col("score").round(5))
    scores, outcomes = rows["score", "outcome"].to_numpy().T
    expected = [reference.regression(scores, outcomes, x, "weighted", m=40) for x in scores[:6]]
    np.testing.assert_allclose(calibrated(rows, "weighted", m=40)[:6], expected, atol=1e-11)
    fit = va.fit_regression("score", "outcome")
    assert_frame_equal(rows.reverse().select(fit), rows.select(fit), check_exact=True)


def test_unit_bounds_give_the_binary_predictor():
    rows = draw(500).with_columns(outcome="label")
    binary = result(rows, va.predict("score", FIT, loss="brier"))
    np.testing.assert_allclose(calibrated(rows, "minimax", bounds=(0, 1)), binary, atol=1e-15)


@pytest.mark.parametrize("merge", MERGES)
@pytest.mark.parametrize(("scale", "shift"), [(2.0**1023, 0), (2.0**-1000, 0), (2.0**-10, 1e9)])
def test_outcomes_of_any_scale(scale, shift, merge):
    rows = draw(400).with_columns(pl.col("outcome").clip(-1.9, 1.9).mul(1024).round() / 1024)
    moved = rows.with_columns(pl.col("outcome") * scale + shift)
    found = (calibrated(moved, merge).to_numpy() - shift) / scale
    np.testing.assert_allclose(found, calibrated(rows, merge), atol=1e-12 + 4e-16 * shift / scale)


@pytest.mark.parametrize(("scale", "shift"), [(2.0**1000, 0), (2.0**-900, 0), (1, -100)])
def test_the_estimate_follows_a_change_of_units(scale, shift):
    moved = draw(400).with_columns(pl.col("score", "outcome") * scale + shift)
    found = (calibrated(moved).to_numpy() - shift) / scale
    np.testing.assert_allclose(found, calibrated(draw(400)), atol=1e-6)


@pytest.mark.parametrize("outcome", [0.1, -1.7e308])
def test_constant_outcomes_across_folds(outcome):
    rows = draw(60, segments=3).with_columns(outcome=outcome)
    folds = rows.group_by(fold="key").agg(va.fit_regression("score", "outcome"))
    found = result(rows, va.predict_cross(dict.fromkeys(range(3), "score"), folds))
    assert found.unique().rows() == [(outcome,) * 3]


def test_readable_fields():
    rows = pl.DataFrame({"x": range(99), "y": range(99)})
    found = result(rows, va.fit_regression("x", "y", epsilon=0.58)).drop("payload")
    assert found.row(0, named=True) == {"n": 99, "m": 29, "epsilon": 0.58, "a": 28, "b": 70}
