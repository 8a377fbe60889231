"""The reliability diagram."""

from statistics import NormalDist
from typing import Any, Literal

import altair as alt
import polars as pl

import polars_vennabers as va
from polars_vennabers import _options
from polars_vennabers._typing import Band, Column, Keys, Label
from polars_vennabers.plot import _layout
from polars_vennabers.plot._tables import Comparison, Frame, Models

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
    bins: int | None = None,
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
        One column or result, or a list or mapping of up to eight to overlay.
    label, event, weight, count
        As for [`brier_score`][polars_vennabers.brier_score].
    by
        Key columns. Each segment, and each class of a multiclass result, gets a panel.
    method
        `"corp"` draws the isotonic fit, on probabilities rounded to three significant digits.
        `"binned"` draws the reliability table, with bands from the normal approximation.
    bins
        For `"binned"`; 10 by default.
    bands, level, resamples, seed
        As for [`corp`][polars_vennabers.corp].

    Returns
    -------
    altair.TopLevelMixin
        The chart.
    """
    is_binned = _options.choice("method", method, _Method) == "binned"
    kind = _options.optional_choice("bands", bands, Band)
    if bins is not None and not is_binned:
        raise ValueError('`bins` does not apply to a CORP curve; add `method="binned"`')
    compared = Comparison(frame, probability, label, by, weight=weight, count=count)
    common: dict[str, Any] = {"label": compared.label, "event": event, **compared.weights}

    histogram = compared.table(lambda p: va.reliability(p, **common, bins=_HISTOGRAM_BINS))
    if not is_binned:
        band: dict[str, Any] = {
            "bands": bands,
            "level": level,
            "resamples": resamples,
            "seed": seed,
        }
        curve = compared.table(lambda p: va.corp(_rounded(p, compared.dtype(p)), **common, **band))
    else:
        curve = compared.table(
            lambda p: va.reliability(p, **common, bins=10 if bins is None else bins)
        )
        curve = curve.rename({"mean_probability": "probability", "event_rate": "estimate"})
        if bands is not None:
            curve = curve.join(
                _units(compared, common), on=["series", "panel"], maintain_order="left"
            )
            curve = curve.with_columns(_binomial_band(kind, _options.fraction("level", level)))
    bars = _bars(histogram)
    curve = _thinned(curve, _layout.MAX_ROWS - bars.height)
    table = pl.concat([curve, bars], how="diagonal_relaxed")

    unit = alt.Scale(domain=[0, 1])
    x = alt.X("probability:Q", title="Predicted probability", scale=unit)

    def y(field: str) -> alt.Y:
        return alt.Y(f"{field}:Q", title="Observed event rate", scale=unit, stack=None)

    base = alt.Chart().encode(x, color=_layout.colour(table, "Model"))
    on_curve = base.transform_filter("isValid(datum.estimate)")
    on_bars = base.transform_filter("isValid(datum.height)")
    layers = [
        on_bars.mark_rect(opacity=0.3).encode(y("height"), x2="bar_end:Q", y2=alt.datum(0)),
        _layout.guide().encode(x=alt.datum(0), y=alt.datum(0), x2=alt.datum(1), y2=alt.datum(1)),
        on_curve.mark_line(point=is_binned).encode(y("estimate")),
    ]
    if bands is not None:
        layers.insert(
            1, on_curve.mark_area(opacity=0.15).encode(y("band_lower"), y2="band_upper:Q")
        )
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
    return probability.cast(pl.Float64).clip(1e-12).round_sig_figs(3)


def _units(compared: Comparison, common: dict[str, Any]) -> pl.DataFrame:
    """Give the weight that is worth one row of evidence, among events and among the others."""
    weight = common.get("weight", pl.lit(1.0)).cast(pl.Float64)
    plain, squared = (
        compared.table(lambda p, w=w: va.reliability(p, **{**common, "weight": w}, bins=1))  # type: ignore[misc]
        for w in (weight, weight**2)
    )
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


def _bars(histogram: pl.DataFrame) -> pl.DataFrame:
    index = (
        (pl.col("mean_probability") * _HISTOGRAM_BINS + 1e-5).floor().clip(0, _HISTOGRAM_BINS - 1)
    )
    return histogram.select(
        "series",
        "panel",
        probability=index / _HISTOGRAM_BINS,
        bar_end=(index + 1) / _HISTOGRAM_BINS,
        height=_HISTOGRAM_HEIGHT * pl.col("count") / pl.col("count").max().over("panel"),
    )


def _thinned(curve: pl.DataFrame, rows: int) -> pl.DataFrame:
    """Keep the first and last point in each of as many cells as `rows` allows."""
    cells = min(200, rows // (2 * curve.select("series", "panel").n_unique()) - 1)
    cell = pl.struct("series", "panel", (pl.col("probability") * cells).floor())
    return curve.filter(cell.is_first_distinct() | cell.is_last_distinct()).drop(
        "count", "event_unit", "other_unit", strict=False
    )
