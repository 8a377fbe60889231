"""The expressions in every kind of query, on frames large enough to span many morsels."""

import datetime as dt
import inspect
import subprocess
import sys
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from frames import MANY, MANY_BY_KEY, MANY_POOLED
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal
from support import ENGINES, FIT, SIX, draw, refused, result

import polars_vennabers as va

HOURS = [dt.datetime(2026, 1, 1, hour, tzinfo=ZoneInfo("Asia/Tokyo")) for hour in (1, 2)]
NAMES = pl.Enum([*"3210"])
BYTE_CODES = pl.Categorical(pl.Categories("byte codes", physical=pl.UInt8))
engines = pytest.mark.parametrize("engine", ENGINES)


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


KEYS = {
    "text": (
        pl.Series(["b", "a", None], dtype=pl.Enum(["a", "b"])),
        pl.Series(["b", "a", None, "c"], dtype=pl.Categorical),
    ),
    "categories": (
        pl.Series(["b", "a", None], dtype=pl.Categorical),
        pl.Series(["b", "a", None, "c"], dtype=pl.Enum(["c", "a", "b"])),
    ),
    "widths": (
        pl.Series([-1, 7, None], dtype=pl.Int8),
        pl.Series([-1, 7, None, 263], dtype=pl.Int128),
    ),
    "signs": (
        pl.Series([2**64 - 1, 0, None], dtype=pl.UInt64),
        pl.Series([2**64 - 1, 0, None, -1], dtype=pl.Int128),
    ),
    "dense": (pl.Series([5, 7, None]), pl.Series([5, 7, None, -(2**63)])),
    "sparse": (pl.Series([2**62, -(2**62), None]), pl.Series([2**62, -(2**62), None, 0])),
    "floats": (pl.Series([0.0, float("nan"), None]), pl.Series([-0.0, float("nan"), None, 1.0])),
    "dates": (
        pl.Series([dt.date(2020, 1, 1), dt.date.max, None]),
        pl.Series([dt.date(2020, 1, 1), dt.date.max, None, dt.date.min]),
    ),
}


@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize("by", ["key", ["flag", "key"]])
def test_keys_match_by_value(kind, by):
    known, asked = KEYS[kind]
    calibrators = MANY_BY_KEY[:3].with_columns(key=known, flag=True)
    new = pl.DataFrame({"key": asked, "score": 0.5, "flag": True})
    each = result(
        pl.concat([MANY_BY_KEY[:3, :1], MANY_POOLED]), va.predict(pl.lit(0.5), "calibrator")
    ).rows()
    assert result(new, va.predict("score", calibrators, by=by)).rows() == [*each[:3], (None,) * 3]
    assert result(new, va.predict("score", calibrators, by=by, fallback=MANY_POOLED)).rows() == each


@engines
@pytest.mark.parametrize("known", [pl.String, pl.Categorical, NAMES])
@pytest.mark.parametrize(
    "asked", [pl.String, pl.Categorical, BYTE_CODES, NAMES, pl.Enum([*"9876543210"])]
)
def test_text_keys_equal_integer_keys(known, asked, engine):
    rows, calibrators = (
        MANY.with_columns(pl.when(pl.col("outcome") < 3).then("key")),
        MANY_BY_KEY[1:],
    )
    expected = result(rows, va.predict("score", calibrators, by="key", fallback=MANY_POOLED))
    text = pl.col("key").cast(pl.String)
    predict = va.predict(
        "score", calibrators.with_columns(text.cast(known)), by="key", fallback=MANY_POOLED
    )
    named = rows.with_columns(text.cast(asked))
    assert_frame_equal(result(named, predict, engine), expected, check_exact=True)
    assert_frame_equal(result(named[:99], predict.over("key"), engine), expected[:99])
    lower = predict.struct["lower"]
    assert named[:99].join(expected[:99, :1].unique(), left_on=lower, right_on="lower").height == 99
    for query in (
        rows.lazy().select(predict),
        rows.lazy().select(predict.over("key")),
        rows.lazy().group_by("key").agg(predict),
    ):
        with refused("Int64.*cast"):
            query.collect(engine=engine)


@pytest.mark.parametrize("known", [pl.Categorical, NAMES])
def test_rows_whose_dtype_lacks_some_categories(known):
    calibrators = MANY_BY_KEY.with_columns(pl.col("key").cast(pl.String).cast(known))
    predict, new = va.predict("score", calibrators, by="key"), pl.DataFrame({"score": [0.5] * 3})
    rows = new.with_columns(key=pl.Series(["3", None, "z"], dtype=pl.Enum(["z", "3"])))
    expected = result(
        new.with_columns(key=pl.Series([3, None, 9])), va.predict("score", MANY_BY_KEY, by="key")
    )
    assert_frame_equal(result(rows, predict), expected)
    assert_frame_equal(result(rows.clear(), predict), expected.clear())
    assert_frame_equal(result(new.with_columns(key=None), predict), expected.clear(3))


def test_long_text_keys():
    text = pl.lit("a key too long for its view ") + pl.col("key").cast(pl.String)
    found = result(
        MANY[:999].with_columns(key=text),
        va.predict("score", MANY_BY_KEY.with_columns(key=text), by="key"),
    )
    assert_frame_equal(found, result(MANY[:999], va.predict("score", MANY_BY_KEY, by="key")))


def test_a_key_with_a_missing_or_null_fold_falls_back_whole():
    rows = MANY[:4000].with_columns(fold=pl.int_range(4000) % 2)
    calibrators = (
        rows.group_by("key", "fold").agg(FIT).filter((pl.col("key") != 1) | (pl.col("fold") == 0))
    )
    calibrators = calibrators.with_columns(
        pl.when((pl.col("key") != 2) | (pl.col("fold") == 1)).then("calibrator")
    )
    pooled, scores = rows.group_by("fold").agg(FIT), {0: "score", 1: "score"}
    new = pl.DataFrame({"key": [0, 1, 2, 9], "score": 0.5})
    from_key, from_pooled = (
        result(new[0], va.predict_cross(scores, c)).row(0)
        for c in (calibrators.filter(key=0), pooled)
    )

    assert result(new, va.predict_cross(scores, calibrators, by="key")).rows() == [
        from_key,
        *[(None,) * 3] * 3,
    ]
    expected = [from_key, *[from_pooled] * 3]
    assert (
        result(new, va.predict_cross(scores, calibrators, by="key", fallback=pooled)).rows()
        == expected
    )
    lists = calibrators.group_by("key").agg(folds=pl.struct("fold", "calibrator"))
    joined = new.join(lists, on="key", how="left", maintain_order="left")
    assert result(joined, va.predict_cross(scores, "folds", fallback=pooled)).rows() == expected


def test_masked_and_incomplete_fold_lists_fall_back():
    folds, scores = MANY_BY_KEY[:2].rename({"key": "fold"}), {0: "score", 1: "score"}
    fallback = MANY_BY_KEY[2:].with_columns(fold=pl.col("key") - 2)
    from_folds, from_fallback = (
        result(SIX, va.predict_cross(scores, frame)) for frame in (folds, fallback)
    )
    rows = SIX.join(folds.select(lists=pl.struct("fold", "calibrator").implode()), how="cross")
    masked = va.predict_cross(scores, pl.when(pl.col("score") > 2).then("lists"), fallback=fallback)
    assert_frame_equal(result(rows, masked), pl.concat([from_fallback[:2], from_folds[2:]]))
    incomplete = va.predict_cross(scores, pl.col("lists").list.tail(1), fallback=fallback)
    assert_frame_equal(result(rows, incomplete), from_fallback)


@pytest.mark.parametrize(
    ("folds", "names"),
    [
        ([0.0, 1.0], [0, 1]),
        (["1.1", "1.10"],) * 2,
        (["01", "1"],) * 2,
        ([False, True], [0, 1]),
        (HOURS, HOURS),
    ],
)
def test_fold_names(folds, names):
    named = va.predict_cross(
        dict.fromkeys(names, "score"), MANY_BY_KEY[:2].with_columns(fold=pl.Series(folds))
    )
    assert SIX.select(named).equals(
        SIX.select(va.predict_cross({0: "score", 1: "score"}, MANY_BY_KEY[:2], fold="key"))
    )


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


def test_the_namespace_mirrors_the_functions():
    functions = {name: getattr(va, name) for name in va.__all__ if name.islower()}
    for name, function in functions.items():
        signature = inspect.signature(function, eval_str=True)
        if signature.return_annotation is pl.Expr:
            method = inspect.signature(getattr(pl.col("x").venn_abers, name), eval_str=True)
            assert list(method.parameters.values()) == list(signature.parameters.values())[1:]
    method = pl.col("score").venn_abers.fit("label", event=0)
    assert SIX.select(method).equals(SIX.select(va.fit("score", "label", event=0)))
