"""Scores find their folds by name, and a key that lacks a fold falls back."""

import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from frames import BY_KEY, MANY, MANY_BY_KEY, ROWS
from polars.testing import assert_frame_equal
from support import FIT, SIX, result

import polars_vennabers as va

HOURS = [dt.datetime(2026, 1, 1, hour, tzinfo=ZoneInfo("Asia/Tokyo")) for hour in (1, 2)]


@pytest.mark.parametrize(
    ("folds", "names"),
    [
        ([0.0, 1.0], [0, 1]),
        (["1.1", "1.10"],) * 2,
        (["01", "1"],) * 2,
        ([False, True], [0, 1]),
        (HOURS, HOURS),
    ],
)
def test_fold_names(folds, names):
    named = va.predict_cross(
        dict.fromkeys(names, "score"), MANY_BY_KEY[:2].with_columns(fold=pl.Series(folds))
    )
    assert SIX.select(named).equals(
        SIX.select(va.predict_cross({0: "score", 1: "score"}, MANY_BY_KEY[:2], fold="key"))
    )


@pytest.mark.parametrize("zone", [None, "UTC", "America/St_Johns"])
@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_folds_that_are_times_match_their_own_text(zone, unit):
    days = pl.Series([dt.datetime(2026, 1, day) for day in (1, 2)]).cast(pl.Datetime(unit, zone))
    folds = BY_KEY[:2].with_columns(fold=days)
    expected = result(
        ROWS, va.predict_cross({0: "score", 1: "other"}, folds.with_columns(fold=np.arange(2)))
    )
    for names in (days, days.cast(pl.String), map(str, days)):
        scores = dict(zip(names, ["score", "other"], strict=True))
        assert_frame_equal(result(ROWS, va.predict_cross(scores, folds)), expected)
        assert va.scorer(folds)({k: ROWS[v][0] for k, v in scores.items()}) == expected.row(0)


def test_a_key_with_a_missing_or_null_fold_falls_back_whole():
    rows = MANY[:4000].with_columns(fold=pl.int_range(4000) % 2)
    calibrators = (
        rows.group_by("key", "fold").agg(FIT).filter((pl.col("key") != 1) | (pl.col("fold") == 0))
    )
    calibrators = calibrators.with_columns(
        pl.when((pl.col("key") != 2) | (pl.col("fold") == 1)).then("calibrator")
    )
    pooled, scores = rows.group_by("fold").agg(FIT), {0: "score", 1: "score"}
    new = pl.DataFrame({"key": [0, 1, 2, 9], "score": 0.5})
    from_key, from_pooled = (
        result(new[0], va.predict_cross(scores, c)).row(0)
        for c in (calibrators.filter(key=0), pooled)
    )

    assert result(new, va.predict_cross(scores, calibrators, by="key")).rows() == [
        from_key,
        *[(None,) * 3] * 3,
    ]
    expected = [from_key, *[from_pooled] * 3]
    assert (
        result(new, va.predict_cross(scores, calibrators, by="key", fallback=pooled)).rows()
        == expected
    )
    lists = calibrators.group_by("key").agg(folds=pl.struct("fold", "calibrator"))
    joined = new.join(lists, on="key", how="left", maintain_order="left")
    assert result(joined, va.predict_cross(scores, "folds", fallback=pooled)).rows() == expected


def test_masked_and_incomplete_fold_lists_fall_back():
    folds, scores = MANY_BY_KEY[:2].rename({"key": "fold"}), {0: "score", 1: "score"}
    fallback = MANY_BY_KEY[2:].with_columns(fold=pl.col("key") - 2)
    from_folds, from_fallback = (
        result(SIX, va.predict_cross(scores, frame)) for frame in (folds, fallback)
    )
    rows = SIX.join(folds.select(lists=pl.struct("fold", "calibrator").implode()), how="cross")
    masked = va.predict_cross(scores, pl.when(pl.col("score") > 2).then("lists"), fallback=fallback)
    assert_frame_equal(result(rows, masked), pl.concat([from_fallback[:2], from_folds[2:]]))
    incomplete = va.predict_cross(scores, pl.col("lists").list.tail(1), fallback=fallback)
    assert_frame_equal(result(rows, incomplete), from_fallback)
