import math

import numpy as np
import polars as pl
import pytest
from scipy.stats import binom
from support import refused, result

import polars_vennabers as va


def drawn(rows, digits, chance=lambda score: score, seed=0):
    score, luck = np.random.default_rng(seed).random((2, rows))
    return pl.DataFrame(
        {"score": np.floor(score * 10**digits) / 10**digits, "y": luck < chance(score)}
    )


def by_definition(rows, precision=None, recall=None):
    if recall:
        events = rows.filter("y")["score"].sort(descending=True)
        is_safe = binom.sf(np.arange(len(events)), len(events), recall) <= 0.05
        return events[int(is_safe.argmax())] if is_safe.any() else None
    cells = rows.group_by("score").agg(pl.sum("y"), pl.len()).sort("score", descending=True)
    hits, flagged = (cells[name].cast(pl.Int64).cum_sum().to_numpy() for name in ("y", "len"))
    first = min(2 * math.ceil(math.log(0.05) / math.log(precision)), len(rows))
    starts = [first * 4**k for k in range(20) if first * 4**k <= len(rows)]
    at_starts = np.bincount(np.searchsorted(flagged, starts), minlength=len(cells)) / len(starts)
    spread = 1 / np.arange(1, len(cells) + 1)
    added = 0.05 * (0.9 * at_starts + 0.1 * spread / spread.sum())
    found, level = None, 0
    for score, more, tail in zip(
        cells["score"], added, binom.sf(hits - 1, flagged, precision), strict=True
    ):
        level = level + more if tail <= level + more else 0
        found = score if level else found
    return found


@pytest.mark.parametrize("target", [{"precision": 0.8}, {"precision": 0.3}, {"recall": 0.9}])
@pytest.mark.parametrize("size", [5, 60, 900, 70_000])
@pytest.mark.parametrize("digits", [1, 15])
@pytest.mark.parametrize(
    "chance", [lambda s: s, lambda s: np.where(s > 0.98, 0.1, s**0.2)], ids=["rising", "bad top"]
)
def test_it_equals_its_definition(target, size, digits, chance):
    rows = drawn(size, digits, chance)
    found = result(rows, va.threshold("score", "y", **target)).row(0)
    counted = rows.group_by("score", "y").len()
    assert result(counted, va.threshold("score", "y", count="len", **target)).row(0) == found
    if (threshold := by_definition(rows, **target)) is None:
        assert found == (None,) * 4
    else:
        hits = rows.filter(pl.col("score") >= threshold)["y"]
        assert found == (threshold, hits.mean(), hits.sum() / rows["y"].sum(), len(hits) / size)


@pytest.mark.parametrize(
    ("target", "chance", "size", "is_broken"),
    [
        ({"precision": 0.8}, lambda s: s, 500, lambda t: t < 0.6 - 1e-9),
        ({"precision": 0.8}, lambda s: 0.799, 500, pl.Series.is_not_null),
        ({"precision": 0.8}, lambda s: 0.799, 15, pl.Series.is_not_null),
        ({"specificity": 0.9}, lambda s: s, 500, lambda t: (1 - t) ** 2 > 0.1),
        ({"recall": 0.9}, lambda s: s, 500, lambda t: 1 - t**2 < 0.9),
        ({"recall": 0.5}, lambda s: s / 50, 1000, lambda t: 1 - t**2 < 0.5),
    ],
)
@pytest.mark.parametrize("digits", [1, 15])
def test_the_promise_is_seldom_broken(target, chance, size, is_broken, digits):
    runs = drawn(2000 * size, digits, chance).group_by(run=pl.int_range(pl.len()) % 2000)
    found = runs.agg(va.threshold("score", "y", **target)).unnest("score")["threshold"]
    assert is_broken(found).sum() / 2000 < 0.06


def chosen(rows, score="score", **options):
    return rows.select(va.threshold(score, "y", **options)).item()


@pytest.mark.parametrize("size", [200, 2000, 50_000])
@pytest.mark.parametrize("miss", [0, 2, 30])
def test_a_nearly_perfect_top_is_found_among_any_number_of_rows(size, miss):
    rows = pl.select(score=-pl.int_range(size)).with_columns(
        y=(pl.col("score") > -100) & (pl.col("score") != -miss)
    )
    assert chosen(rows, precision=0.8)["recall"] == 1


@pytest.mark.parametrize("seed", range(20))
def test_a_lower_confidence_never_flags_fewer_rows(seed):
    rows = drawn(150, 15, np.sqrt, seed)
    each = (chosen(rows, precision=0.8, confidence=level) for level in (0.99, 0.95, 0.8, 0.5, 0.1))
    assert pl.Series([row["flagged"] or 0.0 for row in each]).is_sorted()


@pytest.mark.parametrize("target", ["precision", "recall", "specificity"])
def test_falling_scores_and_results_flag_the_same_rows(target):
    rows, options = drawn(3000, 3), {target: 0.8}
    rising = chosen(rows, **options)
    falling = chosen(rows, -pl.col("score"), descending=True, **options)
    assert falling == rising | {"threshold": -rising["threshold"]}
    calibrated = chosen(rows, va.predict("score", va.fit("score", "y")), **options)
    assert calibrated["flagged"] == rising["flagged"]
    with refused("pass `descending=True`"):
        chosen(rows, -pl.col("score"), **options)
    assert chosen(rows, -pl.col("score"), recall=0.8, check_direction=False)["precision"] < 0.5


@pytest.mark.parametrize("kept_of_events", [True, False])
def test_a_precision_holds_on_rows_that_were_down_sampled(kept_of_events):
    rows = drawn(2_000_000, 15).with_columns(w=pl.when(y=kept_of_events).then(1).otherwise(5))
    rows = rows.filter(pl.int_range(pl.len()) % pl.col("w") == 0)
    runs = rows.group_by(run=pl.int_range(pl.len()) % 1000)
    each = runs.agg(va.threshold("score", "y", precision=0.8, weight="w")).unnest("score")
    assert (each["threshold"] < 0.6).sum() < 60
    assert each["threshold"].median() < 0.75
    assert each["flagged"].mean() == pytest.approx(1 - each["threshold"].mean(), abs=0.02)


def test_mistakes_are_named():
    rows = drawn(50, 2)
    for options, message in [
        ({}, "exactly one"),
        ({"precision": 0.5, "recall": 0.5}, "exactly one"),
        ({"recall": 0.5, "weight": pl.col("score") + 1}, "one weight for each label"),
        ({"recall": 90}, "`recall`"),
        ({"recall": 0.5, "count": "score"}, "not whole"),
    ]:
        with refused(message):
            rows.select(va.threshold("score", "y", **options))
