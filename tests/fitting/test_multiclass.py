import math

import numpy as np
import polars as pl
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from support import CLASSES, ENGINES, FIT, SIX, draw_pets, refused, result, table

import polars_vennabers as va

PETS = draw_pets(120)
METHODS = ["ovo", "ovr"]


def fitted(rows=PETS, scores=CLASSES, **options):
    return rows.select(calibrator=va.fit_multiclass(scores, "pet", **options))


@given(
    st.integers(0, 999),
    st.integers(2, 4),
    st.integers(1, 3),
    st.sampled_from(METHODS),
    st.sampled_from(["log", "brier"]),
)
def test_equals_the_definition(seed, classes, count, method, loss):
    rng, names = np.random.default_rng(seed), list(range(classes))
    sizes = rng.integers(1, 25, count)
    folds = [
        (rng.integers(0, 5, (n, classes)) / 4, rng.integers(0, classes, n), rng.integers(1, 4, n))
        for n in sizes
    ]
    new = rng.integers(0, 5, (count, 4, classes)) / 4
    rows = pl.concat(
        pl.DataFrame({"p": p, "y": y, "w": w, "fold": at}) for at, (p, y, w) in enumerate(folds)
    )
    fit = va.fit_multiclass("p", "y", method=method, classes=names, count="w")
    if count == 1:
        predict = va.predict(pl.Series(new[0]), rows.select(fit), classes=names, loss=loss)
    else:
        scores = dict(enumerate(map(pl.Series, new)))
        predict = va.predict_cross(scores, rows.group_by("fold").agg(fit), classes=names, loss=loss)
    expected = [reference.multiclass(folds, new[:, row], method, loss) for row in range(4)]
    np.testing.assert_allclose(result(pl.DataFrame(), predict), expected, atol=1e-12)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("scores", "classes"),
    [
        (pl.struct(CLASSES), None),
        ([pl.col(CLASSES)], None),
        ({name: pl.col(name) * 2 for name in CLASSES}, None),
        (pl.concat_list(CLASSES), CLASSES),
        (pl.concat_arr(CLASSES), CLASSES),
    ],
)
def test_every_form_of_scores_agrees(scores, classes, engine):
    both = (fitted(scores=scores, classes=classes), fitted())
    assert_frame_equal(*(result(PETS, va.predict(CLASSES, one)) for one in both))
    many = pl.concat([draw_pets(70_000, 1)[5:], PETS[7:]], rechunk=False)
    found = result(many, va.predict(scores, fitted(), classes=classes), engine)
    assert_frame_equal(found, result(many, va.predict(CLASSES, fitted())))


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(sorted(CLASSES))])
def test_labels_match_by_name(dtype):
    assert_frame_equal(fitted(PETS.cast({"pet": dtype})), fitted())
    assert fitted().item()["counts"] == dict(PETS["pet"].value_counts().rows())


@pytest.mark.parametrize("method", METHODS)
def test_a_fallback_may_list_its_classes_in_another_order(method):
    rows = PETS.with_columns(pl.col(CLASSES).round(1))
    usual, reordered = (fitted(rows, order, method=method) for order in (CLASSES, CLASSES[::-1]))
    missing = fitted(method=method, min_samples=999)
    found = result(rows, va.predict(CLASSES, missing, fallback=reordered))
    assert_frame_equal(found, result(rows, va.predict(CLASSES, usual)), abs_tol=1e-14)


def test_float32_scores_keep_their_ties():
    rows = PETS.with_columns(pl.col(CLASSES).round(1))
    narrow = rows.with_columns(pl.col(CLASSES).cast(pl.Float32))
    predict = va.predict(CLASSES, fitted(narrow))
    assert_frame_equal(result(rows, predict), result(narrow, predict), check_exact=True)


@pytest.mark.parametrize(("method", "bad"), [("ovo", -1.0), ("ovo", math.inf), ("ovr", math.nan)])
def test_bad_new_scores_give_nan_or_null(method, bad):
    new = pl.DataFrame({"p": [[bad, 0.2, 0.3], [None, 0.2, 0.3], [0.5, 0.5], None]})
    found = result(new, va.predict("p", fitted(method=method), classes=CLASSES))
    assert all(map(math.isnan, found.row(0)))
    assert found[1:].rows() == [(None, None, None)] * 3


def test_details_and_steps_hold_each_pairs_bounds():
    predict = va.predict(CLASSES, fitted(), details=True)
    details = result(PETS[:1], predict)["details"].item().struct.unnest()
    assert details["event", "non_event"].rows() == [
        ("dog", "cat"),
        ("bird", "cat"),
        ("bird", "dog"),
    ]
    steps = table(fitted(), va.steps("calibrator"))
    for event, other, *bounds, _ in details.rows():
        share = pl.col(event) / (pl.col(event) + pl.col(other))
        rows = PETS.filter(pl.col("pet").is_in([event, other])).select(
            share, pl.col("pet") == event
        )
        new = PETS[:1].select(share).item()
        assert bounds == pytest.approx(reference.pair(*rows, new))
        reached = steps.filter(pl.col("score_from") <= new, event=event, non_event=other)
        assert list(reached["lower", "upper"].row(-1)) == bounds


def test_cross_details_name_fold_and_class():
    folds = PETS.group_by(fold="key").agg(va.fit_multiclass(CLASSES, "pet", method="ovr"))
    predict = va.predict_cross(dict.fromkeys([2, 0, 1], CLASSES), folds, details=True)
    details = result(PETS, predict)["details"][-1].struct.unnest()
    assert details["fold", "event"].rows() == [(fold, name) for fold in "012" for name in CLASSES]


def test_most_likely():
    results = pl.Series(
        [{"b": 0.5, "a": 0.5}, {"b": 0.1, "a": 0.9}, {"b": math.nan, "a": 0.1}, None]
    )
    found = pl.select(va.most_likely(results)).to_series()
    assert found.dtype == pl.Enum(["b", "a"])
    assert found.to_list() == ["b", "a", None, None]
    with_details = va.most_likely(va.predict(CLASSES, fitted(), details=True))
    assert PETS.select(with_details).dtypes == [pl.Enum(CLASSES)]
    for fit in (FIT, va.fit_regression("score", "label"), va.fit_platt("score", "label")):
        with refused("needs a multiclass result"):
            SIX.select(va.most_likely(va.predict("score", fit)))


def test_one_vs_one_refuses_too_many_classes():
    names = [f"c{at}" for at in range(1001)]
    rows = pl.DataFrame(np.ones((1, 1001)), names, orient="row").with_columns(pet=pl.lit("c7"))
    for scores in (names, pl.struct(names)):
        with refused("1,000 classes, found 1001; use one-vs-rest"):
            rows.lazy().select(va.fit_multiclass(scores, "pet")).collect_schema()
    found = result(rows, va.predict(names, fitted(rows, names, method="ovr")))
    assert found.sum_horizontal().item() == pytest.approx(1)
