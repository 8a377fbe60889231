"""The chart of miscalibration against discrimination."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import altair as alt
import polars as pl

from polars_vennabers._core import _options
from polars_vennabers._typing import Column, Frame, Keys, Label, Loss, Models, Task
from polars_vennabers.plot import _layout
from polars_vennabers.plot._tables import Curves


def decomposition(
    frame: Frame,
    probability: Models,
    label: Column,
    *,
    by: Keys | None = None,
    event: Label | None = None,
    classes: Sequence[Label] | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    loss: Loss = "brier",
    task: Task | None = None,
) -> Any:
    """Place each model by its miscalibration and discrimination; the top left is best.

    The dashed line through a model joins all points with its score. The arguments are those of
    `va.compare`, and the `loss` to decompose.

    Returns
    -------
    altair.TopLevelMixin
        The chart.
    """
    curves = Curves(
        frame,
        probability,
        label,
        by,
        event=event,
        classes=classes,
        weight=weight,
        count=count,
        task=task,
    )
    chosen = _options.choice("loss", loss, Loss)
    table = curves.table(
        lambda model: curves.forecasts(model).aggregate("corp_decomposition", loss=chosen)
    )
    if endless := table.filter(pl.col("score").is_infinite())["series"].unique().to_list():
        raise ValueError(
            f"{endless} gave probability 0 to a label that occurred, so the log loss is infinite; "
            'use `loss="brier"`, or clip the probabilities'
        )
    reach = 1.15 * pl.col("miscalibration").max()
    # A line starts at whichever axis it meets first, since neither part can be negative.
    gain = pl.col("discrimination") - pl.col("miscalibration")
    table = table.with_columns(
        left=(-gain).clip(0), start=gain.clip(0), reach=reach, end=gain + reach
    )
    low, high = table.select(pl.col("start").min(), pl.col("end").max()).row(0)
    margin = 0.05 * (high - low) or 0.01

    name = "Brier score" if chosen == "brier" else "log loss"
    name = "squared error" if curves.is_regression else name
    x_title, y_title = f"Miscalibration ({name})", f"Discrimination ({name})"
    y_scale = alt.Scale(domain=[max(low - margin, 0), high + margin], nice=False, zero=False)
    base = alt.Chart().encode(color=_layout.colour(table, "Model"))
    same_score = base.mark_rule(strokeDash=[4, 4], opacity=0.5).encode(
        x=alt.X("left:Q", title=x_title, axis=alt.Axis(tickCount=4)),
        y=alt.Y("start:Q", title=y_title, scale=y_scale),
        x2="reach:Q",
        y2="end:Q",
    )
    points = base.mark_circle(size=120, opacity=1).encode(
        alt.X("miscalibration:Q", title=x_title),
        alt.Y("discrimination:Q", title=y_title, scale=y_scale),
        tooltip=["series:N", "score:Q", "miscalibration:Q", "discrimination:Q", "uncertainty:Q"],
    )
    return _layout.panels(table, [same_score, points])
