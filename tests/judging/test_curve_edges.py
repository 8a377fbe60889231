"""Reliability bins and bands where rounding or a single label could mislead."""

import polars as pl
import pytest
from support import draw, table

import polars_vennabers as va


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
