"""Fits and predictions without a query: Polars' engine would hang in a forked worker."""

import pickle
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_vennabers import _native
from polars_vennabers._fitting import _fit
from polars_vennabers._predicting._deployment import Deployment


class Recipe(NamedTuple):
    """A kind of calibrator, and the options of its fit."""

    kind: str
    options: dict[str, Any]

    def fit(self, scores: pl.Series, labels: pl.Series, weights: Any) -> pl.Series:
        inputs = [scores.alias("score"), labels.alias("label")]
        inputs += [] if weights is None else [pl.Series("weight", weights)]
        options = _fit.options(self.kind, [column.name for column in inputs], 1, **self.options)
        return _native.fit(inputs, pickle.dumps(options)).alias("calibrator")


def predict(scores: pl.DataFrame, calibrators: pl.DataFrame, **given: Any) -> NDArray[np.float64]:
    """Give a column for each field of the result. `scores` has a column for each fold."""
    fold = "fold" if scores.width > 1 else None
    deployment = Deployment("calibrators_", calibrators, fold=fold, **given)
    result = deployment.predict_now(scores.to_struct() if fold else scores.to_series())
    return np.array([field.to_numpy() for field in result.struct.unnest()]).T
