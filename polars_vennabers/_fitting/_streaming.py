"""The binary fit over a LazyFrame that need not fit in memory."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from polars_vennabers._core import _inputs, _messages, _options
from polars_vennabers._fitting import _fit, _passes
from polars_vennabers._typing import Column, Keys, Label, Pooled

_BATCH_ROWS = 200_000


def fit_streaming(
    lazy_frame: pl.LazyFrame,
    score: Column,
    label: Column,
    *,
    by: Keys | None = None,
    event: Label | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    pooled: Pooled | None = None,
    pooled_by: Keys | None = None,
    min_samples: int = 1,
    descending: bool = False,
    check_direction: bool = True,
    exact_bounds: bool | None = None,
) -> pl.DataFrame:
    """Fit binary calibrators in a few streaming passes, with the bytes that `fit` gives.

    Shows progress on a terminal, and stops on Ctrl-C.

    Parameters
    ----------
    lazy_frame
        A query that gives the same rows, in any order, each time that it runs.
    score, label, event, weight, count, pooled, pooled_by, min_samples, descending, check_direction
        As for `fit`. Expressions are evaluated over the whole frame, as in `with_columns`, and not
        within each key.
    exact_bounds
        As for `fit`.
    by
        Key columns, for one calibrator a key.

    Returns
    -------
    DataFrame
        The sorted keys and a `calibrator` column.

    Examples
    --------
    >>> rows = pl.LazyFrame({"score": [0.1, 0.4, 0.6, 0.9], "label": [0, 1, 0, 1]})
    >>> in_memory = rows.select(calibrator=va.fit("score", "label")).collect()
    >>> va.fit_streaming(rows, "score", "label").equals(in_memory)
    True
    """
    if not isinstance(lazy_frame, pl.LazyFrame | pl.DataFrame):
        raise TypeError(
            f"`lazy_frame` is of type {type(lazy_frame).__name__}; "
            "give a LazyFrame, such as `pl.scan_parquet(path)`"
        )
    frame, keys = lazy_frame.lazy(), _passes.key_names(by)
    inputs = _inputs.labelled(_inputs.column("score", score), label, weight=weight, count=count)
    options = _fit.options(
        "binary",
        list(inputs),
        min_samples,
        event=event,
        pooled=pooled,
        pooled_by=pooled_by,
        descending=descending,
        check_direction=check_direction,
        exact_bounds=exact_bounds,
    )
    empty_inputs = [_empty(frame, column) for column in inputs.values()]
    # Numbered, because one column may serve twice, as key and as label.
    columns = [*map(_inputs.named, keys), *inputs.values()]
    rows = frame.select(column.alias(str(at)) for at, column in enumerate(columns))
    total = None

    def batches(number: int) -> Iterator[list[pl.Series]]:
        nonlocal total
        seen = 0
        with _messages.progress(f"pass {number}", total, " rows") as progress:
            for batch in rows.collect_batches(
                chunk_size=_BATCH_ROWS, maintain_order=False, engine="streaming"
            ):
                yield batch.get_columns()
                seen += batch.height
                progress.update(batch.height)
        total = seen

    def run(one_pass: _passes.Pass) -> bytes:
        return one_pass.count(batches(one_pass.number))

    def distinct(names: list[str]) -> pl.DataFrame:
        return frame.select(map(_inputs.named, names)).unique().collect(engine="streaming")

    parent_keys = [_empty(frame, _inputs.named(key)) for key in _options.keys(pooled_by)]
    return _passes.fit(empty_inputs, keys, pl.DataFrame(parent_keys), distinct, run, options)


def _empty(frame: pl.LazyFrame, column: pl.Expr) -> pl.Series:
    schema = frame.select(column).collect_schema()
    if len(schema) != 1:
        raise ValueError(f"{column} selects the columns {schema.names()}; select exactly one")
    return pl.DataFrame(schema=schema).to_series()
