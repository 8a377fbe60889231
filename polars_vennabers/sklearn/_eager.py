"""Fits and predictions without a query: Polars' engine would hang in a forked worker."""

import pickle
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_vennabers import _native
from polars_vennabers._fitting import _fit
from polars_vennabers._predicting import _sources


class Recipe(NamedTuple):
    """A kind of calibrator, and the options of its fit."""

    kind: str
    options: dict[str, Any]

    def fit(self, scores: pl.Series, labels: pl.Series, weights: Any) -> pl.Series:
        inputs = [scores.alias("score"), labels.alias("label")]
        inputs += [] if weights is None else [pl.Series("weight", weights)]
        options = _fit.options(self.kind, ["weight"] * (len(inputs) - 2), 1, **self.options)
        return _native.fit(inputs, pickle.dumps(options)).alias("calibrator")


def predict(scores: pl.DataFrame, calibrators: pl.DataFrame, **given: Any) -> NDArray[np.float64]:
    """Give a column for each field of the result. `scores` has a column for each fold."""
    source = _sources.Source("calibrators_", calibrators, [])
    fold = "fold" if scores.width > 1 else None
    options, packed = _sources.options([source], fold, **given), source.pack(calibrators, fold)
    pickled = pickle.dumps((options, {"folds": None, "classes": []}))
    wrapped = _native.wrap_frame(packed, pickled)
    options["sources"][0]["header"] = _native.frame_header(packed, wrapped, pickled)
    inputs = [scores.to_struct() if fold else scores.to_series(), wrapped]
    result = _native.predict(inputs, pickle.dumps(options))
    return np.array([field.to_numpy() for field in result.struct.unnest()]).T
