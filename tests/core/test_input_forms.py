"""The forms in which columns, class scores, names and options may be given."""

import enum

import numpy as np
import pandas as pd
import polars as pl
import pytest
from frames import MANY_BY_KEY, MANY_POOLED, ROWS
from polars.testing import assert_frame_equal
from support import CLASSES, FIT, SIX, draw_pets, refused, result

import polars_vennabers as va


@pytest.mark.parametrize("wrap", [np.asarray, pd.Series])
def test_arrays_are_columns(wrap):
    score, label, weight = (wrap(ROWS[name].to_list()) for name in ("score", "label", "cat"))
    found = pl.select(va.fit(score, label, weight=weight))
    assert found.item() == ROWS.select(va.fit("score", "label", weight="cat")).item()


def test_arrays_as_people_have_them():
    expected = SIX.select(FIT)
    table = SIX.to_pandas().assign(name="text")
    for score, label in [
        (SIX[["score"]].to_numpy(), SIX[["label"]].to_numpy()),
        (table.to_numpy()[:, 0], table.to_numpy()[:, 1]),
        (table.to_numpy()[:, :1], table["label"].astype(object)),
        (np.array([*SIX["score"], 7, None], object), np.array([*SIX["label"], pd.NA, 1], object)),
        (np.ma.masked_equal([*SIX["score"], -9999], -9999), np.array([*SIX["label"], 1])),
    ]:
        assert_frame_equal(pl.select(calibrator=va.fit(score, label)), expected)
    pets = draw_pets(50)
    mixed = pets[[*CLASSES, "pet"]].to_pandas().to_numpy()
    found = pl.select(c=va.fit_multiclass(mixed[:, :3], mixed[:, 3], classes=CLASSES))
    assert_frame_equal(found, pets.select(c=va.fit_multiclass(CLASSES, "pet")))


@pytest.mark.parametrize("join", [pl.concat_arr, pl.concat_list])
def test_an_array_of_scores_has_the_classes_of_the_fit(join):
    rows = draw_pets(200).with_columns(scores=join(CLASSES), back=join(CLASSES[::-1]))
    calibrator = rows.select(va.fit_multiclass(CLASSES, "pet"))
    expected = result(rows, va.predict(CLASSES, calibrator))
    assert_frame_equal(result(rows, va.predict("scores", calibrator)), expected)
    assert_frame_equal(
        result(rows, va.predict("back", calibrator, classes=CLASSES[::-1])), expected
    )


@pytest.mark.parametrize(
    "measure", [va.log_loss, va.calibration_error, va.corp, va.corp_decomposition]
)
def test_diagnostics_take_arrays(measure):
    found = ROWS.select(measure(pl.concat_arr(CLASSES), "pet", classes=CLASSES))
    assert_frame_equal(found, ROWS.select(measure(CLASSES, "pet")))


@pytest.mark.skipif(not hasattr(pl, "Map"), reason="Map is new in Polars 2")
@pytest.mark.parametrize("classes", [None, ["cat", "dog"]])
def test_a_map_of_scores_is_named(classes):
    scores = pl.Series([{"cat": 0.3, "dog": 0.7}] * 2, dtype=pl.Map(pl.String, pl.Float64))
    with refused("Map.*pass a struct"):
        pl.select(va.fit_multiclass(scores, pl.Series(["cat", "dog"]), classes=classes))


def test_added_fields_do_not_change_what_a_result_is():
    rows = ROWS.with_columns(
        p=va.predict("score", FIT), c=va.predict(CLASSES, va.fit_multiclass(CLASSES, "pet"))
    )
    wider = rows.with_columns(
        pl.col("p").struct.with_fields(width=pl.field("upper") - pl.field("lower")),
        pl.col("c").struct.with_fields(best=va.most_likely("c")),
        d=pl.col("c").struct.with_fields(pl.col("score")),
    )
    scores = [va.brier_score("p", "label"), va.brier_score("c", "pet")]
    assert wider.select(scores).equals(rows.select(scores))
    named = wider.select(va.brier_score("d", "pet", classes=CLASSES))
    assert named.item() == rows.select(scores[1]).item()


def test_several_scores_and_one_score_for_many_calibrators():
    rows = SIX.with_columns(other=-pl.col("score"))
    both = rows.select(va.fit(pl.col("score", "other"), "label"))
    assert both.row(0) == (rows.select(FIT).item(), rows.select(va.fit("other", "label")).item())
    assert rows.select(va.predict(pl.col("score", "other"), MANY_POOLED)).columns == [
        "score",
        "other",
    ]
    at_half = result(MANY_BY_KEY, va.predict(pl.lit(0.5), "calibrator"))
    assert_frame_equal(
        at_half, result(MANY_BY_KEY.with_columns(x=0.5), va.predict("x", MANY_BY_KEY, by="key"))
    )


@pytest.mark.parametrize("name", ["^k$", "*"])
def test_names_are_no_patterns(name):
    fitted = ROWS.group_by("key").agg(FIT).sort("key")
    expected = result(ROWS, va.predict("score", fitted, by="key"))
    rows, renamed = ROWS.rename({"key": name}), fitted.rename({"key": name})
    assert_frame_equal(result(rows, va.predict("score", renamed, by=name)), expected)
    assert va.fit_streaming(rows, "score", "label", by=name).equals(renamed)

    rows, scores = ROWS.rename({"cat": name}), {"cat": name, "dog": "dog", "bird": "bird"}
    for given, plain in [
        (va.fit(name, "label"), va.fit("cat", "label")),
        (va.log_loss(scores, "pet"), va.log_loss(CLASSES, "pet")),
    ]:
        assert rows.select(given).rows() == ROWS.select(plain).rows()


@pytest.mark.parametrize(
    "wrap", [np.str_, lambda text: enum.Enum("Option", {"A": text}, type=str).A]
)
def test_text_options_of_other_types(wrap):
    def expressions(text):
        folds = ROWS.with_columns(fold=pl.col("key") % 2).group_by("fold", "pet").agg(FIT)
        return [
            va.fit_multiclass(CLASSES, text("pet"), method=text("ovr"), logits=np.False_),
            va.predict_cross(
                {0: "score", 1: "score"},
                folds,
                fold=text("fold"),
                by=[text("pet")],
                loss=text("log"),
            ),
            va.corp("score", "label", bands=text("confidence"), resamples=3),
            va.corp_decomposition(text("score"), "label", loss=text("log")),
        ]

    for given, plain in zip(expressions(wrap), expressions(str), strict=True):
        assert ROWS.select(given).equals(ROWS.select(plain))


def test_integer_labels_are_positions_in_an_array():
    pets = draw_pets(300)
    rows = pets.select(p=pl.concat_arr(CLASSES), y=pl.col("pet").replace_strict(CLASSES, range(3)))
    for function in (va.fit_multiclass, va.fit_label_set, va.log_loss, va.calibration_test):
        assert rows.select(function("p", "y")).equals(
            rows.select(function("p", "y", classes=range(3)))
        )
    assert va.compare(rows, "p", "y").equals(va.compare(rows, "p", "y", classes=range(3)))
    with refused(r"\[3\].*classes"):
        rows.select(va.fit_multiclass("p", pl.col("y") + 1))
    with refused("does not name its classes"):
        rows.select(va.fit_multiclass("p", pets["pet"]))
