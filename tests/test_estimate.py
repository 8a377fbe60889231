"""The default estimate: its accuracy, `pooled` and `logits`. Rust tests hold its properties."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import expit, softmax
from support import CLASSES, FIT, draw, draw_pets, refused, result

import polars_vennabers as va

METHODS = pytest.mark.parametrize("method", ["ovo", "ovr"])


def totals(rows, fit, groups):
    """The predicted total over the true one, with a calibrator for each group."""
    rows = rows.with_columns(key=pl.int_range(pl.len()) % groups)
    predict = va.predict("score", rows.group_by("key").agg(fit), by="key")
    new = rows.with_columns(pl.col("key").shuffle(seed=0))
    return result(new, predict)[:, -1].sum() / rows["score"].sum()


def test_rare_events_and_skewed_amounts_keep_their_totals():
    rng = np.random.default_rng(0)
    rate = expit(rng.normal(-5, 1, 400_000))
    rows = pl.DataFrame({"score": rate, "label": rng.random(len(rate)) < rate})
    assert totals(rows, FIT, 100) == pytest.approx(1, abs=0.15)
    claims = rows.with_columns(
        y=(rng.random(len(rate)) < 0.1) * rate * rng.exponential(10, len(rate))
    )
    assert totals(claims, va.fit_regression("score", "y"), 100) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("scale", [expit, lambda z: z, lambda z: np.round(600 + 40 * z)])
def test_recovers_a_curve_from_scores_of_any_scale(scale):
    rng = np.random.default_rng(0)
    z = rng.normal(-1, 1.5, 5000)
    rows = pl.DataFrame({"score": scale(z), "label": rng.random(5000) < expit(0.6 * z - 0.5)})
    found = result(rows, va.predict("score", FIT))["probability"].to_numpy()
    assert np.abs(found - expit(0.6 * z - 0.5)).mean() < 0.02


@pytest.mark.parametrize("wild", [{"outcome": 1e12}, {"outcome": -1e12}, {"score": 1e30}])
def test_one_wild_value_moves_little(wild):
    rows, fit = (
        draw(2000).with_columns(pl.col("outcome") / 10 + pl.col("score")),
        va.fit_regression("score", "outcome"),
    )
    spoilt = pl.concat([rows, rows[:1].with_columns(**wild)])
    new = pl.DataFrame({"score": [0.2, 0.5, 0.8]})
    found = [
        result(new, va.predict("score", frame.select(fit)))["prediction"]
        for frame in (rows, spoilt)
    ]
    np.testing.assert_allclose(*found, atol=0.05)


def test_scores_that_differ_by_rounding_get_one_estimate():
    rows = draw(20_000).with_columns(
        (pl.col("score") * 5).round() * pl.when(key=0).then(0.1).otherwise(1 - 0.9)
    )
    near = rows.select(pl.col("score").unique().sort()).filter(pl.col("score") > 0)
    found = result(near, va.predict("score", rows.select(FIT)))
    for pair in found.iter_slices(2):
        if pair["lower"].max() < pair["upper"].min():
            assert pair["probability"][0] == pytest.approx(pair["probability"][1], abs=1e-9)
    assert found.height == 10


@pytest.mark.parametrize(
    ("scores", "fit"),
    [
        ("score", FIT),
        ("score", va.fit_regression("score", "outcome")),
        (CLASSES, va.fit_multiclass(CLASSES, "pet")),
        (CLASSES, va.fit_multiclass(CLASSES, "pet", method="ovr")),
    ],
)
def test_folds_are_averaged(scores, fit):
    rows = draw(600, segments=3).hstack(draw_pets(600).drop("key"))
    folds = rows.group_by(fold="key").agg(calibrator=fit)
    each = [result(rows, va.predict(scores, folds[fold]))[:, -1] for fold in range(3)]
    cross = result(rows, va.predict_cross(dict.fromkeys(range(3), scores), folds))
    np.testing.assert_allclose(cross[:, -1], np.mean(each, axis=0), atol=1e-12)


def test_a_segment_departs_from_the_pooled_curve_as_far_as_its_rows_justify():
    rng = np.random.default_rng(0)
    key = np.repeat(["same", "apart", "small", "tiny"], [20_000, 2000, 300, 30])
    z = rng.normal(-1, 1, len(key))
    rate = expit(0.5 * z + (key == "apart"))
    rows = pl.DataFrame({"key": key, "score": expit(z), "label": rng.random(len(z)) < rate})
    pooled = rows.select(FIT)
    each = rows.group_by("key").agg(calibrator=va.fit("score", "label", pooled=pooled))
    assert each.filter(pl.col("calibrator").is_null())["key"].to_list() == ["tiny"]
    assert each.sort("key").equals(
        va.fit_streaming(rows, "score", "label", by="key", pooled=pooled)
    )
    found = result(rows, va.predict("score", each, by="key", fallback=pooled))["probability"]
    errors = rows.with_columns(error=(found - rate).abs()).group_by("key").agg(pl.mean("error"))
    assert errors["error"].max() < 0.04


@pytest.mark.parametrize(
    ("scores", "fit", "label"),
    [("score", va.fit_regression, "outcome"), (CLASSES, va.fit_multiclass, "pet")],
)
def test_pooling_helps_small_segments(scores, fit, label):
    rows = draw(6000, segments=150).hstack(draw_pets(6000).drop("key"))
    truth = rows["bird" if label == "pet" else "score"]
    rows = rows.with_columns(pl.col("score", *CLASSES) ** 3)
    pooled = rows.select(fit(scores, label))

    def error(**options):
        each = rows.group_by("key").agg(calibrator=fit(scores, label, **options))
        return (result(rows, va.predict(scores, each, by="key"))[:, -1] - truth).abs().mean()

    assert error(pooled=pooled) < 0.9 * error()


def test_regression_segments_take_the_pooled_range():
    rows = draw(500)
    pooled = rows.select(va.fit_regression("score", "outcome", m=5)).item()
    one = rows.sort("outcome")[:1].select(
        va.fit_regression("score", "outcome", pooled=pl.Series([pooled]))
    )
    assert (one.item()["a"], one.item()["b"]) == (pooled["a"], pooled["b"])


@METHODS
@pytest.mark.parametrize("loss", [None, "log"])
def test_logits_equal_their_softmax(method, loss):
    rows = draw_pets(800)
    logits = rows.with_columns(pl.col(CLASSES).log() * 2 + pl.col("key"))
    shares = rows.with_columns(pl.DataFrame(softmax(logits[CLASSES], axis=1), CLASSES))

    def found(rows, **options):
        calibrator = rows[:400].select(va.fit_multiclass(CLASSES, "pet", method=method, **options))
        return result(rows[400:], va.predict(CLASSES, calibrator, loss=loss))

    assert_frame_equal(found(logits, logits=True), found(shares), abs_tol=1e-7, rel_tol=0)


@METHODS
def test_logits_do_not_underflow(method):
    rows = draw_pets(2000)
    fit = va.fit_multiclass(CLASSES, "pet", method=method, logits=True)
    huge = rows.with_columns(pl.col(CLASSES).log() * 1000)
    assert np.abs(result(huge, va.predict(CLASSES, fit)) - rows[CLASSES]).mean() < 0.03
    with refused("differs in `logits`"):
        rows.select(va.fit_multiclass(CLASSES, "pet", method=method, pooled=huge.select(fit)))


@METHODS
def test_a_last_bit_moves_no_class_probability(method):
    rows = draw_pets(300).with_columns(pl.col(CLASSES).round(1).clip(0.1))
    predict = va.predict(
        CLASSES, rows.select(va.fit_multiclass(CLASSES, "pet", method=method)), details=True
    )
    found = result(rows, predict)
    details = found["details"].explode(empty_as_null=False).struct.unnest()
    assert details["probability"].is_between(details["lower"], details["upper"]).all()
    for direction in (0, 2):
        moved = rows.with_columns(cat=np.nextafter(rows["cat"].to_numpy(), direction))
        assert_frame_equal(result(moved, predict)[CLASSES], found[CLASSES], abs_tol=1e-7, rel_tol=0)


@pytest.mark.parametrize("rows", [500, 100_000])
def test_multiclass_bytes_do_not_depend_on_the_order_of_rows(rows):
    rows, fit = draw_pets(rows), va.fit_multiclass(CLASSES, "pet", weight="cat")
    assert_frame_equal(rows.reverse().select(fit), rows.select(fit), check_exact=True)
