"""Aggregations that measure how well probabilities fit their labels."""

from collections.abc import Sequence

import polars as pl

from polars_vennabers import _inputs, _options, _plugin
from polars_vennabers._typing import Band, Bins, Column, Label, Loss, Scores, Strategy

_MAX_RESAMPLES = 100_000


def brier_score(
    probability: Scores,
    label: Column,
    *,
    event: Label | None = None,
    classes: Sequence[Label] | None = None,
    weight: Column | None = None,
    count: Column | None = None,
) -> pl.Expr:
    """Compute the mean squared error of probabilities, summed over classes for multiclass.

    Like every diagnostic, it skips rows with a null, refuses NaN and probabilities outside
    [0, 1], and has no value for a group without rows.

    Parameters
    ----------
    probability
        Probabilities of the event, a result of `predict`, or for multiclass a struct, list or
        mapping of columns by class.
    label
        Boolean, or 0 and 1, or any two values if `event` is given; for multiclass, the class.
    event
        The label that counts as the event.
    classes
        The class at each position of an Array or List, or the fields of a struct that are classes.
    weight
        Sampling, class or exposure weights.
    count
        How many rows each row stands for.

    Examples
    --------
    >>> rows = pl.DataFrame({"p": [0.25, 0.75], "label": [0, 1]})
    >>> rows.select(va.brier_score("p", "label")).item()
    0.0625
    """
    return _mean_loss("brier", _inputs_of(probability, label, weight, count), event, classes)


def log_loss(
    probability: Scores,
    label: Column,
    *,
    event: Label | None = None,
    classes: Sequence[Label] | None = None,
    weight: Column | None = None,
    count: Column | None = None,
) -> pl.Expr:
    """Compute the mean negative log probability of the true label, without clipping.

    Takes the arguments of [`brier_score`][polars_vennabers.brier_score].

    Examples
    --------
    >>> rows = pl.DataFrame({"p": [0.5, 0.0], "label": [0, 1]})
    >>> rows.select(va.log_loss("p", "label")).item()
    inf
    """
    return _mean_loss("log", _inputs_of(probability, label, weight, count), event, classes)


def calibration_test(
    probability: Scores,
    label: Column,
    *,
    event: Label | None = None,
    classes: Sequence[Label] | None = None,
    weight: Column | None = None,
    count: Column | None = None,
) -> pl.Expr:
    """Test whether probabilities are calibrated, by Kuiper's statistic, which needs no bins.

    Takes the arguments of [`brier_score`][polars_vennabers.brier_score].

    Returns
    -------
    Expr
        A struct of the `observed` and `expected` events, the `statistic` and its `p_value`. For
        multiclass, those of the class that fits worst, with the p-value times the classes.

    Examples
    --------
    >>> rows = pl.DataFrame({"p": [0.25, 0.25], "label": [0, 1], "rows": [60, 40]})
    >>> rows.select(va.calibration_test("p", "label", count="rows")).item()
    {'observed': 40.0, 'expected': 25.0, 'statistic': 3.46..., 'p_value': 0.002...}
    """
    inputs = _inputs_of(probability, label, weight, count)
    return _diagnose("calibration_test", inputs, event, classes)


def roc_auc(
    probability: Scores,
    label: Column,
    *,
    event: Label | None = None,
    weight: Column | None = None,
    count: Column | None = None,
) -> pl.Expr:
    """Compute the area under the ROC curve, for `compare`."""
    return _diagnose("roc_auc", _inputs_of(probability, label, weight, count), event, None)


def calibration_error(
    probability: Scores,
    label: Column,
    *,
    event: Label | None = None,
    classes: Sequence[Label] | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    bins: Bins = 10,
    strategy: Strategy = "uniform",
) -> pl.Expr:
    """Compute the count-weighted mean gap between probability and event rate.

    Takes the arguments of [`reliability`][polars_vennabers.reliability], whose table it sums up.
    For multiclass, this is the mean over classes.

    Examples
    --------
    >>> rows = pl.DataFrame({"p": [0.25, 0.25], "label": [0, 1]})
    >>> rows.select(va.calibration_error("p", "label")).item()
    0.25
    """
    return _diagnose(
        "calibration_error",
        _inputs_of(probability, label, weight, count),
        event,
        classes,
        bins=_options.binning(bins, strategy),
    )


def reliability(
    probability: Scores,
    label: Column,
    *,
    event: Label | None = None,
    classes: Sequence[Label] | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    bins: Bins = 10,
    strategy: Strategy = "uniform",
) -> pl.Expr:
    """Compare probability and event rate in bins.

    Bins are closed on the left, the last on both sides, and empty ones are left out.

    Parameters
    ----------
    probability, label, event, classes, weight, count
        As for [`brier_score`][polars_vennabers.brier_score].
    bins
        How many bins, or their edges. The edges 0 and 1 may be left out.
    strategy
        `"uniform"` bins have equal width. `"quantile"` bins have about equal weight, which suits
        rare events; equal probabilities share a bin.

    Returns
    -------
    Expr
        A list of structs of `mean_probability`, `event_rate` and `count`, and `class` for
        multiclass. With `weight` or `count`, that field is the sum of their products.

    Examples
    --------
    >>> rows = pl.DataFrame({"p": [0.25, 0.25, 1.0], "label": [0, 1, 1]})
    >>> rows.select(va.reliability("p", "label", bins=2)).item().struct.unnest().rows()
    [(0.25, 0.5, 2), (1.0, 1.0, 1)]
    """
    return _diagnose(
        "reliability",
        _inputs_of(probability, label, weight, count),
        event,
        classes,
        bins=_options.binning(bins, strategy),
    )


def corp(
    probability: Scores,
    label: Column,
    *,
    event: Label | None = None,
    classes: Sequence[Label] | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    bands: Band | None = None,
    level: float = 0.9,
    resamples: int = 1000,
    seed: int = 0,
) -> pl.Expr:
    """Compute the CORP reliability curve: the isotonic fit of the labels on the probabilities.

    Parameters
    ----------
    probability, label, event, classes, weight, count
        As for [`brier_score`][polars_vennabers.brier_score].
    bands
        `"consistency"` shows where the curve would lie if the probabilities were calibrated, and
        `"confidence"` how much the curve itself varies.
    level
        The share of refits that lie within the band at each point.
    resamples
        The number of refits, each of which takes time in proportion to the distinct probabilities.
    seed
        The same seed and rows give the same bands.

    Returns
    -------
    Expr
        A list with a struct for each distinct `probability`, with its `estimate` and `count`;
        `band_lower` and `band_upper` with `bands`; and `class` for multiclass.

    Examples
    --------
    >>> rows = pl.DataFrame({"p": [0.2, 0.4, 0.9], "label": [1, 0, 1]})
    >>> rows.select(va.corp("p", "label")).item().struct.unnest().rows()
    [(0.2, 0.5, 1), (0.4, 0.5, 1), (0.9, 1.0, 1)]
    """
    resampling = {
        "band": _options.optional_choice("bands", bands, Band),
        "level": _options.fraction("level", level),
        "resamples": _options.integer("resamples", resamples, high=_MAX_RESAMPLES),
        "seed": _options.integer("seed", seed, low=0),
    }
    return _diagnose(
        "corp",
        _inputs_of(probability, label, weight, count),
        event,
        classes,
        resampling=bands and resampling,
    )


def corp_decomposition(
    probability: Scores,
    label: Column,
    *,
    event: Label | None = None,
    classes: Sequence[Label] | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    loss: Loss = "brier",
) -> pl.Expr:
    """Split the mean `loss` into miscalibration - discrimination + uncertainty.

    For multiclass, each part is the sum over classes, each against the rest. The other arguments
    are those of [`brier_score`][polars_vennabers.brier_score].

    Examples
    --------
    >>> rows = pl.DataFrame({"p": [0.25, 0.75], "label": [0, 1]})
    >>> rows.select(va.corp_decomposition("p", "label")).item()
    {'score': 0.0625, 'miscalibration': 0.0625, 'discrimination': 0.25, 'uncertainty': 0.25}
    """
    chosen = _options.choice("loss", loss, Loss)
    return _diagnose(
        "corp_decomposition",
        _inputs_of(probability, label, weight, count),
        event,
        classes,
        loss=chosen,
    )


def _inputs_of(
    probability: Scores, label: Column, weight: Column | None, count: Column | None
) -> _inputs.Labelled:
    return _inputs.labelled(_inputs.scores("probability", probability).expr, label, weight, count)


def _common(
    inputs: _inputs.Labelled, event: Label | None, classes: Sequence[Label] | None
) -> dict[str, object]:
    return {
        "event": _options.event(event),
        "classes": _options.classes(classes),
        "weights": inputs.weights,
    }


def _diagnose(
    function: str,
    inputs: _inputs.Labelled,
    event: Label | None,
    classes: Sequence[Label] | None,
    **options: object,
) -> pl.Expr:
    return _plugin.aggregate(
        function, inputs.columns, common=_common(inputs, event, classes), **options
    )


def _mean_loss(
    loss: Loss, inputs: _inputs.Labelled, event: Label | None, classes: Sequence[Label] | None
) -> pl.Expr:
    # The plugin gives each row's loss and Polars adds them up, so the query streams.
    columns, common = inputs.columns, _common(inputs, event, classes)

    def part(name: str) -> pl.Expr:
        return _plugin.call("row_part", columns, part=name, loss=loss, common=common)

    mean = part("loss").mean()
    if inputs.weights:
        mean /= part("weight").mean()
    # A streaming query broadcasts a lone row, and no single morsel need hold all the labels.
    checks = [columns[0].len(), columns[1].len()]
    if event is not None:
        checks += [part("non_event").min(), part("non_event").max()]
        checks.append(part("weight").count() - part("non_event").count())
    name = columns[1].meta.output_name(raise_if_undetermined=False) or ""
    return _plugin.call("checked_mean", [mean, *checks], label=name, event=common["event"])
