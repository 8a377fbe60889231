"""The expressions in every kind of query, where Polars splits, repeats or masks their input."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from frames import BY_KEY, MANY, MANY_BY_KEY, MANY_POOLED, POOLED, ROWS
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal
from support import CLASSES, ENGINES, FIT, draw, refused, result

import polars_vennabers as va

engines = pytest.mark.parametrize("engine", ENGINES)
TEXT = pl.col("key").cast(pl.String)


def sorted_groups(rows):
    days = rows.with_columns(day=pl.col("key").cast(pl.Date)).lazy()
    return [days.sort("key").group_by("key"), days.sort("day").group_by_dynamic("day", every="1d")]


@engines
def test_fit_sees_whole_groups(engine):
    rows = MANY.lazy()
    assert_frame_equal(rows.select(FIT).collect(engine=engine), MANY_POOLED)
    grouped = rows.group_by("key").agg(FIT).sort("key").select("calibrator", "key")
    assert_frame_equal(grouped.collect(engine=engine), MANY_BY_KEY)
    counts = rows.with_columns(FIT).select(pl.col("calibrator").struct.field("n").unique())
    assert counts.collect(engine=engine).item() == MANY.height


@engines
def test_all_routes_to_a_segments_calibrator_agree(engine):
    parts = [
        MANY.with_row_index()
        .filter(key=key)
        .select("index", p=va.predict("score", MANY_BY_KEY[key]))
        for key in range(4)
    ]
    expected = pl.concat(parts).sort("index").drop("index").unnest("p")
    joined = MANY.lazy().join(MANY_BY_KEY.lazy(), on="key", how="left", maintain_order="left")
    for rows, predict in [
        (MANY, va.predict("score", MANY_BY_KEY, by="key")),
        (MANY, va.predict("score", MANY_BY_KEY, by="key").over("label")),
        (MANY, va.predict("score", MANY_BY_KEY, by="key", fallback=FIT)),
        (MANY, va.predict("score", FIT).over("key")),
        (MANY, va.predict("score", FIT.over("key"))),
        (joined, va.predict("score", "calibrator")),
    ]:
        assert_frame_equal(result(rows, predict, engine), expected, check_exact=True)


@engines
@pytest.mark.parametrize("order", ["key", "score"])
def test_many_joined_calibrators(order, engine):
    rows = draw(300_000, segments=3000).sort(order)
    each = rows.group_by("key").agg(FIT)
    joined = rows.lazy().join(each.lazy(), on="key", how="left", maintain_order="left")
    expected = result(rows, va.predict("score", each, by="key"))
    assert_frame_equal(result(joined, va.predict("score", "calibrator"), engine), expected)


@engines
def test_fit_and_predict_in_one_plan(engine):
    label = pl.when(pl.col("key") == 0).then("label")
    found = result(MANY, va.predict("score", va.fit("score", label)), engine)
    assert_frame_equal(found, result(MANY, va.predict("score", MANY_BY_KEY[0])))


@engines
def test_cross_prediction_in_one_plan(engine):
    scores = {key: pl.col("score") ** (key + 1) for key in range(4)}
    packed = (
        MANY.lazy().group_by("key").agg(FIT).select(folds=pl.struct("key", "calibrator").implode())
    )
    rows = MANY[:5000].lazy().join(packed, how="cross", maintain_order="left")
    found = result(rows, va.predict_cross(scores, "folds", fold="key"), engine)
    assert_frame_equal(
        found, result(MANY[:5000], va.predict_cross(scores, MANY_BY_KEY, fold="key"))
    )
    with refused('"3"'):
        result(
            rows,
            va.predict_cross({0: "score", 1: "score", 2: "score"}, "folds", fold="key"),
            engine,
        )


@engines
def test_rolling_windows(engine):
    rows = MANY[:50].with_row_index()
    windows = (
        rows.lazy().rolling("index", period="10i", closed="left").agg(FIT).collect(engine=engine)
    )
    expected = pl.concat(rows[max(0, end - 10) : end].select(FIT) for end in range(50))
    assert_frame_equal(windows.drop("index"), expected)
    inline = va.predict("score", FIT.rolling("index", period="10i", closed="left"))
    assert_frame_equal(
        result(rows, inline, engine),
        result(rows.hstack(expected), va.predict("score", "calibrator")),
    )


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


def test_predictions_are_join_keys():
    folds = ROWS.group_by(fold=pl.col("key") % 2).agg(FIT, pets=va.fit_multiclass(CLASSES, "pet"))
    for key in (
        va.predict_cross({0: "score", 1: "score"}, folds.drop("pets")).struct["lower"],
        va.predict_cross({0: CLASSES, 1: CLASSES}, folds.drop("calibrator")).struct["dog"],
    ):
        assert ROWS.join(ROWS.select(x=key).unique(), left_on=key, right_on="x").height == 3000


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


def test_scan_to_sink_streams(tmp_path):
    MANY.write_parquet(tmp_path / "in.parquet")
    query = pl.scan_parquet(tmp_path / "in.parquet").select(
        p=va.predict("score", MANY_BY_KEY, by="key")
    )
    query.unnest("p").sink_parquet(tmp_path / "out.parquet")
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), query.collect().unnest("p"))


def test_results_arrive_before_the_source_ends():
    read, seen = [], []

    def batches(*_):
        for batch in range(300):
            read.append(batch)
            yield MANY[:20_000]

    rows = register_io_source(batches, schema=MANY.schema)
    query = rows.select(va.predict("score", MANY_BY_KEY, by="key"))
    query.sink_batches(lambda _: seen.append(len(read)), chunk_size=20_000, engine="streaming")
    assert seen[0] < 150 < seen[-1]


@engines
def test_rows_share_the_bytes_of_a_joined_payload(engine):
    joined = MANY[:20_000].lazy().join(MANY_BY_KEY.lazy(), on="key").collect(engine=engine)
    payloads = joined["calibrator"].struct["payload"]
    held = payloads.to_arrow(compat_level=pl.CompatLevel.newest()).get_total_buffer_size()
    assert held < payloads.bin.size().cast(pl.Int64).sum() / 1000


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Categorical])
def test_a_pickled_query_runs_in_another_process(dtype, tmp_path):
    _other_codes = pl.Series([*"x2y"], dtype=pl.Categorical)
    key = pl.col("key").cast(pl.String).cast(dtype)
    predict = va.predict("score", MANY_BY_KEY.with_columns(key), by="key")
    query = MANY[:20].with_columns(key).lazy().select(predict)
    query.serialize(tmp_path / "query")
    script = (
        "import sys, polars as pl; print(pl.LazyFrame.deserialize(sys.argv[1]).collect().rows())"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "query"], text=True, timeout=60
    )
    assert printed.strip() == str(query.collect().rows())
