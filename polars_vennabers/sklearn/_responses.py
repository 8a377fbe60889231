"""Which of a classifier's methods gives the scores to calibrate."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

ResponseMethod: TypeAlias = Literal["auto", "predict_proba", "decision_function"]


def choose(wanted: str, held_out: list[tuple[Any, Any]]) -> str:
    """Choose from each fold's model and its calibration rows."""
    methods = ["predict_proba", "decision_function"] if wanted == "auto" else [wanted]
    available = [name for name in methods if all(hasattr(model, name) for model, _ in held_out)]
    if not available:
        raise TypeError(
            f"{type(held_out[0][0]).__name__} has no `{'` or `'.join(methods)}`; "
            "use a classifier that gives such scores"
        )
    if len(available) == 2 and not any(_saturates(*fold) for fold in held_out):
        return "predict_proba"
    if available[-1] == "decision_function" and any(_is_pairwise(*fold) for fold in held_out):
        raise ValueError(
            "the model's `decision_function` gives a score for each pair of classes; "
            'set `decision_function_shape="ovr"`'
        )
    return available[-1]


def margins(model: Any, X: Any) -> NDArray[Any]:
    """Give a column for each class, even if there are only two."""
    values = np.asarray(model.decision_function(X))
    return np.c_[np.zeros_like(values), values] if values.size == len(values) else values


def _saturates(model: Any, X: Any) -> bool:
    """Tell whether probabilities at or next to 0 and 1 tie, where margins that agree do not."""
    shares = np.asarray(model.predict_proba(X))
    near_one = 1 - 64 * np.finfo(np.result_type(shares, np.float16)).eps
    # Ratios of several classes lose only to underflow. Of two, just the second is calibrated.
    is_binary = shares.shape[1] == 2
    stuck = (
        (shares[:, 1] == 0) | (shares[:, 1] > near_one) if is_binary else (shares == 0).any(axis=1)
    )
    if not stuck.any() or (values := margins(model, X)).shape != shares.shape:
        return False
    shares, values = shares[stuck], values[stuck]
    loses_order = not is_binary or len(np.unique(values[:, 1])) > len(np.unique(shares[:, 1]))
    agrees = shares[np.arange(len(shares)), values.argmax(axis=1)] == shares.max(axis=1)
    return bool(loses_order and agrees.all())


def _is_pairwise(model: Any, X: Any) -> bool:
    values, classes = margins(model, X), np.asarray(model.classes_)
    if len(classes) != 3 or values.shape[1] != 3:
        return bool(values.shape[1] != len(classes))
    # Three classes also make three pairs, so see which reading gives the model's own predictions.
    first, second, third = (values > 0).T.astype(int)
    votes = np.c_[first + second, 1 - first + third, 2 - second - third]
    predicted = np.ravel(model.predict(X))
    as_pairs, as_classes = ((classes[v.argmax(axis=1)] == predicted).sum() for v in (votes, values))
    return bool(as_pairs > as_classes)
