"""Estimators that keep calibration rows away from the model. Needs the `sklearn` extra."""

from polars_vennabers import _extras

with _extras.required("sklearn"):
    from polars_vennabers.sklearn._classifier import VennAbersClassifier
    from polars_vennabers.sklearn._regressor import VennAbersRegressor

__all__ = ["VennAbersClassifier", "VennAbersRegressor"]
