"""Calibration as it would have run, period by period."""

from __future__ import annotations

import inspect
import pickle
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any

import polars as pl

from polars_vennabers import _native
from polars_vennabers._backtesting._replay import Replay
from polars_vennabers._core import _inputs, _options
from polars_vennabers._core._times import Times
from polars_vennabers._fitting import _fit
from polars_vennabers._predicting._predict import predict
from polars_vennabers._typing import Column, Frame, Keys, Scores

# A segment takes its range from the pooled calibrator.
_RANGE_OPTIONS = ("m", "epsilon", "bounds")


def backtest(
    frame: Frame,
    score: Scores,
    label: Column,
    *,
    time: Column,
    every: str | timedelta,
    window: str | timedelta | None = None,
    delay: str | timedelta | None = None,
    known: Column | None = None,
    by: Keys | None = None,
    fit: Callable[..., pl.Expr] = _fit.fit,
    prefix: str = "",
    **fit_options: Any,
) -> pl.LazyFrame:
    """Calibrate each period's rows with the labels that were known when it began.

    Parameters
    ----------
    frame
        Rows in any order. Those without a label are predicted too.
    score, label
        As for `fit`.
    time
        When each row was scored, as a Date or Datetime. A Date stands for its midnight.
    every
        How often to fit again, such as `"1w"` or a timedelta. Periods are those of
        `time.dt.truncate(every)`.
    window
        How far back on `time` each fit looks from the start of its period minus `delay`; by
        default, to the first row.
    delay
        How long labels take to arrive. A fit sees the rows before its period's start minus this.
    known
        When each row's label arrived. A fit sees only the labels that had arrived before its period
        began, and a null has not. If the wait depends on the label enough to bias the fits, as when
        defaults are known before survivals, the query fails unless `delay` covers it.
    by
        Key columns. Each segment falls back to its period's pooled calibrator, and leans on it if
        its kind can, and `fit` takes `pooled` or `**options`.
    fit
        The function to fit with, such as `fit_regression`.
    prefix
        Goes before each new column's name.
    **fit_options
        Passed to `fit`.

    Returns
    -------
    LazyFrame
        The rows in their order, with the fields that `predict` gives. A multiclass result stays one
        struct, `probability`. They are null for a row without a time, a score or enough history.

    Examples
    --------
    >>> days = pl.Series(["2026-01-05", "2026-01-06", "2026-02-01"]).str.to_date()
    >>> rows = pl.DataFrame({"day": days, "score": [0.1, 0.8, 0.9], "label": [0, 1, None]})
    >>> va.backtest(rows, "score", "label", time="day", every="1mo").collect()["lower"].to_list()
    [None, None, 0.5]
    """
    source, keys = _inputs.lazy(frame), _options.keys(by)
    if not callable(fit):
        raise TypeError(f"`fit` is {fit!r}; give a function, such as `va.fit_regression`")
    if isinstance(fit, partial):
        fit_options = fit.keywords | fit_options
        fit = fit.func
    if keys and fit_options.get("pooled") is not None:
        raise ValueError("with `by`, each period fits its own `pooled` calibrator; leave it out")
    if fit_options.get("pooled_by") is not None:
        raise ValueError(
            "`backtest` fits each period's own parent; pass `by` in place of `pooled_by`"
        )
    if not isinstance(prefix, str):
        raise TypeError(f"`prefix` is {prefix!r}; give text")

    weights = {role: fit_options.pop(role, None) for role in ("weight", "count")}
    given = {"label": label} | {k: v for k, v in weights.items() if v is not None}
    columns = {"score": _inputs.scores("score", score).expr}
    columns |= {role: _inputs.column(role, value) for role, value in given.items()}
    # Messages use the names that the columns came with.
    own = {
        role: pl.col(role).alias(source.select(column).collect_schema().names()[0])
        for role, column in columns.items()
    }
    segments = {f"key_{at}": _inputs.named(key) for at, key in enumerate(keys)}
    times = Times.of("time", source, time)
    columns |= segments | {"time": times.expr}
    if known is not None:
        columns["known"] = _in_zone_of(Times.of("known", source, known), times)
    rows = pl.struct(column.alias(name) for name, column in columns.items())

    # Bad options and dtypes are refused now.
    empty = pl.DataFrame(schema=source.select(rows.struct.unnest()).collect_schema())
    if nested := [key for key in keys if source.collect_schema()[key].is_nested()]:
        raise TypeError(f"the keys {nested} are nested; use columns of plain values in `by`")
    score, label = own.pop("score"), own.pop("label")
    pooled = fit(score, label, **own, **fit_options)
    calibrator = empty.select(pooled).to_series()
    dtype = empty.lazy().select(predict(score, pooled)).collect_schema().dtypes()[0]
    assert isinstance(dtype, pl.Struct)
    kind = _native.Kind(calibrator)
    is_multiclass = kind.meaning == "classes"
    added = [prefix + name for name in (["probability"] if is_multiclass else dtype.to_schema())]
    names = source.collect_schema().names()
    _inputs.check_free("`frame`", names, added, "rename them, or pass a `prefix`")

    def of_segment(parent: pl.DataFrame) -> pl.Expr:
        # Only the Venn-Abers kinds, which have tables of bounds, can lean on a parent.
        if not (kind.tables and _takes_pooled(fit)):
            return pooled
        options = {k: v for k, v in fit_options.items() if k not in _RANGE_OPTIONS}
        return fit(score, label, **own, **options | {"pooled": parent})

    growing = None
    if fit is _fit.fit and not (
        keys or own or window or known is not None or "pooled" in fit_options
    ):
        defaults: dict[str, Any] = {"min_samples": 1, "check_direction": True}
        growing = pickle.dumps(_fit.options("binary", [], **defaults | fit_options))

    replay = Replay(
        every=times.period(every),
        window=None if window is None else times.duration("window", window),
        delay=times.duration("delay", "0d" if delay is None else delay, allow_zero=True),
        keys=dict(zip(segments, keys, strict=True)),
        score=score,
        pooled=pooled,
        of_segment=of_segment,
        dtype=dtype,
        growing=growing,
        has_amounts=kind.meaning in ("outcome", "interval"),
    )
    results = rows.map_batches(replay.run, dtype)
    if is_multiclass:
        return source.with_columns(results.alias(added[0]))
    result = "_" * max(map(len, [*names, *added])) + "result"
    return source.with_columns(results.struct.rename_fields(added).alias(result)).unnest(result)


def _takes_pooled(fit: Callable[..., pl.Expr]) -> bool:
    parameters = inspect.signature(fit).parameters.values()
    return any(each.name == "pooled" or each.kind is each.VAR_KEYWORD for each in parameters)


def _in_zone_of(known: Times, times: Times) -> pl.Expr:
    """Give the times in the zone of `times`. Beside dates, they are read from the local clock."""
    if known.zone and times.zone:
        return known.expr.dt.convert_time_zone(times.zone)
    if known.zone != times.zone and not (known.are_dates or times.are_dates):
        raise TypeError(
            "only one of `time` and `known` has a time zone; "
            "give the other its zone with `dt.replace_time_zone`"
        )
    return known.expr.dt.replace_time_zone(None)
