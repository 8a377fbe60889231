"""Simulates predicted totals against true ones, for the table in `docs/estimate.md`."""

from collections.abc import Callable

import numpy as np
import polars as pl
from common import header, row

import polars_vennabers as va

Population = Callable[[int], pl.DataFrame]
RNG = np.random.default_rng(0)


def events(rows: int) -> pl.DataFrame:
    """About one row in a hundred is an event."""
    score = 1 / (1 + np.exp(RNG.normal(5.1, 1, rows)))
    return pl.DataFrame({"score": score, "y": RNG.random(rows) < score})


def claims(rows: int) -> pl.DataFrame:
    """Seven policies in a hundred have a claim, of a log-normal size."""
    score = RNG.lognormal(4, 0.5, rows)
    size = score / 0.07 * RNG.lognormal(-0.72, 1.2, rows)
    return pl.DataFrame({"score": score, "y": (RNG.random(rows) < 0.07) * size})


def amounts(rows: int) -> pl.DataFrame:
    score = RNG.lognormal(4, 0.5, rows)
    return pl.DataFrame({"score": score, "y": score * RNG.gamma(4, 0.25, rows)})


def totals(
    population: Population, rows: int, factor: float | None = None, exact_bounds: bool | None = None
) -> list[float]:
    """Average 2,000 fits, over all new rows and over their top 1%.

    With a `factor`, the fits are segments with that multiple of the outcomes.
    """
    fit = va.fit if population is events else va.fit_regression
    pooled = None if factor is None else population(1_000_000).select(fit("score", "y"))
    key = pl.int_range(pl.len()) % 2000
    seen = population(2000 * rows).with_columns(pl.col("y") * (factor or 1), key=key)
    each = seen.group_by("key").agg(fit("score", "y", pooled=pooled, exact_bounds=exact_bounds))
    new = population(2_000_000).with_columns(key=key)

    def total(rows: pl.DataFrame) -> float:
        predicted = rows.select(p=va.predict("score", each, by="key")).unnest("p")[:, -1]
        return float(predicted.sum() / rows["score"].sum() / (factor or 1))

    return [total(new), total(new.top_k(20_000, by="score"))]


if __name__ == "__main__":
    header("Calibration rows", "Total", "Top 1%")
    for name, case in {
        "100, with one event": (events, 100),
        "1,000, with ten events": (events, 1000),
        "5,000, with fifty events": (events, 5000),
        "the same with `exact_bounds=False`": (events, 5000, None, False),
        "3,000 policies, of which 7% claim": (claims, 3000),
        "the same with `exact_bounds=True`": (claims, 3000, None, True),
        "a segment like the others, with ten events": (events, 1000, 1),
        "a segment of 300 policies like the others": (claims, 300, 1),
        "the same with claims a fifth as large": (claims, 300, 0.2),
        "the same with claims three times as large": (claims, 300, 3),
        "a segment of 25 rows, with a twentieth of the pooled amounts": (amounts, 25, 0.05),
    }.items():
        row(name, *(f"{total:.2f}" for total in totals(*case)))
