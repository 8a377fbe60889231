"""The calibrators that `comparison.py` compares. Each maps held-out rows and new scores to results.

Probabilities are matrices with a column for each class, and labels are column numbers.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from betacal import BetaCalibration
from ml_insights import SplineCalib
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

import polars_vennabers as va

Method = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
# The segments of the held-out rows, and of the new ones.
Segments = tuple[np.ndarray, np.ndarray]
SegmentMethod = Callable[[np.ndarray, np.ndarray, np.ndarray, Segments], np.ndarray]

SMALLEST_SEGMENT = 30


def log(probabilities: np.ndarray) -> np.ndarray:
    return np.log(probabilities.clip(1e-6))


def raw(scores: np.ndarray, labels: np.ndarray, new: np.ndarray) -> np.ndarray:
    return new


def isotonic(scores: np.ndarray, labels: np.ndarray, new: np.ndarray) -> np.ndarray:
    return IsotonicRegression(out_of_bounds="clip").fit(scores, labels).predict(new)


def linear(scores: np.ndarray, labels: np.ndarray, new: np.ndarray) -> np.ndarray:
    return np.polynomial.Polynomial.fit(scores, labels, 1)(new)


def logistic(features: np.ndarray, events: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Fit to Platt's targets, which keep the coefficients finite."""
    target = np.where(events, 1 - 1 / (events.sum() + 2), 1 / ((~events).sum() + 2))
    both = np.r_[features, features], np.repeat([1, 0], len(events)), np.r_[target, 1 - target]
    return LogisticRegression(C=1e4, solver="newton-cholesky").fit(*both).predict_proba(new)[:, 1]


def platt(scores: np.ndarray, events: np.ndarray, new: np.ndarray) -> np.ndarray:
    seen, unseen = (np.c_[log(p) - log(1 - p)] for p in (scores, new))
    return logistic(seen, events, unseen)


def beta(scores: np.ndarray, events: np.ndarray, new: np.ndarray) -> np.ndarray:
    seen, unseen = (np.c_[log(p), log(1 - p)] for p in (scores, new))
    return logistic(seen, events, unseen)


def packaged_beta(scores: np.ndarray, events: np.ndarray, new: np.ndarray) -> np.ndarray:
    if events.all() or not events.any():
        return new
    return BetaCalibration().fit(scores, events).predict(new)


def spline(scores: np.ndarray, events: np.ndarray, new: np.ndarray) -> np.ndarray:
    calibrator = SplineCalib()
    # Its cross-validation needs each label in each fold.
    if min(events.sum(), (~events).sum()) < calibrator.cv_spline:
        return new
    calibrator.fit(scores, events.astype(int))
    return calibrator.calibrate(new)


def temperature(scores: np.ndarray, labels: np.ndarray, new: np.ndarray) -> np.ndarray:
    def loss(sharpness: float) -> float:
        return -log_softmax(sharpness * log(scores), axis=1)[np.arange(len(labels)), labels].sum()

    return softmax(minimize_scalar(loss, bounds=(0.01, 10)).x * log(new), axis=1)


def by_class(method: Method, scores: np.ndarray, labels: np.ndarray, new: np.ndarray) -> np.ndarray:
    each = [method(scores[:, at], labels == at, new[:, at]) for at in range(scores.shape[1])]
    shares = np.transpose(each) + 1e-12
    return shares / shares.sum(axis=1, keepdims=True)


def softened(method: Method, scores: np.ndarray, labels: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Mix in one row's worth of the uniform distribution, so that no loss is infinite."""
    return (method(scores, labels, new) * len(labels) + 1 / scores.shape[1]) / (len(labels) + 1)


def ours(
    scores: np.ndarray,
    labels: np.ndarray,
    new: np.ndarray,
    segments: Segments | None = None,
    exact_bounds: bool | None = None,
    **options: Any,
) -> np.ndarray:
    is_binary = scores.shape[1:] == (2,)
    if scores.ndim == 1:
        fit = va.fit_regression
    elif is_binary:
        fit, scores, new = partial(va.fit, exact_bounds=exact_bounds), scores[:, 1], new[:, 1]
    else:
        fit = partial(va.fit_multiclass, classes=range(scores.shape[1]))

    rows, unseen = pl.DataFrame({"score": scores, "y": labels}), pl.DataFrame({"score": new})
    calibrators = pooled = rows.select(fit("score", "y"))
    if segments:
        rows, unseen = rows.with_columns(key=segments[0]), unseen.with_columns(key=segments[1])
        calibrators = rows.group_by("key").agg(fit("score", "y", pooled=pooled))
        options |= {"by": "key", "fallback": pooled}
    result = unseen.select(p=va.predict("score", calibrators, **options)).unnest("p").to_numpy()
    if is_binary:
        return np.c_[1 - result[:, 2], result[:, 2]]
    return result[:, 2] if scores.ndim == 1 else result


def together(
    method: Method, scores: np.ndarray, labels: np.ndarray, new: np.ndarray, segments: Segments
) -> np.ndarray:
    return method(scores, labels, new)


def apart(
    method: Method, scores: np.ndarray, labels: np.ndarray, new: np.ndarray, segments: Segments
) -> np.ndarray:
    """Fit each segment on its own rows, and give the small ones the fit of all rows."""
    result = method(scores, labels, new).copy()
    for segment in np.unique(segments[1]):
        fitted, served = segments[0] == segment, segments[1] == segment
        if fitted.sum() >= SMALLEST_SEGMENT:
            result[served] = method(scores[fitted], labels[fitted], new[served])
    return result


def by_segment(methods: dict[str, Method]) -> dict[str, SegmentMethod]:
    names = ["default", "isotonic", "betacal", "spline", "linear"]
    return {"default, `pooled`": ours} | {
        f"{name}, {way.__name__}": partial(way, methods[name])
        for name in names
        if name in methods
        for way in (together, apart)
    }


FOR_CLASSES: dict[str, Method] = {
    "default": ours,
    "published": partial(ours, loss="log"),
    "raw": partial(softened, raw),
    "isotonic": partial(softened, partial(by_class, isotonic)),
    "Platt on logits": partial(softened, partial(by_class, platt)),
    "beta": partial(softened, partial(by_class, beta)),
    "betacal": partial(softened, partial(by_class, packaged_beta)),
    "spline": partial(softened, partial(by_class, spline)),
    "temperature": partial(softened, temperature),
}
FOR_OUTCOMES: dict[str, Method] = {
    "default": ours,
    "published": partial(ours, merge="weighted"),
    "raw": raw,
    "isotonic": isotonic,
    "linear": linear,
}
