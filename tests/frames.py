"""Rows of three sizes, with their calibrators, for the tests of inputs, queries and keys."""

import polars as pl
from support import FIT, SIX, draw, draw_pets

FEW = SIX.with_columns(fold=pl.Series(["a", "b", "c"] * 2), key=pl.Series([1, 2] * 3))
FEW_BY_KEY = FEW.group_by("key").agg(FIT)

ROWS = draw(3000).hstack(draw_pets(3000).drop("key")).with_columns(other=pl.col("score") / 2)
POOLED = ROWS.select(FIT)
# The key 0 has no calibrator, so that its rows fall back.
BY_KEY = ROWS.filter(pl.col("key") > 0).group_by("key").agg(FIT)

# Enough rows to span many morsels. Each key is fitted apart, to check `group_by` against.
MANY = draw(420_000)
MANY_POOLED = MANY.select(FIT)
MANY_BY_KEY = pl.concat(
    MANY.filter(key=key).select(FIT, key=pl.lit(key, pl.Int64)) for key in range(4)
)
