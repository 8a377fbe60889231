import math

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import FIT, SIX, draw, refused

import polars_vennabers as va
from polars_vennabers._fitting import _passes

SCORE = pl.col("score")
# More than one batch.
ROWS = draw(500_000).lazy()
SHAPES = {
    "ordinary": ROWS,
    "tied": ROWS.with_columns(SCORE.round(2)),
    "constant": ROWS.with_columns(score=0.5),
    "separable": ROWS.with_columns(label=SCORE > 0.5),
    "reversed": ROWS.with_columns(-SCORE),
    "piled": ROWS.with_columns(1 - (1 - SCORE) ** 30),
    "endless": ROWS.with_columns((SCORE.round(5) / (1 - SCORE.round(5))).log()),
    "narrow": ROWS.cast({"score": pl.Float32}),
    "sorted by score": ROWS.collect().sort("score").lazy(),
    "sorted by label": ROWS.collect().sort("label").lazy(),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_gives_the_bytes_of_fit(shape):
    expected = SHAPES[shape].select(calibrator=va.fit("score", "label", check_direction=False))
    found = va.fit_streaming(SHAPES[shape], "score", "label", check_direction=False)
    assert found.equals(expected.collect())


def test_buckets_are_cut_when_a_last_pass_would_keep_too_many_rows():
    clustered = SCORE.round(3) + SCORE * 1e-9
    rows, passes = draw(4_400_000).select(clustered, label=SCORE > 0.01), []
    counted = pl.defer(lambda: passes.append(1) or rows, schema=rows.schema)
    assert va.fit_streaming(counted, "score", "label").equals(rows.select(FIT))
    assert len(passes) > 3


@pytest.mark.parametrize("rows", [0, 50, 500_000])
def test_keys_weights_events_and_nulls(rows):
    frame = ROWS.head(rows).with_columns(
        pl.when("label").then(pl.lit("yes")).otherwise(pl.lit("no")).alias("label"),
        pl.when(pl.col("outcome") < 3).then(SCORE),
        pl.when(pl.col("key") > 0).then(pl.col("key").cast(pl.String).cast(pl.Categorical)),
        late=pl.col("outcome") > 2.9,
    )
    options = {"event": "yes", "weight": pl.col("outcome").abs(), "min_samples": 12}
    found = va.fit_streaming(frame, "score", "label", by=["key", "late"], **options)
    expected = frame.group_by("key", "late").agg(calibrator=va.fit("score", "label", **options))
    assert_frame_equal(found, expected.sort("key", "late", nulls_last=True).collect())


def test_no_rows_give_a_null_calibrator():
    assert_frame_equal(
        va.fit_streaming(SIX.clear().lazy(), "score", "label"), SIX.clear().select(FIT)
    )


def test_rows_that_change_between_passes_are_refused():
    sizes = iter([6000, 5999])
    changing = pl.defer(lambda: draw(6000).head(next(sizes)), schema=draw(1).schema)
    with refused("counts differ between passes"):
        va.fit_streaming(changing, "score", "label")


def test_bad_rows_are_refused_across_batches():
    labels = pl.concat([SIX.with_columns(label=pl.lit(name)).lazy() for name in ("no", "yes")])
    with refused('"no", "yes"'):
        va.fit_streaming(labels, "score", "label", event="Yes")
    with refused("6 NaN"):
        va.fit_streaming(SIX.lazy(), SCORE * math.nan, "label")
    with refused("cannot tell apart"):
        va.fit_streaming(SIX.lazy(), SCORE.cast(pl.Int64) + 2**60, "label")
    with refused("dtype String"):
        va.fit_streaming(SIX.lazy(), SCORE.cast(pl.String), "label")


@pytest.mark.parametrize(
    ("score", "label"),
    [(SCORE * math.nan, "label"), (SCORE.cast(pl.String), "label"), ("score", pl.col("label") + 1)],
)
def test_bad_rows_raise_what_fit_raises(score, label):
    with pytest.raises(pl.exceptions.ComputeError):
        SIX.select(va.fit(score, label))
    with pytest.raises(pl.exceptions.ComputeError):
        va.fit_streaming(SIX, score, label)


def test_a_report_grows_with_its_rows(monkeypatch):
    sizes, count = [], _passes.Pass.count

    def also_on_ten_rows(one_pass, batches):
        sizes.append(len(count(one_pass, [ROWS.head(10).collect().get_columns()[:2]])))
        return count(one_pass, batches)

    monkeypatch.setattr(_passes.Pass, "count", also_on_ten_rows)
    va.fit_streaming(ROWS, "score", "label")
    assert len(sizes) == 3
    assert max(sizes) < 1000
