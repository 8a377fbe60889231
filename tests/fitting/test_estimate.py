"""The default estimate: its accuracy, folds and `logits`. Rust tests hold its properties."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import expit, softmax
from support import CLASSES, FIT, draw, draw_pets, refused, result

import polars_vennabers as va

METHODS = pytest.mark.parametrize("method", ["ovo", "ovr"])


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
    tenth = pl.when(key=0).then(0.1).otherwise(1 - 0.9)
    rows = draw(30).with_columns((pl.col("score") * 3).ceil() * tenth)
    near = rows.select(pl.col("score").unique().sort())
    found = result(near, va.predict("score", rows.select(FIT)))
    assert found.height == 6
    for pair in found.iter_slices(2):
        assert pair["lower"].max() < pair["upper"].min()
        assert pair["probability"][0] == pytest.approx(pair["probability"][1], abs=1e-9)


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
    lower, upper = details["lower", "upper"]
    is_held = details["probability"].is_between(2 * lower - upper, 2 * upper - lower)
    assert method == "ovr" or is_held.all()
    for direction in (0, 2):
        moved = rows.with_columns(cat=np.nextafter(rows["cat"].to_numpy(), direction))
        assert_frame_equal(result(moved, predict)[CLASSES], found[CLASSES], abs_tol=1e-7, rel_tol=0)


def test_counts_give_the_bytes_of_many_repeated_rows():
    counted = draw_pets(100_000).with_columns(n=pl.col("key") + 1)
    repeated = counted[np.repeat(np.arange(100_000), counted["n"])]
    expected = repeated.select(va.fit_multiclass(CLASSES, "pet")).item()
    assert counted.select(va.fit_multiclass(CLASSES, "pet", count="n")).item() == expected


@pytest.mark.parametrize("rows", [500, 100_000])
def test_multiclass_bytes_do_not_depend_on_the_order_of_rows(rows):
    rows, fit = draw_pets(rows), va.fit_multiclass(CLASSES, "pet", weight="cat")
    assert_frame_equal(rows.reverse().select(fit), rows.select(fit), check_exact=True)
