import io

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import FIT, SIX, draw, result, table

import polars_vennabers as va

ROWS = draw(2000).with_columns(pl.col("score").round(2)).sort("score")
FITS = [FIT, va.fit_regression("score", "outcome"), va.fit_isotonic("score", "label")]


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32, pl.Float16])
def test_a_lookup_gives_the_bounds_in_the_calibrators_width(dtype):
    rows = ROWS.cast({"score": dtype})
    steps = table(rows, va.steps(FIT))
    assert steps["score_from"].is_finite().all()
    assert steps["score_from"].cast(dtype).cast(pl.Float64).equals(steps["score_from"])
    scores = rows["score"].to_numpy()
    near = [scores, np.nextafter(scores, scores + 1), np.nextafter(scores, scores - 1)]
    new = pl.DataFrame({"score": np.sort(np.concatenate(near))})
    found = new.cast(pl.Float64).join_asof(steps, left_on="score", right_on="score_from")
    expected = result(new, va.predict("score", rows.select(FIT)))
    assert_frame_equal(found["lower", "upper"], expected[:, :2], check_exact=True)


@pytest.mark.parametrize("fit", FITS)
def test_the_estimate_runs_straight_from_step_to_step(fit):
    calibrator = ROWS.select(fit)
    steps = table(calibrator, va.steps(calibrator))[1:]
    value = pl.col(steps.columns[-1])
    middle = (pl.col("score_from") + pl.col("score_from").shift(-1)) / 2
    wide = pl.col("score_from").diff(-1) < -1e-9
    halfway = steps.select(
        score=middle, value=(value + pl.min_horizontal(value.shift(-1), "upper")) / 2, wide=wide
    ).filter("wide")
    for new in (steps.select(score="score_from", value=value), halfway):
        found = result(new, va.predict("score", calibrator))[:, -1]
        np.testing.assert_allclose(found, new["value"], atol=1e-12)


def test_steps_survive_csv_and_json():
    steps = table(ROWS, va.steps(FIT))
    assert_frame_equal(pl.read_csv(io.StringIO(steps.write_csv())), steps, check_exact=True)
    assert_frame_equal(pl.read_json(io.StringIO(steps.write_json())), steps)


def test_a_null_calibrator_has_no_steps():
    assert SIX.clear().select(va.steps(FIT)).item() is None
