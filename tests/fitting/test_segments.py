"""Fits with `pooled`: how far a segment follows its own rows, and what its bounds are."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from populations import FITS, amounts, claims, estimate, events, sizes, total
from support import CLASSES, FIT, draw, draw_pets, refused, result, table

import polars_vennabers as va

TASKS = pytest.mark.parametrize("task", FITS)


def common(task, rows, seed=0):
    return events(rows, seed, centre=-1) if task == "binary" else amounts(rows, seed)


def mean_total(task, segment, others, new, runs=30):
    """Of a segment that `segment` draws, among rows that `others` draws."""
    pairs = ((segment(1000 + seed), others(seed)) for seed in range(runs))
    return np.mean([total(estimate(task, a, new, pl.concat([a, b])), new) for a, b in pairs])


def test_a_segment_departs_from_the_pooled_curve_as_far_as_its_rows_justify():
    shifts = {"same": (20_000, 0), "apart": (2000, 1), "small": (300, 0), "tiny": (3, 0)}
    rows = pl.concat(
        events(size, seed, centre=-1, shift=shift).with_columns(key=pl.lit(key))
        for seed, (key, (size, shift)) in enumerate(shifts.items())
    )
    pooled = rows.select(va.fit("score", "y"))
    each = rows.group_by("key").agg(calibrator=va.fit("score", "y", pooled=pooled))
    assert each.sort("key").equals(va.fit_streaming(rows, "score", "y", by="key", pooled=pooled))
    found = result(rows, va.predict("score", each, by="key"))["probability"]
    errors = rows.with_columns(error=(found - rows["true"]).abs()).group_by("key").mean()
    assert errors["error"].max() < 0.04


@pytest.mark.parametrize(("rows", "shift"), [(1500, 4), (200, 5), (100_000, -2)])
def test_a_segment_far_from_the_pooled_rate_is_heard(rows, shift):
    def segment(seed):
        return events(rows, seed, shift=shift)

    others = events(200_000)
    assert mean_total("binary", segment, lambda _: others, segment(0), 10) == pytest.approx(
        1, abs=0.12
    )


@pytest.mark.parametrize("rows", [600, 5000])
def test_a_large_segment_without_events_expects_hardly_any(rows):
    none = events(rows, 1, centre=0, spread=2).with_columns(y=0)
    assert estimate("binary", none, none, events(5000, centre=0, spread=2)).sum() < 5


@pytest.mark.parametrize(
    ("population", "rows", "factor", "limits"),
    [
        (claims, 300, 0.2, (0.9, 1.7)),
        (claims, 300, 3, (0.65, 1.1)),
        (sizes, 25, 0.05, (0.95, 1.2)),
        (sizes, 5, 0.05, (0.95, 1.8)),
        (sizes, 25, 4, (0.85, 1.05)),
        (amounts, 100, 3, (0.98, 1.02)),
    ],
)
def test_a_segment_may_be_a_fraction_or_a_multiple_of_the_pooled_amounts(
    population, rows, factor, limits
):
    def segment(seed, rows=rows):
        return population(rows, seed).with_columns(pl.col("y", "true") * factor)

    found = mean_total(
        "regression", segment, lambda seed: population(10_000, seed), segment(0, 2000)
    )
    assert limits[0] < found < limits[1]


def test_a_segment_may_have_a_fraction_of_the_pooled_claims():
    def segment(seed):
        return claims(300, seed, frequency=0.014).with_columns(pl.col("y", "true") / 5)

    assert (
        0.9 < mean_total("regression", segment, lambda seed: claims(10_000, seed), segment(0)) < 1.7
    )


def test_one_wild_outcome_moves_no_segment():
    wild = pl.concat([amounts(199, 1), amounts(1, 2).with_columns(y=1e6)])
    new = amounts(500, 3)
    found = estimate("regression", wild, new, pl.concat([amounts(3000), wild]))
    np.testing.assert_allclose(found, new["true"], rtol=0.06)


def test_a_segment_widens_the_pooled_range_to_its_second_extremes():
    pooled = amounts(500).select(va.fit_regression("score", "y", bounds=(0, 200)))
    fit = va.fit_regression("score", "y", pooled=pooled)
    for outcomes, expected in [([900], (0, 200)), ([-9, -5, 100, 300, 900], (-5, 300))]:
        found = pl.DataFrame({"score": 100.0, "y": outcomes}).select(fit).item()
        assert (found["a"], found["b"]) == expected


@pytest.mark.parametrize(
    ("scores", "fit", "label"),
    [
        ("score", va.fit, "label"),
        ("score", va.fit_regression, "outcome"),
        (CLASSES, va.fit_multiclass, "pet"),
    ],
)
def test_pooling_helps_small_segments(scores, fit, label):
    rows = draw(6000, segments=150).hstack(draw_pets(6000).drop("key"))
    truth = {"label": rows["score"] ** 2, "outcome": rows["score"], "pet": rows["bird"]}[label]
    rows = rows.with_columns(pl.col("score", *CLASSES) ** 3)
    pooled = rows.select(fit(scores, label))

    def error(**options):
        each = rows.group_by("key").agg(calibrator=fit(scores, label, **options))
        return (result(rows, va.predict(scores, each, by="key"))[:, -1] - truth).abs().mean()

    assert error(pooled=pooled) < 0.9 * error()


@TASKS
def test_only_min_samples_makes_a_segment_null(task):
    rows = common(task, 1000).with_columns(key=np.repeat(range(3), [1, 2, 997]))
    pooled = rows.select(FITS[task]("score", "y"))
    for least in (1, 2, 3):
        fit = FITS[task]("score", "y", pooled=pooled, min_samples=least)
        assert rows.group_by("key").agg(fit)["score"].null_count() == least - 1


@TASKS
def test_counts_give_the_bytes_of_a_segments_rows(task):
    rows = common(task, 3000).with_columns(pl.col("score", "y").round(1))
    fit = {"pooled": rows.select(FITS[task]("score", "y"))}
    counts = rows[:400].group_by("score", "y").len()
    counted = counts.select(FITS[task]("score", "y", count="len", **fit))
    assert_frame_equal(counted, rows[:400].select(FITS[task]("score", "y", **fit)))


@pytest.mark.parametrize(
    ("fit", "label", "published"),
    [(va.fit, "label", {"loss": "log"}), (va.fit_regression, "outcome", {"merge": "midpoint"})],
)
def test_bounds_stretch_to_the_estimate_wherever_they_are_given(fit, label, published):
    rows = draw(1200, segments=40).with_columns(pl.col("outcome").clip(-1, 2))
    each = rows.group_by("key").agg(fit("score", label, pooled=rows.select(fit("score", label))))
    found = result(rows, va.predict("score", each, by="key"))
    exact = result(rows, va.predict("score", each, by="key", **published))
    value = found[:, 2].to_numpy()
    assert (exact["lower"] > found[:, 2]).any()
    assert (exact["upper"] < found[:, 2]).any()
    assert found["lower"].to_list() == np.minimum(exact["lower"], value).to_list()
    assert found["upper"].to_list() == np.maximum(exact["upper"], value).to_list()

    twice = each.join(pl.DataFrame({"fold": [0, 1]}), how="cross")
    cross = result(rows, va.predict_cross({0: "score", 1: "score"}, twice, by="key", details=True))
    assert_frame_equal(cross.drop("details"), found)
    assert_frame_equal(cross["details"].list.last().struct.unnest().drop("fold"), found)
    scorer = va.scorer(each, by="key")
    assert [scorer(*row) for row in rows["score", "key"].rows()] == found.rows()


def test_a_segments_steps_hold_its_estimate():
    segment, new = draw(40, 1), draw(2000, 2).sort("score")
    calibrator = segment.select(va.fit("score", "label", pooled=draw(5000).select(FIT)))
    steps, found = (
        table(segment, va.steps(calibrator)),
        result(new, va.predict("score", calibrator)),
    )
    line = np.interp(new["score"], steps["score_from"][1:], steps["probability"][1:])
    np.testing.assert_allclose(line, found["probability"], atol=1e-12)
    reached = new.join_asof(steps, left_on="score", right_on="score_from")
    assert (reached["lower"] <= found["lower"]).all()
    assert (reached["upper"] >= found["upper"]).all()


@pytest.mark.parametrize("has_fallback", [False, True])
@pytest.mark.parametrize("kind", ["binary", "folds", "isotonic", "classes", "labels"])
def test_rows_that_are_grouped_by_key_equal_each_key_alone(kind, has_fallback):
    rows = draw(40_003, segments=7).hstack(draw_pets(40_003).drop("key")).with_row_index()
    rows = rows.with_columns(pl.when(pl.col("outcome") < 3).then("score"), fold=pl.col("index") % 2)
    scores, fit = {
        "isotonic": ("score", va.fit_isotonic("score", "label")),
        "classes": (CLASSES, va.fit_multiclass(CLASSES, "pet")),
        "labels": (CLASSES, va.fit_label_set(CLASSES, "pet")),
    }.get(kind, ("score", FIT))
    folds = ["fold"] * (kind == "folds")

    def fitted(rows, *keys):
        return rows.group_by(*keys, *folds).agg(fit) if keys or folds else rows.select(fit)

    def predicted(rows, calibrators, **options):
        if folds:
            return result(rows, va.predict_cross({0: "score", 1: "cat"}, calibrators, **options))
        return result(rows, va.predict(scores, calibrators, **options))

    seen = rows[:3000].filter(pl.col("key") > 0)
    fallback = fitted(seen) if has_fallback else None
    together = predicted(rows, fitted(seen, "key"), by="key", fallback=fallback)
    for (key,), segment in rows.group_by("key"):
        alone = predicted(segment, fitted(seen.filter(key=key) if key else seen))
        expected = alone if key or has_fallback else alone.clear(len(alone))
        assert_frame_equal(together[segment["index"]], expected, check_exact=True)


@pytest.mark.parametrize(
    ("fit", "score", "label"),
    [
        (va.fit, "score", "label"),
        (va.fit_regression, "score", "outcome"),
        (va.fit_multiclass, CLASSES, "pet"),
    ],
)
def test_a_segment_and_its_parent_both_have_a_weight_or_neither(fit, score, label):
    rows = draw(200).hstack(draw_pets(200).drop("key"))
    plain, weighted = (rows.select(fit(score, label, weight=w)) for w in (None, "cat"))
    assert [va.describe(segment)["weighted"].item() for segment in (plain, weighted)] == [
        False,
        True,
    ]
    with refused("`pooled` has a `weight`, but this fit has none"):
        rows.select(fit(score, label, pooled=weighted))
    with refused("this fit has a `weight`, but `pooled` has none"):
        rows.select(fit(score, label, pooled=plain, weight="cat"))
    assert rows.select(fit(score, label, pooled=weighted, weight=pl.lit(1))).item()["n"] == 200


def test_segments_fallbacks_and_folds_share_their_event():
    rows = draw(20)
    ones, zeros = (rows.select(va.fit("score", "label", event=event)) for event in (1.0, False))
    with refused('`pooled` has the event "0", but this fit has "1"'):
        rows.select(va.fit("score", "label", pooled=zeros))
    with refused('`pooled` has the event "0", but this fit has "1"'):
        va.fit_streaming(rows.lazy(), "score", "label", pooled=zeros)
    each = rows.group_by("key").agg(va.fit("score", "label", pooled=ones))
    with refused('`fallback` has `event="0"`'):
        rows.select(va.predict("score", each, by="key", fallback=zeros))
    with refused('`fallback` has `event="0"`'):
        va.scorer(each, by="key", fallback=zeros)
    folds = pl.concat([ones, zeros]).with_row_index("fold")
    with refused('some folds have `event="1"`, and others `event="0"`'):
        rows.select(va.predict_cross({0: "score", 1: "score"}, folds))
