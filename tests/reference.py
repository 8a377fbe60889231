"""Each method as its definition reads, one isotonic fit for each answer."""

from itertools import combinations

import numpy as np
from scipy.optimize import isotonic_regression


def refit(scores, labels, weights, score, label, weight=1.0):
    pooled = {score: [label * weight, weight]}
    for s, y, w in zip(scores, labels, weights, strict=True):
        if w > 0:
            point = pooled.setdefault(s, [0.0, 0.0])
            point[0] += w * y
            point[1] += w
    order = sorted(pooled)
    sums, totals = np.array([pooled[s] for s in order]).T
    return isotonic_regression(sums / totals, weights=totals).x[order.index(score)]


def pair(scores, labels, score, weights=None, relative=False):
    """`weights` are counts, unless they are `relative`."""
    weights = np.ones(len(scores)) if weights is None else np.asarray(weights)

    def inserted(label):
        return max(weights[np.asarray(labels) == label], default=max(weights)) if relative else 1.0

    return tuple(refit(scores, labels, weights, score, y, inserted(y)) for y in (0.0, 1.0))


def merged(pairs, loss):
    lower, upper = np.array(pairs).T
    if loss == "brier":
        return np.mean(upper + (lower**2 - upper**2) / 2)
    against, toward = np.exp(np.log(1 - lower).mean()), np.exp(np.log(upper).mean())
    return toward / (against + toward)


def share(scores, i, j):
    total = scores[..., i] + scores[..., j]
    return np.where(total > 0, scores[..., j] / np.where(total > 0, total, 1), 0.5)


def multiclass(folds, new, method, loss):
    """`folds` has (scores, labels, weights) for each fold, and `new` that fold's new scores."""
    classes = len(new[0])
    if method == "ovr":
        q = [
            merged(
                [pair(s[:, c], y == c, x[c], w) for (s, y, w), x in zip(folds, new, strict=True)],
                loss,
            )
            for c in range(classes)
        ]
        return np.array(q) / sum(q)
    r = np.full((classes, classes), np.inf)
    for i, j in combinations(range(classes), 2):
        pairs = [
            pair(share(s, i, j), y == j, float(share(x, i, j)), w * np.isin(y, [i, j]))
            for (s, y, w), x in zip(folds, new, strict=True)
        ]
        r[j, i] = merged(pairs, loss)
        r[i, j] = 1 - r[j, i]
    q = 1 / ((1 / r).sum(axis=1) - (classes - 2))
    return q / q.sum()


def regression(scores, outcomes, score, merge, m=None, bounds=None):
    ranked, ones = np.sort(outcomes), np.ones(len(scores))
    a, b = bounds or (ranked[m - 1], ranked[-m])
    low = outcomes if bounds else np.clip(outcomes, a, ranked[-m - 1])
    high = outcomes if bounds else np.clip(outcomes, ranked[m], b)
    lower, upper = refit(scores, low, ones, score, a), refit(scores, high, ones, score, b)
    weights = np.array([lower - a, b - upper])
    if merge == "weighted" and weights.sum() > 1e-12:
        return lower, upper, weights @ [lower, upper] / weights.sum()
    if merge == "minimax" and b > a:
        return (
            lower,
            upper,
            a + (b - a) * merged([(np.array([lower, upper]) - a) / (b - a)], "brier"),
        )
    return lower, upper, (lower + upper) / 2
