"""The frame that `fit_segments` gives, whose `depth` says how many keys apply to each row."""

import polars as pl

from polars_vennabers._core import _frames
from polars_vennabers._typing import Frame

DEPTH = "depth"


def keys(frame: Frame, fold: str | None) -> list[str] | None:
    """Give the keys that a frame of segments brings, and None for any other frame."""
    schema = frame.collect_schema()
    if fold == DEPTH or DEPTH not in schema or not schema[DEPTH].is_integer():
        return None
    names = schema.names()[: schema.names().index(DEPTH)]
    names = [name for name in names if name != fold and not _frames.is_calibrator(schema[name])]
    if isinstance(frame, pl.LazyFrame):
        return names or None
    # A column with a value at depth 0, such as an index or a version, is no key.
    overall = frame.filter(frame[DEPTH] == 0)
    names = [name for name in names if not overall[name].count()]
    found = depths(frame)
    return names[: found[0]] if found and found[-1] >= 0 and found[0] <= len(names) else None


def depths(frame: pl.DataFrame) -> list[int]:
    """List the depths in the order that they are tried."""
    return frame[DEPTH].unique().drop_nulls().sort(descending=True).to_list()


def rows_at(argument: str, frame: pl.DataFrame, keys: list[str], depth: int) -> pl.DataFrame:
    """Take the rows of one depth, which must leave the later keys null."""
    rows = frame.filter(frame[DEPTH] == depth)
    filled = [key for key in keys[depth:] if rows[key].count()]
    if filled or not frame[DEPTH].is_between(0, len(keys)).all(ignore_nulls=False):
        raise ValueError(
            f"the `depth` of `{argument}` does not count its keys {keys}; keep the columns and "
            "their order as `fit_segments` gave them, or rename a `depth` that means something else"
        )
    return rows
