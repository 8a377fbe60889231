"""Thresholds that come with a guarantee, and the coverage of intervals and label sets."""

from __future__ import annotations

import polars as pl

from polars_vennabers._core import _inputs, _options, _plugin
from polars_vennabers._typing import Column, Label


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
    inputs = _inputs.labelled(_inputs.column("score", score), label, weight=weight, count=count)
    return _plugin.aggregate(
        "threshold",
        list(inputs.values()),
        promise={name: _options.fraction(name, target) for name, target in given.items()},
        descending=_options.flag("descending", descending),
        check_direction=_options.flag("check_direction", check_direction),
        confidence=_options.fraction("confidence", confidence),
        event=_options.event(event),
        roles=list(inputs),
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
    inputs = _inputs.labelled(
        _inputs.column("result", result), outcome, "outcome", weight=weight, count=count
    )
    level = None if level is None else _options.fraction("level", level)
    return _plugin.aggregate("coverage", list(inputs.values()), level=level, roles=list(inputs))
