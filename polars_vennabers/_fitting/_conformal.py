"""Aggregations that give intervals and label sets with a guaranteed coverage."""

from __future__ import annotations

import math
from collections.abc import Sequence

import polars as pl

from polars_vennabers._core import _inputs, _options
from polars_vennabers._fitting import _fit
from polars_vennabers._typing import Column, Label, Scores, Side


def fit_interval(
    score: Column | tuple[Column, Column],
    outcome: Column,
    *,
    coverage: float = 0.9,
    side: Side = "both",
    bounds: tuple[float, float] | None = None,
    count: Column | None = None,
    min_samples: int = 1,
) -> pl.Expr:
    """Fit a prediction interval for the outcome, on rows that the model has not seen.

    `predict` then gives `outcome_low` and `outcome_high`. A new row that is exchangeable with these
    rows falls off each end with a probability of at most `(1 - coverage) / 2`.

    Parameters
    ----------
    score
        The model's predictions, finite and in the units of the outcome. Or its own two quantiles as
        `(low, high)`, which `predict` then takes too.
    outcome
        The true values, all finite.
    coverage
        The share of outcomes to hold. Too few rows for it, under 19 at 0.9, give null.
    side
        With `"high"` or `"low"`, that end gets all the misses, and the other is infinite or the
        limit in `bounds`.
    bounds
        Known limits of every outcome, which clip the ends. Either may be infinite.
    count
        How many rows each row stands for, in whole numbers.
    min_samples
        A group with fewer rows gives a null calibrator.

    Returns
    -------
    Expr
        A struct of `n`, `coverage`, `score_min`, `score_mean`, `score_max` and `payload`. For two
        quantiles, it has `low_mean` and `high_mean` in place of the scores' three.

    Examples
    --------
    >>> rows = pl.DataFrame({"guess": 0.0, "price": range(1, 40)})
    >>> calibrator = rows.select(va.fit_interval("guess", "price"))
    >>> ends = rows[:1].select(va.predict("guess", calibrator)).item()
    >>> round(ends["outcome_low"]), round(ends["outcome_high"])
    (2, 38)
    """
    return _fit.aggregate(
        "interval",
        _inputs.labelled(_inputs.scores("score", score).expr, outcome, "outcome", count=count),
        min_samples,
        coverage=_options.fraction("coverage", coverage),
        side=_options.choice("side", side, Side),
        range_rule={"bounds": _options.pair((-math.inf, math.inf) if bounds is None else bounds)},
    )


def fit_label_set(
    scores: Scores,
    label: Column,
    *,
    coverage: float = 0.9,
    class_coverage: float | None = None,
    classes: Sequence[Label] | None = None,
    logits: bool = False,
    count: Column | None = None,
    min_samples: int = 1,
) -> pl.Expr:
    """Fit short lists of classes that hold the true one, on rows that the model has not seen.

    `predict` then gives `labels`, highest score first and never empty. A new row that is
    exchangeable with these rows is missed with a probability of at most `1 - coverage`.

    Parameters
    ----------
    scores, label, classes, logits
        As for `fit_multiclass`.
    coverage
        The share of labels to hold. Too few rows for it, under 9 at 0.9, give null.
    class_coverage
        The share to hold within each class that has enough rows for it. The default is
        `2 * coverage - 1`. Equal to `coverage`, it serves rare classes in full, and at 0 it gives
        the smallest sets.
    count, min_samples
        As for `fit_interval`.

    Returns
    -------
    Expr
        A struct of `n`, `counts` by class, `coverage` and `payload`.

    Examples
    --------
    >>> rows = pl.DataFrame({"cat": [0.9, 0.6, 0.4], "dog": [0.1, 0.4, 0.6], "pet": "cat"})
    >>> calibrator = rows.select(va.fit_label_set(["cat", "dog"], "pet", coverage=0.75))
    >>> rows.select(p=va.predict(["cat", "dog"], calibrator)).unnest("p")["labels"].to_list()
    [['cat'], ['cat', 'dog'], ['dog', 'cat']]
    """
    if class_coverage is not None and (
        class_coverage := _options.number("class_coverage", class_coverage)
    ):
        _options.fraction("class_coverage", class_coverage)
    return _fit.aggregate(
        "label_set",
        _inputs.labelled(_inputs.scores("scores", scores).expr, label, count=count),
        min_samples,
        classes=classes,
        logits=_options.flag("logits", logits),
        class_coverage=class_coverage,
        coverage=_options.fraction("coverage", coverage),
    )
