"""Where a refusal happened, and how far a long job has come."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import polars as pl
from tqdm import tqdm

from polars_vennabers._core._inputs import named


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Start the message about bad rows with the place that they are in."""
    try:
        yield
    except pl.exceptions.ComputeError as error:
        raise pl.exceptions.ComputeError(f"for {place}, {error}") from None


def is_interrupt(error: Exception) -> bool:
    return "interrupted by Ctrl-C" in str(error)


def by_segment(rows: pl.DataFrame, keys: dict[str, str], aggregate: pl.Expr) -> pl.DataFrame:
    """Aggregate by the `keys`, each of which maps to its name in messages."""
    try:
        return rows.group_by(map(named, keys)).agg(aggregate)
    except pl.exceptions.ComputeError as error:
        if is_interrupt(error):
            raise
        # An aggregation cannot see its keys, so find the segment that it refuses.
        for key, segment in rows.group_by(map(named, keys), maintain_order=True):
            with naming(f"the key {dict(zip(keys.values(), key, strict=True))}"):
                segment.select(aggregate)
        raise


def progress(name: str, total: int | None, unit: str) -> "tqdm[NoReturn]":
    """Make a progress bar that shows only on a terminal."""
    # Under pythonw there is no stream to ask.
    disable = True if sys.stderr is None else None
    return tqdm(desc=name, total=total, unit=unit, unit_scale=True, leave=False, disable=disable)
