"""`descending=True`, and the refusal of scores that run the wrong way."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import draw, refused, result, table

import polars_vennabers as va

ROWS = draw(1500).with_columns(points=(850 - 550 * pl.col("score")).round().cast(pl.Int32))
NEW = pl.DataFrame({"points": np.arange(280, 870, 0.5), "key": 1})
FITS = pytest.mark.parametrize(
    ("fit", "label"),
    [(va.fit, "label"), (va.fit_regression, "outcome"), (va.fit_isotonic, "label")],
)


@FITS
@pytest.mark.parametrize("dtype", [pl.Int32, pl.Float32, pl.Float64])
def test_descending_equals_negated_scores(fit, label, dtype):
    rows = ROWS.cast({"points": dtype})
    stored = rows.select(fit("points", label, descending=True))
    negated = rows.select(fit(-pl.col("points"), label))
    found = result(NEW, va.predict("points", stored))
    assert_frame_equal(found, result(NEW, va.predict(-pl.col("points"), negated)), check_exact=True)
    assert list(map(va.scorer(stored), NEW["points"])) == found.rows()

    steps = table(rows, va.steps(stored))[1:]
    line = np.interp(NEW["points"], steps["score_from"], steps[:, -1])
    np.testing.assert_allclose(line, found[:, -1], atol=1e-4)
    if "lower" in found.columns:
        reached = NEW.join_asof(
            table(rows, va.steps(stored)), left_on="points", right_on="score_from"
        )
        assert_frame_equal(reached["lower", "upper"], found[:, :2], check_exact=True)


def test_descending_reaches_segments_passes_and_backtests():
    pooled = ROWS.select(calibrator=va.fit("points", "label", descending=True))
    options = {"pooled": pooled, "descending": True}
    each = ROWS.group_by("key").agg(calibrator=va.fit("points", "label", **options))
    assert va.fit_streaming(ROWS, "points", "label", by="key", **options).equals(each.sort("key"))

    dated = ROWS.with_columns(day=(pl.int_range(pl.len()) // 20).cast(pl.Date))
    schedule = {"time": "day", "every": "1mo", "by": "key"}
    assert_frame_equal(
        va.backtest(dated, "points", "label", descending=True, **schedule),
        va.backtest(dated, -pl.col("points"), "label", **schedule),
    )


def test_pooled_must_run_the_same_way():
    for descending in (False, True):
        score = pl.col("score") * (1 - 2 * descending)
        pooled = ROWS.select(va.fit(score, "label", descending=descending))
        with refused("`pooled` differs in `descending`"):
            ROWS.select(va.fit(-score, "label", pooled=pooled, descending=not descending))


@FITS
def test_each_direction_is_checked(fit, label):
    with refused("fall as the label rises.*1500 rows.*pass `descending=True` or negate"):
        ROWS.select(fit("points", label))
    with refused("rise with the label.*leave out `descending=True`"):
        ROWS.select(fit("score", label, descending=True))


def test_a_small_reversed_group_is_refused_by_its_size_or_key():
    wrong = pl.DataFrame({"score": np.linspace(0, 1, 36), "label": np.arange(36) < 18, "key": 77})
    rows = pl.concat([ROWS["score", "label", "key"], wrong], how="vertical_relaxed")
    with refused("36 rows with 18 events"):
        rows.group_by("key").agg(va.fit("score", "label"))
    with refused('for the key .*"key" = "77".*negate'):
        va.fit_streaming(rows, "score", "label", by="key")
    twice = pl.concat(rows.with_columns(day=pl.date(2026, month, 1)) for month in (1, 2))
    with refused("2026-02-01.*for the key {'key': 77}.*negate"):
        va.backtest(twice, "score", "label", time="day", every="1mo", by="key").collect()


@pytest.mark.parametrize("rate", [0.02, 0.5])
def test_useless_scores_raise_no_alarm(rate):
    score, chance, weight = np.random.default_rng(0).random((3, 1_200_000))
    rows = pl.DataFrame({"score": score, "y": chance < rate, "weight": weight**4})
    fits = rows.group_by(pl.int_range(pl.len()) // 60).agg(
        plain=va.fit("score", "y"),
        tied=va.fit(pl.col("score").round(1), "y"),
        weighted=va.fit("score", "y", weight="weight"),
    )
    assert fits.null_count().sum_horizontal().item() == 0
