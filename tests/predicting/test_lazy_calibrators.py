"""A LazyFrame of calibrators is collected once, when the query runs."""

import polars as pl
import pytest
from frames import BY_KEY, ROWS
from polars.testing import assert_frame_equal
from support import ENGINES, FIT, draw, refused, result

import polars_vennabers as va

engines = pytest.mark.parametrize("engine", ENGINES)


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
