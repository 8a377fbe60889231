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
    parts = split(frame)
    if not parts or frame[DEPTH].has_nulls() or min(parts) < 0:
        return None
    # A column with a value at depth 0, such as an index or a version, is no key.
    names = [name for name in names if 0 not in parts or not _has_values(parts[0][name])]
    return names[: max(parts)] if max(parts) <= len(names) else None


def split(frame: pl.DataFrame) -> dict[int, pl.DataFrame]:
    """Give the rows of each depth."""
    return {part[DEPTH][0]: part for part in frame.partition_by(DEPTH)}


def checked(argument: str, frame: pl.DataFrame, keys: list[str]) -> dict[int, pl.DataFrame]:
    """Give the rows of each depth, which must leave the later keys null."""
    parts = split(frame)
    for depth, rows in parts.items():
        if depth not in range(len(keys) + 1) or any(_has_values(rows[k]) for k in keys[depth:]):
            raise ValueError(
                f"the `depth` of `{argument}` does not count its keys {keys}; keep the columns in "
                "the order of `fit_segments`, or rename a `depth` that means something else"
            )
    return parts


def _has_values(column: pl.Series) -> bool:
    return column.null_count() < len(column)
