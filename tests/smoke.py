"""Checks an installed wheel with nothing but its required dependencies."""

import polars as pl

import polars_vennabers as va

rows = pl.LazyFrame({"score": [1, 2, 3, 4, 5, 6], "label": [0, 0, 1, 0, 1, 1]})
calibrator = va.fit_streaming(rows, "score", "label")
assert calibrator.item() == rows.select(va.fit("score", "label")).collect().item()
found = rows.select(va.predict("score", calibrator)).unnest("score").collect().row(2)
assert found[:2] == (1 / 3, 2 / 3), found
print(f"polars-vennabers {va.__version__} works with Polars {pl.__version__}")
