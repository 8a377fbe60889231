"""Intervals, label sets and thresholds that come with a guarantee."""

from __future__ import annotations

import math
from collections.abc import Sequence

import polars as pl

from polars_vennabers._core import _inputs, _options, _plugin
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
        _inputs.labelled(_inputs.scores("score", score).expr, outcome, None, count, "outcome"),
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
        _inputs.labelled(_inputs.scores("scores", scores).expr, label, None, count),
        min_samples,
        classes=classes,
        logits=_options.flag("logits", logits),
        class_coverage=class_coverage,
        coverage=_options.fraction("coverage", coverage),
    )


def threshold(
    score: Column,
    label: Column,
    *,
    precision: float | None = None,
    recall: float | None = None,
    specificity: float | None = None,
    confidence: float = 0.95,
    event: Label | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    descending: bool = False,
    check_direction: bool = True,
) -> pl.Expr:
    """Find the score from which to act, so that a precision, recall or specificity holds.

    Parameters
    ----------
    score
        Numbers that rise with the chance of the event, or a result of `predict`, on independent
        rows that the model has not seen.
    label, event, descending, check_direction
        As for `fit`. With `descending`, act on the scores that are at most the threshold.
    precision, recall, specificity
        The share to promise on new rows. Give one of them.
    confidence
        The share of samples for which the promise is kept.
    weight
        One weight for each label, as after down-sampling.
    count
        How many rows each row stands for, in whole numbers.

    Returns
    -------
    Expr
        A struct of the `threshold`, and of the `precision`, `recall` and share of `flagged` rows
        that were seen at scores of at least that. All are null if nothing can be promised.

    Examples
    --------
    >>> rows = pl.DataFrame({"score": range(60), "label": [0] * 30 + [1] * 30})
    >>> rows.select(va.threshold("score", "label", precision=0.8)).item()
    {'threshold': 28.0, 'precision': 0.9375, 'recall': 1.0, 'flagged': 0.53...}
    """
    targets = {"precision": precision, "recall": recall, "specificity": specificity}
    given = {name: target for name, target in targets.items() if target is not None}
    if len(given) != 1:
        raise ValueError("give exactly one of `precision`, `recall` and `specificity`")
    inputs = _inputs.labelled(_inputs.column("score", score), label, weight, count)
    return _plugin.aggregate(
        "threshold",
        inputs.columns,
        promise={name: _options.fraction(name, target) for name, target in given.items()},
        descending=_options.flag("descending", descending),
        check_direction=_options.flag("check_direction", check_direction),
        confidence=_options.fraction("confidence", confidence),
        event=_options.event(event),
        weights=inputs.weights,
    )


def coverage(
    result: Column,
    outcome: Column,
    *,
    level: float | None = None,
    weight: Column | None = None,
    count: Column | None = None,
) -> pl.Expr:
    """Measure how often intervals or label sets hold their outcomes, and how large they are.

    Parameters
    ----------
    result
        What `predict` gives for `fit_interval` or `fit_label_set`. Ends that cross are swapped.
    outcome
        The true values or classes. Rows with a null are skipped, and a class that the model lacks
        is a miss.
    level
        The coverage that was asked for, which the interval score needs.
    weight, count
        As for `fit`.

    Returns
    -------
    Expr
        A struct of `n`, the share that is `covered`, the mean width or number of labels as `size`,
        and `interval_score`. That is the mean of the width plus `2 / (1 - level)` times the
        distance of a miss, and is null for sets or without `level`.

    Examples
    --------
    >>> rows = pl.DataFrame({"outcome_low": 0, "outcome_high": 2, "price": [1, 3]})
    >>> ends = pl.struct("outcome_low", "outcome_high")
    >>> rows.select(va.coverage(ends, "price", level=0.5)).item()
    {'n': 2, 'covered': 0.5, 'size': 2.0, 'interval_score': 4.0}
    """
    inputs = _inputs.labelled(_inputs.column("result", result), outcome, weight, count, "outcome")
    level = None if level is None else _options.fraction("level", level)
    return _plugin.aggregate("coverage", inputs.columns, level=level, weights=inputs.weights)
