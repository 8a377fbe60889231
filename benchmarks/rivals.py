"""The calibrators that `comparison.py` compares. Each maps held-out rows and new scores to results.

Probabilities are matrices with a column for each class, and labels are column numbers.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

import polars_vennabers as va

Method = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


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


def ours(scores: np.ndarray, labels: np.ndarray, new: np.ndarray, **options: str) -> np.ndarray:
    def predict(fit: pl.Expr, scores: np.ndarray, **named: range) -> np.ndarray:
        result = va.predict(pl.Series(scores), pl.select(fit), **named, **options)
        return pl.select(p=result).unnest("p").to_numpy()

    known = pl.Series(labels)
    if scores.ndim == 1:
        return predict(va.fit_regression(pl.Series(scores), known), new)[:, 2]
    if scores.shape[1] == 2:
        event = predict(va.fit(pl.Series(scores[:, 1]), known), new[:, 1])[:, 2]
        return np.c_[1 - event, event]
    classes = range(scores.shape[1])
    return predict(
        va.fit_multiclass(pl.Series(scores), known, classes=classes), new, classes=classes
    )


FOR_CLASSES: dict[str, Method] = {
    "default": ours,
    "published": partial(ours, loss="log"),
    "raw": partial(softened, raw),
    "isotonic": partial(softened, partial(by_class, isotonic)),
    "Platt on logits": partial(softened, partial(by_class, platt)),
    "beta": partial(softened, partial(by_class, beta)),
    "temperature": partial(softened, temperature),
}
FOR_OUTCOMES: dict[str, Method] = {
    "default": ours,
    "published": partial(ours, merge="weighted"),
    "raw": raw,
    "isotonic": isotonic,
    "linear": linear,
}
