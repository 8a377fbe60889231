"""An axis of probabilities, linear or logit.

Vega has no logit scale, so a chart computes each position, and its table keeps the probabilities.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import altair as alt
import polars as pl

from polars_vennabers._core import _options

Scale: TypeAlias = Literal["linear", "logit"]

_RARE = 0.05
# How far beyond the event rate, or beyond one half, an axis may go, in log odds.
_REACH = 6.0
_MAX_TICKS = 6


def is_logit(scale: Scale | None, rate: float) -> bool:
    chosen = _options.optional_choice("scale", scale, Scale)
    return chosen == "logit" if chosen else 0 < min(rate, 1 - rate) < _RARE


@dataclass(frozen=True)
class Axis:
    """The probabilities at its ends. They are 0 and 1 if it is linear."""

    low: float = 0.0
    high: float = 1.0

    @classmethod
    def logit(cls, probabilities: Iterable[pl.Series], rate: float) -> "Axis":
        """Span the probabilities, but for the most extreme, which are drawn at the ends."""
        centre = _logit(min(max(rate, 1e-9), 1 - 1e-9))
        odds = pl.concat(probabilities).to_frame("p").select(_logit_of(pl.col("p")))["p"]
        odds = odds.filter(odds.is_finite()).append(pl.Series([centre]))
        odds = odds.clip(min(centre, 0) - _REACH, max(centre, 0) + _REACH).sort()
        return cls(_logistic(odds[0] - 0.5), _logistic(odds[-1] + 0.5))

    @property
    def is_logit(self) -> bool:
        return self.low > 0

    @property
    def ends(self) -> tuple[float, float]:
        """The positions of the ends."""
        return (_logit(self.low), _logit(self.high)) if self.is_logit else (0.0, 1.0)

    def spread(self, points: int) -> pl.Series:
        """Give evenly placed probabilities from end to end."""
        position = pl.linear_space(*self.ends, points)
        return pl.select(1 / (1 + (-position).exp()) if self.is_logit else position).to_series()

    def share(self, probability: pl.Expr) -> pl.Expr:
        """Give how far along the axis a probability lies, from 0 to 1."""
        start, end = self.ends
        position = _logit_of(probability) if self.is_logit else probability
        return ((position - start) / (end - start)).clip(0, 1)

    def place(self, chart: Any, *fields: str) -> Any:
        """Replace the probabilities of these fields by their positions."""
        if not self.is_logit:
            return chart
        clamped = {field: f"clamp(datum.{field}, {self.low}, {self.high})" for field in fields}
        return chart.transform_calculate(**{f: f"log({p} / (1 - {p}))" for f, p in clamped.items()})

    def options(self, title: str) -> dict[str, Any]:
        """Give the arguments of a channel that shows positions."""
        scale = alt.Scale(domain=list(self.ends), nice=False, zero=False)
        if not self.is_logit:
            return {"title": title, "scale": scale}
        labels = "format(1 / (1 + exp(-datum.value)), '.12~g')"
        axis = alt.Axis(values=self._ticks(), labelExpr=labels, labelOverlap="greedy")
        return {"title": f"{title} (logit)", "scale": scale, "axis": axis}

    def _ticks(self) -> list[float]:
        for digits in ([1, 2, 5], [1, 3], [1]):
            small = {digit / 10**power for digit in digits for power in range(1, 13)} | {0.5}
            ticks = small | {1 - tick for tick in small}
            shown = sorted(_logit(tick) for tick in ticks if self.low <= tick <= self.high)
            if len(shown) <= _MAX_TICKS:
                break
        return shown


def _logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


def _logit_of(probability: pl.Expr) -> pl.Expr:
    return (probability / (1 - probability)).log()


def _logistic(position: float) -> float:
    return 1 / (1 + math.exp(-position))
