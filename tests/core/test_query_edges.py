"""Places in a query where Polars repeats, masks or splits what an expression is given."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from frames import BY_KEY, POOLED, ROWS
from polars.testing import assert_frame_equal
from support import CLASSES, ENGINES, FIT, SIX, draw, draw_pets, refused, result

import polars_vennabers as va

TEXT = pl.col("key").cast(pl.String)
engines = pytest.mark.parametrize("engine", ENGINES)


@engines
@pytest.mark.parametrize("dtype", [pl.Int64, pl.String, pl.Categorical, pl.Enum([*"3210"])])
@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize("least", [-1, 0.9, 2])
def test_when_then_masks_no_calibrator(engine, dtype, is_lazy, least):
    rows, by_key = (frame.with_columns(TEXT.cast(dtype)) for frame in (ROWS, BY_KEY))
    by_key, pooled = (by_key.lazy(), POOLED.lazy()) if is_lazy else (by_key, POOLED)
    first, second = (
        va.predict(name, by_key, by="key", fallback=pooled).struct["probability"]
        for name in ("score", "other")
    )
    is_high = pl.when(pl.col("score") > least)
    apart = rows.with_columns(first=first).with_columns(second=second)
    assert_frame_equal(
        rows.lazy().select(p=is_high.then(first).otherwise(second)).collect(engine=engine),
        apart.select(p=is_high.then("first").otherwise("second")),
    )


def test_lazy_calibrators_are_collected_once_for_all_groups():
    runs = []
    lazy = BY_KEY.lazy().map_batches(lambda frame: runs.append(1) or frame)
    rows = ROWS.lazy().with_columns(group=pl.int_range(pl.len()) % 1000)
    for build in (
        lambda predict: rows.select(predict.over("group")),
        lambda predict: rows.group_by("group").agg(predict).sort("group"),
        lambda predict: rows.group_by("group").agg(predict.struct["lower"].sum()).sort("group"),
    ):
        expected = build(va.predict("score", BY_KEY, by="key")).collect()
        query = build(va.predict("score", lazy, by="key"))
        runs.clear()
        assert_frame_equal(query.collect(engine="in-memory"), expected)
        assert len(runs) == 1
        assert_frame_equal(query.collect(engine="streaming"), expected)


@engines
@pytest.mark.parametrize("known", [pl.String, pl.Categorical, pl.Enum([*"0123"])])
def test_the_rows_categories_stay_as_they_are(engine, known):
    categories = pl.Categories.random()
    rows = ROWS.filter(key=1)
    named = rows.with_columns(TEXT.cast(pl.Categorical(categories)))
    first = BY_KEY.filter(key=1).with_columns(TEXT.cast(pl.Categorical(categories)))
    others = BY_KEY.with_columns(TEXT.cast(known))
    expected = result(rows, va.predict("score", BY_KEY, by="key"))
    for calibrators, fallback in [(others, None), (first, [others]), (first, None)]:
        predict = va.predict("score", calibrators, by="key", fallback=fallback)
        assert_frame_equal(result(named, predict, engine), expected)
    assert list(categories) == ["1"]


@engines
@pytest.mark.parametrize("wrap", [np.asarray, pl.Series, pd.Series])
def test_arrays_are_refused_within_groups(engine, wrap):
    score, label = wrap(ROWS["score"].to_list()), wrap(ROWS["label"].to_list())
    whole = ROWS.lazy().select(calibrator=va.fit(score, label))
    assert_frame_equal(whole.collect(engine=engine), POOLED)
    for expression in (
        va.fit(score, label),
        va.fit("score", "label", weight=score),
        va.fit_regression(score, score),
        va.log_loss(score, label),
        va.calibration_test(score, label),
        va.predict(score, POOLED),
    ):
        rows = ROWS.lazy()
        for query in (rows.group_by("key").agg(x=expression), rows.select(expression.over("key"))):
            with refused("cannot split into groups.*with_columns"):
                query.collect(engine=engine)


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


def sorted_groups(rows):
    days = rows.with_columns(day=pl.col("key").cast(pl.Date)).lazy()
    return [days.sort("key").group_by("key"), days.sort("day").group_by_dynamic("day", every="1d")]


@pytest.mark.parametrize("engine", ENGINES)
def test_sorted_groups_refuse_arrays(engine):
    rows = draw(4000, segments=2)
    for groups in sorted_groups(rows):
        with refused("cannot split into groups"):
            groups.agg(va.fit(rows["score"], rows["label"])).collect(engine=engine)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("size", [400, 400_000])
def test_sorted_groups_refuse_a_third_label(engine, size):
    rows, fit = draw(size, segments=2), va.fit("score", "label", event="bad")

    def with_non_event(name):
        label = pl.when("label").then(pl.lit("bad")).otherwise(name)
        return sorted_groups(rows.with_columns(label=label))

    for groups in with_non_event(pl.format("good {}", "key")):
        with refused("only the event"):
            groups.agg(fit).collect(engine=engine)
    for groups in [*with_non_event(pl.lit("good")), *with_non_event(pl.lit("paid"))]:
        assert groups.agg(fit).collect(engine=engine).height == 2


@pytest.mark.skipif(not hasattr(pl, "Map"), reason="Map is new in Polars 2")
@pytest.mark.parametrize("classes", [None, ["cat", "dog"]])
def test_a_map_of_scores_is_named(classes):
    scores = pl.Series([{"cat": 0.3, "dog": 0.7}] * 2, dtype=pl.Map(pl.String, pl.Float64))
    with refused("Map.*pass a struct"):
        pl.select(va.fit_multiclass(scores, pl.Series(["cat", "dog"]), classes=classes))
