"""The reliability diagram."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal

import altair as alt
import polars as pl

from polars_vennabers._core import _options
from polars_vennabers._typing import Band, Bins, Column, Frame, Keys, Label, Models, Strategy, Task
from polars_vennabers.plot import _layout
from polars_vennabers.plot._amounts import AmountAxis
from polars_vennabers.plot._axis import Axis, Scale, is_logit
from polars_vennabers.plot._tables import Curves

_Method = Literal["corp", "binned"]
_HISTOGRAM_BINS = 25
_HISTOGRAM_HEIGHT = 0.18


def reliability(
    frame: Frame,
    probability: Models,
    label: Column,
    *,
    by: Keys | None = None,
    event: Label | None = None,
    classes: Sequence[Label] | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    cluster: Column | None = None,
    task: Task | None = None,
    method: _Method | None = None,
    bins: Bins | None = None,
    strategy: Strategy | None = None,
    scale: Scale | None = None,
    bands: Band | None = "consistency",
    level: float = 0.9,
    resamples: int = 1000,
    seed: int = 0,
) -> Any:
    """Draw event rate against probability, above a histogram of the probabilities.

    For a regression, it draws each bin's mean outcome against its mean prediction.

    Parameters
    ----------
    frame
        Held-out rows.
    probability
        One column or result, or a list or mapping of up to eight to overlay. All are drawn on
        the rows that all of them predict.
    label, event, weight, count, cluster, task
        As for `va.compare`.
    classes
        The classes of a multiclass result to draw; by default, all. For an Array or List, the
        class at each position.
    by
        Key columns. Each segment, and each class of a multiclass result, gets a panel.
    method
        `"corp"` draws the isotonic fit, on probabilities rounded to three significant digits, and
        is the default for them. `"binned"` draws the reliability table, with bands from the normal
        approximation. A regression is always binned.
    bins, strategy
        For `"binned"`, as in `va.reliability`. By default there are 10, of equal width on linear
        axes and of equal weight on logit ones and for a regression.
    scale
        `"linear"` or `"logit"`. By default, logit if the event rate is below 5% or above 95%.
        Skewed amounts get a log scale, unless this is `"linear"`.
    bands, level, resamples, seed
        As for `va.corp`.

    Returns
    -------
    altair.TopLevelMixin
        The chart.
    """
    options: dict[str, Any] = {"weight": weight, "count": count, "cluster": cluster}
    curves = Curves(frame, probability, label, by, event=event, task=task, **options)
    default = "binned" if curves.is_regression else "corp"
    is_binned = (_options.optional_choice("method", method, _Method) or default) == "binned"
    resampling = _options.resampling(bands, level, resamples, seed)
    if not is_binned and (bins is not None or strategy is not None):
        raise ValueError('a CORP curve has no `bins` or `strategy`; add `method="binned"`')

    def table(function: str, rounded: bool = False, **particular: object) -> pl.DataFrame:
        def aggregate(model: pl.Expr) -> pl.Expr:
            dtype = curves.dtype(model)
            rows = curves.forecasts(_rounded(model, dtype) if rounded else model)
            named = classes if dtype in (pl.List, pl.Array) else None
            return replace(rows, classes=named, chosen=classes).aggregate(function, **particular)

        return curves.table(aggregate)

    def binned(bins: Bins, strategy: Strategy | None = None, band: object = None) -> pl.DataFrame:
        binning = _options.binning(bins, strategy, curves.is_regression)
        return table("reliability", bins=binning, band=band)

    bins = 10 if bins is None else bins
    if curves.is_regression:
        if _options.optional_choice("scale", scale, Scale) == "logit" or not is_binned:
            raise ValueError("a regression gives no probabilities; leave out `method` and `scale`")
        return _draw_amounts(binned(bins, strategy, resampling), is_linear=scale is not None)

    rate = binned(1).select(pl.col("event_rate").median()).item()
    logit = is_logit(scale, rate)
    if is_binned:
        strategy = strategy or ("quantile" if logit and isinstance(bins, Integral) else "uniform")
        curve = binned(bins, strategy, resampling).drop("n", "events", "p_value")
        curve = curve.rename({"mean_probability": "probability", "event_rate": "estimate"})
    else:
        curve = table("corp", rounded=True, resampling=resampling)

    axis = Axis.logit(curve["probability", "estimate"], rate) if logit else Axis()
    bars = _bars(binned, axis)
    curve = _thinned(curve, axis, _layout.MAX_ROWS - bars.height)
    return _draw(pl.concat([curve, bars], how="diagonal_relaxed"), axis, is_binned)


def _draw_amounts(table: pl.DataFrame, is_linear: bool) -> Any:
    if table.height > _layout.MAX_ROWS:
        raise ValueError(
            f"the chart would have {table.height:,} points, and can have {_layout.MAX_ROWS:,}; "
            "give fewer `bins`"
        )
    axis = AmountAxis() if is_linear else AmountAxis.of(table["mean_prediction"])
    drawn = pl.concat(table["mean_prediction", "mean_outcome"])
    x, y = (axis.options(title, drawn) for title in ("Mean prediction", "Mean outcome"))
    base = alt.Chart().encode(alt.X("mean_prediction:Q", **x), color=_layout.colour(table, "Model"))
    start, end = map(alt.datum, x["scale"].to_dict()["domain"])
    layers = [
        _layout.guide().encode(x=start, y=start, x2=end, y2=end),
        base.mark_line(point=True).encode(alt.Y("mean_outcome:Q", **y)),
    ]
    if "band_lower" in table.columns:
        band = base.mark_area(opacity=0.15, clip=True)
        layers.insert(0, band.encode(alt.Y("band_lower:Q", **y), y2="band_upper:Q"))
    return _layout.panels(table, layers)


def _draw(table: pl.DataFrame, axis: Axis, has_points: bool) -> Any:
    def y(field: str) -> alt.Y:
        return alt.Y(f"{field}:Q", stack=None, **axis.options("Observed event rate"))

    x = alt.X("probability:Q", **axis.options("Predicted probability"))
    base = alt.Chart().encode(x, color=_layout.colour(table, "Model"))
    curve = axis.place(base.transform_filter("isValid(datum.estimate)"), "probability", "estimate")
    bars = axis.place(base.transform_filter("isValid(datum.height)"), "probability", "bar_end")
    start, end = map(alt.datum, axis.ends)
    layers = [
        bars.mark_rect(opacity=0.3).encode(y("height"), x2="bar_end:Q", y2=start),
        _layout.guide().encode(x=start, y=start, x2=end, y2=end),
        curve.mark_line(point=has_points).encode(y("estimate")),
    ]
    if "band_lower" in table.columns:
        band = axis.place(curve, "band_lower", "band_upper").mark_area(opacity=0.15)
        layers.insert(1, band.encode(y("band_lower"), y2="band_upper:Q"))
    return _layout.panels(table, layers)


def _rounded(probability: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Bound the number of distinct values, on which the time for bands depends."""
    if isinstance(dtype, pl.Struct):
        floats = [
            (at, field.name) for at, field in enumerate(dtype.fields) if field.dtype.is_numeric()
        ]
        numbered = probability.struct.rename_fields([str(at) for at in range(len(dtype.fields))])
        rounded = [_rounded(numbered.struct[str(at)], pl.Float64()) for at, _ in floats]
        return pl.struct(rounded).struct.rename_fields([name for _, name in floats])
    if dtype in (pl.List, pl.Array):
        items = probability.cast(pl.List(pl.Float64))
        items = items.list.eval(_rounded(pl.element(), pl.Float64()))
        return items.list.to_array(dtype.size) if isinstance(dtype, pl.Array) else items
    value = probability.cast(pl.Float64)
    low, high = (part.clip(1e-12).round_sig_figs(3) for part in (value, 1 - value))
    return pl.when(value <= 0.5).then(low).otherwise(1 - high)


def _bars(binned: Callable[[Bins], pl.DataFrame], axis: Axis) -> pl.DataFrame:
    edges = axis.spread(_HISTOGRAM_BINS + 1)
    histogram = binned(edges[1:-1].to_list())
    # A mean may lie just below its bin's edge, by rounding.
    index = (axis.share(pl.col("mean_probability")) * _HISTOGRAM_BINS + 1e-5).cast(pl.Int64)
    index = index.clip(0, _HISTOGRAM_BINS - 1)
    share, (start, end) = pl.col("count") / pl.col("count").max().over("panel"), axis.ends
    return histogram.select(
        "series",
        "panel",
        probability=pl.lit(edges).gather(index),
        bar_end=pl.lit(edges).gather(index + 1),
        height=start + _HISTOGRAM_HEIGHT * (end - start) * share,
    )


def _thinned(curve: pl.DataFrame, axis: Axis, rows: int) -> pl.DataFrame:
    """Keep the first and last point in each of as many cells as `rows` allows."""
    cells = min(200, rows // (2 * curve.select("series", "panel").n_unique()) - 1)
    cell = pl.struct("series", "panel", (axis.share(pl.col("probability")) * cells).floor())
    return curve.filter(cell.is_first_distinct() | cell.is_last_distinct()).drop("count")
