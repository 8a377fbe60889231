"""Rows for simulations. `true` is the expected `y`, and equals the score unless it is shifted."""

import numpy as np
import polars as pl
from scipy.special import expit
from support import result

import polars_vennabers as va

FITS = {"binary": va.fit, "regression": va.fit_regression}


def events(rows, seed=0, centre=-5.1, spread=1.0, shift=0.0):
    rng = np.random.default_rng(seed)
    z = rng.normal(centre, spread, rows)
    true = expit(z + shift)
    return pl.DataFrame({"score": expit(z), "true": true, "y": 1.0 * (rng.random(rows) < true)})


def claims(rows, seed=0, frequency=0.07):
    rng = np.random.default_rng(seed)
    score = rng.lognormal(4, 0.5, rows)
    size = score / frequency * rng.lognormal(-0.72, 1.2, rows)
    return pl.DataFrame({"score": score, "true": score, "y": (rng.random(rows) < frequency) * size})


def sizes(rows, seed=0):
    rng = np.random.default_rng(seed)
    score = rng.lognormal(4, 0.5, rows)
    return pl.DataFrame({"score": score, "true": score, "y": score * rng.gamma(4, 0.25, rows)})


def amounts(rows, seed=0):
    rng = np.random.default_rng(seed)
    score = rng.normal(100, 10, rows)
    return pl.DataFrame({"score": score, "true": score, "y": score + rng.normal(0, 5, rows)})


def estimate(task, rows, new, everyone=None):
    """With `everyone`, the rows are a segment that leans on their calibrator."""
    pooled = None if everyone is None else everyone.select(FITS[task]("score", "y"))
    calibrator = rows.select(FITS[task]("score", "y", pooled=pooled))
    return result(new, va.predict("score", calibrator))[:, -1].to_numpy()


def total(values, new):
    return values.sum() / new["true"].sum()


def network(rows, classes, margin=2.8, seed=0):
    """Logits that are exactly calibrated, and their labels."""
    rng = np.random.default_rng(seed)
    labels, noise = rng.integers(0, classes, rows), rng.normal(size=(rows, classes))
    return margin * (noise + margin * np.eye(classes)[labels]), labels
