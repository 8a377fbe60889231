"""The residual chart for regression."""

from __future__ import annotations

from typing import Any

import altair as alt
import polars as pl

from polars_vennabers._core import _options
from polars_vennabers._typing import Column, Frame, Keys, Models
from polars_vennabers.plot import _layout
from polars_vennabers.plot._amounts import AmountAxis
from polars_vennabers.plot._tables import Curves


def residuals(
    frame: Frame,
    prediction: Models,
    outcome: Column,
    *,
    by: Keys | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    cluster: Column | None = None,
    bins: int = 10,
) -> Any:
    """Draw the mean residual against the prediction, between its 95% confidence limits.

    A calibrated model stays near zero throughout.

    Parameters
    ----------
    frame
        Held-out rows.
    prediction
        One column or regression result, or a list or mapping of up to eight to overlay.
    outcome
        The true values.
    by
        Key columns, for a panel a segment.
    weight, count, cluster
        As for `va.compare`.
    bins
        How many bins of about equal weight, up to 100. Equal predictions share a bin.

    Returns
    -------
    altair.TopLevelMixin
        The chart.
    """
    binning = {"quantile": _options.integer("bins", bins, high=100)}
    curves = Curves(
        frame,
        prediction,
        outcome,
        by,
        task="regression",
        weight=weight,
        count=count,
        cluster=cluster,
    )
    band = {"band": "confidence", "level": 0.95}
    table = curves.table(
        lambda model: curves.forecasts(model).aggregate("reliability", bins=binning, band=band)
    )
    gaps = {"residual": "mean_outcome", "low": "band_lower", "high": "band_upper"}
    table = table.select(
        prediction="mean_prediction",
        **{gap: pl.col(field) - pl.col("mean_prediction") for gap, field in gaps.items()},
        series="series",
        panel="panel",
    )

    title, axis = "Mean of outcome minus prediction", AmountAxis.of(table["prediction"])
    x = alt.X("prediction:Q", **axis.options("Prediction", table["prediction"]))
    y: dict[str, Any] = {"title": title}
    if axis.unit:
        # Residuals grow with the predictions, so the last bin would flatten all the others.
        drawn = pl.concat([pl.Series([0.0]), *table[list(gaps)]])
        y = AmountAxis(table["residual"].abs().quantile(0.5)).options(title, drawn)
    base = alt.Chart().encode(x, color=_layout.colour(table, "Model"))
    layers = [
        base.mark_area(opacity=0.15).encode(alt.Y("low:Q", **y), y2="high:Q"),
        _layout.guide().encode(y=alt.datum(0)),
        base.mark_line(point=True).encode(alt.Y("residual:Q", **y)),
    ]
    return _layout.panels(table, layers)
