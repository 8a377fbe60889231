"""Simulations of several classes: masked scores, biased classes and the favourite."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from populations import network
from scipy.special import softmax
from support import refused, result

import polars_vennabers as va

METHODS = pytest.mark.parametrize("method", ["ovo", "ovr"])


def top_three(logits, mask):
    return np.where(logits >= np.sort(logits)[:, [-3]], logits, mask)


# The scores that logits become, and whether those are still logits.
MASKS = {
    "-inf": (lambda logits: top_three(logits, -np.inf), True),
    "-1e9": (lambda logits: top_three(logits, -1e9), True),
    "zeros": (lambda logits: top_three(softmax(logits, axis=1), 0), False),
    "rounded": (lambda logits: softmax(2 * logits, axis=1).round(2), False),
}


def calibrated(scores, labels, seen, **options):
    """The probabilities of the rows after the first `seen`."""
    rows = pl.DataFrame({"scores": scores, "y": labels})
    fit = va.fit_multiclass("scores", "y", classes=range(scores.shape[1]), **options)
    return result(rows[seen:], va.predict("scores", rows[:seen].select(fit))).to_numpy()


def log_loss(chances, labels):
    return -np.log(chances[np.arange(len(labels)), labels]).mean()


@METHODS
@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("classes", [12, 40])
def test_the_favourite_is_calibrated_among_masks(method, mask, classes):
    (logits, labels), (masked, are_logits) = network(12_000, classes, 2.2), MASKS[mask]
    found = calibrated(masked(logits), labels, 4000, logits=are_logits, method=method)
    top, is_right = found.max(axis=1), found.argmax(axis=1) == labels[4000:]
    for rows in (top < np.median(top), top >= np.median(top), top > np.quantile(top, 0.9)):
        assert top[rows].mean() == pytest.approx(is_right[rows].mean(), abs=0.045)


@METHODS
def test_a_bent_temperature_is_learnt(method):
    logits, labels = network(15_000, 20)
    depths = logits.max(axis=1, keepdims=True) - logits
    found = calibrated(-8 * np.sqrt(depths + 1), labels, 5000, logits=True, method=method)
    best = log_loss(softmax(logits[5000:], axis=1), labels[5000:])
    assert log_loss(found, labels[5000:]) < 1.02 * best


@METHODS
@pytest.mark.parametrize("weight", [None, pl.when(y=0).then(5).otherwise(1)])
@pytest.mark.parametrize("classes", [4, 40])
def test_biased_classes_get_their_totals(method, weight, classes):
    logits, labels = network(80_000, classes, 2.0)
    kept = (np.arange(80_000) >= 40_000) | (weight is None) | (labels > 0)
    kept |= np.arange(80_000) % 5 == 0
    scores = softmax(logits + np.linspace(-2, 2, classes), axis=1)
    seen = kept[:40_000].sum()
    found = calibrated(scores[kept], labels[kept], seen, method=method, weight=weight)
    tolerance = 0.03 + 4 * (classes / 40_000) ** 0.5
    np.testing.assert_allclose(found.sum(axis=0), np.bincount(labels[40_000:]), rtol=tolerance)


@METHODS
@pytest.mark.parametrize(("size", "bias", "most"), [(5, 0, 1.01), (100, 0, 1.01), (300, 1, 0.95)])
def test_segments_pay_if_they_differ_and_cost_little_if_not(method, size, bias, most):
    logits, labels = network(18_000, 4, 1.5)
    key = np.arange(18_000) % (6000 // size)
    shifts = np.random.default_rng(1).normal(0, bias, (6000, 4))[key]
    rows = pl.DataFrame({"scores": logits + shifts, "y": labels, "key": key})
    options = {"classes": range(4), "logits": True, "method": method}
    pooled = rows[:6000].select(va.fit_multiclass("scores", "y", **options))
    fit = va.fit_multiclass("scores", "y", pooled=pooled, **options)
    apart = va.predict("scores", rows[:6000].group_by("key").agg(fit), by="key")
    apart, together = (
        log_loss(result(rows[6000:], predict).to_numpy(), labels[6000:])
        for predict in (apart, va.predict("scores", pooled))
    )
    assert apart < most * together


@METHODS
def test_one_wild_logit_moves_little(method):
    logits, labels = network(4000, 5)
    wild = logits.copy()
    wild[0, labels[0] - 1] = 1e6
    found = (
        calibrated(given, labels, 2000, logits=True, method=method) for given in (logits, wild)
    )
    assert np.abs(np.subtract(*found)).mean() < 0.005


@METHODS
def test_a_scorer_and_keys_give_the_numbers_of_a_whole_column(method):
    logits, labels = network(500, 6)
    rows = pl.DataFrame({"scores": top_three(logits, -np.inf), "y": labels})
    fit = va.fit_multiclass("scores", "y", classes=range(6), logits=True, method=method)
    calibrator = rows.select(fit)
    expected = result(rows, va.predict("scores", calibrator))
    assert list(map(va.scorer(calibrator), rows["scores"].to_list())) == expected.rows()
    two = calibrator.join(pl.DataFrame({"y": range(6)}), how="cross")
    assert_frame_equal(result(rows, va.predict("scores", two, by="y")), expected, check_exact=True)


@METHODS
def test_a_nan_beside_masks_gives_nan(method):
    logits, labels = network(300, 3)
    logits[-1] = [-np.inf, np.nan, -np.inf]
    assert np.isnan(calibrated(logits, labels, 299, logits=True, method=method)).all()


@pytest.mark.parametrize("weight", [None, "w"])
def test_the_favourite_is_a_binary_problem(weight):
    logits, labels = network(2000, 30)
    chances = softmax(1.5 * logits, axis=1)
    rows = pl.DataFrame({"p": chances, "y": labels, "w": np.arange(2000) % 3 + 1})
    rows = rows.with_columns(top=chances.max(axis=1), right=chances.argmax(axis=1) == labels)
    options = {"classes": range(30), "weight": weight}
    error = rows.select(va.calibration_error("top", "right", weight=weight)).item()
    found = rows.select(va.calibration_error("p", "y", top_label=True, **options)).item()
    assert found == pytest.approx(error)
    accuracy = np.average(rows["right"], weights=weight and rows[weight])
    report = va.compare(rows, "p", "y", **options)
    assert report["accuracy", "top_label_error"].row(0) == pytest.approx((accuracy, error))
    test = rows.select(va.calibration_test("p", "y", **options)).item()
    alone = rows.select(va.calibration_test("top", "right", weight=weight)).item()
    assert test["class"] == "top label"
    assert test["p_value"] == report["p_value"].item() == pytest.approx(31 * alone["p_value"])


def test_the_test_of_several_classes_holds_its_level():
    logits, labels = network(200_000, 5, 1.5)
    rows = pl.DataFrame({"p": softmax(logits, axis=1), "y": labels})
    test = va.calibration_test("p", "y", classes=range(5)).struct["p_value"]
    found = rows.group_by(run=pl.int_range(pl.len()) % 1000).agg(test)["p_value"]
    assert (found < 0.05).mean() < 0.06


def test_a_binary_favourite_is_the_likelier_label():
    rows = pl.DataFrame({"p": [0.25, 0.25, 0.75, 0.75], "y": [0, 0, 1, 0]})
    assert rows.select(va.calibration_error("p", "y", top_label=True)).item() == 0


def test_mistakes_with_a_networks_outputs_are_named():
    logits, labels = network(100, 3)
    with refused("mapping.*sorted"):
        va.fit_multiclass("scores", "y", classes={"b": 1, "a": 0, "c": 2})
    chances = softmax(logits, axis=1)
    for scores in (chances, chances.round(2), np.where(chances < 0.2, 0, chances)):
        with refused("holds probabilities.*leave out `logits`"):
            pl.select(va.fit_multiclass(scores, labels, classes=range(3), logits=True))


def test_most_likely_names_the_positions_of_an_array():
    rows = pl.DataFrame({"p": np.array([[0.2, 0.8], [0.6, 0.4]])})
    assert rows.select(va.most_likely("p", classes=["no", "yes"]))["p"].to_list() == ["yes", "no"]
