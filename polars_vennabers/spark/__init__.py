"""Fit and predict on Spark DataFrames. Needs the `spark` extra, on the workers too."""

from polars_vennabers import _extras

with _extras.required("spark"):
    from polars_vennabers.spark._fit import (
        fit,
        fit_interval,
        fit_isotonic,
        fit_label_set,
        fit_multiclass,
        fit_platt,
        fit_regression,
    )
    from polars_vennabers.spark._predict import predict, predict_cross

__all__ = [
    "fit",
    "fit_interval",
    "fit_isotonic",
    "fit_label_set",
    "fit_multiclass",
    "fit_platt",
    "fit_regression",
    "predict",
    "predict_cross",
]
