"""Fit and predict on Spark DataFrames. Needs the `spark` extra, on the workers too."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import polars as pl

import polars_vennabers as va
from polars_vennabers import _extras, _fit, _inputs, _options, _passes
from polars_vennabers._typing import Keys, Label, Pooled

with _extras.required("spark"):
    import pyarrow as pa
    from pyspark.sql import Column, DataFrame, functions
    from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
    from pyspark.sql.types import StructField, StructType

__all__ = ["fit", "predict", "predict_cross"]

_Scores = str | Sequence[str] | Mapping[Any, str]


def fit(
    frame: DataFrame,
    score: str,
    label: str,
    *,
    by: Keys | None = None,
    event: Label | None = None,
    weight: str | None = None,
    count: str | None = None,
    pooled: Pooled | None = None,
    min_samples: int = 1,
    check_direction: bool = True,
) -> pl.DataFrame:
    """Fit exact binary calibrators, as [`fit_streaming`][polars_vennabers.fit_streaming] does.

    `frame` is read once in each of a few passes, so persist it if it is costly or random.
    Only bucket counts and the few rows that decide the steps reach the driver.

    Returns
    -------
    polars.DataFrame
        The sorted keys and a `calibrator` column.
    """
    keys = _passes.key_names(by)
    inputs = _column_names([score, label, *(name for name in (weight, count) if name is not None)])
    labelled = _inputs.labelled(pl.col(score), label, weight, count)
    options = _fit.options(
        "binary", labelled, min_samples, event=event, pooled=pooled, check_direction=check_direction
    )
    empty = _empty(frame, [*keys, *inputs])
    rows = frame.select([_column(name).alias(f"c{at}") for at, name in enumerate(keys + inputs)])

    def run(one_pass: _passes.Pass) -> bytes:
        shared = frame.sparkSession.sparkContext.broadcast(one_pass)

        def tally(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            report = shared.value.count(map(pl.DataFrame, batches))
            yield pa.record_batch({"report": [report]})

        reports = rows.mapInArrow(tally, "report binary").rdd.map(lambda row: bytes(row.report))

        def merge(*both: bytes) -> bytes:
            return bytes(shared.value.merge(filter(None, both)))

        report = reports.treeAggregate(b"", merge, merge)
        shared.destroy()
        progress.update()
        return report or one_pass.count([])

    def find_keys() -> pl.DataFrame:
        return pl.DataFrame(frame.select([_column(key) for key in keys]).distinct().toArrow())

    with _passes.progress("fit", None, " passes") as progress:
        empty_inputs = [empty[name] for name in inputs]
        return _passes.fit(empty_inputs, find_keys if keys else None, run, options)


def predict(
    frame: DataFrame,
    score: _Scores,
    calibrator: pl.DataFrame | pl.Series,
    *,
    prefix: str = "",
    **options: Any,
) -> DataFrame:
    """Add the fields of [`predict`][polars_vennabers.predict] as columns, named with `prefix`.

    It takes that function's options.
    """
    return _add_fields(frame, va.predict, score, calibrator, prefix, **options)


def predict_cross(
    frame: DataFrame,
    scores: str | Mapping[Any, _Scores],
    calibrators: pl.DataFrame,
    *,
    prefix: str = "",
    **options: Any,
) -> DataFrame:
    """Add the fields of [`predict_cross`][polars_vennabers.predict_cross], with its options."""
    return _add_fields(frame, va.predict_cross, scores, calibrators, prefix, **options)


def _add_fields(
    frame: DataFrame,
    function: Callable[..., pl.Expr],
    scores: Any,
    calibrators: object,
    prefix: str,
    by: Keys | None = None,
    fallback: object = None,
    **options: Any,
) -> DataFrame:
    if any(isinstance(given, str | pl.Expr | pl.LazyFrame) for given in (calibrators, fallback)):
        raise TypeError("calibrators are broadcast to Spark; give them as a Polars DataFrame")
    empty = _empty(frame, [*_column_names(scores), *_options.keys(by)])

    # An expression holds the driver's library path, so each worker builds its own.
    def build(calibrators: object, fallback: object) -> pl.Expr:
        return function(scores, calibrators, by=by, fallback=fallback, **options).alias("result")

    def fields(rows: pl.DataFrame, expression: pl.Expr) -> pl.DataFrame:
        result = rows.select(expression).unnest("result")
        return result.rename({name: prefix + name for name in result.columns})

    added = from_arrow_schema(fields(empty, build(calibrators, fallback)).to_arrow().schema)
    taken = {name.lower() for name in frame.columns}
    if clashes := [name for name in added.names if name.lower() in taken]:
        raise ValueError(f"the frame already has the columns {clashes}; pass a `prefix`")
    shared = frame.sparkSession.sparkContext.broadcast((calibrators, fallback))
    names, arrow_schema = frame.columns, to_arrow_schema(added)

    def apply(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        expression = build(*shared.value)
        for batch in batches:
            # Timestamps arrive in the session's time zone, and keys must match the driver's.
            rows = pl.DataFrame(batch.rename_columns(names).select(empty.columns)).cast(
                empty.schema
            )
            result = fields(rows, expression).to_arrow().cast(arrow_schema)
            columns = [*batch.columns, *(column.combine_chunks() for column in result.columns)]
            yield pa.record_batch(columns, names=numbered)

    # `mapInArrow` reads a dot in a column's name as a path, so columns travel by number.
    all_fields = [*frame.schema, *added]
    numbered = [f"c{at}" for at in range(len(all_fields))]
    schema = [
        StructField(name, f.dataType, f.nullable, f.metadata)
        for name, f in zip(numbered, all_fields, strict=True)
    ]
    result = frame.toDF(*numbered[: len(names)]).mapInArrow(apply, StructType(schema))
    return result.toDF(*names, *added.names)


def _column_names(columns: object) -> list[str]:
    if isinstance(columns, str):
        return [columns]
    if isinstance(columns, Mapping):
        return _column_names(list(columns.values()))
    if isinstance(columns, list | tuple):
        return [name for column in columns for name in _column_names(column)]
    raise TypeError(
        f"found {type(columns).__name__} where a Spark column's name belongs; "
        "add the column with `withColumn` and pass its name"
    )


def _column(name: str) -> Column:
    """Refer to a column whose name may hold dots or backticks."""
    return functions.col("`" + name.replace("`", "``") + "`")


def _empty(frame: DataFrame, names: list[str]) -> pl.DataFrame:
    """Make a Polars frame without rows that has the named columns' dtypes."""
    if missing := [name for name in names if name not in frame.columns]:
        raise ValueError(f"the frame has no columns {missing}; choose among {frame.columns}")
    return pl.DataFrame(frame.select([_column(n) for n in dict.fromkeys(names)]).limit(0).toArrow())
