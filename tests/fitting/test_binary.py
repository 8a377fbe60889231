import functools
import math
import os
import subprocess
import sys
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from support import FIT, SIX, draw, refused, result, table

import polars_vennabers as va

SCORES = st.floats(allow_nan=False) | st.integers(-2, 2).map(float)
ROWS = st.lists(st.tuples(SCORES, st.booleans(), st.sampled_from([1.0, 3.0, 0.25])), min_size=1)
LOSSES = st.sampled_from(["log", "brier"])


def frame(rows):
    return pl.DataFrame(rows, ["score", "label", "weight"], orient="row")


@given(ROWS, st.lists(SCORES, max_size=5), LOSSES, st.sampled_from([None, "weight", "count"]))
def test_equals_the_definition(rows, new, loss, role):
    scores, labels, weights = frame(rows)
    new = [*new, *scores[:5]]
    calibrator = frame(rows).select(va.fit("score", "label", **({role: "weight"} if role else {})))
    if calibrator.item() is None:
        assert weights.sum() < 0.5
        return
    found = result(pl.DataFrame({"x": new}), va.predict("x", calibrator, loss=loss))
    pairs = [
        reference.pair(scores, labels, x, weights if role else None, role == "weight") for x in new
    ]
    expected = [(*pair, reference.merged([pair], loss)) for pair in pairs]
    np.testing.assert_allclose(found, expected, atol=1e-12)


@given(st.lists(st.tuples(ROWS, SCORES), min_size=2, max_size=4), LOSSES)
def test_cross_equals_the_definition(folds, loss):
    rows = pl.concat(frame(rows).with_columns(fold=fold) for fold, (rows, _) in enumerate(folds))
    scores = {fold: pl.Series([x]) for fold, (_, x) in enumerate(folds)}
    predict = va.predict_cross(scores, rows.group_by("fold").agg(FIT), loss=loss, details=True)
    *found, details = result(pl.DataFrame(), predict).row(0)

    pairs = [reference.pair(*frame(rows)[:, :2], x) for rows, x in folds]
    lower, upper = zip(*pairs, strict=True)
    assert found == pytest.approx([min(lower), max(upper), reference.merged(pairs, loss)])
    for fold, (entry, pair) in enumerate(zip(details, pairs, strict=True)):
        expected = [str(fold), *pair, reference.merged([pair], loss)]
        assert list(entry.values()) == pytest.approx(expected)


def test_many_folds_do_not_underflow():
    one = pl.DataFrame({"score": np.arange(2000.0), "label": False}).select(FIT)
    folds = one.join(pl.DataFrame({"fold": range(500)}), how="cross")
    cross = result(SIX, va.predict_cross(dict.fromkeys(range(500), "score"), folds, loss="log"))
    assert_frame_equal(
        cross, result(SIX, va.predict("score", one, loss="log")), rel_tol=1e-11, abs_tol=0
    )


def test_a_large_fit_equals_the_definition():
    rows = draw(60_000).with_columns(pl.col("score").round(5))
    found = result(rows[:8], va.predict("score", rows.select(FIT)))
    expected = [reference.pair(rows["score"], rows["label"], x) for x in rows["score"][:8]]
    np.testing.assert_allclose(found[:, :2], expected, atol=1e-12)


@pytest.mark.parametrize("fit", [va.fit, va.fit_isotonic, va.fit_platt])
@pytest.mark.parametrize("weight", [None, pl.col("outcome").abs()])
def test_bytes_do_not_depend_on_order_or_chunks(fit, weight):
    rows, fit = (
        draw(70_000).with_columns(pl.col("score").round(4)),
        fit("score", "label", weight=weight),
    )
    shuffled = pl.concat(
        rows.sample(fraction=1, shuffle=True, seed=1).iter_slices(999), rechunk=False
    )
    for other in (shuffled, rows.sort("score"), rows.sort("label")):
        assert_frame_equal(other.select(fit), rows.select(fit), check_exact=True)


@functools.cache
def digest(**environment):
    script = (
        "import hashlib; from support import *; rows = draw(300_000); fitted = rows.select(FIT);"
        "found = result(rows, va.predict('score', fitted)).to_numpy().tobytes();"
        "print(hashlib.md5(fitted.item()['payload'] + found).hexdigest())"
    )
    options = {
        "env": {**os.environ, **environment},
        "cwd": os.path.dirname(os.path.dirname(__file__)),
    }
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, **options)


@pytest.mark.parametrize("backend", ["avx512", "avx2", "portable"])
def test_results_do_not_depend_on_threads_or_back_end(backend):
    found = digest(POLARS_MAX_THREADS="5", POLARS_VENNABERS_BACKEND=backend)
    if backend != "portable" and "is not available on this CPU" in found.stderr:
        pytest.skip(f"this CPU lacks {backend}")
    assert len(found.stdout.strip()) == 32
    plain = digest(POLARS_MAX_THREADS="1", POLARS_VENNABERS_BACKEND="portable")
    assert found.stdout == plain.stdout


def test_an_unknown_back_end_is_refused():
    assert "choose one of" in digest(POLARS_VENNABERS_BACKEND="neon9").stderr


@pytest.mark.parametrize(
    ("labels", "event"),
    [
        (pl.Series([False, True]), None),
        (pl.Series([-0.0, 1.0]), None),
        (pl.Series([Decimal("0.00"), Decimal("1.00")]), None),
        (pl.Series([True, False]), False),
        (pl.Series([1, 0]), 0),
        (pl.Series([-1, 1]), 1),
        (pl.Series([1.0, 2.0]), np.int64(2)),
        (pl.Series([0.3, 0.1], dtype=pl.Float32), 0.1),
        (pl.Series(["no", "yes"], dtype=pl.Categorical), "yes"),
        (pl.Series(["no", "yes"], dtype=pl.Enum(["yes", "unused", "no"])), "yes"),
    ],
)
def test_label_codings_agree(labels, event):
    coded = SIX.with_columns(label=labels[SIX["label"]])
    for rows in (coded, coded.reverse()):
        steps = table(rows, va.steps(va.fit("score", "label", event=event)))
        assert_frame_equal(steps, table(SIX, va.steps(FIT)), check_exact=True)


def test_one_label_that_is_not_the_event():
    assert SIX.select(va.fit("score", pl.Series(["no"] * 6), event="yes")).item()["events"] == 0


@pytest.mark.parametrize("dtype", [pl.Float16, pl.Float32])
def test_wider_scores_are_rounded_to_the_fitted_width(dtype):
    wide = SIX.with_columns(score=pl.Series([0.1] * 3 + [0.7] * 3))
    narrow = wide.cast({"score": dtype})
    expected = result(wide, va.predict("score", wide.select(FIT), loss="log"))
    assert_frame_equal(result(wide, va.predict("score", narrow.select(FIT), loss="log")), expected)
    with refused(f"fit on scores of dtype {dtype}"):
        narrow.lazy().select(va.predict("score", wide.select(FIT))).collect_schema()
    with refused(f"fit on scores of dtype {dtype}"):
        narrow.join(wide.select(FIT), how="cross").select(va.predict("score", "calibrator"))

    mixed = pl.concat([wide.select(FIT, key=0), narrow.select(FIT, key=1)])
    keyed = wide.with_columns(key=pl.int_range(6, dtype=pl.Int32) % 2)
    assert_frame_equal(result(keyed, va.predict("score", mixed, by="key", loss="log")), expected)


def test_decimals_tie_with_the_floats_that_they_spell():
    floats = draw(500).with_columns(pl.col("score").round(3))
    decimals = floats.with_columns(pl.col("score").cast(pl.String).cast(pl.Decimal(38, 30)))
    assert decimals.select(FIT).item() == floats.select(FIT).item()


def test_large_integers_are_refused_only_if_they_collide():
    assert SIX.with_columns(pl.col("score").cast(pl.Int64) * 2**59 + 1).select(FIT).item()["n"] == 6
    for scores in ([2**60 + i for i in range(6)], [1 + Decimal(i) / 10**20 for i in range(6)]):
        with refused("cannot tell apart"):
            SIX.with_columns(score=pl.Series(scores)).select(FIT)


def test_integers_beyond_float32_refuse_it():
    rows = SIX.with_columns(pl.col("score").cast(pl.Int64) + 2**24)
    assert va.fit_streaming(rows, "score", "label").equals(rows.select(FIT))
    with refused("fit on scores of dtype Float32"):
        rows.cast({"score": pl.Float32}).select(va.predict("score", rows.select(FIT)))


def test_null_and_nan_scores():
    folds = SIX.with_columns(fold=pl.col("score") % 2).group_by("fold").agg(FIT)
    new = pl.DataFrame({"a": [None, math.nan, 1.0], "b": [1.0] * 3})
    for predict in (
        va.predict("a", SIX.select(FIT)),
        va.predict_cross({0: "a", 1: "b"}, folds),
        va.predict_cross({0: "b", 1: "a"}, folds, loss="brier"),
    ):
        null, nan, number = result(new, predict).rows()
        assert null == (None, None, None)
        assert all(map(math.isnan, nan))
        assert all(map(math.isfinite, number))
        assert new.select(predict.is_null()).to_series().to_list() == [True, False, False]
