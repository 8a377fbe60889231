"""The reliability diagram."""

from numbers import Integral
from statistics import NormalDist
from typing import Any, Literal

import altair as alt
import polars as pl

import polars_vennabers as va
from polars_vennabers import _options
from polars_vennabers._typing import Band, Bins, Column, Frame, Keys, Label, Models, Strategy
from polars_vennabers.plot import _layout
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
    weight: Column | None = None,
    count: Column | None = None,
    method: _Method = "corp",
    bins: Bins | None = None,
    strategy: Strategy | None = None,
    scale: Scale | None = None,
    bands: Band | None = "consistency",
    level: float = 0.9,
    resamples: int = 1000,
    seed: int = 0,
) -> Any:
    """Draw event rate against probability, above a histogram of the probabilities.

    Parameters
    ----------
    frame
        Held-out rows.
    probability
        One column or result, or a list or mapping of up to eight to overlay. All are drawn on
        the rows that all of them predict.
    label, event, weight, count
        As for [`brier_score`][polars_vennabers.brier_score].
    by
        Key columns. Each segment, and each class of a multiclass result, gets a panel.
    method
        `"corp"` draws the isotonic fit, on probabilities rounded to three significant digits.
        `"binned"` draws the reliability table, with bands from the normal approximation.
    bins, strategy
        For `"binned"`, as in [`reliability`][polars_vennabers.reliability]. By default there are
        10, of equal width on linear axes and of equal weight on logit ones.
    scale
        `"linear"` or `"logit"`. By default, logit if the event rate is below 5% or above 95%.
    bands, level, resamples, seed
        As for [`corp`][polars_vennabers.corp].

    Returns
    -------
    altair.TopLevelMixin
        The chart.
    """
    is_binned = _options.choice("method", method, _Method) == "binned"
    kind = _options.optional_choice("bands", bands, Band)
    if not is_binned and (bins is not None or strategy is not None):
        raise ValueError('a CORP curve has no `bins` or `strategy`; add `method="binned"`')
    curves = Curves(frame, probability, label, by, weight=weight, count=count)
    common: dict[str, Any] = {"label": curves.label, "event": event, **curves.weights}
    totals = curves.table(lambda p: va.reliability(p, **common, bins=1))
    rate = totals.select(pl.col("event_rate").median()).item()
    logit = is_logit(scale, rate)

    if not is_binned:
        band: dict[str, Any] = {
            "bands": bands,
            "level": level,
            "resamples": resamples,
            "seed": seed,
        }
        curve = curves.table(lambda p: va.corp(_rounded(p, curves.dtype(p)), **common, **band))
    else:
        bins = 10 if bins is None else bins
        strategy = strategy or ("quantile" if logit and isinstance(bins, Integral) else "uniform")
        curve = curves.table(lambda p: va.reliability(p, **common, bins=bins, strategy=strategy))
        curve = curve.rename({"mean_probability": "probability", "event_rate": "estimate"})
        if bands is not None:
            units = _units(curves, common, totals)
            curve = curve.join(units, on=["series", "panel"], maintain_order="left")
            curve = curve.with_columns(_binomial_band(kind, _options.fraction("level", level)))

    axis = Axis.logit(curve["probability", "estimate"], rate) if logit else Axis()
    bars = _bars(curves, common, axis)
    curve = _thinned(curve, axis, _layout.MAX_ROWS - bars.height)
    return _draw(pl.concat([curve, bars], how="diagonal_relaxed"), axis, is_binned)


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
            (at, field.name) for at, field in enumerate(dtype.fields) if field.dtype.is_float()
        ]
        numbered = probability.struct.rename_fields([str(at) for at in range(len(dtype.fields))])
        rounded = [_rounded(numbered.struct[str(at)], pl.Float64()) for at, _ in floats]
        return pl.struct(rounded).struct.rename_fields([name for _, name in floats])
    value = probability.cast(pl.Float64)
    low, high = (part.clip(1e-12).round_sig_figs(3) for part in (value, 1 - value))
    return pl.when(value <= 0.5).then(low).otherwise(1 - high)


def _units(curves: Curves, common: dict[str, Any], plain: pl.DataFrame) -> pl.DataFrame:
    """Give the weight that is worth one row of evidence, among events and among the others."""
    weight = common.get("weight", pl.lit(1.0)).cast(pl.Float64) ** 2
    squared = curves.table(lambda p: va.reliability(p, **common | {"weight": weight}, bins=1))
    ratio = squared["count"] / plain["count"]
    event = ratio * squared["event_rate"] / plain["event_rate"]
    other = ratio * (1 - squared["event_rate"]) / (1 - plain["event_rate"])
    units = {
        "event_unit": event.fill_nan(None).fill_null(ratio),
        "other_unit": other.fill_nan(None).fill_null(ratio),
    }
    return plain.select("series", "panel", **units)


def _binomial_band(bands: str | None, level: float) -> list[pl.Expr]:
    z = NormalDist().inv_cdf((1 + level) / 2)
    rate = pl.col("probability" if bands == "consistency" else "estimate")
    # The band is found among effective rows, and weighted again.
    event, other = pl.col("event_unit"), pl.col("other_unit")
    events = pl.col("count") * rate / event
    rows = events + pl.col("count") * (1 - rate) / other
    # Adding z² rows, half of them events, keeps a confidence band open at rates of 0 and 1.
    added = 0.0 if bands == "consistency" else z * z
    centre = (events + added / 2) / (rows + added)
    reach = z * (centre * (1 - centre) / (rows + added)).sqrt()
    ends = {"band_lower": (centre - reach).clip(0), "band_upper": (centre + reach).clip(0, 1)}
    return [
        (end * event / (end * event + (1 - end) * other)).alias(name) for name, end in ends.items()
    ]


def _bars(curves: Curves, common: dict[str, Any], axis: Axis) -> pl.DataFrame:
    edges = axis.spread(_HISTOGRAM_BINS + 1)
    bins = edges[1:-1].to_list()
    histogram = curves.table(lambda p: va.reliability(p, **common, bins=bins))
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
    return curve.filter(cell.is_first_distinct() | cell.is_last_distinct()).drop(
        "count", "event_unit", "other_unit", strict=False
    )
