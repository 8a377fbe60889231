"""What both estimators do: train a model for each fold, and calibrate it on the rows left out."""

from abc import ABC, abstractmethod
from inspect import Parameter, signature
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl
from sklearn import get_config, model_selection
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

import polars_vennabers as va

# By whether they stratify, and whether they keep groups apart.
_K_FOLDS = {
    (False, False): model_selection.KFold,
    (False, True): model_selection.GroupKFold,
    (True, False): model_selection.StratifiedKFold,
    (True, True): model_selection.StratifiedGroupKFold,
}
_HOLD_OUTS = {
    (False, False): model_selection.ShuffleSplit,
    (False, True): model_selection.GroupShuffleSplit,
    (True, False): model_selection.StratifiedShuffleSplit,
    (True, True): model_selection.GroupShuffleSplit,
}


class CalibratedEstimator(MetaEstimatorMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """Subclasses say how a model scores rows."""

    # With metadata routing on, a search passes its groups on without being asked.
    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    estimator: Any
    cv: Any
    calibration_size: float | int | None
    n_jobs: int | None
    random_state: Any

    @abstractmethod
    def _scores(self, model: Any, X: Any) -> pl.Series:
        """Score rows with one fold's model."""

    def _weighted(
        self, known: pl.DataFrame, sample_weight: Any, params: dict[str, Any]
    ) -> tuple[pl.DataFrame, str | None]:
        """Add any weights to the rows and to the model's `params`, and name their column."""
        if sample_weight is None:
            return known, None
        weights = column_or_1d(sample_weight, dtype=np.float64)
        check_consistent_length(known, weights)
        if not isinstance(self.estimator, FrozenEstimator):
            params[_weight_parameter(self.estimator)] = weights
        return known.with_columns(weight=weights), "weight"

    def _fit_folds(
        self,
        X: Any,
        y: Any,
        groups: Any,
        params: dict[str, Any],
        known: pl.DataFrame,
        fit: pl.Expr,
        fewest_rows: int = 1,
    ) -> None:
        """Set `estimators_` and `calibrators_`. `known` has what `fit` needs beside the score."""
        if isinstance(self.estimator, FrozenEstimator):
            if self.calibration_size is not None or not isinstance(self.cv, Integral) or params:
                raise ValueError(
                    "a FrozenEstimator is calibrated on all rows and never refitted; "
                    "leave out `calibration_size`, `cv` and parameters for its fit"
                )
            indexable(X, y)
            self.estimators_ = [self.estimator]
            folds = [known.with_columns(score=self._scores(self.estimator, X))]
        else:
            X, y, groups = indexable(X, y, groups)
            splits = self._splits(X, y, groups)
            self.estimators_ = model_selection.cross_validate(
                self.estimator,
                X,
                y,
                cv=splits,
                params=params,
                n_jobs=self.n_jobs,
                scoring=_no_score,
                error_score="raise",
                return_estimator=True,
            )["estimator"]
            folds = [
                known[rows].with_columns(score=self._scores(model, _safe_indexing(X, rows)))
                for model, (_, rows) in zip(self.estimators_, splits, strict=True)
            ]

        self._score_dtypes = [rows["score"].dtype for rows in folds]
        calibrators = pl.concat(
            _calibrate(rows, fit, fold, fewest_rows) for fold, rows in enumerate(folds)
        )
        self.calibrators_ = calibrators if len(folds) > 1 else calibrators.drop("fold")
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(self.estimators_[0], name):
                setattr(self, name, getattr(self.estimators_[0], name))

    def _splits(self, X: Any, y: Any, groups: Any) -> list[tuple[Any, Any]]:
        splits = list(self._splitter(y, grouped=groups is not None).split(X, y, groups))
        positions = np.arange(len(y))
        splits = [(positions[train], positions[held_out]) for train, held_out in splits]
        if any(np.isin(held_out, train).any() for train, held_out in splits):
            raise ValueError(
                "`cv` puts rows in both the training and the calibration part of a split; "
                "use a splitter that keeps them apart"
            )
        return splits

    def _splitter(self, y: Any, *, grouped: bool) -> Any:
        stratified = is_classifier(self)
        # Rows often come sorted, and a fold must resemble new rows, so folds are always shuffled.
        seed = 0 if self.random_state is None else self.random_state
        if not isinstance(self.cv, Integral):
            if self.calibration_size is not None:
                raise ValueError("found both `calibration_size` and a `cv` splitter; give only one")
            return model_selection.check_cv(self.cv, y, classifier=stratified)
        if self.calibration_size is None:
            return _K_FOLDS[stratified, grouped](self.cv, shuffle=True, random_state=seed)
        return _HOLD_OUTS[stratified, grouped](
            1, test_size=self.calibration_size, random_state=seed
        )

    def _calibrated(self, X: Any, **options: Any) -> pl.DataFrame:
        check_is_fitted(self, "calibrators_")
        scores = [
            self._scores(model, X).cast(dtype).alias(str(fold))
            for fold, (model, dtype) in enumerate(
                zip(self.estimators_, self._score_dtypes, strict=True)
            )
        ]
        if len(scores) == 1:
            result = va.predict(scores[0], self.calibrators_, **options)
        else:
            result = va.predict_cross(dict(enumerate(scores)), self.calibrators_, **options)
        return pl.select(result).to_series().struct.unnest()

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator).input_tags
        for name in ("sparse", "allow_nan", "positive_only", "string", "categorical"):
            setattr(tags.input_tags, name, getattr(inner, name))
        return tags


def _no_score(model: Any, X: Any, y: Any) -> float:
    return 0.0


def _calibrate(rows: pl.DataFrame, fit: pl.Expr, fold: int, needed: int) -> pl.DataFrame:
    if rows.height < needed:
        raise ValueError(
            f"cannot calibrate fold {fold} on its {rows.height} sample(s), as it needs {needed}; "
            "give it more through `cv` or `calibration_size`"
        )
    try:
        calibrator = rows.select(fold=pl.lit(fold, pl.Int64), calibrator=fit)
    except pl.exceptions.ComputeError as error:
        raise ValueError(f"cannot calibrate fold {fold}: {error}") from error
    if calibrator["calibrator"].has_nulls():
        raise ValueError(
            f"fold {fold} has no calibration row of positive weight; "
            "use fewer folds, or drop the rows whose weight is zero"
        )
    return calibrator


def _weight_parameter(estimator: Any) -> str:
    if isinstance(estimator, Pipeline) and not get_config()["enable_metadata_routing"]:
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_parameter(last)}"
    parameters = signature(estimator.fit).parameters.values()
    if any(p.name == "sample_weight" or p.kind is Parameter.VAR_KEYWORD for p in parameters):
        return "sample_weight"
    raise ValueError(
        f"{type(estimator).__name__} takes no `sample_weight`; leave it out, or fit the model "
        "yourself and pass it as a FrozenEstimator to weigh only the calibration"
    )
