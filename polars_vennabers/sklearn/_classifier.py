"""Venn-Abers calibration around a classifier."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils.extmath import softmax
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

import polars_vennabers as va
from polars_vennabers import _options
from polars_vennabers._typing import Loss, Method
from polars_vennabers.sklearn._base import CalibratedEstimator


class VennAbersClassifier(ClassifierMixin, CalibratedEstimator):  # type: ignore[misc]
    """A binary or multiclass classifier with Venn-Abers probabilities.

    Parameters
    ----------
    estimator
        A classifier or Pipeline, which is cloned for each fold. A `FrozenEstimator` is calibrated
        as it is, on all the rows given to `fit`; it must not have seen them.
    cv
        A number of shuffled folds, which respect `groups`; or any splitter or list of splits.
    calibration_size
        A share or number of rows (of groups, with `groups`) for one inductive split.
    method
        `"ovo"` or `"ovr"`, for three or more classes.
    loss
        A published merger, `"log"` or `"brier"`, in place of the smooth estimate.
    n_jobs
        How many folds are trained at once.
    random_state
        Seeds the shuffling of rows. `None` is the same as 0.

    Attributes
    ----------
    estimators_ : list
        Each fold's model.
    calibrators_ : polars.DataFrame
        What `predict_cross` takes, where fold `i` belongs to `estimators_[i]`; with a single
        split, what `predict` takes. The binary event is `classes_[1]`.
    classes_ : numpy.ndarray
        The sorted labels.
    response_method_ : str
        `"predict_proba"`, or `"decision_function"` (through a softmax for multiclass).
    """

    def __init__(
        self,
        estimator: Any,
        *,
        cv: Any = 5,
        calibration_size: float | int | None = None,
        method: Method = "ovo",
        loss: Loss | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.calibration_size = calibration_size
        self.method = method
        self.loss = loss
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, **fit_params: Any
    ) -> "VennAbersClassifier":
        """Train and calibrate each fold's model.

        `sample_weight` reaches the calibrator and the model, or a Pipeline's last step.
        `groups` goes to the splitter and `fit_params` to the model.
        """
        _options.choice("method", self.method, Method)
        if self.loss is not None:
            _options.choice("loss", self.loss, Loss)
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
        frozen = isinstance(self.estimator, FrozenEstimator)
        self.classes_ = np.unique(self.estimator.classes_ if frozen else y)
        if len(self.classes_) < 2:
            raise ValueError(f"`y` has only one class, {self.classes_.tolist()}; give at least two")
        if unknown := np.unique(y[~np.isin(y, self.classes_)]).tolist():
            raise ValueError(
                f"`y` has the labels {unknown}, but the model has the classes "
                f"{self.classes_.tolist()}; code the labels as they were for training"
            )

        positions = np.searchsorted(self.classes_, y)
        is_binary = len(self.classes_) == 2
        known = pl.DataFrame({"label": positions if is_binary else self._names()[positions]})
        known, weight = self._weighted(known, sample_weight, fit_params)
        if is_binary:
            fit = va.fit("score", "label", weight=weight)
        else:
            fit = va.fit_multiclass("score", "label", method=self.method, weight=weight)
        self._fit_folds(X, y, groups, fit_params, known, fit)
        self.response_method_ = _response_method(self.estimators_[0])
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Give calibrated probabilities, with a column for each of `classes_`."""
        result = self._calibrated(X, loss=self.loss)
        if len(self.classes_) == 2:
            result = result.select(non_event=1 - pl.col("probability"), event="probability")
        return result.to_numpy(writable=True)

    def predict(self, X: Any) -> NDArray[Any]:
        """Give the most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def predict_bounds(self, X: Any) -> NDArray[np.float64]:
        """Give the lower and upper probability of `classes_[1]`, for a binary problem."""
        result = self._calibrated(X, loss=self.loss)
        if len(self.classes_) > 2:
            raise ValueError(
                f"bounds belong to binary problems, and this one has {len(self.classes_)} classes; "
                "use `calibrators_` with `details=True` for each pair's or class's bounds"
            )
        return result.select("lower", "upper").to_numpy(writable=True)

    def _names(self) -> pl.Series:
        return pl.Series([str(label) for label in self.classes_])

    def _scores(self, model: Any, X: Any) -> pl.Series:
        method = _response_method(model)
        values = np.asarray(getattr(model, method)(X))
        if method == "decision_function":
            if len(self.classes_) == 2:
                return pl.Series(values.ravel())
            if "ovo" in _pairwise_shapes(model):
                raise ValueError(
                    "the model's `decision_function` gives a score for each pair of classes; "
                    'set `decision_function_shape="ovr"`'
                )
            values = softmax(np.c_[np.zeros_like(values), values] if values.ndim == 1 else values)
        # A class that the model never saw has probability zero.
        scores = np.zeros((len(values), len(self.classes_)), values.dtype)
        scores[:, np.searchsorted(self.classes_, model.classes_)] = values
        if len(self.classes_) == 2:
            return pl.Series(scores[:, 1])
        return pl.DataFrame(scores, schema=self._names().to_list(), orient="row").to_struct()


def _response_method(model: Any) -> str:
    for method in ("predict_proba", "decision_function"):
        if hasattr(model, method):
            return method
    raise TypeError(
        f"{type(model).__name__} has neither `predict_proba` nor `decision_function`; "
        "use a classifier that gives scores"
    )


def _pairwise_shapes(model: Any) -> list[object]:
    """List the `decision_function_shape` settings: three classes also make three pairs."""
    model = model.estimator if isinstance(model, FrozenEstimator) else model
    settings = model.get_params().items()
    return [value for name, value in settings if name.endswith("decision_function_shape")]
