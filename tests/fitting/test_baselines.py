import math
import sys

import numpy as np
import polars as pl
import pytest
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from support import SIX, draw, result, table

import polars_vennabers as va

ROWS = draw(2000).with_columns(pl.col("score").round(3), w=pl.col("outcome").abs())
NEW = pl.DataFrame({"score": np.linspace(-0.1, 1.1, 500)})
weights = pytest.mark.parametrize("weight", [None, "w"])


def probabilities(rows, new, fit, **options):
    calibrator = rows.select(fit("score", "label", **options))
    return result(new, va.predict("score", calibrator))["probability"].to_numpy()


@weights
def test_isotonic_equals_scikit_learn(weight):
    theirs = IsotonicRegression(out_of_bounds="clip").fit(
        ROWS["score"], ROWS["label"], weight and ROWS[weight]
    )
    np.testing.assert_allclose(
        probabilities(ROWS, NEW, va.fit_isotonic, weight=weight),
        theirs.predict(NEW["score"]),
        atol=1e-12,
    )


def test_isotonic_between_extreme_knots():
    rows = pl.DataFrame({"score": [-1e308, 1e308], "label": [0, 1]})
    new = pl.DataFrame({"score": [-math.inf, 0.0, math.inf, math.nan]})
    np.testing.assert_equal(probabilities(rows, new, va.fit_isotonic), [0, 0.5, 1, math.nan])
    steps = table(rows, va.steps(va.fit_isotonic("score", "label")))
    assert steps[:, :3].rows() == [(-sys.float_info.max, 0, 0), (-1e308, 0, 1), (1e308, 1, 1)]
    assert steps["probability"].to_list() == pytest.approx([0, 0, 1])


@weights
@pytest.mark.parametrize("rows", [ROWS, ROWS.with_columns(label=pl.col("score") > 0.5)])
def test_platt_is_a_logistic_fit_to_smoothed_targets(rows, weight):
    x, y = rows[["score"]].to_numpy(), rows["label"].to_numpy()
    w = rows[weight].to_numpy() if weight else np.ones(len(y))
    target = np.where(y, (w[y].sum() + 1) / (w[y].sum() + 2), 1 / (w[~y].sum() + 2))
    theirs = LogisticRegression(C=1e30, tol=1e-13, solver="newton-cholesky")
    theirs.fit(np.r_[x, x], np.repeat([1, 0], len(y)), np.r_[w * target, w * (1 - target)])
    found = rows.select(va.fit_platt("score", "label", count=weight)).item()
    assert (found["slope"], found["intercept"]) == pytest.approx(
        (theirs.coef_.item(), theirs.intercept_.item())
    )
    np.testing.assert_allclose(
        probabilities(rows, NEW, va.fit_platt, count=weight),
        theirs.predict_proba(NEW.to_numpy())[:, 1],
        atol=1e-8,
    )


@pytest.mark.parametrize(("scale", "shift"), [(1e-300, 0), (5e307, 0), (1, 1e15), (-1, 0)])
def test_platt_on_scores_of_any_scale(scale, shift):
    moved = SIX.with_columns((pl.col("score") - 3.5) * scale + shift)
    np.testing.assert_allclose(
        probabilities(moved, moved, va.fit_platt), probabilities(SIX, SIX, va.fit_platt)
    )


def test_platt_on_one_score_or_one_label():
    np.testing.assert_allclose(probabilities(SIX.with_columns(score=2.0), NEW, va.fit_platt), 0.5)
    np.testing.assert_allclose(probabilities(SIX.with_columns(label=1), SIX, va.fit_platt), 7 / 8)


@pytest.mark.parametrize("fit", [va.fit_isotonic, va.fit_platt])
def test_keys_fallback_and_folds(fit):
    by_key = ROWS.group_by("key").agg(fit("score", "label"))
    each = [probabilities(ROWS.filter(key=key), NEW, fit) for key in range(4)]
    for key, expected in [(2, each[2]), (9, probabilities(ROWS, NEW, fit))]:
        predict = va.predict("score", by_key, by="key", fallback=ROWS.select(fit("score", "label")))
        np.testing.assert_equal(
            result(NEW.with_columns(key=key), predict)["probability"].to_numpy(), expected
        )
    cross = va.predict_cross(dict.fromkeys(range(4), "score"), by_key, fold="key")
    np.testing.assert_allclose(result(NEW, cross)["probability"], np.mean(each, axis=0))
