"""Mistakes that could pass in silence, and ordinary input that must not fail."""

import datetime as dt
import enum

import numpy as np
import pandas as pd
import polars as pl
import pytest
from frames import ROWS
from polars.testing import assert_frame_equal
from support import CLASSES, ENGINES, FIT, SIX, draw, refused, result, table

import polars_vennabers as va

SWAPPED = {"cat": "dog", "dog": "cat", "bird": "bird"}
engines = pytest.mark.parametrize("engine", ENGINES)


@pytest.mark.parametrize(
    "fit",
    [
        lambda **o: ROWS.select(va.fit(-pl.col("score"), "label", **o)),
        lambda **o: ROWS.select(va.fit("score", "label", event=False, weight="cat", **o)),
        lambda **o: ROWS.select(va.fit_isotonic(-pl.col("score"), "label", **o)),
        lambda **o: ROWS.select(va.fit_regression(-pl.col("score"), "outcome", **o)),
        lambda **o: ROWS.select(va.fit_multiclass(SWAPPED, "pet", **o)),
        lambda **o: ROWS.select(va.fit_multiclass(SWAPPED, "pet", method="ovr", **o)),
        lambda **o: va.fit_streaming(ROWS, -pl.col("score"), "label", **o),
    ],
)
def test_falling_scores_are_refused(fit):
    with refused("fall as the label rises.*negate"):
        fit()
    assert fit(check_direction=False).item()["n"] == 3000


def test_chance_is_not_taken_for_falling_scores():
    rng = np.random.default_rng(0)
    rare = pl.DataFrame(rng.random((400_000, 2)) < 0.01, ["flag", "label"])
    rows = rare.with_columns(score=-pl.col("flag").cast(int), tail=rng.pareto(0.5, 400_000))
    fits = rows.group_by(key=pl.int_range(400_000) % 4000).agg(
        FIT,
        va.fit_regression("score", "tail").alias("r"),
        w=va.fit("score", "label", weight="tail"),
    )
    assert fits.null_count().sum_horizontal().item() == 0


@pytest.mark.parametrize("label", ["Yes", " yes", "yes\r", "YES\xa0"])
def test_an_event_that_is_the_only_label_misspelt(label):
    rows = draw(6).with_columns(label=pl.lit(label))
    for use in (va.fit, va.fit_platt, va.log_loss, va.reliability):
        with refused("case or spaces"):
            rows.select(use("score", "label", event="yes"))
    with refused("case or spaces"):
        va.fit_streaming(rows, "score", "label", event="yes")


def test_two_labels_may_differ_by_case():
    rows = pl.concat([draw(250_000).lazy().with_columns(label=pl.lit(name)) for name in "Aa"])
    assert va.fit_streaming(rows, "score", "label", event="a").item()["events"] == 250_000
    loss = rows.select(va.brier_score("score", "label", event="a")).collect(engine="streaming")
    assert loss.item() == pytest.approx(1 / 3, abs=0.01)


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


@pytest.mark.parametrize(
    "measure", [va.log_loss, va.calibration_error, va.corp, va.corp_decomposition]
)
def test_diagnostics_take_arrays(measure):
    found = ROWS.select(measure(pl.concat_arr(CLASSES), "pet", classes=CLASSES))
    assert_frame_equal(found, ROWS.select(measure(CLASSES, "pet")))


def test_an_integer_calibrator_refuses_float16():
    with refused("fitted on integer scores"):
        ROWS.select(va.predict(pl.col("key").cast(pl.Float16), va.fit("key", "label")))


@pytest.mark.parametrize("dtype", [pl.Float16, pl.Float32])
def test_narrow_floats_fall_in_their_own_bins(dtype):
    rows = pl.DataFrame({"p": pl.Series([k / 100 for k in range(100)], dtype=dtype), "y": True})
    assert table(rows, va.reliability("p", "y", bins=100))["count"].to_list() == [1] * 100


@pytest.mark.parametrize("label", [False, True, pl.col("score") > 0.5])
@pytest.mark.parametrize("rows", [3, 500])
def test_a_confidence_band_never_closes(label, rows):
    curve = table(
        draw(rows).with_columns(label=label), va.corp("score", "label", bands="confidence")
    )
    assert (curve["band_upper"] > curve["band_lower"]).all()
    assert curve["band_upper"].is_sorted()
    assert curve["band_lower"].is_sorted()


@pytest.mark.parametrize(("options", "fewest"), [({}, 3), ({"m": 3}, 7), ({"epsilon": 0.1}, 19)])
def test_a_regression_with_too_few_rows_is_null(options, fewest):
    few, enough = (
        ROWS[:n].select(va.fit_regression("score", "outcome", **options))
        for n in (fewest - 1, fewest)
    )
    assert (few.item(), enough.item()["n"]) == (None, fewest)
    with pytest.raises(ValueError, match=r"would be null.*its method needs"):
        va.predict("score", few)
    assert SIX.select(va.predict("score", few, fallback=enough)).equals(
        SIX.select(va.predict("score", enough))
    )


def test_duplicate_keys_with_a_time_zone_are_named():
    hour = pl.lit(dt.datetime(2026, 1, 1)).dt.replace_time_zone("Europe/Oslo")
    with refused("2025-12-31 23:00"):
        va.predict("score", ROWS.group_by("key").agg(FIT).with_columns(hour=hour), by="hour")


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


@pytest.mark.parametrize("wrap", [np.asarray, pd.Series])
def test_arrays_are_columns(wrap):
    score, label, weight = (wrap(ROWS[name].to_list()) for name in ("score", "label", "cat"))
    found = pl.select(va.fit(score, label, weight=weight))
    assert found.item() == ROWS.select(va.fit("score", "label", weight="cat")).item()


def test_predictions_are_join_keys():
    folds = ROWS.group_by(fold=pl.col("key") % 2).agg(FIT, pets=va.fit_multiclass(CLASSES, "pet"))
    for key in (
        va.predict_cross({0: "score", 1: "score"}, folds.drop("pets")).struct["lower"],
        va.predict_cross({0: CLASSES, 1: CLASSES}, folds.drop("calibrator")).struct["dog"],
    ):
        assert ROWS.join(ROWS.select(x=key).unique(), left_on=key, right_on="x").height == 3000


@engines
def test_lazy_calibrators_equal_collected_ones(engine):
    rows = draw(300_000).with_columns(fold=pl.int_range(300_000) % 2).lazy()
    scores, runs = {0: "score", 1: "score"}, []
    counted = rows.map_batches(lambda frame: runs.append(1) or frame)
    each, pooled = counted.group_by("key", "fold").agg(FIT), rows.group_by("fold").agg(FIT)
    lazy = va.predict_cross(scores, each.filter(pl.col("key") > 0), by="key", fallback=pooled)
    assert not runs
    found = result(rows, lazy, engine)
    assert len(runs) == 1
    known = each.filter(pl.col("key") > 0).collect()
    assert_frame_equal(
        found, result(rows, va.predict_cross(scores, known, by="key", fallback=pooled.collect()))
    )
    with refused("2 calibrators.*`by=`"):
        result(rows, va.predict("score", pooled), engine)


def test_a_newcomers_slips_name_their_fix():
    predicted = ROWS.with_columns(p=va.predict("score", FIT))
    with refused(r'struct\["probability"\]'):
        predicted.select(va.fit("p", "label"))
    with refused("model.classes_.*or else pass `descending=True`"):
        ROWS.select(va.fit(1 - pl.col("score"), "label"))
    with refused("Amounts need a regression"):
        ROWS.select(va.fit("score", "outcome"))
